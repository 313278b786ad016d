"""Time the same LSTM candidates in cloche, Keras 3 and PyTorch, and compare their validation errors.

    python -m venv /tmp/peers && /tmp/peers/bin/pip install keras tensorflow-cpu torch
    python benchmarks/lstm.py --peers /tmp/peers/bin/python

Each framework runs in a fresh process, and cloche with an empty compilation cache.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from lstm_data import LOG_HELP, build_datasets

FRAMEWORKS_SCRIPT = Path(__file__).with_name("lstm_frameworks.py")
TARGET_SPEEDUPS = {"keras": 12, "pytorch": 2.5}
EXTRA_SEEDS = (1, 2, 3)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peers", required=True, help="a Python interpreter that has Keras, TensorFlow and PyTorch")
    parser.add_argument("--log", help=LOG_HELP)
    parser.add_argument("--hidden", type=int, nargs="+", default=list(range(5, 101, 5)))
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--rate", type=float, default=0.001)
    parser.add_argument(
        "--tools", nargs="+", choices=list(TARGET_SPEEDUPS), default=list(TARGET_SPEEDUPS), help="the peers to run"
    )
    args = parser.parse_args()
    training, validation, target_range = build_datasets(args.log)

    def run_framework(framework, candidates):
        with tempfile.TemporaryDirectory() as name:
            directory = Path(name)
            np.savez(
                directory / "data.npz", x=training.x, y=training.y, validation_x=validation.x, validation_y=validation.y
            )
            job = {"candidates": candidates, "epochs": args.epochs, "learning_rate": args.rate}
            (directory / "job.json").write_text(json.dumps(job))
            python = sys.executable if framework == "cloche" else args.peers
            env = os.environ | {"CLOCHE_CACHE": name, "KERAS_BACKEND": "tensorflow", "TF_CPP_MIN_LOG_LEVEL": "2"}
            subprocess.run([python, FRAMEWORKS_SCRIPT, framework, directory], env=env, check=True)
            seconds, errors = json.loads((directory / "result.json").read_text())
        return seconds, target_range * np.array(errors)

    print(f"{len(args.hidden)} candidates, {args.epochs} epochs, on {args.log or 'a simulated log'}")
    seconds, errors = {}, pd.DataFrame(index=pd.Index(args.hidden, name="hidden"))
    for framework in ("cloche", *sorted(args.tools, reverse=True)):
        seconds[framework], errors[framework] = run_framework(framework, [(hidden, 0) for hidden in args.hidden])
        speedup = (
            f": cloche is {seconds[framework] / seconds['cloche']:.1f}x (target {TARGET_SPEEDUPS[framework]}x)"
            if framework in TARGET_SPEEDUPS
            else ""
        )
        print(f"{framework:8}{seconds[framework]:7.1f} s{speedup}", flush=True)
    print(f"\nValidation RMSE, °C\n{errors.round(3).to_string()}")

    means = [run_framework("cloche", [(hidden, seed) for hidden in args.hidden])[1].mean() for seed in EXTRA_SEEDS]
    print(f"\ncloche's mean at seeds {EXTRA_SEEDS}: {np.round(means, 3)}")
    if "keras" in args.tools:
        hidden = sorted(args.hidden)[len(args.hidden) // 4]
        repeats = [(hidden, seed) for seed in EXTRA_SEEDS]
        rmse_by_seed = pd.DataFrame(
            {
                framework: [errors[framework][hidden], *run_framework(framework, repeats)[1]]
                for framework in ("cloche", "keras")
            }
        )
        print(f"\nThe same for {hidden} units, by seed\n{rmse_by_seed.round(3).to_string()}")
        difference, spread = (errors.cloche - errors.keras).mean(), np.ptp(rmse_by_seed.keras)
        print(f"\nOver all candidates, cloche's RMSE minus Keras's: {difference:+.3f} °C.")
        print(
            f"Keras's seeds span {spread:.3f} °C. The gap is {'within' if abs(difference) <= spread else 'OUTSIDE'} it."
        )


if __name__ == "__main__":
    main()
