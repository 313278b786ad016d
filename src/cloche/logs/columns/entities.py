"""Home Assistant's history, in which a thermostat's readings are attribute columns beside other entities' states."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cloche.arrays import IntArray
from cloche.logs.files.cells import factorize_cells
from cloche.logs.files.limits import MAX_COLUMNS
from cloche.logs.files.table import Cells, Table
from cloche.logs.vocabulary.headers import FAMILY_TAGS, QUANTITY_TAGS, parse_header
from cloche.logs.vocabulary.terms import ENTITY_ATTRIBUTES
from cloche.logs.vocabulary.text import normalize_key

_ATTRIBUTES = frozenset(attribute for attributes in ENTITY_ATTRIBUTES.values() for attribute in attributes)
_MISLEADING_TAGS = frozenset({"other", "setpoint", "extreme", "period", *FAMILY_TAGS, *QUANTITY_TAGS})


def unpivot_attributes(table: Table) -> Table:
    """Return `table` with each attribute of an entity as a series of states, named "ENTITY ATTRIBUTE"."""
    keys = [normalize_key(header) for header in table.headers]
    attribute_indices = [
        index
        for index, header in enumerate(table.headers)
        if header.partition(" ")[0] in _ATTRIBUTES and index not in table.compound_indices
    ]
    if not attribute_indices or not {"entityid", "state"} <= set(keys):
        return table
    entity_index, state_index = keys.index("entityid"), keys.index("state")
    entities, codes = factorize_cells(table.columns[entity_index])
    if len(entities) > MAX_COLUMNS:
        return table
    states = _cast_to_states(table.columns[state_index], table)
    attributes = {table.headers[index]: _cast_to_states(table.columns[index], table) for index in attribute_indices}
    if "temperature" in attributes:
        # In cooling mode, a thermostat's one set-point is an upper bound.
        is_cooling, setpoints = pc.fill_null(pc.equal(states, "cool"), False), attributes["temperature"]
        attributes["target_temp_high"] = pc.if_else(is_cooling, setpoints, attributes.get("target_temp_high"))
        attributes["temperature"] = pc.if_else(is_cooling, None, setpoints)
    series: list[tuple[str, IntArray, Cells]] = []
    for code, entity in enumerate(entities.to_pylist()):
        rows = np.flatnonzero(codes == code)
        has_attributes = entity.partition(".")[0] in ENTITY_ATTRIBUTES
        sources = (
            {f"{entity} {name}": cells for name, cells in attributes.items()} if has_attributes else {entity: states}
        )
        series += [(label, rows, cells.take(rows)) for label, cells in sources.items()]
    series = [(label, rows, cells) for label, rows, cells in series if cells.null_count < len(cells)]
    if not any(" " in label for label, _, _ in series):
        return table
    labels, row_groups, cell_groups = zip(*series, strict=True)
    columns = [cells.take(np.concatenate(row_groups)) for cells in table.columns]
    columns[entity_index] = pa.array(labels).take(np.repeat(np.arange(len(labels)), list(map(len, row_groups))))
    columns[state_index] = pa.concat_arrays(cell_groups)
    return replace(table, columns=columns, compound_indices=table.compound_indices | set(attribute_indices))


def describe_attribute(label: str) -> str | None:
    """Return a header that is equivalent to an entity's attribute, or None if `label` is not one.

    The attribute says what is measured, so the entity's name contributes only its location and its unknown words.
    """
    entity, *attribute = label.split(" ")
    domain, _, name = entity.partition(".")
    if not attribute or not (meaning := ENTITY_ATTRIBUTES.get(domain, {}).get(attribute[0])):
        return None
    header = parse_header(name)
    words = [word.text for word in header.words if not word.tags & _MISLEADING_TAGS]
    return " ".join([*words, *(["house"] if header.house else []), meaning])


def _cast_to_states(cells: Cells, table: Table) -> Cells:
    texts = pc.cast(cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells, pa.string())
    return pc.replace_substring(texts, ".", table.decimal_mark or ".") if pa.types.is_floating(cells.type) else texts
