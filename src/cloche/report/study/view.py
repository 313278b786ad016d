"""A study's result as terminal output, an HTML page, a JSON document and a CSV table."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from rich.console import RenderableType

from cloche.evaluate.studies import Result
from cloche.evaluate.studies.outputs import DataItem, Figure, Note, Table, Verdict
from cloche.report import pages, terminal
from cloche.report.charts import COLOURS, GREY, INK, Chart, Dots, HeatMap, Line
from cloche.report.words import BLANK, Words

TARGET_UNIT_LABELS = frozenset({"fitness", "rmse", "mae", "error", "least_error", "most_error", "estimate", "measured"})
"""The rows, columns and axes whose values are in the target's unit."""
FIXED_COLOURS = frozendict(measured=INK, persistence=GREY)
STRIP_AMPLITUDE = 0.48
"""A stack's strips are 1 apart, so curves of this amplitude do not touch."""


class FormattedTable(NamedTuple):
    headers: list[str]
    rows: list[list[str]]
    label_columns: range
    """The indices of the columns that identify a row. They are left-aligned."""


@dataclass(frozen=True)
class Section:
    """One table, figure or note in the reader's language. A note has only a caption."""

    name: str
    caption: str
    title: str = ""
    verdict: str = ""
    table: FormattedTable | None = None
    chart: Chart | HeatMap | None = None


@dataclass(frozen=True)
class StudyView:
    result: Result
    words: Words

    def format_phrase(self, key: str, values: Mapping[str, Any] | None = None) -> str:
        """Format `key` from the study's phrase file, or else from study.toml. An unknown key gives ""."""
        default = self.words.get_phrase(f"study.{key}", "")
        return self.words.get_phrase(f"{self.result.name}.{key}", default).format(**values or {})

    def format_label(self, name: object, target: str = "") -> str:
        """Return the label of a row, column or axis, with the unit of `target` where that applies."""
        label = self.format_phrase(f"label.{name}") or self.words.get_label(str(name))
        unit = self.words.get_unit(target) if name in TARGET_UNIT_LABELS else ""
        return self.words("common.with_unit", name=label, unit=unit) if unit else label

    def describe_setup(self) -> list[str]:
        """Return sentences that state the study's rows, inputs and seeds."""
        words, output, seeds = self.words, self.result.output, self.result.seeds

        def format_period(times: pd.Index) -> str:
            first, last = words.format_datetime(times[0]), words.format_datetime(times[-1])
            return words("study.period", count=f"{len(times):,}", first=first, last=last)

        sentences = [
            words("study.rows", training=format_period(output.training_times), test=format_period(output.test_times)),
            words("study.inputs", inputs=words.join_items(output.inputs.columns) or BLANK),
        ]
        if output.inputs.missing:
            labels = map(self.format_label, output.inputs.missing)
            sentences.append(words("study.missing_inputs", inputs=words.join_items(labels)))
        sentences.append(words("study.seeds", count=len(seeds)) if len(seeds) > 1 else words("study.one_seed"))
        return sentences

    def build_sections(self) -> Iterator[Section]:
        for item in self.result.output.items:
            if isinstance(item, Note):
                yield Section(item.key, self.format_phrase(item.key, item.parameters))
                continue
            values = {"target": self.words.get_label(item.target), **item.parameters}
            title, caption = (self.format_phrase(f"{item.key}.{field}", values) for field in ("title", "caption"))
            if isinstance(item, Table):
                verdicts = self.words.join_sentences([self._format_verdict(item, verdict) for verdict in item.verdicts])
                yield Section(item.name, caption, title, verdicts, table=self._format_table(item))
            else:
                yield Section(item.name, caption, title, chart=self._build_chart(item, title))

    def _format_table(self, table: Table) -> FormattedTable:
        index, levels = table.data.index, range(table.data.index.nlevels)
        headers = [self.format_label(name or "", table.target) for name in (*index.names, *table.data.columns)]
        labels = [[self.format_label(name) for name in index.get_level_values(level)] for level in levels]
        columns = [*labels, *(self._format_column(table, column) for column in table.data.columns)]
        return FormattedTable(headers, [list(row) for row in zip(*columns, strict=True)], levels)

    def _format_column(self, table: Table, column: str) -> list[str]:
        values = table.data[column]
        if values.dtype.kind not in "fiu":
            return [self.format_label(value) for value in values]
        decimals = _choose_decimals(values)
        spreads = values * 0 if table.spread is None else table.spread[column]
        return [
            self.words.format_number(value, decimals)
            + (f" ± {spread:.{decimals}f}" if round(spread, decimals) > 0 else "")
            for value, spread in zip(values.astype(float), spreads.fillna(0), strict=True)
        ]

    def _format_verdict(self, table: Table, verdict: Verdict) -> str:
        decimals = _choose_decimals(table.data[verdict.score])
        values = {
            "method": self.format_label(verdict.method, table.target),
            "baseline": self.format_label(verdict.baseline, table.target),
            "score": self.format_label(verdict.score, table.target),
            "method_score": self.words.format_number(verdict.method_score, decimals),
            "baseline_score": self.words.format_number(verdict.baseline_score, decimals),
        }
        return self.format_phrase(f"claim.{verdict.outcome}", values)

    def _build_chart(self, figure: Figure, title: str) -> Chart | HeatMap:
        data, target = figure.data, figure.target
        if figure.kind == "heat":
            labelled = data.rename(index=self.words.get_label, columns=self.words.get_label)
            return HeatMap(title, labelled, value_label="r", limits=(-1, 1), diverging=True, decimals=2)
        x_label = "" if isinstance(data.index, pd.DatetimeIndex) else self.format_label(data.index.name, target)
        y_label = self.format_label(figure.y_label, target) if figure.y_label else self.words.format_heading(target)
        if figure.kind == "stack":
            strips = STRIP_AMPLITUDE * data / data.abs().max() + np.arange(1, data.shape[1] + 1)
            lines = [Line(data.index, strips[name], colour=COLOURS[0], width=1) for name in data]
            return Chart(title, lines, x_label, y_label, height=max(120, 60 * len(lines)))
        mark_class = Line if figure.kind == "lines" else Dots
        marks = [mark_class(data.index, data[name], self.format_label(name), self._get_colour(name)) for name in data]
        is_scatter = figure.kind == "scatter"
        return Chart(
            title, marks, x_label, y_label, figure.log_x, diagonal=is_scatter, height=320 if is_scatter else 220
        )

    def _get_colour(self, name: object) -> str:
        """Return the colour of the series `name`, which is the same in every figure."""
        frames = [figure.data for figure in self.result.figures.values() if figure.kind not in ("heat", "stack")]
        names = list(dict.fromkeys(column for frame in frames for column in frame if column not in FIXED_COLOURS))
        return FIXED_COLOURS.get(str(name)) or COLOURS[names.index(name) % len(COLOURS)]


