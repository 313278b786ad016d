"""The weights of `local` are bound to its inputs by name."""

import tomllib

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche import InputError, Model
from cloche.models.local import features, input_names, target_features
from cloche.models.serialization.model_file import VERSION_1_LOCAL_INPUTS_PATH


@pytest.fixture(scope="module")
def history(log):
    return log.iloc[: 4 * 144]


@pytest.fixture(scope="module")
def weather(log):
    return log.filter(like="out_").interpolate().iloc[::6]


@pytest.fixture(scope="module")
def model(history):
    return cloche.train(history, "local", "3h")


def reorder_inputs(monkeypatch):
    rng = np.random.default_rng(0)
    for attribute in ("EXPERT_NAMES", "FEATURE_NAMES"):
        monkeypatch.setattr(input_names, attribute, tuple(rng.permutation(getattr(input_names, attribute)).tolist()))


def extend_inputs(monkeypatch):
    build_target_inputs = target_features.build_target_inputs

    def build_extended_inputs(*arguments):
        predictions, gating_features = build_target_inputs(*arguments)
        return predictions | {"new_expert": np.array([5.0])}, gating_features | {"new_feature": np.array([3.0])}

    monkeypatch.setattr(target_features, "build_target_inputs", build_extended_inputs)
    monkeypatch.setattr(input_names, "EXPERT_NAMES", (*input_names.EXPERT_NAMES, "new_expert"))
    monkeypatch.setattr(input_names, "FEATURE_NAMES", (*input_names.FEATURE_NAMES, "new_feature"))


@pytest.mark.parametrize("change_inputs", [reorder_inputs, extend_inputs])
def test_changed_input_lists_give_the_same_forecast(model, history, weather, change_inputs, monkeypatch):
    data, expected = model.to_bytes(), model.forecast(history, weather).to_frame()
    change_inputs(monkeypatch)
    for changed_model in (Model.from_bytes(data), cloche.train(history, "local", "3h")):
        pd.testing.assert_frame_equal(changed_model.forecast(history, weather).to_frame(), expected, rtol=1e-3)


def test_new_inputs_load_with_zero_weights_and_are_learned_by_fine_tuning(model, log, monkeypatch):
    def get_new_weights(model):
        weights, expert_index = model.members[0].weights, input_names.EXPERT_NAMES.index("new_expert")
        return weights["w0"][:, expert_index], weights["w0"][:, -1], weights["w2"][..., expert_index]

    data = model.to_bytes()
    extend_inputs(monkeypatch)
    assert not any(values.any() for values in get_new_weights(Model.from_bytes(data)))
    fine_tuned = cloche.train(log, "local", "1h", with_weather=False)
    assert all(values.any() for values in get_new_weights(fine_tuned))


def test_file_with_unknown_inputs_is_rejected_as_newer(history, monkeypatch):
    with monkeypatch.context() as patch:
        extend_inputs(patch)
        data = cloche.train(history, "local", "1h", with_weather=False).to_bytes()
    with pytest.raises(InputError, match="newer cloche, with inputs that this one lacks: new_expert"):
        Model.from_bytes(data)


def test_input_lists_contain_every_released_name():
    released = tomllib.loads(VERSION_1_LOCAL_INPUTS_PATH.read_text("utf-8"))
    assert (len(released["experts"]), len(released["features"])) == (60, 155)
    assert set(released["experts"]) <= set(input_names.EXPERT_NAMES)
    assert set(released["features"]) <= set(input_names.FEATURE_NAMES)


def test_every_computed_input_is_listed_once(model, history, weather, monkeypatch):
    stack_inputs, name_lists = features._stack_inputs, []

    def record_names(inputs, names, target_count):
        name_lists.append((sorted(inputs), sorted(names)))
        return stack_inputs(inputs, names, target_count)

    monkeypatch.setattr(features, "_stack_inputs", record_names)
    model.forecast(history, weather)
    (computed_experts, listed_experts), (computed_features, listed_features) = name_lists
    assert computed_experts == listed_experts
    assert computed_features == listed_features
