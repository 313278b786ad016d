"""Train on GreenLight's output, and compare the predicted effects of three changes with GreenLight's own.

    python3.11 -m venv greenlight-env && greenlight-env/bin/pip install greenlight==2.0.5
    python -m benchmarks.greenlight greenlight-env/bin/python CACHE_DIRECTORY

GreenLight (David Katzin, Wageningen University & Research) is an independent simulator. It pins NumPy 1.26, so it runs
in its own interpreter. The house is its default, a lit Dutch tomato glasshouse, with a mature crop and the Bleiswijk
weather of January 2010 that the package includes. cloche trains on 14 days at fixed settings, and gets the coming
weather as its forecast. The log is simulated, without sensor noise, and supports no claim about a real house.
"""

import argparse
import hashlib
import json
import subprocess
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import cloche
from cloche.durations import DAY, HOUR
from cloche.forecasting.forecast import ForecastRequest
from cloche.forecasting.what_if import Measure, WhatIfRequest, run_what_if

TARGETS = ["air_temp", "air_rh", "co2", "heating"]
WEATHER_EPOCH = pd.Timestamp("2009-10-20")
"""Time 0 of the weather file in GreenLight's package."""
LOG_START = pd.Timestamp("2010-01-01")
SPIN_UP, TRAINING_PERIOD = DAY, 14 * DAY
STARTS = pd.date_range(LOG_START + TRAINING_PERIOD + 17 * HOUR, periods=3, freq="D")
MATURE_CROP = {"cFruit": 2.8e5, "cLeaf": 0.9e5, "cStem": 2.5e5, "tCanSum": 3000}
"""Carbohydrates in mg/m², and the temperature sum in °C days. The default seedlings hardly transpire."""
COLUMNS = {
    "air_temp": "tAir",
    "air_rh": "rhIn",
    "co2": "co2InPpm",
    "heating": "hBoilPipe + hBoilGroPipe",
    "out_temp": "tOut",
    "out_rh": "min(100, 100 * vpOut / satVp(tOut))",
    "out_radiation": "iGlob",
    "out_wind": "wind",
    "vent": "100 * uRoof",
    "screen": "100 * uThScr",
    "lamps": "100 * uLamp",
    "setpoint_heat": "heatSetPoint",
    "setpoint_vent": "heatMax",
    "setpoint_rh": "rhMax",
    "setpoint_co2": "co2SetPoint",
}
"""Each column of the log, as an expression in GreenLight's variables."""
MEASURES = {Measure.HEAT: "Heat, kWh/m²", Measure.MEAN_TEMP: "Mean temperature, °C", Measure.MEAN_RH: "Mean RH, %"}


class Change(NamedTuple):
    """One change, as cloche's `edits` and as `overrides` of GreenLight's variables by Python expressions."""

    label: str
    edits: list[str]
    overrides: dict[str, str]


CHANGES = [
    # GreenLight's venting set-point is a fixed offset above its heating set-point, so the plan lowers both.
    Change(
        "2 °C lower at night",
        ["setpoint_heat-=2@18:00-06:00", "setpoint_vent-=2@18:00-06:00"],
        {"heatSetPoint": "heatSetPoint - 2 * (not 6 <= timeOfDay < 18)"},
    ),
    Change("Screen open", ["screen=open"], {"uThScr": "0"}),
    Change("Lamps off", ["lamps=off"], {"uLamp": "0"}),
]


def get_run_name(start, change):
    return f"{start:%Y%m%d}-{CHANGES.index(change)}"


