"""How long `cloche.read` takes compared with pandas on the same readings, and how that grows with ten times the rows.

    python benchmarks/reading.py [--years 10] [--cpu]

pandas is always given the clean file. cloche is also given the readings as a European logger would write them: a
title, semicolons, decimal commas, day-first dates, newest row first and a few faults. Each timing is the best of
three in a fresh process, after imports. The readings are synthetic.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cloche import read

ROWS_PER_YEAR = 365 * 1440
# Each column's mean, daily amplitude and noise.
COLUMNS = {
    "Temperature (°C)": (21, 5, 0.2),
    "Humidity (%)": (72, -14, 1),
    "CO2 (ppm)": (600, -120, 10),
    "PAR": (400, 390, 2),
    "Outside temperature": (11, 6, 0.2),
    "Outside humidity": (70, -18, 1),
    "Radiation (W/m²)": (300, 290, 2),
    "Wind speed": (4, 2, 0.3),
    **{f"{kind} {number}": (45, 30, 2) for kind in ("Vent", "Screen", "Pipe", "Pump") for number in (1, 2, 3)},
}


def generate_readings(year, messy):
    minutes = np.arange(year * ROWS_PER_YEAR, (year + 1) * ROWS_PER_YEAR)[:: -1 if messy else 1]
    rng, wave = np.random.default_rng(year), np.sin(minutes * 2 * np.pi / 1440)
    times = pa.array(np.datetime64("2015-01-01", "s") + minutes.astype("timedelta64[m]"))
    columns = {"Time": pc.strftime(times, "%d.%m.%Y %H:%M") if messy else times}
    for name, (mean, amplitude, noise) in COLUMNS.items():
        values = (mean + amplitude * wave + rng.normal(0, noise, ROWS_PER_YEAR)).round(1)
        if messy:
            values[rng.integers(ROWS_PER_YEAR, size=20)] = -9999
        columns[name] = pc.replace_substring(pa.array(values).cast(pa.string()), ".", ",") if messy else values
    return pa.table(columns)


def write_log(path, years, messy=False):
    delimiter = ";" if messy else ","
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter, quoting_style="none")
    with path.open("wb") as file:
        file.write(("Climate export\n\n" * messy + delimiter.join(["Time", *COLUMNS]) + "\n").encode())
        for year in range(years):
            pyarrow.csv.write_csv(generate_readings(year, messy), file, options)
    return path


def read_with_pandas(path):
    frame = pd.read_csv(path, parse_dates=["Time"], index_col="Time")
    return frame.resample("10min", closed="right", label="right").mean()


def measure_reader(reader, path, clock, repeats):
    seconds = []
    for _ in range(repeats):
        start = clock()
        log = (read if reader == "cloche" else read_with_pandas)(path)
        seconds.append(clock() - start)
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return {"seconds": min(seconds), "gb": peak_gb, "shape": log.shape, "mean": log.iloc[:, 0].mean()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--years", type=int, default=10, help="the length of the long file; 1 skips it")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        clock = time.process_time if arguments.cpu else time.perf_counter
        print(json.dumps(measure_reader(*arguments.measure, clock, arguments.repeats)))
        return

    def run_benchmark(label, reader, path, baseline=None):
        command = [sys.executable, __file__, *sys.argv[1:], "--measure", reader, path]
        result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        ratio = f"{result['seconds'] / baseline[1]['seconds']:5.2f} x {baseline[0]}" if baseline else ""
        print(f"{label:28}{result['seconds']:7.2f} s {result['gb']:5.2f} GB  {ratio}", flush=True)
        return result

    with tempfile.TemporaryDirectory() as directory:
        clean_path = write_log(Path(directory, "clean.csv"), 1)
        messy_path = write_log(Path(directory, "messy.csv"), 1, messy=True)
        reference = run_benchmark("pandas, a year", "pandas", clean_path)
        clean_result = run_benchmark("cloche, a year", "cloche", clean_path, ("pandas", reference))
        messy_result = run_benchmark("cloche, a messy year", "cloche", messy_path, ("pandas", reference))
        for result in (clean_result, messy_result):
            assert result["shape"] == reference["shape"], "the shapes differ from pandas"
            assert abs(result["mean"] - reference["mean"]) < 0.01, "the means differ from pandas"
        if arguments.years > 1:
            long_path = write_log(clean_path, arguments.years)
            run_benchmark(f"cloche, {arguments.years} years", "cloche", long_path, ("a year", clean_result))


if __name__ == "__main__":
    main()
