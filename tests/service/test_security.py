import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import pytest

from cloche import InputError
from cloche.service.config import ServiceConfig, read_config
from cloche.service.web import app

TOKEN = "a-long-enough-token"
READING = [{"time": "2025-03-01T06:00:00Z", "air_temp": 14}]
URL = "/api/houses/east/readings"


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example:8765"},
        {"Host": "localhost.example"},
        {"Origin": "https://other.example"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
        {"X-Forwarded-For": "192.0.2.1"},
    ],
)
def test_cross_site_requests_are_rejected(harness, headers):
    assert harness.client.post(URL, json=READING, headers=headers).status_code == 403
    assert harness.client.get("/api/houses", headers=headers).status_code == 403
    assert harness.client.get("/api/houses").json() == []


def test_same_origin_requests_and_navigation_are_accepted(harness):
    for host in ("127.0.0.1:8765", "[::1]:8765", "localhost"):
        assert (
            harness.client.post(URL, json=READING, headers={"Host": host, "Origin": f"http://{host}"}).status_code
            == 200
        )
    assert (
        harness.client.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}).status_code
        == 200
    )


def test_token_protects_every_route_except_health_check(start_harness):
    client, host_header = start_harness(token=TOKEN).client, {"Host": "farm.example"}
    for path in ("/", "/api/houses", "/metrics", "/docs", "/openapi.json", "/static/dashboard.js"):
        for authorization in ("", "Bearer wrong", "Basic !!!", f"Basic {TOKEN}"):
            assert client.get(path, headers={"Authorization": authorization}).status_code == 401
        assert client.get(path, headers=host_header | {"Authorization": f"Bearer {TOKEN}"}).status_code == 200
        assert client.get(path, auth=("anyone", TOKEN)).status_code == 200
    assert client.get("/healthz").status_code == 200
    assert (
        client.post(URL, json=READING, auth=("", TOKEN), headers={"Origin": "http://other.example"}).status_code == 403
    )


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_non_loopback_host_without_token_is_rejected_before_listening(tmp_path, monkeypatch, host):
    monkeypatch.delattr(app, "_open_listener")
    with pytest.raises(InputError, match="token"):
        app.run_server(tmp_path, ServiceConfig(), host, 0)


def test_large_request_is_rejected_with_or_without_content_length(harness):
    large_body = b" " * (9 * 2**20)
    assert harness.client.post(URL, content=large_body).status_code == 413
    assert harness.client.post(URL, content=iter([large_body])).status_code == 413


@pytest.mark.parametrize(
    "name", ["1号棚", "<img src=x onerror=alert(1)>", "'; DROP TABLE houses; --", "..\\x", "a#b?%"]
)
def test_house_names_are_escaped(harness, log, tmp_path, name):
    path_segment = quote(name, safe="")
    harness.post_and_run_jobs(log[["air_temp"]].iloc[:450], path_segment)
    assert harness.get_json("forecast", path_segment)["house"] == name
    for path in ("/", f"/houses/{path_segment}", f"/houses/{path_segment}/settings"):
        page = harness.client.get(path)
        assert page.status_code == 200
        assert "<img" not in page.text
    assert all(path.name.startswith(("data", "cloche.")) for path in tmp_path.rglob("*"))


@pytest.mark.parametrize("name", ["", "..", "a/b", "a\0b", "x" * 65])
def test_house_names_invalid_in_url_are_rejected(harness, name):
    assert harness.client.post("/api/houses", json={"name": name}).status_code == 422


def test_gbk_house_name_is_rejected(harness):
    response = harness.client.post(f"/api/houses/{quote('东棚', encoding='gbk')}/readings", json=READING)
    assert (response.status_code, harness.client.get("/api/houses").json()) == (422, [])
    assert "UTF-8" in response.json()["detail"]


@pytest.mark.parametrize(
    ("settings", "expected_detail"),
    [
        ({"crop": "../general"}, "no crop"),
        ({"limits": {"cold": 90}}, "cold cannot be"),
        ({"limits": {"self": 1}}, "limits.self: Input should be 'cold'"),
        ({"latitude": 40}, "both"),
        ({"timezone": "../UTC"}, "not a time zone"),
        ({"model": "best"}, "no model"),
        ({"step": "7min"}, "divides a day"),
        ({"units": {"air_temp": "furlong"}}, "not a unit"),
        ({"colour": "red"}, "no such setting"),
    ],
)
def test_invalid_house_settings_are_rejected_and_create_no_house(harness, settings, expected_detail):
    response = harness.client.patch("/api/houses/east", json=settings)
    assert (response.status_code, harness.client.get("/api/houses").json()) == (422, [])
    assert expected_detail in response.json()["detail"]


@pytest.mark.parametrize(
    ("text", "expected_detail"),
    [
        ('token = "hunter2"', "at least 12"),
        ("token = hunter2", "not TOML"),
        ('[mqtt]\nhost = "localhost"\npasword = "hunter2"', "mqtt.pasword: there is no such setting"),
        ('[alerts]\nurls = ["nonsense://hunter2"]', "Apprise does not understand"),
        ('[mqtt]\nhost = "localhost"\n[[mqtt.readings]]\ntopic = "a/b"', "give house"),
        ('horizon = "8d"', "at most 7 days"),
        ('horizon = "3d"\nmodel = "elm"', "at most 24 h"),
        ('[weather]\nprovider = "met-norway"', "e-mail address or website"),
    ],
)
def test_invalid_config_error_names_file_and_cause_but_no_secret(tmp_path, caplog, text, expected_detail):
    (path := tmp_path / "cloche.toml").write_text(text, encoding="utf-8-sig")
    with pytest.raises(InputError, match=expected_detail) as raised:
        read_config(path)
    assert str(path) in str(raised.value)
    assert "hunter2" not in str(raised.value) + caplog.text


def test_second_service_on_same_directory_exits_with_one_message(harness, tmp_path):
    command = [sys.executable, "-c", "from cloche.cli import main; main()", "serve", "--port", "0"]
    result = subprocess.run([*command, "--data", tmp_path / "data"], capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "Another cloche" in result.stderr


def test_config_examples_in_docs_are_valid(tmp_path):
    reference_directory = Path(__file__).parents[2] / "docs" / "reference"
    text = "".join((reference_directory / name).read_text(encoding="utf-8") for name in ("service.md", "mqtt.md"))
    examples = re.findall(r"```toml\n(.*?)```", text, re.DOTALL)
    assert len(examples) >= 5
    for example in examples:
        (path := tmp_path / "cloche.toml").write_text(example, encoding="utf-8")
        assert read_config(path) != ServiceConfig()
