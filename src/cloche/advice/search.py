"""The search: a swarm over the controls' dimensions, then a local search that rounds off its best point."""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain, pairwise

import numpy as np

from cloche.advice.changes import Change, Changes
from cloche.advice.controls import Control, Point
from cloche.arrays import Array
from cloche.swarm import Dimension, Pso, Search

POPULATION, ITERATIONS = 40, 5
OPTIMISER = Pso(max_speed=0.4)
MAX_REFINEMENTS = 8
LINE_PENALTY, DEVIATION_PENALTY = 0.15, 0.005
"""In the objective's unit: for each change, and for each hour of a notable deviation. They keep advice short."""

type Steps[T] = Generator[list[Changes], Array, T]
"""Yields batches of candidates, is sent the objective's value for each, and returns its result."""


@dataclass(eq=False)
class ChangeSearch:
    """A search for the best changes. The caller evaluates each batch, and so can run many searches side by side."""

    controls: Sequence[Control]
    max_refinements: int = MAX_REFINEMENTS
    _fitness: dict[Changes, float] = field(default_factory=dict)

    def find_best(self) -> Steps[Point]:
        bounds = [ends for control in self.controls for ends in control.bounds]
        space = {str(index): Dimension(low, high, integer=True) for index, (low, high) in enumerate(bounds)}
        start = [dict(zip(space, point, strict=True)) for point in self._list_seeds()]
        swarm = Search(space, OPTIMISER, population=POPULATION + len(start), iterations=ITERATIONS, start=start)
        while not swarm.done:
            swarm.tell((yield from self._score_points([tuple(candidate.values()) for candidate in swarm.ask()])))
        return (yield from self.refine_point(tuple(swarm.best.values())))

    def refine_point(self, point: Point) -> Steps[Point]:
        """Move to the best neighbour until none is better."""
        for _ in range(self.max_refinements):
            parts = self._split_point(point)
            moves = [
                (index, moved)
                for index, (control, part) in enumerate(zip(self.controls, parts, strict=True))
                for moved in dict.fromkeys(_clip_point(other, control) for other in control.list_neighbours(part))
            ]
            points = [point, *(_join_parts([*parts[:index], moved, *parts[index + 1 :]]) for index, moved in moves)]
            fitness = yield from self._score_points(points)
            if not (best_index := int(fitness.argmin())):
                break
            point = points[best_index]
        return point

    def decode_point(self, point: Point) -> Changes:
        return self._decode_with_penalty(point)[0]

    def _score_points(self, points: Sequence[Point]) -> Steps[Array]:
        decoded = [self._decode_with_penalty(point) for point in points]
        if penalties := {changes: penalty for changes, penalty in decoded if changes not in self._fitness}:
            values = yield list(penalties)
            self._fitness.update(zip(penalties, (values + list(penalties.values())).tolist(), strict=True))
        return np.array([self._fitness[changes] for changes, _ in decoded])

    def _decode_with_penalty(self, point: Point) -> tuple[Changes, float]:
        """Return the changes of `point`, with adjacent equal ones merged, and their penalty. Overlaps are forbidden."""
        changes: list[Change] = []
        deviation = 0.0
        for control, part in zip(self.controls, self._split_point(point), strict=True):
            changes += (decoded := control.decode_point(part))
            deviation += sum(map(control.measure_deviation, decoded))
        merged: list[Change] = []
        for change in sorted(changes, key=lambda change: (change.name, change.first)):
            if merged and merged[-1].name == change.name and merged[-1].stop >= change.first:
                if merged[-1].value == change.value:
                    merged[-1] = merged[-1]._replace(stop=max(merged[-1].stop, change.stop))
                    continue
                deviation += np.inf if merged[-1].stop > change.first else 0
            merged.append(change)
        return tuple(sorted(merged)), LINE_PENALTY * len(merged) + DEVIATION_PENALTY * deviation

    def _list_seeds(self) -> list[Point]:
        """Return no change, each control's own seeds, and all controls at once at their n-th seeds."""
        zeros = [(0,) * len(control.bounds) for control in self.controls]
        seeds = [control.list_seeds() for control in self.controls]
        singles = ([*zeros[:index], seed, *zeros[index + 1 :]] for index, own in enumerate(seeds) for seed in own)
        joint = ([own[min(rank, len(own) - 1)] for own in seeds] for rank in range(max(map(len, seeds))))
        return list(dict.fromkeys(map(_join_parts, (zeros, *singles, *joint))))

    def _split_point(self, point: Point) -> list[Point]:
        ends = accumulate((len(control.bounds) for control in self.controls), initial=0)
        return [point[first:stop] for first, stop in pairwise(ends)]


def run_steps[T](steps: Steps[T], evaluate: Callable[[list[Changes]], Array]) -> T:
    try:
        batch = next(steps)
        while True:
            batch = steps.send(evaluate(batch))
    except StopIteration as end:
        result: T = end.value
        return result


def _clip_point(point: Point, control: Control) -> Point:
    return tuple(min(max(value, low), high) for value, (low, high) in zip(point, control.bounds, strict=True))


def _join_parts(parts: Iterable[Point]) -> Point:
    return tuple(chain.from_iterable(parts))
