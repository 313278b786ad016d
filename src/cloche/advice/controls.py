"""Controls: integer dimensions of the search, each group of which stands for a few round changes of one lever."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, permutations

import numpy as np

from cloche.advice.changes import Change
from cloche.arrays import Array

type Point = tuple[int, ...]
"""A value for each dimension. All zeros is the smallest change that a control allows: usually none."""

TOLERANCE = 0.05
"""In notable changes. A smaller difference from the usual value is no change."""


@dataclass(frozen=True, eq=False)
class Control(ABC):
    name: str
    values: Sequence[float]
    """Those that it may set, in ascending order."""
    boundaries: Sequence[int]
    """The minutes at which a change may begin or end, in ascending order."""
    usual: Array
    """The lever's value at each minute without advice."""
    notable_change: float

    @property
    @abstractmethod
    def bounds(self) -> list[tuple[int, int]]:
        """The lowest and highest value of each dimension."""

    @abstractmethod
    def decode_point(self, point: Point) -> list[Change]: ...

    @abstractmethod
    def list_seeds(self) -> list[Point]:
        """Return points worth trying first."""

    def list_neighbours(self, point: Point) -> Iterator[Point]:
        """Yield the points a short move from `point`. They may lie outside `bounds`."""
        yield (0,) * len(point)
        for index, value in enumerate(point):
            for moved in (0, value - 4, value - 2, value - 1, value + 1, value + 2, value + 4):
                yield (*point[:index], moved, *point[index + 1 :])

    def measure_deviation(self, change: Change) -> float:
        """Return the size of `change` in notable changes times hours."""
        return float(abs(self.usual[change.first : change.stop] - change.value).sum() / self.notable_change / 60)


@dataclass(frozen=True, eq=False)
class PeriodControl(Control):
    """A set-point with one value in each period. A dimension counts along `values` from the period's usual one."""

    limits: tuple[float, float] = (-np.inf, np.inf)
    """A period in which the usual values pass these is always changed."""

    @cached_property
    def bounds(self) -> list[tuple[int, int]]:
        return [(-origin, len(self.values) - 1 - origin) for origin in self._origins]

    def decode_point(self, point: Point) -> list[Change]:
        periods = zip(pairwise(self.boundaries), self._origins, self._is_required, point, strict=True)
        return [
            Change(first, stop, self.name, self.values[origin + offset])
            for (first, stop), origin, is_required, offset in periods
            if offset or is_required
        ]

    def list_seeds(self) -> list[Point]:
        """Return the lowest and the highest schedule, and each period at one extreme with the others at the other."""
        lowest, highest = zip(*self.bounds, strict=True)
        return [
            lowest,
            highest,
            *((*lowest[:index], highest[index], *lowest[index + 1 :]) for index in range(len(lowest))),
        ]

    def list_neighbours(self, point: Point) -> Iterator[Point]:
        yield from super().list_neighbours(point)
        # Only opposite moves in two periods keep the mean temperature.
        for raised, lowered in permutations(range(len(point)), 2):
            for increase, decrease in ((1, 1), (1, 2), (2, 1)):
                moved = list(point)
                moved[raised] += increase
                moved[lowered] -= decrease
                yield tuple(moved)

    @cached_property
    def _origins(self) -> list[int]:
        means = [self.usual[first:stop].mean() for first, stop in pairwise(self.boundaries)]
        return [int(abs(np.array(self.values) - mean).argmin()) for mean in means]

    @cached_property
    def _is_required(self) -> list[bool]:
        is_outside = self.usual != self.usual.clip(*self.limits)
        return [bool(is_outside[first:stop].any()) for first, stop in pairwise(self.boundaries)]


@dataclass(frozen=True, eq=False)
class WindowControl(Control):
    """Equipment that holds one value for one window of time.

    The dimensions are the value's number, where 0 is no change, and how many `boundaries` are cut from each end.
    """

    @cached_property
    def bounds(self) -> list[tuple[int, int]]:
        return [(0, len(self.values)), *[(0, len(self.boundaries) - 2)] * 2]

    def decode_point(self, point: Point) -> list[Change]:
        number, first_index, cut_count = point
        stop_index = len(self.boundaries) - 1 - cut_count
        if not number or first_index >= stop_index:
            return []
        value = self.values[number - 1]
        is_usual = self._is_usual[value]
        if all(is_usual[first_index:stop_index]):
            return []
        # Where the house is closed all evening anyway, "by 22:00" or "until 22:00" would read as a change.
        while first_index and is_usual[first_index - 1]:
            first_index -= 1
        while stop_index < len(is_usual) and is_usual[stop_index]:
            stop_index += 1
        return [Change(self.boundaries[first_index], self.boundaries[stop_index], self.name, value)]

    def list_seeds(self) -> list[Point]:
        return [(number, 0, 0) for number in sorted({-(-len(self.values) // parts) for parts in (8, 4, 2, 1)})]

    def list_neighbours(self, point: Point) -> Iterator[Point]:
        yield from super().list_neighbours(point)
        number, first_index, cut_count = point
        yield from self.list_seeds()
        yield from ((number, first_index + step, cut_count) for step in (-8, 8, 16))
        # A stronger setting for a shorter time, and the reverse.
        yield from ((number + sign, first_index + sign * step, cut_count) for sign in (-1, 1) for step in (2, 4))

    @cached_property
    def _is_usual(self) -> dict[float, list[bool]]:
        """By value: whether the lever usually has it between each two `boundaries`."""
        means = np.array([self.usual[first:stop].mean() for first, stop in pairwise(self.boundaries)])
        return {value: (abs(means - value) < TOLERANCE * self.notable_change).tolist() for value in self.values}
