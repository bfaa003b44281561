"""Time the scripts in scripts.py, from starting Python to its exit. Run nothing else meanwhile.

jtensor runs twice: with no programs on disk, and then with those that it left there. Prints a Markdown table.
"""

import argparse
import importlib
import json
import statistics
import sys
import tempfile
import time

import scripts
from sides import in_new_process, require_same, row

SCRIPTS = {name.removeprefix("script_"): each for name, each in vars(scripts).items() if name.startswith("script_")}


def run(module, name):
    library = importlib.import_module(module)
    library.manual_seed(0)
    print(json.dumps(SCRIPTS[name](library)))


def compare(names, rounds):
    def one_round(name):
        seconds, results = [], []
        with tempfile.TemporaryDirectory() as cache:
            for module in ("torch", "jtensor", "jtensor"):
                start = time.perf_counter()
                results.append(in_new_process(__file__, name, "--side", module, JTENSOR_CACHE_DIR=cache))
                seconds.append(time.perf_counter() - start)
        require_same(name, results[0], results[1], 2e-2, 2e-3)
        if results[1] != results[2]:
            sys.exit(f"{name}: the second run's bits are not the first's")
        return seconds

    print("| Script | PyTorch, s | jtensor's first run | Second |\n|---|--:|--:|--:|")
    ratios = []
    for name in names:
        theirs, *ours = map(min, zip(*(one_round(name) for _ in range(rounds))))
        ratios.append([each / theirs for each in ours])
        row(name, f"{theirs:.1f}", *(f"{each:.2f}" for each in ratios[-1]))
    row("Geometric mean", "", *(f"{statistics.geometric_mean(each):.2f}" for each in zip(*ratios)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="script", help=f"any of {', '.join(SCRIPTS)}; by default all")
    parser.add_argument("--rounds", type=int, default=2, help="the fastest counts")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        run(options.side, *options.names)
    else:
        compare(options.names or SCRIPTS, options.rounds)
