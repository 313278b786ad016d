import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.models.diagnostics.frozen import find_frozen_row
from cloche.report.briefing import brief
from cloche.report.words import Words

STEP, HOUR = pd.Timedelta("10min"), pd.Timedelta("1h")


def measure_frozen_duration(name, values, step):
    row = find_frozen_row(name, values, step)
    return None if row is None else (len(values) - 1 - row) * step


def simulate_humidity(saturated_hours):
    """Return ten days of noisy RH, with 99.9 in the first `saturated_hours` of each."""
    days = np.random.default_rng(0).uniform(60, 90, (10, 144))
    days[:, : 6 * saturated_hours] = 99.9
    return days.ravel()


@pytest.mark.parametrize(
    ("saturated_hours", "level", "hours", "is_frozen"),
    [
        (0, 75, 0.5, False),
        (0, 75, 2, True),
        (0, 99.9, 2, True),
        (8, 99.9, 10, False),
        (8, 99.9, 17, True),
        (8, 75, 2, True),
        (20, 99.9, 25, True),
    ],
)
def test_constant_run_is_compared_with_the_normal_run_length(saturated_hours, level, hours, is_frozen):
    values = np.r_[simulate_humidity(saturated_hours), np.full(int(6 * hours) + 1, level)]
    assert measure_frozen_duration("air_rh", values, STEP) == (hours * HOUR if is_frozen else None)


def test_saturated_run_is_compared_only_with_saturated_runs():
    coarse = simulate_humidity(0).repeat(12)  # Two hours on each reading.
    assert measure_frozen_duration("air_rh", np.r_[coarse, [75] * 13], STEP) is None
    assert measure_frozen_duration("air_rh", np.r_[coarse, [99.9] * 13], STEP) == 2 * HOUR


def test_gap_or_earlier_freeze_does_not_hide_a_freeze():
    values = np.r_[simulate_humidity(0), [70] * 30, simulate_humidity(0), [75] * 5, np.nan, [75] * 7]
    assert measure_frozen_duration("air_rh", values, STEP) == 2 * HOUR


def test_forecast_reports_a_frozen_sensor(log):
    model, stuck = cloche.train(log, "yesterday"), log.copy()
    stuck.loc[log.index[-19] :, "air_temp"] = 17.3
    assert model.forecast(log).frozen == {}
    briefing = brief(model, stuck)
    assert briefing.forecast.frozen == {"air_temp": log.index[-1] - 3 * HOUR}
    assert "air_temp has stayed at 17.3 °C for 3 h" in briefing.forecast.notes[0]
    assert "Temperature has stayed at 17.3 °C for 3 h" in briefing.to_html(Words()).replace("\N{NO-BREAK SPACE}", " ")
    assert "气温已连续 3 小时停在 17.3 °C" in briefing.to_html("zh").replace("\N{NO-BREAK SPACE}", " ")


def test_measured_sensors_have_few_false_positives(shared):
    site_paths = sorted((shared / "trial/sites").glob("*.csv"))
    assert site_paths
    for site in site_paths:
        log = pd.read_csv(site).filter(["air_temp", "air_rh", "co2"])
        assert not log.empty, site.name
        for name, column in log.items():
            values = column.to_numpy()
            end_rows = [end_row for end_row in range(288, len(values), 23) if np.isfinite(values[end_row - 1])]
            is_flagged = [
                measure_frozen_duration(name, values[:end_row][-2016:], STEP) is not None for end_row in end_rows
            ]
            assert np.mean(is_flagged) < 0.01, (site.name, name)
