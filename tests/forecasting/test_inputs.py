import pandas as pd
import pytest

from cloche import InputError
from cloche.durations import HOUR
from cloche.forecasting.inputs import check_saved_model, count_horizon_steps, extend_log


@pytest.mark.parametrize(
    ("keywords", "code"),
    [
        ({"seed": 1}, "forecasting.already_trained"),
        ({"settings": {"hidden": 3}}, "forecasting.already_trained"),
        ({"targets": ["co2"]}, "forecasting.targets_differ"),
    ],
)
def test_saved_model_rejects_only_conflicting_training_options(model, keywords, code):
    compatible = {"targets": model.task.targets[::-1], "settings": {}, "seed": 0}
    check_saved_model(model, "house.cloche", **compatible)
    with pytest.raises(InputError, match=r"^house\.cloche") as raised:
        check_saved_model(model, "house.cloche", **compatible | keywords)
    assert raised.value.code == code


def test_horizon_rounds_up_to_whole_steps_within_the_models_own(model):
    assert [count_horizon_steps(model, "house.cloche", horizon) for horizon in ("25min", "24h")] == [3, 144]
    with pytest.raises(InputError, match="24 h ahead, not 25h"):
        count_horizon_steps(model, "house.cloche", "25h")


def test_log_is_extended_across_a_short_gap_only(log):
    end_time = log.index[-1]
    extended = extend_log(log, str(end_time + pd.Timedelta("65min")))
    assert extended.index[-1] == end_time + HOUR
    assert extended.iloc[len(log) :].isna().all(axis=None)
    with pytest.raises(InputError) as raised:
        extend_log(log, str(end_time + 4 * HOUR))
    assert raised.value.parameters["last_reading_time"] == end_time
