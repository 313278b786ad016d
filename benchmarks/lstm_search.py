"""Time the GWO-LSTM search of Mao et al. (population 20, 10 iterations), as cloche runs it by default and in full.

    python benchmarks/lstm_search.py [--pytorch cuda]

Each search runs in a fresh process, with an empty compilation cache and no checkpoints. PyTorch would take
hours over the same candidates, so it trains each of their widths for an epoch, which is multiplied by their epochs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from unittest import mock

from lstm_data import LOG_HELP, build_datasets
from lstm_frameworks import train_pytorch_candidate

from cloche.models.published.lstm_search import LstmSearch
from cloche.networks.population import Population
from cloche.networks.runtime import get_gpu_name

TARGET_SECONDS = {"default": 180, "full": 1200}
GPU_TARGET_SECONDS, GPU_TARGET_SPEEDUP = 90, 100


def run_search(args):
    training, validation, target_range = build_datasets(args.log)
    epochs_by_width, original_fit = Counter(), Population.fit

    def fit_and_count(population, trials):
        for index, trial_result in original_fit(population, trials):
            epochs_by_width[trials[index].hidden_size] += len(trial_result.validation_loss)
            yield index, trial_result

    start_time = time.perf_counter()
    with mock.patch.object(Population, "fit", fit_and_count):
        result = LstmSearch("gwo", args.population, args.iterations, args.child == "full", args.seed).run(
            training, validation
        )
    report = {
        "seconds": time.perf_counter() - start_time,
        "rmse": target_range * result.loss**0.5,
        "gpu": get_gpu_name(),
    }
    report |= result._asdict() | result.best._asdict() | {"epochs_by_width": list(epochs_by_width.items())}
    print(json.dumps(report))


def estimate_pytorch_seconds(epochs_by_width, log, device):
    training, validation, _ = build_datasets(log)
    data = {"x": training.x, "y": training.y, "validation_x": validation.x, "validation_y": validation.y}

    def time_training(epochs, hidden_size):
        start_time = time.perf_counter()
        train_pytorch_candidate(data, epochs, 0.001, (hidden_size, 0), device)
        return time.perf_counter() - start_time

    time_training(1, 1)  # The first call loads the GPU's libraries.
    return sum(
        epochs * (time_training(1, hidden_size) - time_training(0, hidden_size))
        for hidden_size, epochs in epochs_by_width
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--log", help=LOG_HELP)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--population", type=int, default=20)
    parser.add_argument("--iterations", type=int, default=10)
    parser.add_argument("--searches", nargs="+", choices=list(TARGET_SECONDS), default=list(TARGET_SECONDS))
    parser.add_argument("--pytorch", metavar="DEVICE", help="compare the full search with PyTorch on cuda or cpu")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        run_search(args)
        return

    print(f"Population {args.population}, {args.iterations} iterations, on {args.log or 'a simulated log'}")
    rmse = {}
    for name in args.searches:
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, *sys.argv, "--child", name]
            report = json.loads(subprocess.check_output(command, env=os.environ | {"CLOCHE_CACHE": cache}))
        rmse[name] = report["rmse"]
        target = GPU_TARGET_SECONDS if report["gpu"] else TARGET_SECONDS[name]
        print(
            f"{name:8}{report['seconds']:6.1f} s on {report['gpu'] or 'the CPU'} (target {target}), "
            f"validation RMSE {report['rmse']:.4f} °C with {report['hidden_size']} units, "
            f"rate {report['learning_rate']:.2g} and {report['epochs']} epochs; "
            f"ran {report['trained_epochs']:,} of {report['requested_epochs']:,} epochs",
            flush=True,
        )
        if args.pytorch and name == "full":
            pytorch_seconds = estimate_pytorch_seconds(report["epochs_by_width"], args.log, args.pytorch)
            print(
                f"PyTorch would take {pytorch_seconds:,.0f} s, "
                f"at {pytorch_seconds / report['trained_epochs']:.3f} s an epoch: "
                f"cloche is {pytorch_seconds / report['seconds']:.0f}x (target on a GPU {GPU_TARGET_SPEEDUP}x)"
            )
    if len(rmse) == 2:
        print(
            f"The default's error against the full's: {rmse['default'] / rmse['full'] - 1:+.1%} (target +2 % or less)"
        )


if __name__ == "__main__":
    main()
