"""WOA-RBF and PSO-BP at the papers' sizes, beside mealpy with NumPy fitness functions.

    python -m venv /tmp/peers && /tmp/peers/bin/pip install mealpy
    python benchmarks/swarms.py --peers /tmp/peers/bin/python [--cpu]

Both sides get the same simulated rows, bounds, population and iterations, and PSO-BP includes its back-propagation.
"Cold" is cloche's first run in a process with an empty compilation cache, after imports; the other times are medians of
three seeds. mealpy's RBF fitness is timed twice: as the formula reads, and rearranged into one matrix product as
cloche's is. Its update rules differ in detail from the papers', so the training errors show only that both searched.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from cloche.climate.simulator import simulate
from cloche.models.published.bp import PaperPsoBp
from cloche.models.published.rbf import PaperWoaRbf
lazy from cloche.networks import training, weight_search

SEED_COUNT = 3


def scale_and_split(rows):
    values = ((rows - rows.min()) / (rows.max() - rows.min())).to_numpy()
    return values[:, :-1], values[:, -1:]


def run_cloche(regression, x, y, clock):
    times, errors = [], []
    for seed in (0, *range(SEED_COUNT)):
        start_time = clock()
        weights = regression.fit_weights(x, y, seed)
        times.append(clock() - start_time)
        errors.append(abs(regression.predict_outputs(weights, x) - y).mean())
    return times[0], np.median(times[1:]), np.median(errors[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peers", required=True, help="a Python interpreter that has mealpy")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine")
    args = parser.parse_args()
    clock = "process_time" if args.cpu else "perf_counter"

    log = simulate(14, seed=0).dropna()
    rbf_data = scale_and_split(log[["air_rh", "co2", "out_temp", "out_rh", "out_radiation", "air_temp"]].head(1600))
    bp_data = scale_and_split(log[["out_radiation", "air_temp", "air_rh"]].iloc[::7].head(20))
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = cache_directory
        # Resolve the lazy imports now: JAX reads that variable when it is imported, and imports must not be timed.
        _ = training, weight_search
        cloche_results = {
            "WOA-RBF": run_cloche(PaperWoaRbf(), *rbf_data, getattr(time, clock)),
            "PSO-BP": run_cloche(PaperPsoBp(optimiser="pso-linear"), *bp_data, getattr(time, clock)),
        }
    job = json.dumps({"rbf": rbf_data, "bp": bp_data, "clock": clock, "seeds": SEED_COUNT}, default=np.ndarray.tolist)
    command = [args.peers, Path(__file__).with_name("swarms_peer.py")]
    peer_results = json.loads(subprocess.run(command, input=job, stdout=subprocess.PIPE, text=True, check=True).stdout)

    print(f"{'':26}{'mealpy s':>9}{'cloche s':>10}{'ratio':>7}{'cold s':>8}{'cold ratio':>12}   MAE: mealpy, cloche")
    for name, (seconds, error) in peer_results.items():
        cold, warm, cloche_error = cloche_results[name.split(",")[0]]
        speed = f"{seconds:9.2f}{warm:10.3f}{seconds / warm:7.1f}{cold:8.2f}{seconds / cold:12.1f}"
        print(f"{name:26}{speed}   {error:.3f}, {cloche_error:.3f}")


if __name__ == "__main__":
    main()
