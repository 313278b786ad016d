"""The message catalog agrees with the source, and an InputError keeps its structure."""

import ast
import errno
import json
import pickle
import re
from datetime import datetime, timedelta
from pathlib import Path
from string import Formatter
from typing import Annotated, Literal

import pytest
from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core._pydantic_core import list_all_errors

import cloche
from cloche import InputError
from cloche.messages import CATALOG_DIRECTORY, Message, Option, list_catalogs, load_catalog
from cloche.messages.reasons import describe_os_error, describe_validation_error


def walk_entries(table, key):
    if any(isinstance(value, str) for value in table.values()):
        yield key, table
    else:
        for name, child in table.items():
            yield from walk_entries(child, f"{key}.{name}")


def list_placeholders(template):
    return {name for _, name, _, _ in Formatter().parse(template) if name is not None}


def find_calls():
    """Yield the location, code and keywords of each InputError and Message whose code is a literal."""
    for path in Path(cloche.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            is_call = isinstance(node, ast.Call) and getattr(node.func, "id", None) in ("InputError", "Message")
            if is_call and node.args and isinstance(node.args[0], ast.Constant):
                yield f"{path.name}:{node.lineno}", node.args[0].value, {keyword.arg for keyword in node.keywords}


ENTRIES = {
    code: entry
    for name in list_catalogs(CATALOG_DIRECTORY)
    for code, entry in walk_entries(load_catalog(CATALOG_DIRECTORY, name), name)
}


def test_every_message_has_both_languages_with_the_same_placeholders():
    assert "logs.ambiguous_date_order" in ENTRIES
    for code, entry in ENTRIES.items():
        assert set(entry) - {"en_one"} == {"en", "zh"}, code
        assert list_placeholders(entry["en"]) == list_placeholders(entry["zh"]), code


def test_every_call_names_a_message_and_gives_its_parameters():
    calls = list(find_calls())
    assert len(calls) > 200
    assert [(location, code) for location, code, _ in calls if code not in ENTRIES] == []
    missing = {
        location: list_placeholders(ENTRIES[code]["en"]) - keywords
        for location, code, keywords in calls
        if None not in keywords
    }
    assert {location: names for location, names in missing.items() if names} == {}


def test_every_chinese_template_with_words_is_translated():
    for code, entry in ENTRIES.items():
        if re.search(r"[A-Za-z]{3,} [a-z]{2,}", re.sub(r"{.*?}", "", entry["en"])):
            assert re.search(r"[一-鿿]", entry["zh"]), code


@pytest.mark.parametrize(
    ("annotation", "value", "english", "chinese"),
    [
        (int, "many", "Input should be a valid integer", "应为整数"),
        (int, 1.5, "Input should be a valid integer", "应为整数"),
        (float, "x", "Input should be a valid number", "应为数字"),
        (bool, 7, "Input should be a valid boolean", "应为 true 或 false"),
        (Literal["a", "b", "c"], "d", "Input should be 'a', 'b' or 'c'", "应为 'a', 'b' 或 'c'"),
        (Literal["a"], "d", "Input should be 'a'", "应为 'a'"),
        (Annotated[int, Field(gt=0)], 0, "Input should be greater than 0", "应大于 0"),
        (tuple[int, int], (1, 2, 3), "Input should have a length of at most 2", "最多 2 项"),
        (bytes, 1, "Input should be a valid bytes", "Input should be a valid bytes"),
    ],
)
def test_validation_reason_is_worded_in_each_language(annotation, value, english, chinese):
    with pytest.raises(ValidationError) as caught:
        TypeAdapter(annotation).validate_python(value)
    reason = describe_validation_error(caught.value.errors()[0])
    assert (reason.format("en"), reason.format("zh")) == (english, chinese)


def test_validation_templates_use_only_the_context_that_pydantic_gives():
    contexts = {error["type"]: error["example_context"] or {} for error in list_all_errors()}
    for error_type, entry in load_catalog(CATALOG_DIRECTORY, "reasons")["validation"].items():
        assert list_placeholders(entry["en"]) <= contexts[error_type].keys(), error_type


def test_os_reason_is_translated_by_its_number_and_otherwise_kept():
    assert describe_os_error(OSError(errno.ENOENT, "text", "a.csv")).format("zh") == "文件或目录不存在"
    assert describe_os_error(OSError(errno.EXDEV, "Cross-device {link}")).format("zh") == "Cross-device {link}"
    assert describe_os_error(ValueError("no number")).format("zh") == "no number"
    assert load_catalog(CATALOG_DIRECTORY, "reasons")["os"].keys() <= set(errno.errorcode.values())


def test_each_interface_words_an_error_in_its_own_terms(tmp_path):
    (tmp_path / "log.csv").write_text("time,air_temp\n" + "".join(f"01/02/2024 {h}:00,{h}\n" for h in range(24)))
    with pytest.raises(InputError) as caught:
        cloche.read(tmp_path / "log.csv")
    error = caught.value
    assert (error.code, error.option.name) == ("logs.ambiguous_date_order", "date_order")
    assert "date_order=" in str(error)
    chinese = error.format("zh", lambda option: f"<{option.name}>")
    assert "<date_order>" in chinese
    assert "日期" in chinese


def test_an_error_survives_pickling_with_its_source():
    error = pickle.loads(pickle.dumps(InputError("common.invalid_duration", value="3").add_source("a.csv")))
    assert (error.code, error.parameters) == ("common.invalid_duration", {"value": "3"})
    assert str(error).startswith("a.csv: 3 is not a length of time.")


def test_a_sentence_from_outside_the_package_is_its_own_text():
    assert str(InputError("Hours must be {positive}. Try 6.")) == "Hours must be {positive}. Try 6."


def test_a_parameter_is_never_treated_as_a_template():
    assert str(Message("common.invalid_duration", value="{value}")).startswith("{value} is not")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (timedelta(minutes=90), "90 min"),
        (timedelta(days=3), "3 days"),
        (datetime(2024, 3, 1, 6, 30), "2024-03-01 06:30"),
        (["a", Message("common.hours", amount=2)], "a, 2 h"),
        (Option("columns", "室温", key="air_temp"), 'columns={"air_temp": "室温"}'),
    ],
)
def test_typed_parameters_are_worded_before_and_after_storage(value, expected):
    message = Message("common.invalid_duration", value=value)
    restored = Message.from_document(json.loads(json.dumps(message.to_document())))
    assert str(message) == str(restored)
    assert str(restored).startswith(f"{expected} is not")
