"""The settings that every study takes, its controlled experiments, and its output directory."""

import json
from dataclasses import dataclass, replace
from datetime import date, timedelta
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import cloche
from cloche.evaluate.split import count_training_rows
from cloche.evaluate.studies.controls import adjust_holm, build_paired_table
from cloche.evaluate.studies.outputs import Note, Table
from cloche.evaluate.studies.runner import build_study
from cloche.report.study import StudyView, latex, write_directory
from cloche.report.study.view import FormattedTable
from cloche.report.words import Words
from cloche.swarm import Optimiser, Pso
from tests.cli.commands import run_command, run_failing_command

ELM_SETTINGS = {"target": "air_temp", "nodes": 3}
SEARCH_SETTINGS = ELM_SETTINGS | {"population": 4, "iterations": 3, "q_bounds": (2, 5)}


@dataclass(frozen=True)
class Stationary(Optimiser):
    def move(self, swarm, progress, uniform):
        return swarm


@pytest.fixture(scope="module")
def short_log(log):
    """Too short for `local`, which would take most of the time."""
    return log[["air_temp", "air_rh", "co2", "out_temp", "out_rh"]].iloc[:144].interpolate()


@pytest.fixture(scope="module")
def searched(short_log):
    options = {"optimiser": ["de", Stationary()], "ablation": True, "leads": [0, timedelta(minutes=30)]}
    return cloche.study("fourier-elm", short_log, seeds=3, seed=4, **options, **SEARCH_SETTINGS)


@pytest.fixture(scope="module")
def directory(searched, tmp_path_factory):
    path = tmp_path_factory.mktemp("study")
    write_directory(searched, path)
    return path


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        (0.25, 12),
        ("0.25", 12),
        ("2024-03-02", 24),
        (date(2024, 3, 2), 24),
        ("2024-03-01T00:30+00:00", 9),
        ("2025-01-01", 48),
    ],
)
def test_split_is_a_share_or_a_time_in_the_logs_zone(split, expected):
    assert count_training_rows(split, pd.date_range("2024-03-01", periods=48, freq="h", tz="Asia/Shanghai")) == expected


def test_split_at_a_time_starts_the_test_there(short_log):
    output = cloche.study("fourier-elm", short_log, split=str(short_log.index[50]), **ELM_SETTINGS).output
    assert (output.training_times[-1], output.test_times[0]) == tuple(short_log.index[49:51])


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("woa-rbf", {"split": 70}, "share between 0 and 1"),
        ("woa-rbf", {"split": "03/04/2024"}, "share between 0 and 1"),
        ("woa-rbf", {"split": "1999-01-01"}, "leaves 0 rows"),
        ("woa-rbf", {"split": "2024-01-01T00:00+08:00"}, "has a time zone"),
        ("woa-rbf", {"leads": "15min"}, "multiple of the log's step"),
        ("woa-rbf", {"leads": "9d"}, "shorter than the log"),
        ("woa-rbf", {"optimiser": []}, "optimiser is empty"),
        ("woa-rbf", {"optimiser": ["woa", "ants"]}, "no optimiser called"),
        ("woa-rbf", {"width_bounds": (0, 1)}, "width_bounds needs two numbers"),
        ("woa-rbf", {"variant": "improved"}, "only to an ablation"),
        ("pso-bp", {"weight_bounds": (1, -1)}, "weight_bounds needs two numbers"),
        ("gwo-lstm", {"leads": 0}, "above 0"),
        ("gwo-lstm", {"hidden_bounds": (2, 10**6)}, "hidden_bounds needs two numbers"),
        ("gwo-lstm", {"inputs": "leaf"}, "of leaf"),
        ("lstm-gru", {"epochs_bounds": (1, 2)}, "belongs to a search"),
        ("fourier-elm", {"q_bounds": (1, 2)}, "belongs to a search"),
    ],
)
def test_invalid_setting_is_explained(short_log, name, settings, message):
    with pytest.raises(cloche.InputError, match=message):
        cloche.study(name, short_log, **settings)


