"""Progress bars for long-running work. The library draws none unless its caller enables them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

lazy from rich.console import Console
lazy from rich.markup import escape
lazy from rich.progress import Progress

from cloche.messages import Message

_display: ContextVar[tuple[Progress, Callable[[Message], str]] | None] = ContextVar("progress_display", default=None)


@contextmanager
def show_progress(console: Console, format_label: Callable[[Message], str]) -> Iterator[None]:
    """Draw the progress of the work inside this block on `console`, if that is a terminal."""
    display = Progress(console=console, transient=True, redirect_stdout=False)
    token = _display.set((display, format_label) if console.is_terminal else None)
    try:
        yield
    finally:
        _display.reset(token)
        if display.live.is_started:
            display.stop()


def track_progress[T](items: Iterable[T], label: Message, total: int | None = None) -> Iterator[T]:
    """Yield `items`, advancing a bar if `show_progress` is active."""
    if (active_display := _display.get()) is None:
        yield from items
        return
    display, format_label = active_display
    task_id = display.add_task(escape(format_label(label)), total=None)
    display.start()
    try:
        yield from display.track(items, total=total, task_id=task_id)
    finally:
        display.remove_task(task_id)
        if not display.tasks:
            display.stop()
