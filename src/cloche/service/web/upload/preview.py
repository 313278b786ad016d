"""The preview of an upload: how its files were read, and what storing them would change."""

from contextlib import suppress
from dataclasses import dataclass, replace

import pandas as pd

from cloche.errors import InputError
from cloche.logs import clean_readings
from cloche.quantities import MEASURED_QUANTITIES, TARGETS
from cloche.report.charts import COLOURS, INK, Chart, Line
from cloche.report.words import BLANK, Words
from cloche.service.clock import HouseClock
from cloche.service.editing.uploads import Overlap, ParsedUpload, measure_overlap, parse_upload
from cloche.service.errors import convert_to_message
from cloche.service.history import load_history
from cloche.service.houses import House
from cloche.service.ingest.uploads import Upload, compute_stored_times, has_wall_clock_times
from cloche.service.service import Service
from cloche.service.store.database import Connection
from cloche.service.web.upload.questions import Question, build_questions, format_page_message

_CHART_HEIGHT = 120
_MAX_STORED_READING_COUNT = 100_000
"""The preview is rendered in the service's own process, so it loads few readings."""


@dataclass(frozen=True)
class ReadingsPreview:
    summary: str
    overlap: Overlap
    column_table: tuple[list[str], list[list[str]]]
    """Headers and rows."""
    chart: Chart | None
    notes: list[str]
    has_temperature: bool


@dataclass(frozen=True)
class Preview:
    questions: list[Question]
    readings: ReadingsPreview | None = None
    refusal: str | None = None
    """Why the files cannot be stored, if there are no `readings`."""


def build_preview(service: Service, house: House | None, upload: Upload, words: Words) -> Preview:
    """Read `upload` for `house`, or for a house that does not exist yet. This stores nothing."""
    try:
        parsed = parse_upload(service, house, upload)
        readings = _build_readings_preview(service, house, parsed, words)
    except InputError as error:
        questions = build_questions(upload.options, [error.message], [], [], words)
        return Preview(questions, refusal=format_page_message(convert_to_message(error), words))
    doubts = [note for note in parsed.notes if note.code == "logs.no_indoor_temperature"]
    return Preview(build_questions(upload.options, doubts, parsed.notes, parsed.columns, words), readings)


def _build_readings_preview(
    service: Service, house: House | None, parsed: ParsedUpload, words: Words
) -> ReadingsPreview:
    frame, overlap, stored = parsed.frame, Overlap(), pd.DataFrame()
    if house is not None:
        clock = house.get_clock(service.config)
        frame = frame.set_axis(clock.to_index(compute_stored_times(frame), has_wall_clock_times(frame))).sort_index()
        with service.database.begin_read() as db:
            overlap = measure_overlap(db, house, clock, parsed)
            if overlap.stored_count:
                stored = _load_stored_readings(db, house, clock, frame.index[0], frame.index[-1])
    start, end = map(words.format_datetime, frame.index[[0, -1]])
    log = clean_readings(frame)
    return ReadingsPreview(
        summary=words("dashboard.uploads.extent", count=f"{len(frame):,}", start=start, end=end),
        overlap=overlap,
        column_table=_build_column_table(parsed, words),
        chart=_build_chart(log, stored, words),
        notes=[format_page_message(note, words) for note in parsed.notes],
        has_temperature="air_temp" in log,
    )


def _load_stored_readings(
    db: Connection, house: House, clock: HouseClock, start: pd.Timestamp, end: pd.Timestamp
) -> pd.DataFrame:
    duration = pd.Timedelta(seconds=abs(pd.Timestamp.now("UTC").timestamp() - clock.to_unix_seconds(start)))
    with suppress(InputError):  # There may be none that can be used.
        if history := load_history(db, house, clock, duration, _MAX_STORED_READING_COUNT):
            return clean_readings(history.readings.loc[start:end])
    return pd.DataFrame()


def _build_column_table(parsed: ParsedUpload, words: Words) -> tuple[list[str], list[list[str]]]:
    rows = []
    for column in parsed.columns:
        name, reason = column["name"], words(f"inspection.reason.{column['reason']}")
        meaning = words.get_label(name) if name in MEASURED_QUANTITIES else reason
        rows.append([str(column["source"]), meaning, column.get("from") or column.get("unit") or BLANK])
    return [words(f"dashboard.preview.{key}") for key in ("source", "meaning", "unit")], rows


def _build_chart(log: pd.DataFrame, stored: pd.DataFrame, words: Words) -> Chart | None:
    """Draw the first target of `log`, or else its first column, over the stored readings of the same quantity."""
    name = next((name for name in (*TARGETS, *log.columns) if name in log and log[name].notna().any()), None)
    if name is None:
        return None
    lines = [Line(log.index, words.convert_unit(name, log[name]), colour=COLOURS[1], width=1.25)]
    if name in stored:
        stored_line = Line(stored.index, words.convert_unit(name, stored[name]), words("dashboard.preview.stored"), INK)
        lines = [stored_line, replace(lines[0], label=words("dashboard.preview.new"))]
    return Chart(words.format_heading(name), lines, height=_CHART_HEIGHT)
