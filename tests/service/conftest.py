"""Two ways to run the service: in this process, one job at a time, and as a `cloche serve` process."""

import pandas as pd
import pytest
from starlette.testclient import TestClient

from cloche.service.config import ServiceConfig
from cloche.service.history import load_history
from cloche.service.service import Service
from cloche.service.store.houses import find_house_by_name
from cloche.service.store.latest import load_status
from cloche.service.web.app import create_app
from cloche.service.web.metrics import create_registry
from tests.mock_server import disabled_proxy, mock_server  # noqa: F401
from tests.service.helpers import convert_to_records
from tests.service.server import ServerProcess, start_fork_server


@pytest.fixture
def recent_log(log):
    """The simulated log, shifted to end at the present, with times in UTC."""
    end = pd.Timestamp.now("UTC").floor("10min")
    return log.set_axis(pd.date_range(end=end, periods=len(log), freq="10min", name="time"))


class InProcessWorker:
    def run_job(self, job, *arguments):
        return job(*arguments)

    def close(self):
        pass


_apps_by_token = {}
"""FastAPI takes longer to prepare an application's routes than most tests take to run, so they share applications."""


def bind_app(service):
    """Return an ASGI application that serves `service`."""
    token, registry = service.config.token, create_registry(service)
    app = _apps_by_token[token] = _apps_by_token.get(token) or create_app(service)

    async def serve_request(scope, receive, send):
        app.state.service, app.state.metrics_registry = service, registry
        await app(scope, receive, send)

    return serve_request


class ServiceHarness:
    """A service without background threads: jobs run only in `run_jobs` and `run_forecast_job`."""

    def __init__(self, data_directory, config_values):
        self.service = Service(data_directory, ServiceConfig(**{"model": "yesterday"} | config_values))
        for queue in self.service.request_queues:
            queue.worker = InProcessWorker()
        self.client = TestClient(bind_app(self.service), base_url="http://localhost")

    def post_readings(self, readings, house="east"):
        records = convert_to_records(readings) if isinstance(readings, pd.DataFrame) else readings
        response = self.client.post(f"/api/houses/{house}/readings", json=records)
        assert response.status_code == 200, response.text
        return response.json()

    def post_and_run_jobs(self, readings, house="east"):
        self.post_readings(readings, house)
        self.run_jobs()

    def update_settings(self, house="east", **settings):
        response = self.client.patch(f"/api/houses/{house}", json=settings)
        assert response.status_code == 200, response.text

    def get_json(self, route="", house="east"):
        response = self.client.get(f"/api/houses/{house}/{route}".rstrip("/"))
        assert response.status_code == 200, response.text
        return response.json()

    def run_forecast_job(self, house_id=1):
        self.service.run_forecast_job(InProcessWorker(), house_id)

    def run_jobs(self):
        """Forecast for every house, and train where that is due."""
        for (house_id,) in self.execute_sql("SELECT id FROM houses"):
            self.run_forecast_job(house_id)
            if self._is_training_due(house_id):
                self.service.run_training_job(InProcessWorker(), house_id)
                self.run_forecast_job(house_id)
                assert not self._is_training_due(house_id)

    def build_log(self):
        """Return the clean log that the house's models receive."""
        with self.service.database.begin_read() as db:
            house = find_house_by_name(db, "east")
            history = load_history(db, house, house.get_clock(self.service.config), pd.Timedelta(days=400))
            return history.build_log(db, history.resolve_step(None))

    def execute_sql(self, query, *values):
        with self.service.database.begin_write() as db:
            return [tuple(row) for row in db.execute(query, values)]

    def _is_training_due(self, house_id):
        with self.service.database.begin_read() as db:
            return load_status(db, house_id).requested_spec is not None


@pytest.fixture
def start_harness(tmp_path):
    """`start_harness(**config_values)`. Calling it again restarts the service on the same data directory."""
    harnesses = []

    def restart_harness(**config_values):
        if harnesses:
            harnesses.pop().service.database.close()
        harnesses.append(ServiceHarness(tmp_path / "data", config_values))
        return harnesses[-1]

    yield restart_harness
    for harness in harnesses:
        harness.service.database.close()


@pytest.fixture
def harness(start_harness):
    return start_harness()


@pytest.fixture(scope="session", autouse=True)
def fork_server():
    start_fork_server()


@pytest.fixture
def start_server(tmp_path):
    """`start_server(config_toml)` starts `cloche serve` on this test's data directory."""
    servers = []

    def start_process(config_toml="", **options):
        data_directory = tmp_path / "data"
        data_directory.mkdir(exist_ok=True)
        (data_directory / "cloche.toml").write_text(f"workers = 1\n{config_toml}", encoding="utf-8")
        servers.append(ServerProcess(data_directory, tmp_path / f"stderr-{len(servers)}", **options))
        return servers[-1]

    yield start_process
    for server in servers:
        server.close()
    assert not [stderr for server in servers if "Traceback" in (stderr := server.stderr_path.read_text())]
