import gzip
import logging

import pandas as pd
import pytest
from typer.testing import CliRunner

import cloche
from cloche.cli.app import app
from cloche.durations import DAY
from cloche.models.training.directory import find_greenhouses
from cloche.models.training.spec import TrainingSpec


@pytest.fixture
def input_directory(log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    directory, table = tmp_path / "houses", log[["air_temp", "co2"]].iloc[: 6 * 144]
    (directory / "东棚" / "march").mkdir(parents=True)
    table.iloc[:400].to_csv(directory / "东棚" / "march" / "1.csv")
    table.iloc[400:].to_csv(directory / "东棚" / "2.csv")
    (table[["air_temp"]] + 3).to_csv(directory / "No. 2.csv")
    return directory


def test_each_greenhouse_gets_the_same_model_as_when_trained_alone(input_directory):
    results = cloche.train_folder(input_directory, "models", "yesterday", horizon="6h")
    assert list(results) == ["No. 2", "东棚"]
    for name, files in {
        "No. 2": [input_directory / "No. 2.csv"],
        "东棚": sorted((input_directory / "东棚").rglob("*.csv")),
    }.items():
        log = cloche.read(files)
        expected = cloche.train(log, "yesterday", "6h").forecast(log).to_frame()
        pd.testing.assert_frame_equal(cloche.load(f"models/{name}.cloche").forecast(log).to_frame(), expected)


def test_only_log_files_count_and_names_ignore_case(input_directory, caplog):
    for name in (".DS_Store", "~$No. 2.xlsx", "old.cloche", "photo.jpg", "no. 2.xlsx"):
        (input_directory / name).touch()
    with caplog.at_level(logging.INFO, "cloche"):
        assert {name: len(paths) for name, paths in find_greenhouses(input_directory).items()} == {
            "No. 2": 2,
            "东棚": 2,
        }
    assert "photo.jpg is skipped" in caplog.text


def test_archive_belongs_to_the_greenhouse_it_is_named_after(input_directory):
    plain = cloche.train_folder(input_directory, "plain", "yesterday")["No. 2"]
    (input_directory / "No. 2.csv.gz").write_bytes(gzip.compress((input_directory / "No. 2.csv").read_bytes()))
    (input_directory / "No. 2.csv").unlink()
    pd.testing.assert_frame_equal(
        cloche.train_folder(input_directory, "compressed", "yesterday")["No. 2"].record, plain.record
    )


def test_failure_stops_no_other_greenhouse_and_keeps_the_earlier_model(input_directory):
    (input_directory / "empty.csv").touch()
    (input_directory / "gone.csv").symlink_to("nowhere")
    (input_directory / "empty.cloche").write_bytes(b"earlier")
    result = CliRunner().invoke(app, ["train", "houses", "--model=yesterday", "--step=30min", "-o", "houses"])
    assert isinstance(result.exception, cloche.InputError)
    assert [line.split(":")[0].strip() for line in str(result.exception).splitlines()[1:]] == ["empty", "gone"]
    assert "Trained 2 of 4" in result.stdout
    assert (input_directory / "empty.cloche").read_bytes() == b"earlier"
    assert cloche.load(input_directory / "东棚.cloche").task.step == pd.Timedelta("30min")


@pytest.mark.parametrize(
    ("directory", "output", "options", "message"),
    [
        ("absent", "models", {}, "cannot be opened"),
        ("houses", "one.cloche", {}, "a model for each"),
        ("houses", "houses/No. 2.csv", {}, "cannot be created"),
        ("houses", "models", {"hidden": 3}, "no setting"),
        ("houses", "models", {"horizon": "soon"}, "length of time"),
    ],
)
def test_error_common_to_all_greenhouses_is_raised_before_training(
    input_directory, directory, output, options, message
):
    with pytest.raises(cloche.InputError, match=message):
        cloche.train_folder(directory, output, "yesterday", **options)
    assert list(input_directory.parent.iterdir()) == [input_directory]


def test_worker_rejects_a_spec_with_other_members(log):
    with pytest.raises(cloche.InputError, match="but local on a worker"):
        TrainingSpec("auto", ("local", "chronos2"), DAY, None, 0, {}).train(log)
    with pytest.raises(cloche.InputError, match="A worker has no model called settle"):
        TrainingSpec("settle", ("settle",), DAY, None, 0, {}).train(log)
