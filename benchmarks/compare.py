"""`cloche compare` with `local`, training included, against Chronos-2 alone over the same starts.

    python benchmarks/compare.py ../shared/trial

The directory holds the sites, and in peers.py Chronos-2 as its makers' library runs it: in bfloat16, in batches, on 14
days of context. cloche is timed as a whole process, from the CSV file to a ranking of `local` and persistence over 150
starts. Chronos-2 then forecasts from the starts that the command chose. Its time leaves out importing PyTorch, reading
the file and scoring. Needs the extra `pretrained`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from chronos import BaseChronosPipeline


def measure_time(call, *arguments):
    start_time = time.perf_counter()
    result = call(*arguments)
    return time.perf_counter() - start_time, result


def run_compare(file):
    with tempfile.TemporaryDirectory() as directory:
        output_path = Path(directory, "ranking.json")
        command = [sys.executable, "-m", "cloche", "compare", file, "--model", "local", "-o", output_path]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return pd.to_datetime(json.loads(output_path.read_text(encoding="utf-8"))["starts"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path, help="holds trial.py, peers.py and sites/")
    directory = parser.parse_args().directory
    sys.path.insert(0, str(directory))
    sys.dont_write_bytecode = True
    import peers

    BaseChronosPipeline.from_pretrained("amazon/chronos-2")  # Any download comes before the clock starts.
    rows = {}
    for site in peers.Site.all_in(directory / "sites"):
        cloche_seconds, starts = measure_time(run_compare, directory / "sites" / f"{site.name}.csv")
        site.origins = [site.log.index.get_loc(start) for start in starts]
        chronos_seconds, _ = measure_time(peers.chronos2, site, "log")
        rows[site.name] = {"starts": len(starts), "cloche compare, s": cloche_seconds, "Chronos-2, s": chronos_seconds}
    table = pd.DataFrame.from_dict(rows, orient="index")
    table.loc["all"] = table.sum()
    table["times faster"] = table["Chronos-2, s"] / table["cloche compare, s"]
    print(table.astype({"starts": int}).round(1).to_string())


if __name__ == "__main__":
    main()
