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
    """Print the script's results, and its seconds in imports. PyTorch makes many of those at its first optimizer."""
    load, spans = importlib._bootstrap._find_and_load, []

    def timed_load(*arguments):
        start, earlier = time.perf_counter(), len(spans)
        try:
            return load(*arguments)
        finally:
            spans[earlier:] = [time.perf_counter() - start]  # in place of those nested in it

    importlib._bootstrap._find_and_load = timed_load
    library = importlib.import_module(module)
    library.manual_seed(0)
    print(json.dumps([SCRIPTS[name](library), sum(spans)]))


def compare(names, rounds):
    def one_round(name):
        seconds, results = [], []
        with tempfile.TemporaryDirectory() as cache:
            for module in ("torch", "jtensor", "jtensor"):
                start = time.perf_counter()
                found, importing = in_new_process(__file__, name, "--side", module, JTENSOR_CACHE_DIR=cache)
                seconds.append((whole := time.perf_counter() - start, whole - importing))
                results.append(found)
        require_same(name, results[0], results[1], 2e-2, 2e-3)
        if results[1] != results[2]:
            sys.exit(f"{name}: the second run's bits are not the first's")
        return seconds

    print(
        "| Script | PyTorch, s | jtensor's first run | Second | Second, both without imports |\n|---|--:|--:|--:|--:|"
    )
    ratios = []
    for name in names:
        theirs, first, second = map(min, zip(*(one_round(name) for _ in range(rounds))))
        ratios.append([first[0] / theirs[0], second[0] / theirs[0], second[1] / theirs[1]])
        row(name, f"{theirs[0]:.1f}", *(f"{each:.2f}" for each in ratios[-1]))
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
