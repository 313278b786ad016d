import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from cloche import InputError
from cloche.service.errors import StorageError
from cloche.service.store.database import back_up_database
from tests.service.helpers import wait_until

READINGS = [{"time": 1_700_000_000 + 600 * index, "air_temp": 20 + index % 7} for index in range(30)]


def corrupt_table(database_path, table):
    """Overwrite the root page of `table` in a database that is not in use."""
    with closing(sqlite3.connect(database_path)) as db:
        [(page_number,)] = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,))
        [(page_size,)] = db.execute("PRAGMA page_size")
    with database_path.open("r+b") as file:
        file.seek((page_number - 1) * page_size)
        file.write(b"\xff" * page_size)


@pytest.mark.parametrize("table", ["readings", "outbox"])
def test_corrupt_page_shows_in_health_metrics_and_an_alert(table, harness, start_server, mock_server, tmp_path):
    harness.post_readings(READINGS)
    harness.service.database.close()
    corrupt_table(tmp_path / "data" / "cloche.db", table)
    # No request touches the page: a worker process finds the one fault, and the alert monitor the other.
    client = start_server(f'[alerts]\nurls = ["json://{mock_server.address}/hook"]').client
    assert "corrupt" in wait_until(lambda: mock_server.requests)[0]["body"]["message"]

    client.patch("/api/houses/west", json={"crop": "tomato"}).raise_for_status()
    health = client.get("/healthz")
    assert (health.status_code, health.json()["code"]) == (503, "alerts.database_corrupt")
    assert "cloche_storage_failing 1.0" in client.get("/metrics").text
    if table == "readings":
        assert client.post("/api/houses/east/readings", json=READINGS).status_code == 507
        assert client.delete("/api/houses/east").status_code == 507


def test_violated_constraint_is_a_storage_error_but_no_fault(harness):
    with pytest.raises(StorageError, match="FOREIGN KEY"):
        harness.execute_sql("INSERT INTO latest (house, status) VALUES (99, '{}')")
    assert harness.client.get("/healthz").status_code == 200


def test_backup_of_a_live_database_has_the_readings_in_its_write_ahead_log(harness, tmp_path):
    harness.post_readings(READINGS)
    output_path = tmp_path / "backup.db"
    command = [sys.executable, "-m", "cloche", "backup", output_path, "--data", tmp_path / "data"]
    subprocess.run(command, check=True)
    with closing(sqlite3.connect(f"{output_path.as_uri()}?immutable=1", uri=True)) as db:
        assert db.execute("SELECT count(*) FROM readings").fetchall() == [(len(READINGS),)]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["backup.db", "data"]


def test_backup_refuses_to_overwrite_and_to_copy_a_missing_or_corrupt_database(harness, tmp_path):
    harness.post_readings(READINGS)
    harness.service.database.close()
    data_directory = tmp_path / "data"
    with pytest.raises(InputError, match="exists already"):
        back_up_database(data_directory, data_directory / "cloche.db")
    with pytest.raises(InputError, match="no database"):
        back_up_database(tmp_path, tmp_path / "backup.db")
    with pytest.raises(InputError, match="No such file"):
        back_up_database(data_directory, tmp_path / "absent" / "backup.db")
    corrupt_table(data_directory / "cloche.db", "readings")
    with pytest.raises(InputError, match="could not be backed up"):
        back_up_database(data_directory, tmp_path / "backup.db")
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
