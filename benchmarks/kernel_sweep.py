"""Time single ops at the shapes of real models, forward and backward. Run nothing else meanwhile.

The calls are those in kernel_calls.jsonl, and two optimizers' steps. jtensor runs each on NumPy and as an XLA program.
Prints a Markdown table, ranked by the time that the quicker of the two loses in one pass through the model. Linux only.
"""

import argparse
import ctypes
import importlib
import json
import re
import statistics
import time
from pathlib import Path

from sides import in_new_process, require_same, row

CALLS = [json.loads(line) for line in Path(__file__).with_name("kernel_calls.jsonl").read_text().splitlines()]
PARAMETERS = [
    {"shape": shape, "dtype": "float32", "grad": True} for shape in [[1536, 384], [384, 384], [384], [384]] * 6
]
CALLS += [["bert", name, 1, name, [PARAMETERS], {"lr": 1e-3}] for name in ("AdamW", "SGD")]
SIDES = {"PyTorch": ("torch", "auto"), "NumPy": ("jtensor", "eager"), "XLA": ("jtensor", "compile")}


def made(torch, value):
    if not isinstance(value, dict):
        return [made(torch, each) for each in value] if isinstance(value, list) else value
    if "high" in value:
        return torch.randint(value["high"], value["shape"]).to(getattr(torch, value["dtype"]))
    return (0.1 * torch.randn(value["shape"])).to(getattr(torch, value["dtype"])).requires_grad_(value["grad"])


def tensors_in(torch, values):
    nested = (tensors_in(torch, each) if isinstance(each, list) else [each] for each in values)
    return [each for group in nested for each in group if isinstance(each, torch.Tensor)]


def passes(torch, name, arguments, options):
    """Return functions for forward, and for forward with backward. Each returns its results."""
    arguments, options = made(torch, arguments), {key: made(torch, each) for key, each in options.items()}
    leaves = [each for each in tensors_in(torch, [*arguments, *options.values()]) if each.requires_grad]
    if hasattr(torch.optim, name):
        for each in leaves:
            each.grad = torch.randn_like(each)
        optimizer = getattr(torch.optim, name)(*arguments, **options)
        return [lambda: optimizer.step() or []]
    function = getattr(torch.nn.functional, name, None) or getattr(torch, name)

    def forward():
        result = function(*arguments, **options)
        return [result[0] if isinstance(result, tuple) else result]

    def both():
        return [*(results := forward()), *torch.autograd.grad(results, leaves, cotangent)]

    cotangent = torch.randn_like(first := forward()[0])
    return [torch.no_grad()(forward), both][: 1 + first.requires_grad]


def resident_mib(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(torch, function, seconds):
    """Return the median milliseconds, the peak MiB beyond the inputs, and the size of each result."""
    flush = torch.runtime.flush if torch.__name__ == "jtensor" else lambda: None

    def timed():
        start, _results = time.perf_counter(), function()
        flush()
        return time.perf_counter() - start

    torch.manual_seed(0)
    sizes = [each.detach().double().abs().mean().item() for each in function()]
    timed(), timed()
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # which resets the peak
    before, times = resident_mib("VmRSS"), [timed()]
    peak = resident_mib("VmHWM") - before
    while len(times) < 4 or sum(times) < seconds:
        times.append(timed())
    return statistics.median(times) * 1e3, peak, sizes


def run(module, calls, seconds):
    torch, results = importlib.import_module(module), []
    for *_, name, arguments, options in calls:
        torch.manual_seed(0)
        if module == "jtensor":  # or the calls of one op would count as changing shapes, and be padded
            importlib.import_module("jtensor._core.kernels.specialize").forget_signatures()
        results.append([measure(torch, each, seconds) for each in passes(torch, name, arguments, options)])
    print(json.dumps(results))


def compare(calls, pattern, seconds):
    sides = [
        in_new_process(__file__, pattern, "--seconds", seconds, "--side", module, JTENSOR_MODE=mode)
        for module, mode in SIDES.values()
    ]
    table = []
    for (model, kind, count, _, arguments, _), theirs, *ours in zip(calls, *sides):
        shapes = " by ".join("x".join(map(str, each["shape"])) for each in arguments[:2] if isinstance(each, dict))
        for own in ours:
            require_same(f"{kind} of {model}", [each[2] for each in theirs], [each[2] for each in own], 1e-2, 1e-6)
        lost = count * (min(own[-1][0] for own in ours) - theirs[-1][0])
        times = [" / ".join(f"{each[0]:.2f}" for each in own) for own in (theirs, *ours)]
        peaks = " / ".join(f"{own[-1][1]:.0f}" for own in (theirs, *ours))
        table.append((lost, f"{kind} ({model})", shapes, *times, peaks))
    row("Op", "Shapes", *(f"{side}, ms" for side in SIDES), "Peaks, MiB", "Lost, ms")
    print("|---|---" + "|--:" * 5 + "|")
    for lost, *cells in sorted(table, reverse=True):
        row(*cells, f"{lost:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the op or the model")
    parser.add_argument("--seconds", type=float, default=0.2, help="for which each pass is timed")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    chosen = [call for call in CALLS if re.search(options.pattern, f"{call[1]} {call[0]}")]
    if options.side:
        run(options.side, chosen, options.seconds)
    else:
        compare(chosen, options.pattern, options.seconds)
