"""The settings that every study takes, and the order in which a study runs its experiments."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import ClassVar, Literal

import pandas as pd

from cloche.durations import parse_duration
from cloche.errors import InputError
from cloche.evaluate.split import Split, parse_split
from cloche.evaluate.studies.context import Case, InputPatterns, StudyContext
from cloche.evaluate.studies.controls import CONTROL, MethodRun, build_ablation_table, compare_optimisers
from cloche.evaluate.studies.outputs import InputSelection, Item, Note, StudyOutput, Table
from cloche.messages import Message, Option
from cloche.swarm import Optimiser, get_optimiser, get_optimiser_name

type Lead = str | timedelta | Literal[0]
Variant = Literal["paper", "improved"]


@dataclass(frozen=True)
class Study(ABC):
    """One paper's experiments. Its fields are its settings, with the paper's values as defaults."""

    paper_targets: ClassVar[tuple[str, ...]]
    paper_inputs: ClassVar[InputPatterns]
    reads_target: ClassVar[bool]
    """Whether the target's past is an input. If so, a lead is at least one step."""

    split: Split = 0.8
    target: str | None = None
    """One column to predict, instead of the paper's."""
    inputs: str | tuple[str, ...] | None = None
    """Columns to use instead of the paper's inputs."""
    leads: Lead | tuple[Lead, ...] | None = None
    """How far ahead to predict, instead of the paper's leads."""
    optimiser: str | Optimiser | tuple[str | Optimiser, ...] | None = None
    """A list is compared with random search, and its first entry is used in the other experiments."""
    population: int = 30
    iterations: int = 10
    ablation: bool = False
    """Whether to repeat the method without each input in turn."""
    variant: Variant = "paper"
    """The form of the method that the ablation and the comparison of optimisers use."""

    def __post_init__(self) -> None:
        parse_split(self.split)
        for name in ("inputs", "leads", "optimiser"):
            if getattr(self, name) in ((), ""):
                raise InputError("studies.empty_setting", name=name)
        self._parse_leads()
        for optimiser in self.optimisers.values():
            get_optimiser(optimiser)  # Raises for an unknown name.
        if self.variant != "paper" and not (self.ablation or isinstance(self.optimiser, tuple)):
            raise InputError("studies.unused_variant", option=Option("settings", "true", key="ablation"))

    @property
    def optimisers(self) -> dict[str, str | Optimiser]:
        """The optimisers by distinct names. A list gains the control, and a second instance of a class a number."""
        if not isinstance(self.optimiser, tuple):
            return {} if self.optimiser is None else {get_optimiser_name(self.optimiser): self.optimiser}
        optimisers: dict[str, str | Optimiser] = {}
        for number, optimiser in enumerate(self.optimiser, start=1):
            name = get_optimiser_name(optimiser)
            optimisers[f"{name}-{number}" if name in optimisers else name] = optimiser
        return optimisers | {CONTROL: CONTROL}

    @property
    def main_optimiser(self) -> str | None:
        """The first key of `optimisers`."""
        return next(iter(self.optimisers), None)

    @abstractmethod
    def list_paper_leads(self, step: pd.Timedelta) -> list[int]:
        """Return the paper's leads, in steps."""

    @abstractmethod
    def run_experiments(self, cases: Sequence[Case]) -> list[Item]:
        """Run the paper's experiments for one target. `cases` has an entry for each lead, the shortest first."""

    @abstractmethod
    def run_method(self, case: Case, optimiser_name: str | None, omitted_input: str | None = None) -> MethodRun:
        """Fit `variant` of the method with one of `optimisers`, and predict the test rows."""

    def list_training_times(self, case: Case) -> pd.Index:
        return case.context.log.index[: case.split_index]

    def run(self, context: StudyContext, seed: int) -> StudyOutput:
        targets = [self.target] if self.target else context.select_targets(self.paper_targets)
        split_index = context.find_split_index(self.split, targets)
        inputs, leads = self._select_inputs(context, targets, split_index), self._count_lead_steps(context)
        items: list[Item] = []
        cases_by_target = [
            [Case(context, target, inputs.columns, split_index, lead, max(leads), seed) for lead in leads]
            for target in targets
        ]
        for cases in cases_by_target:
            items += self.run_experiments(cases)
            case = get_middle_case(cases)
            if isinstance(self.optimiser, tuple):
                runs = {name: self.run_method(case, name) for name in self.optimisers}
                items += compare_optimisers(case, runs, self.population, self.variant)
            if self.ablation:
                run_without = partial(self.run_method, case, self.main_optimiser)
                items.append(build_ablation_table(case, run_without, self.variant))
        # Items without a target are the same for every target.
        distinct_items = {item.key if isinstance(item, Note) else item.name: item for item in items}
        training_times = self.list_training_times(cases_by_target[0][0])
        return StudyOutput(inputs, training_times, context.log.index[split_index:], list(distinct_items.values()))

    def _parse_leads(self) -> list[pd.Timedelta]:
        leads = self.leads if isinstance(self.leads, tuple) else [] if self.leads is None else [self.leads]
        if self.reads_target and 0 in leads:
            raise InputError("studies.zero_lead")
        return [pd.Timedelta(0) if lead == 0 else parse_duration(lead) for lead in leads]

    def _count_lead_steps(self, context: StudyContext) -> list[int]:
        leads, step = self._parse_leads(), context.step
        for lead in leads:
            if lead % step or lead // step >= len(context.log):
                raise InputError("studies.invalid_lead", lead=lead, step=step)
        return sorted({lead // step for lead in leads} or set(self.list_paper_leads(step)))

    def _select_inputs(self, context: StudyContext, targets: Sequence[str], split_index: int) -> InputSelection:
        """Select the columns of the setting `inputs`, which must all be usable, or else any of `paper_inputs`."""
        requested = [self.inputs] if isinstance(self.inputs, str) else self.inputs
        patterns = {name: [name] for name in requested} if requested else self.paper_inputs
        selection = context.select_inputs(patterns, split_index)
        if self.reads_target:
            columns = tuple(dict.fromkeys([*targets, *selection.columns]))
        elif requested and (repeated := [name for name in targets if name in selection.columns]):
            raise InputError("studies.target_as_input", target=repeated[0])
        else:
            columns = tuple(name for name in selection.columns if name not in targets)
        if columns and not (requested and selection.missing):
            return InputSelection(columns, selection.missing)

        missing = selection.missing or Message("studies.any_input")
        usable = context.select_inputs({"any": ["*"]}, split_index).columns
        if alternatives := [name for name in usable if name not in targets]:
            option = Option("settings", alternatives[0], key="inputs")
            raise InputError("studies.unusable_inputs", inputs=missing, columns=alternatives, option=option)
        raise InputError("studies.no_usable_columns", inputs=missing)


def get_middle_case(cases: Sequence[Case]) -> Case:
    """Return the lead for the experiments that use only one. Of two middle ones, it is the shorter."""
    return cases[(len(cases) - 1) // 2]


def merge_leads(cases: Sequence[Case], items_by_case: Sequence[Sequence[Item]]) -> list[Item]:
    """Return the middle lead's items. With several leads, each table has the rows of all."""
    if len(cases) == 1:
        return list(items_by_case[0])
    middle_case = get_middle_case(cases)
    items: list[Item] = [Note("figures_lead", {"minutes": middle_case.lead_minutes})]
    for versions in zip(*items_by_case, strict=True):
        tables = {
            case.lead_minutes: item for case, item in zip(cases, versions, strict=True) if isinstance(item, Table)
        }
        items.append(stack_tables(tables) if tables else versions[cases.index(middle_case)])
    return items


def stack_tables(tables_by_minutes: dict[int, Table]) -> Table:
    """Join the tables of several leads under the index level "lead_minutes"."""
    first = next(iter(tables_by_minutes.values()))
    data = pd.concat({minutes: table.data for minutes, table in tables_by_minutes.items()}, names=["lead_minutes"])
    predictions = {lead: frame for table in tables_by_minutes.values() for lead, frame in table.predictions.items()}
    return replace(first, data=data, predictions=predictions)
