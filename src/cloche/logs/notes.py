"""Notes: the assumptions and omissions that the reader reports to the user."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from cloche.messages import Message

logger = logging.getLogger(__name__)

type NoteKind = Literal[
    "assumed_date",
    "assumed_unit",
    "bad_rows",
    "bad_times",
    "by_unit",
    "coarse",
    "forgotten_date",
    "no_overlap",
    "no_target",
    "passed_over",
    "probes",
    "repeated_hour",
    "repeated_times",
    "rival_files",
    "scattered_dates",
    "skipped_file",
    "skipped_sheet",
    "stops_early",
    "stray_times",
    "swapped_dates",
]
"""These values are stored in `log.attrs` and in model files, so they must not change."""


@dataclass(frozen=True)
class Note:
    kind: NoteKind
    text: str
    """`message` in English, with options in Python's terms."""
    count: int
    message: Message = field(compare=False)


class Notes:
    """The notes of one read, in insertion order and without duplicates."""

    def __init__(self) -> None:
        self._notes: list[Note] = []

    def __iter__(self) -> Iterator[Note]:
        return iter(self._notes)

    def add(self, kind: NoteKind, message: Message, count: int = 1) -> None:
        note = Note(kind, str(message), int(count), message)
        if note not in self._notes:
            self._notes.append(note)

    def log_messages(self) -> None:
        for note in self._notes:
            logger.info(note.message)