def build_terminal_view(result: Result, words: Words) -> list[RenderableType]:
    """Return the tables and notes, without the figures."""
    view = StudyView(result, words)
    lines: list[RenderableType] = [terminal.build_text(view.format_phrase("title"), "bold")]
    lines += [view.format_phrase("description"), *view.describe_setup()]
    if result.log_attrs.get("simulated"):
        lines.append(words("common.simulated"))
    for section in view.build_sections():
        if section.chart:
            continue
        lines.append("")
        if section.table:
            lines += [terminal.build_text(section.title, "bold"), terminal.build_table(*section.table)]
        lines += filter(None, [section.verdict, section.caption])
    return lines


def render_page(result: Result, words: Words) -> str:
    return pages.render_template(
        "study.html",
        words,
        view=StudyView(result, words),
        settings=[f"{name}={value}" for name, value in result.settings.items() if value is not None],
        files=result.log_attrs.get("files", []),
        simulated=bool(result.log_attrs.get("simulated")),
    )


def to_document(result: Result) -> dict[str, Any]:
    """Return the content of the JSON output. Its keys are public."""
    output, view = result.output, StudyView(result, Words())

    def encode_period(times: pd.Index) -> dict[str, Any]:
        return {"first": times[0], "last": times[-1], "rows": len(times)}

    def encode_item(item: DataItem) -> dict[str, Any]:
        return {"target": item.target or None, "values": item.parameters, "rows": item.data}

    def encode_verdict(verdict: Verdict) -> dict[str, Any]:
        return {
            "method": verdict.method,
            "baseline": verdict.baseline,
            "score": verdict.score,
            "ours": verdict.method_score,
            "theirs": verdict.baseline_score,
            "outcome": verdict.outcome,
        }

    return {
        "study": result.name,
        "settings": result.settings,
        "seeds": result.seeds,
        "full": result.full,
        "simulated": bool(result.log_attrs.get("simulated")),
        "inputs": output.inputs.columns,
        "missing_inputs": output.inputs.missing,
        "training": encode_period(output.training_times),
        "test": encode_period(output.test_times),
        "tables": {
            name: encode_item(table) | {"spread": table.spread, "verdicts": list(map(encode_verdict, table.verdicts))}
            for name, table in result.tables.items()
        },
        "figures": {name: encode_item(figure) for name, figure in result.figures.items()},
        "notes": [view.format_phrase(item.key, item.parameters) for item in output.items if isinstance(item, Note)],
    }


def to_frame(result: Result) -> pd.DataFrame:
    """Return the content of the CSV output: one row for each cell of each table."""
    return list_cells(result.tables.values())


def list_cells(tables: Iterable[Table]) -> pd.DataFrame:
    cells = []
    for table in tables:
        spreads = (pd.DataFrame() if table.spread is None else table.spread).to_dict()
        for row, values in table.data.iterrows():
            row_name = " / ".join(map(str, row)) if isinstance(row, tuple) else row
            for column, value in values.items():
                cells.append((table.key, table.target, row_name, column, value, spreads.get(column, {}).get(row)))
    return pd.DataFrame(cells, columns=["table", "target", "row", "column", "value", "spread"])


def _choose_decimals(values: pd.Series) -> int:
    """Give the smaller `values` three significant digits, with at most four decimals and no column of zeros."""
    magnitudes = values.dropna().abs()
    if (magnitudes % 1 == 0).all():
        return 0
    max_decimals = int(np.clip(2 - np.floor(np.log10(magnitudes[magnitudes > 0].quantile(0.2))), 1, 4))
    exact_decimals = (count for count in range(1, max_decimals) if magnitudes.round(count).equals(magnitudes))
    return next(exact_decimals, max_decimals)
