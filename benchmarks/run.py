"""Time jtensor beside eager PyTorch, torch.compile and hand-written jax.jit, each in a process of its own.

Prints a Markdown table of speed-ups over eager PyTorch. Run nothing else meanwhile.
"""

import argparse
import importlib
import json
import math
import resource
import sys
import time

from sides import in_new_process, require_same
from workloads import WORKLOADS, unfused

SIDES = ("PyTorch", "jtensor", "torch.compile", "jax.jit")
WITH_RIVALS = ("elementwise", "matmul", "descent", "mlp_small", "mlp", "cnn", "gpt")


def set_up(side, name, scale, device):
    if side == "jax.jit":
        return importlib.import_module("by_hand").WORKLOADS[name](scale)
    library = importlib.import_module("jtensor" if side == "jtensor" else "torch")
    library.manual_seed(0)
    if device != "cpu":
        library.set_default_device(device)
    return WORKLOADS[name](library, scale, library.compile if side == "torch.compile" else unfused)


def mean_seconds(step, duration):
    """A mean, and not a median, so that a compilation now and then counts."""
    start, count = time.perf_counter(), 0
    while count < 3 or (time.perf_counter() - start < duration and count < getattr(step, "most", math.inf)):
        step()
        count += 1
    return (time.perf_counter() - start) / count


def graphs_op_by_op():
    return sys.modules["jtensor"].runtime.stats()["graphs_op_by_op"] if "jtensor" in sys.modules else 0


def measure(side, name, scale, device):
    step, start = set_up(side, name, scale, device), time.perf_counter()
    results = [step() for _ in range(10)]
    first = time.perf_counter() - start
    for _ in range(1 if hasattr(step, "most") else 10):  # until jtensor has its programs, if it is to have any
        mean_seconds(step, 2)
        before = graphs_op_by_op()
        step()
        if graphs_op_by_op() == before:
            break
    warm = mean_seconds(step, 1.5)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return {"results": results, "first": first, "warm": warm, "peak": peak}


def compare(name, options):
    """Return each side's fastest round."""
    sides = SIDES if name in WITH_RIVALS and not options.no_rivals else SIDES[:2]
    settings = "--scale", options.scale, "--device", options.device
    rounds = [
        [in_new_process(__file__, name, *settings, "--side", side) for side in sides] for _ in range(options.rounds)
    ]
    best = {side: min(runs, key=lambda run: run["warm"]) for side, runs in zip(sides, zip(*rounds))}
    if options.device == "cpu":
        require_same(name, best["PyTorch"]["results"], best["jtensor"]["results"], 2e-3)
    return best


def speed_up(best, side):
    return best["PyTorch"]["warm"] / best[side]["warm"] if side in best else math.nan


def row(name, best):
    theirs, ours = best["PyTorch"], best["jtensor"]
    ratios = [f"{speed_up(best, side):.2f}x" if side in best else "" for side in SIDES[1:]]
    cells = [name, f"{theirs['warm'] * 1e3:.2f}", *ratios, f"{theirs['first']:.1f} / {ours['first']:.1f}"]
    return f"| {' | '.join(cells)} | {theirs['peak']:.0f} / {ours['peak']:.0f} |"


def draw(table, path):
    from matplotlib.figure import Figure

    names = sorted(table, key=lambda name: speed_up(table[name], "jtensor"))
    figure = Figure(figsize=(7.5, 1.2 + 0.28 * len(names)), layout="constrained")
    axes = figure.subplots()
    ours = [speed_up(table[name], "jtensor") for name in names]
    axes.barh(names, [each - 1 for each in ours], left=1, color="#2f6fb0", label="jtensor")
    for side, marker, colour in (("torch.compile", "o", "#e0752d"), ("jax.jit", "D", "#2b2b2b")):
        axes.scatter(
            [speed_up(table[name], side) for name in names], names, 22, colour, marker=marker, label=side, zorder=3
        )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.set_xlabel("speed against eager PyTorch (right is faster)")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="workload", help=f"any of {', '.join(WORKLOADS)}; by default all")
    parser.add_argument("--rounds", type=int, default=2, help="processes for each side; the fastest counts")
    parser.add_argument("--scale", type=int, default=1, help="multiplies the amount of data")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--no-rivals", action="store_true", help="leave out torch.compile and jax.jit")
    parser.add_argument("--chart", help="also draw the results to this image file")
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - set(WORKLOADS):
        parser.error(f"no workload is called {', '.join(unknown)}")
    if options.side:
        return print(json.dumps(measure(options.side, options.names[0], options.scale, options.device)))
    print("| Workload | PyTorch, ms a step | jtensor | `torch.compile` | `jax.jit` | First ten steps, s | Peak, MiB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    table = {}
    for name in options.names or WORKLOADS:
        table[name] = compare(name, options)
        print(row(name, table[name]), flush=True)
    if options.chart:
        draw(table, options.chart)


if __name__ == "__main__":
    main()
