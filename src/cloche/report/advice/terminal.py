"""Advice on one screen of a terminal."""

from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

from cloche.forecasting.advice import AdviceResult
from cloche.report.advice.text import format_advice
from cloche.report.forecast.summary import format_subtitle
from cloche.report.forecast.terminal import TONE_STYLES
from cloche.report.terminal import build_table, build_text
from cloche.report.words import Words


def build_advice_view(result: AdviceResult, words: Words) -> list[RenderableType]:
    text = format_advice(result.summary, words)
    notices = [words("common.simulated")] * result.baseline.is_simulated + text.cautions
    actions = Table.grid(Column(), Column(overflow="fold"), padding=(0, 1))
    for number, action in enumerate(text.actions, start=1):
        lines = [build_text(action.instruction), *[build_text(action.gain, "dim")] * bool(action.gain)]
        actions.add_row(f"{number}.", Text("\n").join(lines))
    return [
        build_text(text.title, "bold"),
        build_text(format_subtitle(result.baseline, words), "dim"),
        *(build_text(notice, "bold yellow") for notice in notices),
        "",
        build_text(text.headline, "bold"),
        *([actions] if text.actions else []),
        *(build_text(note, "yellow") for note in text.notes),
        "",
        build_text(text.verdict, f"bold {TONE_STYLES[text.tone]}"),
        *([build_table(text.headers, text.rows)] if text.rows else []),
        "",
        build_text(text.footnote, "dim"),
        *words.format_credit(result.baseline.weather_source),
    ]