def test_a_lead_pairs_the_target_with_older_inputs(short_log):
    driver = pd.Series(np.random.default_rng(0).uniform(10, 20, len(short_log)), short_log.index)
    log = pd.DataFrame({"out_temp": driver, "air_temp": driver.shift(3)})
    table = cloche.study("fourier-elm", log, leads=[0, "30min"], split=str(log.index[100]), **ELM_SETTINGS).tables[
        "scores.air_temp"
    ]
    assert table.data.rmse[30, "chosen"] < 0.1 * table.data.rmse[0, "chosen"]
    assert table.predictions[30].dropna().index[0] == log.index[102]
    assert table.data.rmse[30, "persistence"] == pytest.approx(np.sqrt((log.air_temp.diff(3).iloc[102:] ** 2).mean()))


def test_ablation_finds_the_input_that_matters(short_log):
    signal, noise = np.random.default_rng(0).uniform(10, 20, (2, len(short_log)))
    log = pd.DataFrame({"air_temp": signal, "out_temp": signal, "out_rh": noise}, short_log.index)
    result = cloche.study("fourier-elm", log, ablation=True, variant="improved", **ELM_SETTINGS)
    rmse = result.tables["ablation.air_temp"].data.rmse
    assert rmse["no_omission"] == pytest.approx(result.tables["scores.air_temp"].data.rmse["chosen"])
    assert rmse["out_temp"] > 10 * max(rmse["no_omission"], rmse["out_rh"])


def test_optimisers_share_a_budget_and_a_first_population(searched):
    table, curves = searched.tables["optimisers.air_temp"], searched.figures["optimiser_convergence.air_temp"].data
    assert table.data.evaluations.to_dict() == {"de": 12, "stationary": 12, "random": 12}
    assert curves.iloc[0].nunique() == curves.stationary.nunique() == 1
    np.testing.assert_allclose(curves.iloc[-1], table.data.fitness)
    assert searched.tables["paired.air_temp"].data.wins["fitness", "stationary"] == 0


def test_settings_are_listed_by_seed_and_stay_within_their_bounds(searched):
    table = searched.tables["optimiser_settings.air_temp"]
    assert list(table.data.index.unique("seed")) == [4, 5, 6]
    assert table.spread is None
    assert table.data.q.between(2, 5).all()


def test_instances_of_one_class_get_distinct_names():
    study = build_study("pso-bp", {"optimiser": [Pso(), Pso(max_speed=0.5), "random"]})
    assert study.optimisers == {"pso": Pso(), "pso-2": Pso(max_speed=0.5), "random": "random"}


def test_a_users_optimiser_runs_in_a_compiled_search(short_log):
    result = cloche.study("woa-rbf", short_log, optimiser=[Stationary()], population=4, iterations=5, hidden=2)
    assert result.figures["optimiser_convergence.air_temp"].data.stationary.nunique() == 1
    assert "stationary-rbf" in result.tables["scores.air_temp"].data.index


def test_paired_test_matches_the_exact_distribution():
    def build_table(seed):
        scores = pd.Series({"better": 10 * seed - 1 - seed / 8, "equal": 10 * seed, "random": 10 * seed})
        return Table("optimisers", pd.DataFrame({"fitness": scores, "rmse": -scores}))

    data = build_paired_table([build_table(seed) for seed in range(6)]).data
    # Of the 2**6 equally likely patterns of signs, two are as extreme as six wins.
    assert data.loc["fitness", "better"].tolist() == pytest.approx([-1 - 2.5 / 8, 6, 0, 2 / 64, 4 / 64])
    assert data.loc["rmse", "better"].losses == 6
    assert data.loc["rmse", "equal"].tolist() == [0, 0, 0, 1, 1]
    np.testing.assert_allclose(adjust_holm(np.array([0.04, 0.01, 0.03, 0.6])), [0.09, 0.04, 0.09, 0.6])


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_every_item_has_text(searched, lang):
    for item, section in zip(searched.output.items, StudyView(searched, Words(lang)).build_sections(), strict=True):
        assert section.caption if isinstance(item, Note) else section.title


