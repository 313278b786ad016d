"""Pretrain the gating networks of `local` on simulated greenhouses.

python tools/pretrain.py    # replaces the package's weights; uses every core, and a GPU if JAX finds one
python tools/pretrain.py --batches 1 --houses 4 --steps 10 --output trial.safetensors

The defaults simulate 12,000 houses in about one core-hour, train in 20 core-minutes, and need about 10 GB of memory.
The package's present weights predate this script: they come from 10,000 houses of a plainer simulator.
"""

import argparse
from functools import partial
from pathlib import Path

import jax
import numpy as np
import optax
import pandas as pd
import safetensors.numpy
from greenhouses import generate_random_logs

from cloche import parallel
from cloche.models.contract import Task, Weights
from cloche.models.local import network
from cloche.models.local.examples import sample_examples
from cloche.models.local.grid import CONTEXT_DAYS, GRID_STEP_S, STEPS_PER_DAY
from cloche.models.local.input_names import pack_layers
from cloche.models.local.method import PRETRAINED_PATH, Local
from cloche.models.local.network import Examples
from cloche.quantities import TARGETS

DAYS_PER_HOUSE = 24
STARTS_PER_HOUSE = 8
LEADS_PER_START = 28
DOWNSAMPLING_PROBABILITIES = {1: 0.88, 2: 0.02, 3: 0.04, 6: 0.05, 12: 0.01}
"""By the number of 10-minute rows that a logger averages into one."""
SHORT_HISTORY_PROBABILITY = 0.25

NETWORK_COUNT = 3
HIDDEN_SIZES = (128, 96)
BATCH_SIZE = 1024
LEARNING_RATE = 2e-3
WEIGHT_DECAY = 0.1


def simulate_examples(house_count: int, seed: int) -> Examples:
    rng, method, batches = np.random.default_rng(seed), Local(), []
    for log in generate_random_logs(house_count, DAYS_PER_HOUSE, rng):
        factor = rng.choice(list(DOWNSAMPLING_PROBABILITIES), p=list(DOWNSAMPLING_PROBABILITIES.values()))
        log = log.groupby(np.arange(len(log)) // factor).mean()
        targets = tuple(name for name in TARGETS if name in log)
        columns = tuple(dict.fromkeys([*targets, *method.select_inputs(log, targets)]))
        step, steps_per_day = pd.Timedelta(seconds=GRID_STEP_S * factor), STEPS_PER_DAY // factor
        task = Task(step, steps_per_day, targets, columns, method.select_future_covariates(columns), seed)
        values, context_rows = log[list(columns)].to_numpy(), CONTEXT_DAYS * steps_per_day
        for _ in range(STARTS_PER_HOUSE):
            start = rng.integers(context_rows, len(values) - steps_per_day)
            first_row = 0
            if rng.random() < SHORT_HISTORY_PROBABILITY:
                first_row = start - int(context_rows * rng.uniform(0.15, 1) ** 2)
            batches.append(sample_examples(task, values[first_row:], start - first_row, LEADS_PER_START, rng))
    return Examples.concatenate(batches)


def pretrain_networks(examples: Examples, step_count: int) -> Weights:
    """Train new networks as `network.train_layers` would, but compiled by JAX and with larger batches."""
    warmup_steps = max(step_count // network.WARMUP_RATE, 1)
    schedule = optax.join_schedules(
        [
            optax.linear_schedule(0, LEARNING_RATE, warmup_steps),
            optax.linear_schedule(LEARNING_RATE, 0, step_count - warmup_steps),
        ],
        [warmup_steps],
    )
    optimiser = optax.adamw(schedule, b2=0.99, eps=1e-7, weight_decay=WEIGHT_DECAY)

    @jax.jit
    def train_layers(layers: Weights, examples: Examples) -> Weights:
        def take_step(
            state: tuple[Weights, optax.OptState], key: jax.Array
        ) -> tuple[tuple[Weights, optax.OptState], None]:
            layers, optimiser_state = state
            row_key, noise_key = jax.random.split(key)
            rows = jax.random.randint(row_key, (BATCH_SIZE,), 0, len(examples.labels))
            predictions, features, labels = (values[rows].astype(np.float32) for values in examples)
            features += network.FEATURE_NOISE * jax.random.uniform(noise_key, features.shape, minval=-1)
            gradients = network.compute_gradients(layers, Examples(predictions, features, labels))
            updates, optimiser_state = optimiser.update(gradients, optimiser_state, layers)
            return (optax.apply_updates(layers, updates), optimiser_state), None

        keys = jax.random.split(jax.random.key(0), step_count)
        (layers, _), _ = jax.lax.scan(take_step, (layers, optimiser.init(layers)), keys)
        return layers

    layers = network.initialise_layers(NETWORK_COUNT, examples, HIDDEN_SIZES, np.random.default_rng(0))
    return pack_layers(jax.device_get(train_layers(layers, examples)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--batches", type=int, default=48, help="batches of greenhouses, simulated in parallel")
    parser.add_argument("--houses", type=int, default=250, help="greenhouses in each batch")
    parser.add_argument("--steps", type=int, default=30_000, help="optimiser steps")
    parser.add_argument("--output", type=Path, default=PRETRAINED_PATH, help="the file to write")
    arguments = parser.parse_args()
    seeds = range(1, arguments.batches + 1)
    examples = Examples.concatenate(parallel.map_ordered(partial(simulate_examples, arguments.houses), seeds))
    safetensors.numpy.save_file(pretrain_networks(examples, arguments.steps), arguments.output)


if __name__ == "__main__":
    main()
