import re
from pathlib import Path
from string import Formatter

import pandas as pd
import pytest

import cloche
from cloche import InputError
from cloche.messages import load_catalog
from cloche.report.words import LANGUAGES, PHRASE_DIRECTORY, Words

FILE_STEMS = sorted(path.stem for path in PHRASE_DIRECTORY.glob("*.toml"))


def iterate_entries(table, key):
    if any(isinstance(value, str) for value in table.values()):
        yield key, table
    else:
        for name, child in table.items():
            yield from iterate_entries(child, f"{key}.{name}")


def find_placeholders(text):
    return {name for _, name, _, _ in Formatter().parse(text) if name is not None}


@pytest.mark.parametrize("file_stem", FILE_STEMS)
def test_every_phrase_has_every_language_with_the_same_placeholders(file_stem):
    for key, entry in iterate_entries(load_catalog(PHRASE_DIRECTORY, file_stem), file_stem):
        assert set(entry) - {"en_one"} == set(LANGUAGES), key
        assert (
            find_placeholders(entry["en"])
            == find_placeholders(entry["zh"])
            >= find_placeholders(entry.get("en_one", ""))
        ), key
        assert entry["zh"] != entry["en"] or not re.search(r"[a-z]{3,} [a-z]{3,}", entry["en"]), key


def test_every_phrase_key_in_the_source_is_defined():
    defined_keys = {
        key
        for file_stem in FILE_STEMS
        for key, _ in iterate_entries(load_catalog(PHRASE_DIRECTORY, file_stem), file_stem)
    }
    source_paths = [path for suffix in ("py", "html") for path in Path(cloche.__file__).parent.rglob(f"*.{suffix}")]
    call_pattern = re.compile(r"""\b(?:t|words)\(\s*["'](\w+(?:\.\w+)+)["']\s*[,)]""")
    used_keys = {key for path in source_paths for key in call_pattern.findall(path.read_text(encoding="utf-8"))}
    assert "forecast.title" in used_keys
    assert used_keys - defined_keys == set()


def test_fahrenheit_shifts_temperatures_but_only_scales_differences():
    words = Words(fahrenheit=True)
    assert [words.format_amount("air_temp", 10), words.format_amount("air_temp", 10, difference=True)] == [
        "50.0 °F",
        "18.0 °F",
    ]
    assert [words.format_amount("leaf_margin", 1), words.format_amount("air_rh", 10)] == ["1.8 °F", "10 %"]


def test_numbers_durations_and_times_are_formatted():
    words, now = Words(), pd.Timestamp("2026-03-06 18:00")
    assert [words.format_number(-0.01), words.format_number(float("nan"))] == ["0.0", "–"]
    assert [words.format_duration(pd.Timedelta(text)) for text in ("40min", "150min", "72h")] == [
        "40 min",
        "2 h 30 min",
        "3 days",
    ]
    assert [words.format_time(now + pd.Timedelta(hours=hours), now) for hours in (1, 11)] == ["19:00", "Sat 05:00"]
    assert Words("zh").format_datetime(now) == "2026年3月6日 18:00"


def test_unknown_language_is_rejected():
    with pytest.raises(InputError, match="no language 'fr'. Choose one of: en, zh"):
        Words("fr")


def test_user_defined_column_keeps_its_name():
    assert [Words("zh").format_heading(name) for name in ("a.b {0}", "en")] == ["a.b {0}", "en"]