def test_scores_can_be_recomputed_from_the_written_predictions(directory, searched):
    predictions = pd.read_csv(directory / "predictions/scores.air_temp.csv").dropna()
    rmse = ((predictions.elm - predictions.measured) ** 2).groupby(
        [predictions.seed, predictions.lead_minutes]
    ).mean() ** 0.5
    scores = pd.read_csv(directory / "scores.csv").query("table == 'scores' and row == '30 / elm' and column == 'rmse'")
    assert scores.seed.tolist() == [4, 5, 6]
    np.testing.assert_allclose(scores.value.astype(float), rmse[:, 30])
    table = pd.read_csv(directory / "tables/scores.air_temp.csv", index_col=[0, 1])
    assert table.loc[(30, "elm"), ["rmse", "rmse_spread"]].tolist() == pytest.approx(
        [rmse[:, 30].mean(), rmse[:, 30].std()]
    )
    settings = pd.read_csv(directory / "settings.csv").query("table == 'optimiser_settings' and column == 'q'")
    np.testing.assert_allclose(settings.value.astype(float), searched.tables["optimiser_settings.air_temp"].data.q)


def test_directory_has_every_table_and_figure(directory, searched):
    assert {path.stem for path in directory.glob("tables/*.tex")} == set(searched.tables)
    assert {path.stem for path in directory.glob("figures/*.svg")} == set(searched.figures)
    for path in directory.glob("figures/*.svg"):
        assert ElementTree.parse(path).getroot().tag == "{http://www.w3.org/2000/svg}svg"


def test_a_column_name_stays_within_the_directory(searched, tmp_path):
    table = replace(searched.tables["energy.air_temp"], target="../T/°C")
    write_directory(replace(searched, output=replace(searched.output, items=[table])), tmp_path / "out")
    assert {path.name for path in (tmp_path / "out/tables").iterdir()} == {"energy..._T_C.csv", "energy..._T_C.tex"}


def test_latex_keeps_text_as_text():
    source = latex.render_table(FormattedTable(["a_b", "MAPE (%)"], [[r"[\input{x}] & $", "1 ± 2"]], range(1)), "#1")
    assert source.splitlines()[2:8] == [
        r"\caption{\#1}",
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"a\_b & MAPE (\%) \\",
        r"\midrule",
        r"{[}\textbackslash{}input\{x\}{]} \& \$ & 1 $\pm$ 2 \\",
    ]


def test_manifest_reruns_with_the_users_optimiser_and_only_on_the_same_data(directory, searched, short_log):
    manifest, optimisers = directory / "manifest.json", ["de", Stationary()]
    rerun = cloche.study(manifest, short_log, optimiser=optimisers)
    assert rerun.seeds == (4, 5, 6)
    for name, table in searched.tables.items():
        pd.testing.assert_frame_equal(rerun.tables[name].data, table.data)
    with pytest.raises(cloche.InputError, match="no optimiser called 'Stationary"):
        cloche.study(manifest, short_log)
    for other_log in (short_log.assign(co2=short_log.co2 + 1e-6), short_log.iloc[1:], short_log.tz_localize("UTC")):
        with pytest.raises(cloche.InputError, match="differs from the manifest"):
            cloche.study(manifest, other_log, optimiser=optimisers)


def test_command_writes_a_directory_and_reruns_it(short_log, tmp_path, caplog):
    log_path, first, second = tmp_path / "log.csv", tmp_path / "first", tmp_path / "second"
    short_log.rename(columns={"air_temp": "T1"}).to_csv(log_path)
    options = "--column air_temp=T1 --timezone Europe/Berlin --rows 120 --seed 3 --set nodes=3 --set optimiser=ga,ssa"
    run_command(
        f"study fourier-elm {options} --set iterations=2 --set split=0.6 --set leads=0,20min", log_path, "-o", first
    )
    manifest = json.loads((first / "manifest.json").read_text("utf-8"))
    assert (manifest["versions"]["numpy"], manifest["data"]["rows"]) == (np.__version__, 120)
    manifest["versions"]["numpy"] = "1.0"
    (first / "manifest.json").write_text(json.dumps(manifest), "utf-8")
    run_command("study", first / "manifest.json", log_path, "-o", second)
    assert (second / "scores.csv").read_bytes() == (first / "scores.csv").read_bytes()
    assert "other versions (numpy 1.0)" in caplog.text

    assert "not an empty directory" in run_failing_command("study fourier-elm", log_path, "-o", first)
    assert "missing or read-only" in run_failing_command("study fourier-elm", log_path, "-o", tmp_path / "a/b")
    (tmp_path / "other.json").write_text("[]")
    assert "not a study's manifest" in run_failing_command("study", tmp_path / "other.json", log_path)
