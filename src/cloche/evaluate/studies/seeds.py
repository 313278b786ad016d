"""Combining the outputs of a study's seeds into one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cloche.evaluate.studies.controls import OPTIMISER_TABLE_KEY, build_paired_table
from cloche.evaluate.studies.outputs import Figure, Item, StudyOutput, Table


def combine_seeds(outputs: dict[int, StudyOutput]) -> StudyOutput:
    """Return the first output, with the scores averaged over all seeds and each seed's settings listed."""
    first = next(iter(outputs.values()))
    if len(outputs) == 1:
        return first
    items: list[Item] = []
    for versions in zip(*(output.items for output in outputs.values()), strict=True):
        item, tables = versions[0], [version for version in versions if isinstance(version, Table)]
        if isinstance(item, Table) and item.lists_settings:
            data = pd.concat([table.data for table in tables], keys=list(outputs), names=["seed"])
            item = replace(item, data=data)
        elif isinstance(item, Table):
            item = _average_tables(tables)
        elif isinstance(item, Figure) and item.is_averaged:
            item = _average_curves([version for version in versions if isinstance(version, Figure)])
        items.append(item)
        if item.key == OPTIMISER_TABLE_KEY:
            items.append(build_paired_table(tables))
    return replace(first, items=items)


def _average_tables(tables: Sequence[Table]) -> Table:
    numeric = tables[0].data.select_dtypes("number")
    stacked = np.ma.masked_invalid([table.data.reindex_like(numeric).to_numpy(float) for table in tables])
    mean, spread = (
        pd.DataFrame(np.ma.filled(values, np.nan), numeric.index, numeric.columns)
        for values in (stacked.mean(axis=0), stacked.std(axis=0, ddof=1))
    )
    return replace(tables[0], data=tables[0].data.assign(**dict(mean)), spread=spread)


def _average_curves(figures: Sequence[Figure]) -> Figure:
    """A search that reached its goal early keeps its last value."""
    index = max((figure.data.index for figure in figures), key=len)
    mean = np.mean([figure.data.reindex(index).ffill() for figure in figures], axis=0)
    return replace(figures[0], data=pd.DataFrame(mean, index, figures[0].data.columns))
