"""Terminal output. Text is printed literally: never as Rich markup, an emoji code or a control sequence."""

import re
from collections.abc import Collection, Iterable, Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

_CONTROL_CHARACTER = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def replace_control_characters(text: str) -> str:
    """Return `text` with a space for each control character other than a line feed."""
    return _CONTROL_CHARACTER.sub(" ", text)


def build_text(content: object, style: str = "") -> Text:
    """Return `content` as styled text, with a space for each control character."""
    return content if isinstance(content, Text) else Text(replace_control_characters(str(content)), style)


def build_table(
    headers: Sequence[object], rows: Iterable[Sequence[object]], left: Collection[int] = (0,), title: str | None = None
) -> Table:
    """Build a borderless table. Columns are right-aligned unless their index is in `left`."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, title_justify="left")
    result.title = build_text(title, "bold") if title else None
    for index, header in enumerate(headers):
        result.add_column(build_text(header), justify="left" if index in left else "right", overflow="fold")
    for row in rows:
        result.add_row(*map(build_text, row))
    return result


def print_view(view: Iterable[RenderableType]) -> None:
    """Print each part of `view` on its own lines. A character that standard output cannot encode becomes `?`."""
    console = Console(markup=False, emoji=False, highlight=False)
    if reconfigure := getattr(console.file, "reconfigure", None):
        reconfigure(errors="replace")
    for part in view:
        # The terminal wraps sentences itself, so that a path in one can be copied without line breaks.
        console.print(build_text(part) if isinstance(part, str) else part, soft_wrap=isinstance(part, str | Text))
