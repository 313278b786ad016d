"""Replay a log through the service under a simulated clock, and count the messages that a phone would get.

    python benchmarks/alert_season.py LOG [--crop tomato] [--model yesterday] [--forecast-hours 1]

Every reading arrives at its own time, and all houses are checked at each step, also in the log's gaps. To save time,
forecasts are made only every --forecast-hours, and the model is retrained only every --training-days. The alert
that such sparse forecasts are stale is therefore disabled, and a brief caution between two forecasts is missed.
"""

import argparse
import json
import logging
import math
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import pandas as pd

from cloche.durations import DAY_S, HOUR_S
from cloche.service.alerts.conditions import ConditionEvaluator
from cloche.service.alerts.delivery import AlertChannel
from cloche.service.config import ServiceConfig
from cloche.service.editing.settings import update_settings
from cloche.service.service import Service
from cloche.service.store.latest import load_status

STEP_S = 600


class InProcessWorker:
    def run_job(self, job, *arguments):
        return job(*arguments)


class RecordingSender:
    name = "recorder"

    def __init__(self, key):
        self.key, self.alerts = key, []

    def send(self, alert):
        self.alerts.append(alert)
        return True


def replay_log(log, options, data_directory):
    """Return the alerts and all-clears of `log`, whose times are taken as UTC."""
    records = {int(index.timestamp()): row.dropna().to_dict() for index, row in log.iterrows()}
    now = min(records)
    with (
        mock.patch.object(time, "time", lambda: now),
        mock.patch.object(ConditionEvaluator, "_find_stale_forecast_cause", lambda _: None),
    ):
        # The monitor's threads are not started, so nothing is sent to this URL.
        config = ServiceConfig(model=options.model, timezone="UTC", alerts={"urls": ["json://127.0.0.1/"]})
        service, worker, trained_at = Service(data_directory, config), InProcessWorker(), -math.inf
        sender = RecordingSender(service.alert_monitor.channels[0].sender.key)
        channel = AlertChannel(service.database, sender)
        house = update_settings(service, "house", {"crop": options.crop, "limits": json.loads(options.limits)})
        for now in range(min(records), max(records) + 1, STEP_S):
            if record := records.get(now):
                service.ingest_records("house", {"time": now} | record)
            else:
                service.alert_monitor.check_all_houses()
            if record and now % round(options.forecast_hours * HOUR_S) == 0:
                service.run_forecast_job(worker, house.id)
                with service.database.begin_read() as db:
                    is_training_due = load_status(db, house.id).requested_spec is not None
                if is_training_due and now - trained_at >= options.training_days * DAY_S:
                    service.run_training_job(worker, house.id)
                    trained_at = now
            channel.send_due_alerts()
        service.database.close()
    return sender.alerts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("log", type=Path, help="A CSV file with cloche's column names, on a 10-minute grid.")
    parser.add_argument("--crop")
    parser.add_argument("--limits", default="{}", help="As JSON.")
    parser.add_argument("--model", default="yesterday")
    parser.add_argument("--forecast-hours", type=float, default=1)
    parser.add_argument("--training-days", type=float, default=14)
    options = parser.parse_args()
    logging.getLogger("cloche").setLevel(logging.ERROR)
    log = pd.read_csv(options.log, index_col="time", parse_dates=True)
    with tempfile.TemporaryDirectory() as name:
        messages = replay_log(log, options, Path(name))

    alerts = [message for message in messages if message.state == "alert"]
    day_count = (log.index[-1] - log.index[0]) / pd.Timedelta(days=1)
    print(f"{options.log.name}, {day_count:.0f} days: {len(alerts)} alerts, {7 * len(alerts) / day_count:.1f} a week")
    print(f"{len(messages) - len(alerts)} all-clears; alerts on {len({alert.time[:10] for alert in alerts})} days")
    for (kind, source), count in Counter((alert.kind, bool(alert.severity)) for alert in alerts).most_common():
        print(f"{count:5} {kind}{', measured' if source else ''}")


if __name__ == "__main__":
    main()
