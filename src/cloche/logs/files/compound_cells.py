"""Expanding cells that contain several values: `temp=21.5 rh=70`, a JSON payload, or an operation like "open vent"."""

import re
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from cloche.logs.files.cells import CellType, classify_cell, factorize_cells
from cloche.logs.files.limits import MAX_COLUMNS, check_table_size
from cloche.logs.files.table import Cells, Table
from cloche.logs.vocabulary.headers import parse_header
from cloche.logs.vocabulary.terms import ACTIVITIES, MISSING_TOKENS, parse_state
from cloche.logs.vocabulary.text import normalize_key
from cloche.logs.vocabulary.units import find_unit

_ASSIGNMENT = r"""["']?\s*[=:：]\s*["']?"""
_NUMBER = r"-?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?"
_LABEL = r"(?<!\w)[^\W\d]\w{0,40}(?: \w{1,20}){0,3}(?: ?[(（][^()]{1,20}[)）])?"
_LABELED_NUMBER = re.compile(
    rf"({_LABEL}){_ASSIGNMENT}{_NUMBER}(?!:)( ?[%°*℃℉][a-zA-Z]{{0,2}}| ?[a-zA-Z/]+\b(?!{_ASSIGNMENT}))?"
)


def expand_compound_cells(table: Table) -> Table:
    """Return `table` with a column appended for each value that its compound cells contain."""
    headers, columns, compound_indices = list(table.headers), list(table.columns), set()
    has_subject = any(parse_header(header).has_subject for header in headers)
    for index, cells in enumerate(table.columns):
        if not pa.types.is_string(cells.type):
            continue
        texts = cells.drop_null()[:100].unique().to_pylist()
        sample = [text[:2000] for text in texts if classify_cell(text) is CellType.TEXT]
        if activities := _split_activities(table.headers[index], cells, sample):
            if len(activities) == 1:
                (columns[index],) = activities.values()
                continue
            headers += [f"{table.headers[index]} {activity}" for activity in activities]
            columns += activities.values()
        elif 2 * cells.null_count > len(cells):
            continue
        elif units_by_label := _find_labels(sample):
            check_table_size(table.name, len(cells), len(columns) + len(units_by_label))
            headers += [f"{label} ({unit})" if unit else label for label, unit in units_by_label.items()]
            patterns = (rf"(?:^|[^\pL_])\Q{label}\E{_ASSIGNMENT}(?P<number>{_NUMBER})" for label in units_by_label)
            columns += [pc.struct_field(pc.extract_regex(cells, pattern), "number") for pattern in patterns]
        elif not has_subject and _are_operations(sample[:20]):
            headers += ["equipment", "action"]
            columns += _split_operations(cells)
        else:
            continue
        compound_indices.add(index)
    return replace(table, headers=headers, columns=columns, compound_indices=compound_indices)


def _split_activities(header: str, cells: Cells, sample: list[str]) -> dict[str, Cells]:
    """Return an on/off column for each activity in a column such as heating, idle, cooling. Return {} for any other."""
    if not any(normalize_key(text) in ACTIVITIES or parse_state(text) for text in sample):
        return {}
    texts, codes = factorize_cells(cells)
    keys = [normalize_key(text) for text in texts[:20].to_pylist()]
    others = {parse_state(key) for key in keys if key not in ACTIVITIES and key not in MISSING_TOKENS}
    if len(texts) > 20 or others - {"off"} or not (others or header.endswith("action")):
        return {}
    return {
        activity: pa.array(
            [None if key in MISSING_TOKENS else "on" if key == activity else "off" for key in keys], pa.string()
        ).take(codes)
        for activity in sorted(ACTIVITIES.intersection(keys))
    }


def _find_labels(sample: list[str]) -> dict[str, str]:
    """Map the label of each number to its unit or "". Return {} unless most cells contain labeled readings."""
    pairs_by_cell = [_LABELED_NUMBER.findall(text) for text in sample]
    reading_count = sum(any(parse_header(label).has_subject for label, _ in pairs) for pairs in pairs_by_cell)
    if 2 * reading_count <= len(sample):
        return {}
    return {label: unit.strip() if find_unit(unit) else "" for pairs in pairs_by_cell for label, unit in pairs}


def _are_operations(sample: list[str]) -> bool:
    return len(sample) > 1 and 2 * sum(1 for text in sample if _parse_operation(text)) > len(sample)


def _parse_operation(text: str) -> tuple[str, str] | None:
    """Return the device and the action in a text such as "open vent", "Fan off" or "打开风机"."""
    offsets = [match.end() for match in re.finditer(r" |[^\0-\x7f](?=.)", text[:40])]
    splits = [pair for offset in offsets for pair in ((text[:offset], text[offset:]), (text[offset:], text[:offset]))]
    candidates = [(device.strip(), action) for device, action in splits if parse_state(action)]
    device, action = min(candidates, key=lambda pair: len(pair[0]), default=("", ""))
    return (device, action) if parse_header(device).has_subject else None


def _split_operations(cells: Cells) -> list[Cells]:
    """Return a column of devices and a column of actions."""
    texts, codes = factorize_cells(cells)
    operations = [_parse_operation(text) or (None, None) for text in texts[:MAX_COLUMNS].to_pylist()]
    operations += [(None, None)] * (len(texts) - len(operations))
    return [pa.array(column, pa.string()).take(codes) for column in zip(*operations, strict=True)]
