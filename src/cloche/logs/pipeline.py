"""The sequences of stages that the entry points share."""

from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
import pandas as pd

from cloche.arrays import IntArray
from cloche.errors import InputError
from cloche.logs.cleaning.diagnostics import note_coarse_step, note_tables_outside_grid
from cloche.logs.cleaning.grid import Grid, build_grid
from cloche.logs.cleaning.interval_means import spread_interval_means
from cloche.logs.cleaning.merging import merge_channels
from cloche.logs.cleaning.on_change import forward_fill_channels
from cloche.logs.cleaning.outlier_dates import drop_outlier_dates
from cloche.logs.columns.channel import Channel, select_primary_channels
from cloche.logs.columns.entities import unpivot_attributes
from cloche.logs.columns.naming import assign_names, check_recognized
from cloche.logs.columns.setpoints import CONTROL_NAMES
from cloche.logs.columns.splitting import SplitTable, split_table
from cloche.logs.files.table import Table
from cloche.logs.metadata import ColumnRecord
from cloche.logs.notes import Notes
from cloche.logs.options import InputKind, ReadOptions
from cloche.logs.times.alignment import align_tables
from cloche.logs.timestamps import build_index
from cloche.logs.units.conversion import UnitResolver, convert_units
from cloche.messages import Message
from cloche.quantities import MEASURED_QUANTITIES, get_quantity

_MAX_SOURCE_LENGTH = 200
_MAX_ROWS_PER_SECOND = 2**20


@dataclass(frozen=True)
class Extraction:
    """The named channels of all tables, in cloche's units, before merging and cleaning."""

    channels: list[Channel]
    zone: tzinfo | None
    columns: list[ColumnRecord]
    date_order: str | None
    """The order that was used, if any table's dates depend on one."""


def extract_channels(
    tables: list[Table], options: ReadOptions, notes: Notes, resolve_units: UnitResolver | None = None
) -> Extraction:
    """Run the `times`, `columns` and `units` stages on `tables`, and drop outlier dates."""
    timed_tables = align_tables(list(map(unpivot_attributes, tables)), options, notes)
    splits = [split_table(timed, options) for timed in timed_tables]
    channels_by_table = [split.channels for split in splits]
    table_names = [timed.table.name for timed in timed_tables]
    if not any(channels_by_table):
        raise InputError("logs.no_numeric_columns", files=table_names)
    used_names = {channel.table_name for channels in channels_by_table for channel in channels}
    for name in table_names:
        if name not in used_names:
            notes.add("skipped_file", Message("logs.skipped_without_numbers", file=name))
    assign_names(channels_by_table, options, notes)
    convert_units(channels_by_table, options, notes, resolve_units)

    columns: list[ColumnRecord] = []
    for timed, split in zip(timed_tables, splits, strict=True):
        columns += [record for record in _list_column_records(timed.table, split) if record not in columns]
    channels = [channel for channels in channels_by_table for channel in channels if channel.name]
    primary_names = {channel.table_name for channel in select_primary_channels(channels)}
    latest = max(timed_tables, key=lambda timed: (timed.table.name in primary_names, timed.timeline.seconds[-1]))
    zone = latest.timeline.zone
    date_orders = (timed.date_order for timed in timed_tables if timed.time_columns.times.depends_on_date_order)
    if options.input_kind is not InputKind.LIVE_BATCH:
        channels = drop_outlier_dates(channels, zone, notes)
    return Extraction(channels, zone, columns, next(date_orders, None))


def merge_log_channels(extraction: Extraction, options: ReadOptions, notes: Notes) -> tuple[list[Channel], Grid]:
    """Return a log's channels, forward-filled and merged across files, and its grid."""
    check_recognized(extraction.channels, notes)
    grid = build_grid(extraction.channels, options.step_s, extraction.zone)
    note_coarse_step(extraction.channels, grid, notes)
    note_tables_outside_grid(extraction.channels, grid, notes)
    return merge_channels(
        forward_fill_channels(spread_interval_means(extraction.channels, grid), grid), options.input_kind, notes
    ), grid


def build_irregular_frame(channels: list[Channel], zone: tzinfo | None) -> pd.DataFrame:
    """Return a column for each channel, at the readings' original times. Readings that share a time keep their rows."""
    if all(channel.seconds is channels[0].seconds for channel in channels):
        keys = channels[0].seconds * _MAX_ROWS_PER_SECOND
        frame = pd.DataFrame({channel.name: channel.values for channel in channels}, keys)
    else:
        frame = pd.DataFrame(
            {channel.name: pd.Series(channel.values, _build_unique_keys(channel.seconds)) for channel in channels}
        )
    frame = frame.sort_index(kind="stable").dropna(how="all")
    return frame.set_axis(build_index(frame.index.to_numpy() // _MAX_ROWS_PER_SECOND, zone))


def _build_unique_keys(seconds: IntArray) -> IntArray:
    """Return a sort key for each row that encodes its time and its rank among the rows with that time."""
    return seconds * _MAX_ROWS_PER_SECOND + np.arange(len(seconds)) - np.searchsorted(seconds, seconds)


def _list_column_records(table: Table, split: SplitTable) -> list[ColumnRecord]:
    """Return the outcome of each source column, from left to right, followed by the series of a long table."""
    numbered = [(channel.column_number or len(table.headers) + 1, _build_record(channel)) for channel in split.channels]
    for index, reason in split.skip_reasons.items():
        if table.headers[index] or reason != "empty":
            source = table.headers[index][:_MAX_SOURCE_LENGTH] or f"column {index + 1}"
            numbered.append((index + 1, ColumnRecord(source, None, reason)))
    return [record for _, record in sorted(numbered, key=lambda pair: pair[0])]


def _build_record(channel: Channel) -> ColumnRecord:
    unit = get_quantity(channel.name).unit if channel.name in (*MEASURED_QUANTITIES, *CONTROL_NAMES) else None
    source_unit = None
    if channel.name and channel.unit and channel.unit.base != "other":
        unit, source_unit = channel.unit.base, channel.unit.name if channel.unit.needs_conversion else None
    source = channel.display_label[:_MAX_SOURCE_LENGTH]
    return ColumnRecord(source, channel.name or None, channel.reason, unit, source_unit)
