"""The shared parts of the two recurrent studies: windows of min-max scaled readings, and jobs that train on them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from cloche import parallel
from cloche.arrays import Array
from cloche.durations import DAY
from cloche.errors import InputError
from cloche.evaluate.studies.outputs import Note
from cloche.messages import Message
from cloche.models.published.recurrent import check_finite_weights
from cloche.networks import mlp
from cloche.networks.data import AnyArray, Dataset, Weights
from cloche.networks.recurrent import Architecture
from cloche.networks.runtime import get_gpu_name
from cloche.networks.training import TrainingConfig, fit_network, predict_outputs
from cloche.progress import track_progress

MIN_TRAINING_SAMPLES = 20
DIFFERENCE_STD = 0.25
"""First differences are scaled to this standard deviation, which is about that of a min-max scaled column."""
DIFFERENCE_LIMIT = 5
"""In standard deviations. Equipment that rarely switches would otherwise give huge inputs."""


@dataclass(frozen=True, eq=False)
class Sequences:
    """A scaled log, from which each sample is identified by the row that it forecasts."""

    scaled: Array
    """Shaped (row, feature), the target first."""
    times: pd.Index
    valid_rows: Array
    """The rows that can be forecast: the target has a reading both there and at the end of the window."""
    window: int
    lead: int
    target_min: float
    target_range: float
    change_scale: float | None = None
    """If set, outputs are the scaled target's changes from the end of the window, in this unit."""

    @classmethod
    def from_log(cls, cleaned: pd.DataFrame, measured: pd.Series, split_index: int, window: int, lead: int) -> Self:
        """Scale `cleaned` by its rows before `split_index`, and forward-fill its gaps. `measured` is the raw target."""
        cleaned = cleaned[[measured.name, *cleaned.columns.drop([measured.name])]]
        training = cleaned.iloc[:split_index]
        minima, ranges = training.min(), (training.max() - training.min()).replace(0, 1)
        scaled = ((cleaned.ffill().fillna(training.mean()) - minima) / ranges).fillna(0).to_numpy(np.float32)
        rows = np.flatnonzero(measured.notna() & measured.shift(lead).notna())
        return cls(scaled, cleaned.index, rows[rows >= window - 1 + lead], window, lead, minima.iloc[0], ranges.iloc[0])

    @property
    def output_unit(self) -> float:
        """The size of an output of 1, in the target's unit."""
        return float(self.target_range) * (self.change_scale or 1)

    def split_rows(self, split_index: int) -> tuple[Array, Array]:
        """Return the training rows and the test rows. No test forecast starts before the last training row."""
        rows = self.valid_rows
        training_rows, test_rows = rows[rows < split_index], rows[rows >= split_index - 1 + self.lead]
        if len(training_rows) < MIN_TRAINING_SAMPLES or not len(test_rows):
            raise InputError(
                "studies.too_few_windows",
                training_count=len(training_rows),
                test_count=len(test_rows),
                window=self.window,
                min_training_count=MIN_TRAINING_SAMPLES,
            )
        return training_rows, test_rows

    def to_changes(self, training_rows: Array) -> Self:
        """Return sequences whose outputs are changes, with a standard deviation of 1 in `training_rows`."""
        changes = self.scaled[training_rows, 0] - self.scaled[training_rows - self.lead, 0]
        return replace(self, change_scale=float(changes.std()) or 1.0)

    def add_trend_features(self, training_rows: Array) -> Self:
        """Append each feature's first difference, scaled by `training_rows`, and the time of day's sine and cosine."""
        differences = np.diff(self.scaled, axis=0, prepend=self.scaled[:1])
        std = differences[training_rows].std(axis=0)
        standardised = (differences / np.where(std > 0, std, 1)).clip(-DIFFERENCE_LIMIT, DIFFERENCE_LIMIT)
        times = pd.DatetimeIndex(self.times).tz_localize(None)
        angle = 2 * np.pi * ((times - times.normalize()) / DAY).to_numpy()
        features = np.column_stack([self.scaled, DIFFERENCE_STD * standardised, np.sin(angle), np.cos(angle)])
        return replace(self, scaled=features.astype(np.float32))

    def build_dataset(self, rows: Array) -> Dataset:
        x, y = self.scaled[rows[:, None] - self.lead + np.arange(1 - self.window, 1)], self.scaled[rows, :1]
        return Dataset(x, (y - x[:, -1, :1]) / self.change_scale if self.change_scale else y)

    def unscale_outputs(self, rows: Array, y: Array) -> pd.Series:
        """Convert a network's outputs for `rows` to the target's unit."""
        if self.change_scale:
            y = self.scaled[rows - self.lead, :1] + self.change_scale * y
        return pd.Series(self.target_min + self.target_range * y[:, 0].astype(float), self.times[rows])


@dataclass(frozen=True, eq=False)
class TrainingJob:
    """One network to train and test in a worker."""

    architecture: Architecture
    hidden_size: int
    config: TrainingConfig
    sequences: Sequences
    training_rows: Array
    test_rows: Array
    seed: int


class JobResult(NamedTuple):
    forecasts: pd.Series
    training_time_s: float
    """Without compilation."""
    device: str


def run_ensembles[Key](ensembles: Mapping[Key, Sequence[TrainingJob]]) -> dict[Key, JobResult]:
    """Run all jobs in parallel. An ensemble's result has the mean of its forecasts and the sum of its times."""
    jobs = [job for members in ensembles.values() for job in members]
    by_index = dict(track_progress(parallel.map_unordered(_run_job, jobs), Message("progress.training"), len(jobs)))
    results = (by_index[index] for index in range(len(jobs)))
    combined = {}
    for key, members in ensembles.items():
        forecasts, times, devices = zip(*islice(results, len(members)), strict=True)
        combined[key] = JobResult(pd.concat(forecasts, axis=1).mean(axis=1), sum(times), devices[0])
    return combined


def build_device_note[Key](results: Mapping[Key, JobResult], search_device: str | None = None) -> Note:
    devices = {search_device, *(result.device for result in results.values())}
    return Note("trained_on", {"devices": ", ".join(sorted(filter(None, devices)))})


def build_bp_architecture(window: int) -> Architecture:
    """Return the papers' BP baseline: an MLP on the same window as the recurrent networks, flattened."""
    return Architecture(_apply_window_mlp, partial(_init_window_mlp, window))


def _run_job(job: TrainingJob) -> JobResult:
    dataset, network = job.sequences.build_dataset(job.training_rows), job.architecture.network
    initial_weights = job.architecture.init_weights(dataset.x.shape[-1], job.hidden_size, 1, job.seed)
    fit_network(network, initial_weights, replace(job.config, epochs=0), dataset)  # Compile before timing.
    start_time = time.perf_counter()
    weights = fit_network(network, initial_weights, job.config, dataset, seed=job.seed).weights
    training_time_s = time.perf_counter() - start_time
    check_finite_weights(weights, job.config)
    outputs = predict_outputs(network, weights, job.sequences.build_dataset(job.test_rows).x)
    return JobResult(job.sequences.unscale_outputs(job.test_rows, outputs), training_time_s, get_gpu_name() or "CPU")


def _apply_window_mlp(weights: Weights, x: AnyArray) -> AnyArray:
    return mlp.compute_outputs(weights, x.reshape(len(x), -1))


def _init_window_mlp(
    window: int, feature_count: int, hidden_size: int, output_count: int, seed: int
) -> dict[str, Array]:
    return mlp.init_weights(window * feature_count, hidden_size, output_count, seed)
