import pytest

from cloche.messages import Message, Option
from cloche.service.houses import format_house_message
from cloche.service.web.errors import format_upload_message


@pytest.mark.parametrize(
    ("method", "path", "body", "status_code", "code"),
    [
        ("POST", "/api/houses/east/readings", "{", 422, "service.invalid_json"),
        ("POST", "/api/houses/east/upload?column=T1", "a,b", 422, "service.invalid_assignment"),
        ("PATCH", "/api/houses/east", '{"colour": "red"}', 422, "service.validation_failed"),
        ("GET", "/api/houses/east/record?days=0", None, 422, "service.validation_failed"),
        ("POST", "/api/houses", '{"name": "east"}', 409, "service.duplicate_house"),
        ("GET", "/api/houses/east/forecast", None, 409, "service.no_forecast"),
        ("GET", "/api/houses/east/model", None, 409, "service.no_model"),
        ("GET", "/api/houses/absent", None, 404, "service.unknown_house"),
        ("GET", "/api/absent", None, 404, "service.unknown_route"),
    ],
)
def test_error_body_has_english_detail_and_code(start_harness, method, path, body, status_code, code):
    harness = start_harness(language="zh")
    harness.update_settings()
    response = harness.client.request(method, path, content=body, headers={"Accept-Language": "zh"})
    assert (response.status_code, response.json()["code"]) == (status_code, code)
    assert response.json()["detail"].isascii()
    assert " " in response.json()["detail"]
    assert "localized_detail" not in response.json()


def test_dashboard_gets_errors_in_its_language(harness):
    body = harness.client.patch("/api/houses/east", json={"latitude": 40}, headers={"Cloche-Language": "zh"}).json()
    assert body["detail"] == "Give both latitude and longitude, or neither."
    assert body["localized_detail"] == "纬度和经度须同时填写，或都不填。"
    assert "没有名为" in harness.client.get("/houses/absent?lang=zh").text


@pytest.mark.parametrize(
    ("option", "in_upload", "in_status"),
    [
        (
            Option("columns", "T1", key="air_temp"),
            "column=air_temp=T1",
            'columns={"air_temp": "T1"} in the house\'s settings',
        ),
        (Option("units"), "unit=", "units in the house's settings"),
        (Option("house", "NAME"), "part=NAME", 'house="NAME"'),
        (Option("step"), "step in the house's settings", "step in the house's settings"),
    ],
)
def test_options_are_written_as_query_keys_or_house_settings(option, in_upload, in_status):
    message = Message("service.validation_failed", cause=option)
    assert (format_upload_message(message), format_house_message(message)) == (in_upload, in_status)
