"""The study framework, and the three estimation studies."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.evaluate.studies.context import LIGHT_COLUMNS, StudyContext, list_daylight_columns
from cloche.evaluate.studies.outputs import Figure, Table
from cloche.messages import Option
from cloche.report import export
from cloche.report import study as view
from cloche.report.words import Words

FAST_SETTINGS = {
    "woa-rbf": {"iterations": 20, "population": 8},
    "fourier-elm": {},
    "pso-bp": {"iterations": 20, "epochs": 20},
}


@pytest.fixture(scope="module")
def short_log(log):
    return log.iloc[: 5 * 144 : 3]


@pytest.fixture(scope="module")
def results(short_log):
    return {name: cloche.study(name, short_log, **settings) for name, settings in FAST_SETTINGS.items()}


def test_woa_rbf_lists_missing_inputs_and_scores_the_last_fifth(results, short_log):
    output, scores = results["woa-rbf"].output, results["woa-rbf"].tables["scores.air_temp"].data
    assert (output.inputs.columns, output.inputs.missing) == (("air_rh", "co2"), ("soil_n", "soil_p", "soil_k"))
    assert output.test_times.equals(short_log.index[192:])
    assert {"woa-rbf", "rbf", "random-rbf", "persistence", "local"} < set(scores.index)
    assert scores.mae["persistence"] == pytest.approx(short_log.air_temp.diff().iloc[192:].abs().mean())
    assert scores.mse["training_mean"] == pytest.approx(
        ((short_log.air_temp[192:] - short_log.air_temp[:192].mean()) ** 2).mean()
    )


def test_fourier_elm_has_a_node_for_each_mode_and_tries_every_basis(results):
    result = results["fourier-elm"]
    for target in ("air_temp", "air_rh"):
        assert len(result.tables[f"energy.{target}"].data) == result.figures[f"modes.{target}"].data.shape[1] > 1
        assert 50 < result.tables[f"energy.{target}"].data.energy.sum() <= 100
        assert len(result.tables[f"bases.{target}"].data) == 8
        scores = result.tables[f"scores.{target}"].data
        errors = result.figures[f"errors.{target}"].data["fourier-elm"]
        expected = [np.sqrt((errors**2).mean()), errors.min(), errors.max()]
        assert scores.loc["fourier-elm", ["rmse", "least_error", "most_error"]].tolist() == pytest.approx(expected)


def test_pso_bp_scores_ten_rows_by_relative_error(results):
    samples = results["pso-bp"].figures["samples.air_rh"].data
    assert samples.columns.tolist() == ["measured", "pso-bp", "pso-linear-bp", "bp"]
    assert len(samples) == 10
    expected_mape = 100 * (samples["pso-bp"] / samples.measured - 1).abs().mean()
    assert results["pso-bp"].tables["thirty.air_rh"].data.mape["pso-bp"] == pytest.approx(expected_mape)


@pytest.mark.parametrize("name", FAST_SETTINGS)
def test_no_estimate_depends_on_the_targets_test_readings(results, short_log, name):
    target = "air_rh" if name == "pso-bp" else "air_temp"
    altered = short_log.copy()
    altered.loc[results[name].output.test_times[0] :, target] -= 3
    before, after = (
        result.figures[f"estimated.{target}"].data
        for result in (results[name], cloche.study(name, altered, **FAST_SETTINGS[name]))
    )
    assert not after.measured.equals(before.measured)
    pd.testing.assert_frame_equal(after.drop(columns="measured"), before.drop(columns="measured"))


def test_references_are_forecast_one_lead_earlier(short_log):
    references = StudyContext(short_log, pd.Timedelta("30min"), full=True).forecast_references(
        "air_temp", 200, lead=2, horizon=3
    )
    model = cloche.train(short_log.iloc[:200], "local", "90min")
    assert references["persistence"].iloc[212] == short_log.air_temp.iloc[210]
    assert references["local"].iloc[212] == pytest.approx(
        model.forecast(short_log.iloc[:211]).to_frame().air_temp.iloc[1]
    )
    assert references["local"].iloc[:201].isna().all()


def test_seeds_give_the_mean_and_spread(results, short_log):
    runs = [results["woa-rbf"], cloche.study("woa-rbf", short_log, seed=1, **FAST_SETTINGS["woa-rbf"])]
    maes = [run.tables["scores.air_temp"].data.mae["woa-rbf"] for run in runs]
    averaged = cloche.study("woa-rbf", short_log, seeds=2, **FAST_SETTINGS["woa-rbf"])
    table = averaged.tables["scores.air_temp"]
    assert table.data.mae["woa-rbf"] == pytest.approx(np.mean(maes))
    assert table.spread.mae["woa-rbf"] == pytest.approx(np.std(maes, ddof=1))
    assert table.spread.mae["woa-rbf"] > 0
    cells = view.to_frame(averaged).set_index(["row", "column"])
    assert cells.loc["woa-rbf", "mae"].spread == table.spread.mae["woa-rbf"]


@pytest.mark.parametrize(
    ("method_score", "spread", "expected_text"),
    [(1.0, 0.1, "is ahead of"), (3.0, 0.1, "is behind"), (1.8, 0.3, "no more than"), (2.01, 0, "within 1 %")],
)
def test_the_verdict_follows_the_table(results, method_score, spread, expected_text):
    result = results["woa-rbf"]
    data = pd.DataFrame({"mae": [method_score, 2.0]}, pd.Index(["woa-rbf", "rbf"], name="method"))
    table = replace(result.tables["scores.air_temp"], data=data, spread=data * 0 + spread)
    (section,) = view.StudyView(replace(result, output=replace(result.output, items=[table])), Words()).build_sections()
    assert expected_text in section.verdict


@pytest.mark.parametrize(("name", "optimiser"), [("woa-rbf", "random"), ("pso-bp", "pso-linear")])
def test_other_optimiser_preserves_the_papers_rows_and_verdicts(results, short_log, name, optimiser):
    other = cloche.study(name, short_log, optimiser=optimiser, **FAST_SETTINGS[name])
    for key, table in results[name].tables.items():
        assert set(other.tables[key].data.index) == set(table.data.index)
        assert other.tables[key].verdicts == table.verdicts


def test_nonlinear_pso_has_a_verdict_for_both_baselines(results):
    mape = results["pso-bp"].tables["whole.air_rh"].data.mape
    verdicts = view.to_document(results["pso-bp"])["tables"]["whole.air_rh"]["verdicts"]
    assert [(entry["baseline"], entry["ours"], entry["theirs"]) for entry in verdicts] == [
        (baseline, mape["pso-bp"], mape[baseline]) for baseline in ("bp", "pso-linear-bp")
    ]


@pytest.mark.parametrize("lang", ["en", "zh"])
@pytest.mark.parametrize("name", FAST_SETTINGS)
def test_every_item_has_text_and_is_rendered(results, name, lang, page_opener, tmp_path):
    result = results[name]
    for item, section in zip(result.output.items, view.StudyView(result, Words(lang)).build_sections(), strict=True):
        assert section.title if isinstance(item, Table | Figure) else section.caption
    (tmp_path / "study.html").write_text(view.render_page(result, Words(lang)), encoding="utf-8")
    page = page_opener(tmp_path / "study.html", 390)
    assert (page.locator("figure").count(), page.locator("table").count()) == (len(result.figures), len(result.tables))
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.parametrize("name", FAST_SETTINGS)
def test_json_contains_every_table_and_figure(results, name):
    data = json.loads(export.encode_json(view.to_document(results[name])))
    for kind in ("tables", "figures"):
        items = getattr(results[name], kind)
        assert {key: len(entry["rows"]) for key, entry in data[kind].items()} == {
            key: len(item.data) for key, item in items.items()
        }


def test_a_log_of_thirty_rows_is_studied_without_local(log):
    result = cloche.study("pso-bp", log.iloc[50:80], **FAST_SETTINGS["pso-bp"])
    assert (len(result.output.training_times), len(result.output.test_times)) == (20, 10)
    assert "local" not in result.tables["thirty.air_rh"].data.index


@pytest.mark.parametrize(
    ("name", "columns", "options", "message"),
    [
        ("lstm", None, {}, "no study called"),
        ("woa-rbf", None, {"wolves": 3}, "no setting called wolves"),
        ("woa-rbf", None, {"optimiser": "ants"}, "no optimiser called"),
        ("woa-rbf", None, {"seeds": 0}, "seeds"),
        ("woa-rbf", None, {"inputs": ("co2", "nitrogen")}, "of nitrogen"),
        ("woa-rbf", None, {"inputs": ("air_temp", "co2"), "leads": "1h"}, "air_temp from other columns"),
        ("woa-rbf", ["air_temp", "out_temp"], {}, r"its other columns \(out_temp\)"),
        ("woa-rbf", ["air_temp"], {}, "Add a file"),
        ("pso-bp", ["air_temp", "out_temp"], {}, "no air_rh"),
    ],
)
def test_invalid_arguments_raise_a_specific_error(short_log, name, columns, options, message):
    with pytest.raises(cloche.InputError, match=message):
        cloche.study(name, short_log[columns or short_log.columns], **options)


def test_unusable_inputs_suggest_a_setting(short_log):
    with pytest.raises(cloche.InputError) as caught:
        cloche.study("woa-rbf", short_log[["air_temp", "out_temp"]])
    assert caught.value.code == "studies.unusable_inputs"
    assert caught.value.option == Option("settings", "out_temp", key="inputs")


def test_daylight_substitutes_keep_their_order():
    """A log with several of these columns gives other results if the order changes."""
    assert LIGHT_COLUMNS == ("light", "par", "out_light", "out_par", "out_radiation")
    assert list_daylight_columns("out_light") == ("out_light", "out_radiation", "out_par")
    assert list_daylight_columns("out_par") == ("out_par", "out_radiation", "out_light")


def test_study_imports_only_what_it_needs():
    script = (
        "import sys; from cloche.evaluate.studies.runner import build_study; build_study('woa-rbf', {}); "
        "print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "cloche.evaluate.studies.papers.woa_rbf" in modules
    assert not {"cloche.evaluate.studies.papers.gwo_lstm", "jax", "PyEMD"} & set(modules)
