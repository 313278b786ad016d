"""Train LSTM candidates with one framework, for lstm.py: `lstm_frameworks.py FRAMEWORK DIRECTORY`.

DIRECTORY contains the data and the job, and receives the elapsed seconds and each candidate's validation RMSE. The time
excludes importing the framework, and includes compiling and starting worker processes.

The peers' interpreter may be older than Python 3.15, so each framework is imported inside its function.
"""

import json
import multiprocessing
import os
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

BATCH_SIZE = 32


def run_cloche(data, candidates, epochs, learning_rate):
    from cloche.networks.data import Dataset
    from cloche.networks.population import Population, Trial
    from cloche.networks.training import TrainingConfig

    start_time = time.perf_counter()
    training, validation = Dataset(data["x"], data["y"]), Dataset(data["validation_x"], data["validation_y"])
    errors = {}
    for seed in {seed for _, seed in candidates}:
        trials = [
            Trial(hidden_size, TrainingConfig(epochs, learning_rate, BATCH_SIZE))
            for hidden_size, candidate_seed in candidates
            if candidate_seed == seed
        ]
        for index, result in Population(training, validation, seed).fit(trials):
            errors[trials[index].hidden_size, seed] = float(result.validation_loss[-1]) ** 0.5
    return start_time, [errors[hidden_size, seed] for hidden_size, seed in candidates]


def run_keras(data, candidates, epochs, learning_rate):
    """Train as the paper did: one model after another, with Keras's defaults and every core."""
    import keras

    start_time = time.perf_counter()
    errors = []
    for hidden_size, seed in candidates:
        keras.backend.clear_session()
        keras.utils.set_random_seed(seed)
        layers = [
            keras.Input(data["x"].shape[1:]),
            keras.layers.LSTM(hidden_size, activation="relu"),
            keras.layers.Dense(1),
        ]
        model = keras.Sequential(layers)
        model.compile(keras.optimizers.Adam(learning_rate), "mse")
        model.fit(data["x"], data["y"], batch_size=BATCH_SIZE, epochs=epochs, verbose=0)
        errors.append(float(np.mean((np.asarray(model(data["validation_x"])) - data["validation_y"]) ** 2)) ** 0.5)
    return start_time, errors


def run_pytorch(data, candidates, epochs, learning_rate):
    """Use one process per core, the widest model first. `nn.LSTM` has only tanh, so its errors are not comparable."""
    import torch

    torch.set_num_threads(1)
    torch.optim.Adam([torch.zeros(1, requires_grad=True)])  # The first optimiser imports more of PyTorch.
    start_time = time.perf_counter()
    widest_first = sorted(map(tuple, candidates), reverse=True)
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        errors = pool.map(partial(train_pytorch_candidate, data, epochs, learning_rate), widest_first, chunksize=1)
    return start_time, [errors[widest_first.index(tuple(candidate))] for candidate in candidates]


def train_pytorch_candidate(data, epochs, learning_rate, candidate, device="cpu"):
    import torch

    hidden_size, seed = candidate
    torch.manual_seed(seed)
    x, y, validation_x, validation_y = (
        torch.from_numpy(data[name]).to(device) for name in ("x", "y", "validation_x", "validation_y")
    )
    lstm = torch.nn.LSTM(x.shape[-1], hidden_size, batch_first=True, device=device)
    dense = torch.nn.Linear(hidden_size, 1, device=device)
    adam = torch.optim.Adam([*lstm.parameters(), *dense.parameters()], learning_rate)

    def compute_loss(x, y):
        return torch.nn.functional.mse_loss(dense(lstm(x)[0][:, -1]), y)

    for _ in range(epochs):
        for rows in torch.randperm(len(y), device=device).split(BATCH_SIZE):
            adam.zero_grad()
            compute_loss(x[rows], y[rows]).backward()
            adam.step()
    return compute_loss(validation_x, validation_y).item() ** 0.5


if __name__ == "__main__":
    run_framework = {"cloche": run_cloche, "keras": run_keras, "pytorch": run_pytorch}[sys.argv[1]]
    directory = Path(sys.argv[2])
    start_time, errors = run_framework(
        dict(np.load(directory / "data.npz")), **json.loads((directory / "job.json").read_text())
    )
    (directory / "result.json").write_text(json.dumps([time.perf_counter() - start_time, errors]))
