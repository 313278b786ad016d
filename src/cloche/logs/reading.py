"""The entry points: a log from files, and the steps for readings that the service stores."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo
from typing import Any

import numpy as np
import pandas as pd

from cloche.errors import InputError
from cloche.logs.cleaning.diagnostics import note_early_stop, reject_mostly_impossible
from cloche.logs.cleaning.grid import build_grid
from cloche.logs.cleaning.merging import merge_channels
from cloche.logs.cleaning.outlier_dates import drop_outlier_dates
from cloche.logs.cleaning.resampling import resample_channels
from cloche.logs.columns.channel import Channel
from cloche.logs.files.dataframes import convert_dataframe
from cloche.logs.files.sources import Sources, get_file_name, list_sources, load_tables
from cloche.logs.former_names import add_former_names
from cloche.logs.metadata import ColumnRecord, LogMetadata, PreviousLog, serialize_notes
from cloche.logs.notes import Notes
from cloche.logs.options import ColumnMapping, InputKind, ReadOptions
from cloche.logs.pipeline import build_irregular_frame, extract_channels, merge_log_channels
from cloche.messages import Message

logger = logging.getLogger(__name__)


def read(
    paths: Sources,
    columns: ColumnMapping | None = None,
    timezone: str | tzinfo | None = None,
    step: str | timedelta | None = None,
    date_order: str | None = None,
    encoding: str | None = None,
    *,
    units: Mapping[str, str] | None = None,
    house: str | int | None = None,
    decimal: str | None = None,
    until: str | datetime | None = None,
    like: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Read one greenhouse's files into a log: a regular DatetimeIndex, float columns, and NaN for missing values.

    The result's `attrs` record how it was read. Ambiguous input raises an InputError that names the keyword to set.

    Args:
        paths: Paths or open files: CSV, TSV, Excel, Parquet, zip or gzip, split by period or by variable.
        columns: Maps names to source columns, by header or by number from 1: `{"air_temp": "T1"}`. A list is averaged.
        timezone: The zone of times that state none, and the zone of the result.
        step: The time between rows. The default is the log's sampling interval, and at least 10 minutes.
        date_order: "dmy", "mdy" or "ymd", if the dates are ambiguous.
        encoding: The text encoding, if it is not UTF-8, UTF-16, GBK or Western European.
        units: Maps names to the units of their source columns: `{"air_temp": "F"}`.
        house: The greenhouse to read, if the files contain several.
        decimal: "point" or "comma", if the numbers are ambiguous.
        until: Ignore the rows after this time. They are dropped before naming and cleaning.
        like: An earlier log's `attrs`, or a model's `reading`. Its options are the defaults for this call.
    """
    options = ReadOptions.from_keywords(
        like,
        until,
        columns=columns,
        timezone=timezone,
        step=step,
        date_order=date_order,
        encoding=encoding,
        units=units,
        house=house,
        decimal=decimal,
    )
    sources, notes = list_sources(paths), Notes()
    extraction = extract_channels(load_tables(sources, options, notes), options, notes)
    channels, grid = merge_log_channels(extraction, options, notes)
    if options.until is None:
        note_early_stop(extraction.channels, grid, notes)
    log, summary = resample_channels(channels, grid, notes)
    reject_mostly_impossible(channels, summary)
    log.attrs = LogMetadata(
        cleaning=summary,
        files=[get_file_name(source) for source in sources],
        columns=[_add_mean(record, log) for record in extraction.columns],
        date_order=extraction.date_order,
        notes=list(notes),
        options=options.keywords,
        end=log.index[-1] if options.until is None else None,
    ).to_attrs()
    notes.log_messages()
    if summary.fault_counts:
        totals = [f"{name} {sum(counts.values()):,}" for name, counts in summary.fault_counts.items()]
        logger.info(Message("logs.faults_dropped", totals=totals))
    return add_former_names(log, like)


def _add_mean(record: ColumnRecord, log: pd.DataFrame) -> ColumnRecord:
    if (
        record.source_unit is None
        or record.source != record.name
        or record.name not in log
        or not log[record.source].count()
    ):
        return record
    return replace(record, mean=round(float(log[record.source].mean()), 4))


def read_raw_readings(paths: Sources, **keywords: Any) -> pd.DataFrame:
    """Like `read`, but return named, converted readings at their original times, for `clean_readings`."""
    options, notes = replace(ReadOptions.from_keywords(**keywords), prefer_utc=True), Notes()
    extraction = extract_channels(load_tables(list_sources(paths), options, notes), options, notes)
    channels, _ = merge_log_channels(extraction, options, notes)
    readings = build_irregular_frame(channels, extraction.zone)
    readings.attrs = {
        "columns": [record.to_document() for record in extraction.columns],
        "notes": serialize_notes(notes),
    }
    return readings


def normalize_readings(records: Iterable[Mapping[str, Any]] | pd.DataFrame, **keywords: Any) -> pd.DataFrame:
    """Name and convert a batch of timestamped live readings, at their original times, for `clean_readings`.

    A field gets the same name in every batch. `keywords` are those of `read`. Entries of `columns` and `units` that
    match no field of this batch are ignored.
    """
    # Inherited options are defaults, which do not have to match a column.
    inherited = ReadOptions.inherit_from(PreviousLog(ReadOptions.from_keywords(**keywords).keywords), None, {})
    options, notes = replace(inherited, input_kind=InputKind.LIVE_BATCH, prefer_utc=True), Notes()
    frame = records if isinstance(records, pd.DataFrame) else pd.DataFrame(list(records))
    extraction = extract_channels([convert_dataframe("The batch", frame)], options, notes)
    for note in notes:
        if note.kind == "bad_times":
            raise InputError("logs.invalid_batch_times", problem=note.message.parameters["problem"])
    return build_irregular_frame(merge_channels(extraction.channels, options.input_kind, notes), extraction.zone)


def clean_readings(readings: pd.DataFrame, step: str | timedelta | None = None) -> pd.DataFrame:
    """Clean readings that have cloche's names and units, and resample them as `read` does."""
    if not isinstance(readings.index, pd.DatetimeIndex) or readings.index.hasnans:
        raise InputError("logs.readings_without_times")
    readings = readings if readings.index.is_monotonic_increasing else readings.sort_index(kind="stable")
    seconds, zone = np.asarray(readings.index, "datetime64[s]").astype(np.int64), pd.DatetimeIndex(readings.index).tz
    columns = zip(readings.columns, np.ascontiguousarray(readings.to_numpy(float, na_value=np.nan).T), strict=True)
    channels = [
        Channel("The readings", name, seconds, values, name=name)
        for name, values in columns
        if not np.isnan(values).all()
    ]
    if not channels:
        raise InputError("logs.no_readings")
    notes = Notes()
    channels = drop_outlier_dates(channels, zone, notes)
    log, summary = resample_channels(
        channels, build_grid(channels, ReadOptions.from_keywords(step=step).step_s, zone), notes
    )
    log.attrs = {**summary.to_document(), "notes": serialize_notes(notes)}
    return log
