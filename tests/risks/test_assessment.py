import json
from itertools import groupby

import numpy as np

import cloche
from cloche.climate import crops
from cloche.climate.limits import RISK_KINDS, Limits
from cloche.durations import HOUR
from cloche.report.risks import assess
from cloche.risks.assessment import Risk
from tests.risks.paths import START, assess_hourly_paths, build_hourly_log, build_two_minimum_path

STORED_DOCUMENT = {
    "kind": "humid",
    "quantity": "air_rh",
    "limit": 85.0,
    "needs": 120.0,
    "chance": 1.0,
    "extreme": 92.0,
    "extreme_time": "2026-03-06T03:00:00",
    "start": "2026-03-06T02:00:00",
    "length": 180.0,
    "ongoing": False,
}
"""A risk in the service's database, from a release that had no `peaks`."""


def test_chance_counts_whole_paths_rather_than_the_worst_step():
    cold = assess_hourly_paths(Limits(cold=5), air_temp=[[4, 9, 9], [9, 3, 9], [9, 9, 2], [9, 6, 5]])["cold"]
    assert (cold.chance, cold.start, cold.length) == (0.75, START + 2 * HOUR, HOUR)
    assert (cold.extreme, cold.extreme_time, cold.ongoing) == (3.5, START + 3 * HOUR, False)


def test_humid_chance_matches_a_path_by_path_count():
    rng = np.random.default_rng(0)
    for min_hours in range(1, 7):
        paths, readings = rng.uniform(78, 100, (60, 12)), rng.uniform(83, 100, 4)
        elapsed_hours = next((index for index, rh in enumerate(readings[::-1]) if rh <= 85), 4)
        event_count = 0
        for path in paths:
            run_lengths = [len(list(steps)) * is_humid for is_humid, steps in groupby(path > 85)]
            run_lengths[0] += elapsed_hours * (run_lengths[0] > 0)
            event_count += max(elapsed_hours, *run_lengths) >= min_hours
        limits = Limits(humid=85, humid_hours=min_hours)
        risk = assess_hourly_paths(limits, build_hourly_log(air_rh=readings), air_rh=paths)["humid"]
        assert risk.chance == event_count / 60


def test_ongoing_event_includes_its_elapsed_hours():
    limits, paths = Limits(humid=85, humid_hours=8), [[90, 90, 70]]
    risk = assess_hourly_paths(limits, build_hourly_log(air_rh=[70] + [95] * 6), air_rh=paths)["humid"]
    assert (risk.chance, risk.ongoing, risk.start, risk.length) == (1, True, START - 5 * HOUR, 8 * HOUR)
    log_with_gap = build_hourly_log(air_rh=[95, np.nan] + [95] * 5)
    assert assess_hourly_paths(limits, log_with_gap, air_rh=paths)["humid"].chance == 0


def test_possible_peak_is_kept_beside_a_likelier_one():
    paths = [build_two_minimum_path(4, 1)] + [build_two_minimum_path(7, 1)] * 3
    peaks = assess_hourly_paths(Limits(cold=5), air_temp=paths)["cold"].peaks
    assert [(peak.chance, peak.start) for peak in peaks] == [(0.25, START + 2 * HOUR), (1, START + 20 * HOUR)]


def test_risk_whose_minimum_duration_exceeds_the_horizon_is_omitted():
    assert assess_hourly_paths(Limits(humid=85, humid_hours=8), air_rh=[[99, 99, 99]]) == {}


def test_leaf_risks_pair_temperature_and_humidity_by_path():
    limits = Limits(condensation=0, dry=2, leaf_offset=-2)
    risks = assess_hourly_paths(limits, air_temp=[[15], [35]], air_rh=[[95], [30]])
    assert (risks["condensation"].chance, risks["dry"].chance, risks["dry"].quantity) == (0.5, 0.5, "leaf_vpd")
    assert assess_hourly_paths(limits, air_temp=[[15], [35]], air_rh=[[30], [95]])["dry"].chance == 0


def test_document_has_the_stored_keys_and_may_lack_peaks():
    risk = assess_hourly_paths(Limits(humid=85, humid_hours=2), air_rh=[[60, 90, 92, 90]])["humid"]
    assert risk.to_document() == STORED_DOCUMENT | {
        "peaks": [],
        "extreme_period": None,
        "current": None,
        "grade": "likely",
    }
    assert Risk.from_document(STORED_DOCUMENT) == risk


def test_peaks_round_trip_through_json():
    paths = [build_two_minimum_path(4, 1)] * 3 + [build_two_minimum_path(7, 1)]
    cold = assess_hourly_paths(Limits(cold=5), air_temp=paths)["cold"]
    assert len(cold.peaks) == 2
    assert Risk.from_document(json.loads(json.dumps(cold.to_document()))) == cold


def test_risks_of_a_model_forecast_round_trip_through_json(log):
    log = log.tz_localize("Asia/Shanghai")
    risks = assess(cloche.train(log, "yesterday").forecast(log), crops.limits("tomato"), log)
    assert tuple(risk.kind for risk in risks) == RISK_KINDS
    assert [Risk.from_document(json.loads(json.dumps(risk.to_document()))) for risk in risks] == risks


def test_chance_that_rounds_to_half_has_an_extreme_at_the_limit():
    cold = assess_hourly_paths(Limits(cold=0), air_temp=[[-1]] * 48 + [[0.2]] * 52)["cold"]
    assert (cold.percent, cold.extreme) == (50, 0)