def simulate_runs(interpreter, cache_directory):
    """Return GreenLight's `COLUMNS` at each minute, by run: "history", and one day for each start and change."""

    def convert_time(time):
        return (time - WEATHER_EPOCH).total_seconds()

    history_start = LOG_START - SPIN_UP
    request = json.dumps(
        {
            "columns": COLUMNS,
            "initial_state": MATURE_CROP | {"time_state": (history_start - WEATHER_EPOCH) / DAY},
            "start_s": convert_time(history_start),
            "end_s": convert_time(STARTS[-1] + DAY + HOUR),
            "restarts": {
                get_run_name(start, change): (convert_time(start), change.overrides)
                for start in STARTS
                for change in CHANGES
            },
        }
    )
    run_directory = cache_directory / hashlib.sha256(request.encode()).hexdigest()[:16]
    if not run_directory.exists():
        output_directory = run_directory.with_suffix(".partial")
        output_directory.mkdir(parents=True, exist_ok=True)
        command = [interpreter, "-I", Path(__file__).with_name("greenlight_peer.py"), output_directory]
        subprocess.run(command, input=request, text=True, stdout=subprocess.DEVNULL, check=True)
        output_directory.rename(run_directory)
    return {path.stem: read_run(path) for path in run_directory.glob("*.csv")}


def read_run(path):
    run = pd.read_csv(path, index_col="time_s")
    return run.set_axis((WEATHER_EPOCH + pd.to_timedelta(run.index, "s")).rename("time"))


def build_log(history):
    """Return the mean of `COLUMNS` over the 10 minutes up to each row."""
    log = history.resample("10min", closed="right", label="right").mean().round(2).loc[LOG_START:]
    log.attrs["simulated"] = True
    return log


def compute_measures(run, start):
    """Return `MEASURES` over the 24 hours after `start`."""
    means = run.loc[start : start + DAY].iloc[1:].mean()
    return {
        Measure.HEAT: means["heating"] * 24 / 1000,
        Measure.MEAN_TEMP: means["air_temp"],
        Measure.MEAN_RH: means["air_rh"],
    }


def report_effects(runs):
    full_log = build_log(runs["history"])
    model = cloche.train(full_log.loc[: LOG_START + TRAINING_PERIOD], "local", targets=TARGETS)
    print(
        "| Change | Start | Measure | GreenLight's baseline | cloche's | GreenLight's effect | cloche's | 80 % range |"
    )
    print("|---|---|---|---|---|---|---|---|")
    scores, cautions = [], []
    for change in CHANGES:
        for start in STARTS:
            baseline = compute_measures(runs["history"], start)
            changed = compute_measures(runs[get_run_name(start, change)], start)
            log = full_log.loc[:start]
            weather = full_log.filter(like="out_").loc[start : start + DAY + HOUR : 6]
            plan = cloche.edit_plan(log, change.edits)
            result = run_what_if(WhatIfRequest(ForecastRequest(model, log, weather=weather, plan=plan)))
            kinds = ", ".join(caution.kind for caution in result.planned.cautions)
            cautions.append(f"Cautions for {change.label}, {start:%b %d}: {kinds or 'none'}")
            for measure, label in MEASURES.items():
                difference, effect = result.get_difference(measure), changed[measure] - baseline[measure]
                lower, upper = difference.bounds
                is_covered = lower <= effect <= upper
                scores.append((difference.change * effect > 0, is_covered))
                print(
                    f"| {change.label} | {start:%b %d} | {label} | {baseline[measure]:.2f} | {difference.baseline:.2f}"
                    f" | {effect:+.2f} | {difference.change:+.2f}"
                    f" | {lower:+.2f} to {upper:+.2f}{'' if is_covered else ', missed'} |"
                )
    sign_count, covered_count = map(sum, zip(*scores, strict=True))
    print(
        f"\nOf {len(scores)} effects, {sign_count} have GreenLight's sign and {covered_count} ranges contain its value."
    )
    print(*cautions, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("interpreter", type=Path, help="a Python that has greenlight 2.0.5")
    parser.add_argument("cache_directory", type=Path, help="where GreenLight's runs are stored and reused")
    arguments = parser.parse_args()
    report_effects(simulate_runs(arguments.interpreter, arguments.cache_directory))
