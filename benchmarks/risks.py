"""Score all five risks on measured greenhouses: their chances, their cautions, and their agreement with the table.

    python benchmarks/risks.py ../shared/trial [--weather]

The directory's trial.py supplies the sites, their training rows and the forecast starts. Each forecast is assessed for
three crops. A risk's outcome is whether its event occurs in the measured 24 h or is under way at the start. The
reference chance is the frequency of the same event after the same time of day over the last 14 days.
"""

import argparse
import runpy
from pathlib import Path

import numpy as np
import pandas as pd

import cloche
from cloche.climate import air, crops
from cloche.risks.verdict import assess_forecast

CROPS = ("tomato", "cucumber", "lettuce")
STEPS_PER_DAY = 144
MAX_FILLED_STEPS = 3
MAX_MISSING_FRACTION = 0.1
REFERENCE_DAYS = 14
MIN_LIKELY_COUNT = 30
CHANCE_BIN_EDGES = [0, 0.05, 0.175, 0.475, 0.8, 1]


def flag_events(log, limits):
    """Return a frame that flags, by risk, the measured rows at which its event occurs."""
    log = log.ffill(limit=MAX_FILLED_STEPS)
    temp = log["air_temp"]
    events = {"cold": temp < limits.cold, "heat": temp > limits.heat}
    if "air_rh" in log:
        is_humid = log["air_rh"] > limits.humid
        run_lengths = is_humid.groupby((~is_humid).cumsum()).cumsum()
        events["humid"] = run_lengths >= limits.humid_hours * STEPS_PER_DAY / 24
        events["condensation"] = temp - air.dew_point(temp, log["air_rh"]) < limits.condensation
        events["dry"] = air.vpd(temp, log["air_rh"]) > limits.dry
    return pd.DataFrame(events)


def generate_cases(site, model_name, with_weather):
    """Yield a row for each start, crop and risk. `outcome` is NaN where too much of the day is missing."""
    model = cloche.train(site.training, model_name, with_weather=with_weather)
    limits_by_crop = {crop: crops.limits(crop) for crop in CROPS}
    events_by_crop = {crop: flag_events(site.log, limits) for crop, limits in limits_by_crop.items()}
    for origin in site.origins:
        history = site.history(origin)
        forecast = model.forecast(history, site.weather(origin) if with_weather and site.weather_columns else None)
        missing = site.log[site.targets].iloc[origin + 1 : origin + 1 + STEPS_PER_DAY].isna().mean().max()
        past_origins = origin - STEPS_PER_DAY * np.arange(1, REFERENCE_DAYS + 1)
        for crop, limits in limits_by_crop.items():
            assessment = assess_forecast(forecast, limits, history, None)
            for risk in assessment.risks:
                events, row = events_by_crop[crop][risk.kind].to_numpy(), assessment.table.loc[risk.extreme_time]
                outcome = events[origin : origin + 1 + STEPS_PER_DAY].any()
                yield {
                    "site": site.name,
                    "origin": origin,
                    "crop": crop,
                    "kind": risk.kind,
                    "grade": risk.grade,
                    "chance": risk.chance,
                    "outcome": float(outcome) if missing <= MAX_MISSING_FRACTION else np.nan,
                    "reference": np.mean([events[past : past + 1 + STEPS_PER_DAY].any() for past in past_origins]),
                    "has_caution": bool(assessment.cautions),
                    "in_range": row[f"{risk.quantity}_lower"] <= risk.extreme <= row[f"{risk.quantity}_upper"],
                    "in_order": risk.start is None or risk.start <= risk.extreme_time,
                }


def compute_brier_scores(cases):
    score, reference_score = (((cases[column] - cases["outcome"]) ** 2).mean() for column in ("chance", "reference"))
    return pd.Series({"cases": len(cases), "cloche": score, "reference": reference_score}).to_frame().T


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path, help="contains trial.py and sites/")
    parser.add_argument("--model", default="local")
    parser.add_argument("--weather", action="store_true", help="use the trial's simulated weather forecasts")
    args = parser.parse_args()
    sites = runpy.run_path(str(args.directory / "trial.py"))["Site"].all_in(args.directory / "sites")
    cases = pd.DataFrame([case for site in sites for case in generate_cases(site, args.model, args.weather)])
    answers = cases.groupby(["site", "origin", "crop"])[["has_caution", "in_range", "in_order"]].all()
    cases = cases.dropna(subset="outcome")
    scores = pd.concat({kind: compute_brier_scores(group) for kind, group in [*cases.groupby("kind"), ("all", cases)]})
    frequencies = {"cases": ("chance", "size"), "predicted": ("chance", "mean"), "observed": ("outcome", "mean")}
    bins = pd.cut(cases["chance"], CHANCE_BIN_EDGES, include_lowest=True)
    likely = cases[cases["grade"] == "likely"].groupby(["site", "crop", "kind"]).agg(**frequencies)
    for title, table in {
        "Brier score (lower is better)": scores.droplevel(1).assign(skill=lambda x: 1 - x["cloche"] / x["reference"]),
        "Reliability": cases.groupby(["kind", bins]).agg(**frequencies),
        f"Called likely {MIN_LIKELY_COUNT} times or more, the five least reliable": (
            likely[likely["cases"] >= MIN_LIKELY_COUNT].nsmallest(5, "observed")
        ),
        "Fraction of answers": pd.concat([answers.groupby("site").mean(), answers.mean().to_frame("all").T]),
    }.items():
        print(f"\n{title}\n{table.round(3).to_string()}")


if __name__ == "__main__":
    main()
