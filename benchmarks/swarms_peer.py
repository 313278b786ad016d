"""The mealpy side of swarms.py, which runs it in the peers' interpreter. It reads JSON on stdin and prints JSON."""

import json
import sys
import time
from functools import partial

import numpy as np
from mealpy import PSO, WOA, FloatVar


def run_search(optimiser, compute_fitness, low, high, seed):
    problem = {"obj_func": compute_fitness, "bounds": FloatVar(lb=low, ub=high), "minmax": "min", "log_to": None}
    return optimiser.solve(problem, seed=seed).solution


def fit_woa_rbf(x, y, seed, use_matrix_product):
    extended = np.column_stack([x, (x**2).sum(axis=1), np.ones(len(x))]).T

    def compute_fitness(vector):
        centres, widths, weights = vector[:50].reshape(10, 5), vector[50:60, None], vector[60:]
        if use_matrix_product:
            squares = np.column_stack([-2 * centres, np.ones(10), (centres**2).sum(axis=1)]) @ extended
        else:
            squares = ((x - centres[:, None]) ** 2).sum(axis=2)
        return abs(weights @ np.exp(squares / (-2 * widths**2)) - y[:, 0]).mean()

    radius = np.sqrt(x.var(axis=0).sum())
    low, high = np.repeat([0, radius / 5, -1], [50, 10, 10]), np.repeat([1, 3 * radius, 1], [50, 10, 10])
    return compute_fitness(run_search(WOA.OriginalWOA(epoch=500, pop_size=30), compute_fitness, low, high, seed))


def fit_pso_bp(x, y, seed):
    def run_forward(vector):
        hidden = np.tanh(x @ vector[:10].reshape(2, 5) + vector[10:15])
        return hidden, 1 / (1 + np.exp(-(hidden @ vector[15:20] + vector[20])))

    def compute_fitness(vector):
        return ((run_forward(vector)[1] - y[:, 0]) ** 2).mean()

    swarm = PSO.LDW_PSO(epoch=1000, pop_size=30, c1=2, c2=2, w_min=0.4, w_max=0.95)
    vector = run_search(swarm, compute_fitness, [-5] * 21, [5] * 21, seed)
    for _ in range(1000):
        hidden, output = run_forward(vector)
        if ((output - y[:, 0]) ** 2).mean() <= 1e-4:
            break
        d_output = 2 * (output - y[:, 0]) * output * (1 - output) / len(x)
        d_hidden = np.outer(d_output, vector[15:20]) * (1 - hidden**2)
        vector = vector - 0.05 * np.concatenate(
            [(x.T @ d_hidden).ravel(), d_hidden.sum(0), d_output @ hidden, [d_output.sum()]]
        )
    return abs(run_forward(vector)[1] - y[:, 0]).mean()


def time_runs(fit_model, dataset, job):
    clock, results = getattr(time, job["clock"]), []
    for seed in range(job["seeds"]):
        start_time = clock()
        error = fit_model(*map(np.array, dataset), seed)
        results.append((clock() - start_time, error))
    return np.median(results, axis=0).tolist()


if __name__ == "__main__":
    job = json.load(sys.stdin)
    results = {
        "WOA-RBF": time_runs(partial(fit_woa_rbf, use_matrix_product=False), job["rbf"], job),
        "WOA-RBF, matrix product": time_runs(partial(fit_woa_rbf, use_matrix_product=True), job["rbf"], job),
        "PSO-BP": time_runs(fit_pso_bp, job["bp"], job),
    }
    print(json.dumps(results))
