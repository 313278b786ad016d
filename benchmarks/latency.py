"""The two waits that users meet most, each as a ratio to a floor or a peer in the same run.

    python benchmarks/latency.py command LOG [--repeats 5] [--cpu]
    python benchmarks/latency.py forecast LOG [--repeats 5] [--cpu]

`command` times `cloche forecast LOG`, training included, against `python -c "import pandas"`. `forecast` times one
24-hour `local` forecast with its table against Chronos-2, which needs the extra `pretrained`. Both forecast the same
targets from the same starts, from the log alone. Chronos-2 runs as `cloche.train(log, "chronos2")` would load it, on 14
days of the targets and the weather columns, without cloche's checks, calibration or table.

The two sides alternate, after one untimed run of each. Times are medians. The exit status is 1 if the goal is missed.
"""

import argparse
import os
import subprocess
import sys
import time
from functools import partial
from statistics import median

import cloche
from cloche.models.chronos import Chronos2

MAX_COMMAND_RATIO, MIN_FORECAST_RATIO = 5.5, 60
FORECASTS_PER_START = 5


def measure_time(function, clock):
    start_s = clock()
    function()
    return clock() - start_s


def get_child_cpu_time():
    times = os.times()
    return times.children_user + times.children_system


def report_command(path, repeat_count, cpu):
    """Return whether the goal is met."""
    # An installed package has its bytecode, which the untimed run writes here.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    commands = [[sys.executable, "-c", "import pandas"], [sys.executable, "-m", "cloche", "forecast", path]]
    runs = [partial(subprocess.run, command, env=environment, check=True, capture_output=True) for command in commands]
    clock = get_child_cpu_time if cpu else time.perf_counter
    seconds = [[measure_time(run, clock) for run in runs] for _ in range(1 + repeat_count)][1:]
    floor_s, command_s = map(median, zip(*seconds, strict=True))
    ratio = command_s / floor_s
    print(f"cloche forecast {command_s:.2f} s, importing pandas {floor_s:.2f} s: {ratio:.1f} times as long")
    return ratio <= MAX_COMMAND_RATIO


def report_forecast(path, repeat_count, cpu):
    """Return whether the goal is met."""
    log, peer = cloche.read(path), Chronos2()
    model = cloche.train(log.iloc[: len(log) * 7 // 10], "local", with_weather=False)
    task, clock = model.task, time.process_time if cpu else time.perf_counter

    def time_start(history):
        context = history[[*task.targets, *task.weather_columns]].iloc[-(peer.lookback // task.step) :]
        own_s = [measure_time(lambda: model.forecast(history).to_frame(), clock) for _ in range(FORECASTS_PER_START)]
        return median(own_s), measure_time(lambda: peer.predict(task, {}, context, None), clock)

    seconds = [time_start(log.iloc[: len(log) - 61 * index]) for index in range(1 + repeat_count)][1:]
    local_s, peer_s = map(median, zip(*seconds, strict=True))
    ratio = peer_s / local_s
    print(f"local {1000 * local_s:.1f} ms, Chronos-2 {1000 * peer_s:.0f} ms: {ratio:.0f} times as fast")
    return ratio >= MIN_FORECAST_RATIO


if __name__ == "__main__":
    reports = {"command": report_command, "forecast": report_forecast}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=reports)
    parser.add_argument("log")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--cpu", action="store_true", help="count CPU seconds, for a busy machine")
    arguments = parser.parse_args()
    sys.exit(not reports[arguments.part](arguments.log, arguments.repeats, arguments.cpu))
