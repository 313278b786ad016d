"""A study's tables, figures and notes, as data without wording.

An item's `key` names its title and caption, or a note's text, in report/phrases/STUDY.toml or else in study.toml. Their
placeholders are filled from `parameters`. Row, column and axis names are looked up under `label`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

type Outcome = Literal["holds", "fails", "level", "unclear"]
"""A tie within `TIE_TOLERANCE` is "level". A difference within the standard deviation between seeds is "unclear"."""

TIE_TOLERANCE = 0.01
"""A fraction of the baseline's score."""


@dataclass(frozen=True, eq=False)
class DataItem:
    """The base class of tables and figures."""

    key: str
    data: pd.DataFrame
    target: str = ""
    """The log column that the item describes, if there is one."""
    parameters: Mapping[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.key}.{self.target}" if self.target else self.key


@dataclass(frozen=True)
class Claim:
    """A paper's claim that the row `method` is lower than each row of `baselines` in the column `score`."""

    method: str
    baselines: tuple[str, ...]
    score: str


@dataclass(frozen=True)
class Verdict:
    """The result of testing a claim against one baseline."""

    method: str
    baseline: str
    score: str
    method_score: float
    baseline_score: float
    outcome: Outcome


@dataclass(frozen=True, eq=False)
class Table(DataItem):
    """The index of `data`, with one or more named levels, identifies each row across seeds."""

    claim: Claim | None = None
    spread: pd.DataFrame | None = None
    """The standard deviation of each number between seeds, if there were several."""
    predictions: Mapping[int, pd.DataFrame] = frozendict()
    """By lead in minutes, the column "measured" and each row's test predictions. Complete rows were scored."""
    lists_settings: bool = False
    """Whether the numbers are settings, which are listed for each seed and never averaged."""

    @property
    def verdicts(self) -> list[Verdict]:
        """The claim's verdict for each baseline. Scores are averaged over outer index levels, such as the lead."""
        if (claim := self.claim) is None:
            return []
        means, spreads = (
            frame[claim.score].groupby(level=-1).mean().to_dict()
            for frame in (self.data, self.data[[claim.score]] * 0 if self.spread is None else self.spread)
        )
        verdicts = []
        for baseline in claim.baselines:
            method_score, baseline_score = means[claim.method], means[baseline]
            if baseline == claim.method or math.isnan(method_score + baseline_score):
                continue
            outcome = _compare_scores(method_score, baseline_score, max(spreads[claim.method], spreads[baseline]))
            verdicts.append(Verdict(claim.method, baseline, claim.score, method_score, baseline_score, outcome))
        return verdicts


@dataclass(frozen=True, eq=False)
class Figure(DataItem):
    """Each column of `data` against its index, which is either times or named."""

    kind: Literal["lines", "dots", "scatter", "stack", "heat"] = "lines"
    """A scatter's index is the measured values. A stack draws each column in a strip. A heat map shows correlations."""
    y_label: str = ""
    """The label key of the y axis, if it does not show the target."""
    log_x: bool = False
    is_averaged: bool = False
    """Whether several seeds give the mean of their curves, instead of the first seed's."""


@dataclass(frozen=True)
class Note:
    key: str
    parameters: Mapping[str, Any] = field(default_factory=dict)


type Item = Table | Figure | Note


@dataclass(frozen=True)
class InputSelection:
    columns: tuple[str, ...]
    """The log columns that were used."""
    missing: tuple[str, ...]
    """The paper's inputs that the log lacks."""


@dataclass(frozen=True, eq=False)
class StudyOutput:
    inputs: InputSelection
    training_times: pd.Index
    test_times: pd.Index
    items: Sequence[Item]
    """In display order."""


def _compare_scores(method_score: float, baseline_score: float, spread: float) -> Outcome:
    difference = abs(method_score - baseline_score)
    if difference <= TIE_TOLERANCE * abs(baseline_score):
        return "level"
    if difference <= spread:
        return "unclear"
    return "holds" if method_score < baseline_score else "fails"
