"""The GreenLight side of greenlight.py, which runs it in GreenLight's interpreter. It reads JSON on stdin.

GreenLight parses its default model, and SciPy integrates those equations on Python floats. GreenLight's own solver uses
NumPy scalars and a tighter tolerance, and takes over a CPU minute for a winter day with a mature crop.

The interpreter needs `-I`, or `import greenlight` finds the file beside this one.
"""

import ast
import json
import math
import operator
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from greenlight import GreenLight
from scipy.integrate import solve_ivp
from scipy.interpolate import make_interp_spline

DAY_S, OUTPUT_STEP_S = 86400, 60
SOLVER_OPTIONS = {"method": "LSODA", "atol": 1e-3, "rtol": 1e-3, "max_step": 3600}
MAX_DERIVATIVE = 1e38
"""GreenLight clips derivatives to it. At a trial state that overflows, it makes the solver reject the step."""
MAX_EXPONENT = 700
"""`math.exp` overflows a little above it, which the controller's sigmoids reach."""
SCALAR_FUNCTIONS = SimpleNamespace(
    exp=lambda exponent: math.exp(min(exponent, MAX_EXPONENT)),
    abs=abs,
    log=math.log,
    sqrt=math.sqrt,
    cos=math.cos,
    mod=operator.mod,
    logical_and=operator.and_,
    logical_or=operator.or_,
)


def compile_equations(model, columns, overrides):
    """Return a function from (time, states) to (derivatives, `columns`).

    Each expression in `overrides` is assigned to its variable right after GreenLight's own, whose value it may use.
    """
    lines = [f"{', '.join(model.states)} = states.tolist()", f"{', '.join(model.inputs)} = get_inputs(Time).tolist()"]
    get_inputs = make_interp_spline(model.input_data["Time"], model.input_data[list(model.inputs)], k=1)
    namespace = {"np": SCALAR_FUNCTIONS, "get_inputs": get_inputs}
    for name in model.solving_order:
        if name in model.inputs or name == "Time":
            continue
        expression = model.variables_formatted[name]
        operands = {node.id for node in ast.walk(ast.parse(expression.strip())) if isinstance(node, ast.Name)}
        if name not in overrides and operands <= namespace.keys():
            # A constant is evaluated once.
            namespace[name] = eval(expression, namespace)
        else:
            lines.append(f"{name} = {expression}")
        if name in overrides:
            lines.append(f"{name} = {overrides[name]}")
    lines.append(f"return [{', '.join(map(model.variables_formatted.get, model.states))}], [{', '.join(columns)}]")
    exec("\n    ".join(["def evaluate(Time, states):", *lines]), namespace)
    return namespace["evaluate"]


def simulate_period(model, columns, start_s, end_s, initial_state, overrides):
    """Return the states and `columns` at each output step from `start_s` to `end_s` inclusive."""
    evaluate = compile_equations(model, columns, overrides)

    def compute_derivatives(time_s, states):
        try:
            return evaluate(time_s, states)[0]
        except OverflowError:
            return [MAX_DERIVATIVE] * len(states)

    times_s = np.arange(start_s, end_s + 1, OUTPUT_STEP_S)
    states = [float(initial_state[name]) for name in model.states]
    solution = solve_ivp(compute_derivatives, (start_s, end_s), states, t_eval=times_s, **SOLVER_OPTIONS)
    if not solution.success:
        raise RuntimeError(f"The solver failed after {solution.t[-1]} s: {solution.message}")
    rows = [[*states, *evaluate(time_s, states)[1]] for time_s, states in zip(times_s, solution.y.T, strict=True)]
    return pd.DataFrame(rows, pd.Index(times_s, name="time_s"), [*model.states, *columns])


def write_runs(output_directory, columns, initial_state, start_s, end_s, restarts):
    """Write history.csv, and one day from its state for each of `restarts`, which maps a name to (time, overrides)."""
    model = GreenLight(optional_prompt={name: {"type": "aux", "definition": text} for name, text in columns.items()})
    model.load()
    history = simulate_period(model, columns, start_s, end_s, model.init | initial_state, {})
    history[list(columns)].to_csv(output_directory / "history.csv")
    for name, (time_s, overrides) in restarts.items():
        run = simulate_period(model, columns, time_s, time_s + DAY_S, history.loc[time_s], overrides)
        run[list(columns)].to_csv(output_directory / f"{name}.csv")


if __name__ == "__main__":
    write_runs(Path(sys.argv[1]), **json.load(sys.stdin))
