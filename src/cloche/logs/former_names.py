"""The names that a column had in an earlier log, and that a model which was trained on that log still expects."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from cloche.logs.metadata import PreviousColumn, PreviousLog
from cloche.quantities import MEASURED_QUANTITIES, TARGETS


def add_former_names(log: pd.DataFrame, previous_attrs: Mapping[Any, Any] | None) -> pd.DataFrame:
    """Return `log` with a copy of each column whose source had another name in the log of `previous_attrs`."""
    names = {None, *log}
    missing = [column for column in PreviousLog.from_attrs(previous_attrs).columns if column.name not in names]
    current = [column for column in PreviousLog.from_attrs(log.attrs).columns if column.name in log] if missing else []
    copies = {str(column.name): log[name] for column in missing if (name := _find_current_name(column, current))}
    return log.assign(**copies) if copies else log


def _find_current_name(former: PreviousColumn, current: Iterable[PreviousColumn]) -> str | None:
    for column in current:
        # An entity's name may now precede an attribute, and a cleaned copy has the former name as its header.
        is_same_source = column.source in (former.source, former.name) or (
            "." in str(column.source).partition(" ")[0] and str(column.source).endswith(f" {former.source}")
        )
        # One header can be indoors in one file and outdoors in another, which is not a change of name.
        is_other_quantity = former.name in MEASURED_QUANTITIES and column.name in MEASURED_QUANTITIES
        if is_same_source and not is_other_quantity and former.name not in TARGETS:
            return column.name
    return None
