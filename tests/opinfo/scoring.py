"""Scoring jtensor on OpInfo, the database of sample inputs that PyTorch tests its own operators with.

An entry passes a check when every sample tried agrees with PyTorch:
  values     value, shape and dtype, for float32, float64, int64 and bool
  gradients  the vector-Jacobian product, in float64
  variants   the method, the in-place method and out=
  errors     inputs that PyTorch refuses raise the same exception class
  rare       value, shape and dtype, for complex64 and bfloat16
"""

import random
import re

import numpy as np
import torch
from running import (
    Data,
    Named,
    carried,
    difference,
    disagreement,
    function,
    gradients,
    mapped,
    method,
    plain,
    run,
    values,
)
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_utils import SEED

# Why entries are not scored, by a pattern for their full names.
LEFT_OUT = {
    r"sparse\.|to_sparse": "They are scored with the sparse samples",
    r"masked\.": "jtensor lacks `torch.masked`, a prototype",
    r"jiterator": "They compile CUDA C++ from a string",
    r"chalf": "jtensor has no complex32",
    r"hash_tensor": "jtensor lacks it",
    r"native_|grid_sampler|.*_backward$": "ATen's kernels behind public functions or gradients that are scored",
    r"_[a-z]|torch\.": "They are private to PyTorch",
}
# Entries for which no sample gets an answer from PyTorch. For any other entry, that is an error.
WITHOUT_SAMPLES = {
    "nn.functional.batch_norm.without_cudnn": "It has no samples on the CPU",
    "slice": "It is an ATen op with no public function",
    **dict.fromkeys(("svd_lowrank", "pca_lowrank"), "Their samples suit OpInfo's wrapper, and not the public function"),
}
SEEDED = re.compile(r"rand|bernoulli|multinomial|uniform|normal|exponential|nn.functional.dropout$")  # same stream
DTYPES = (torch.float32, torch.float64, torch.int64, torch.bool)


def portable(sample):
    """A sample in the form that `run` takes."""

    def leaf(value):
        if isinstance(value, (torch.dtype, torch.layout, torch.memory_format)):
            return Named(str(value).removeprefix("torch."))
        if isinstance(value, torch.device):
            return str(value)
        if isinstance(value, torch.Tensor):
            return Data(*plain(torch, value), value.requires_grad)
        if type(value).__module__.startswith("torch"):
            raise TypeError("only PyTorch can take this argument")
        return value

    return mapped(leaf, ([sample.input, *sample.args], dict(sample.kwargs)))


def as_method(lib, name, args, kwargs):
    return method(name)(*args, **kwargs)


def in_place(lib, name, args, kwargs):
    return method(name + "_")(*args, **kwargs) is args[0], args[0]


def into_out(lib, name, args, kwargs):
    result = values(lib, name, args, kwargs)
    out = mapped(lib.zeros_like, result)
    function(lib, name)(*args, **kwargs, out=out)
    return out


def answer(action, name, sample):
    """PyTorch's results, and whether only their shapes can be compared."""
    want = run(torch, action, name, sample)
    is_random = any(difference(name, want, run(torch, action, name, sample, seed)) for seed in (1, 2, 3))
    follows_seed = SEEDED.match(name) and not re.search("16|complex", want[0][0])
    return want, is_random and not follows_seed


def trial(lib, action, name, sample):
    """None where PyTorch itself has no answer; else "" for agreement, or the reason."""
    try:
        sample = portable(sample)
        want, shapes_only = answer(action, name, sample)
    except Exception:
        return None
    return disagreement(lib, action, name, sample, want, shapes_only)


def refusal(lib, name, sample):
    try:
        sample = portable(sample)
        mapped(lambda value: carried(torch, value, grad=False), sample)
    except Exception:
        return None
    try:
        run(torch, values, name, sample)
        return None
    except Exception as error:
        wanted = type(error)
    wanted = next(kind for kind in wanted.__mro__ if kind.__module__ == "builtins")
    try:
        run(lib, values, name, sample)
    except Exception as error:
        is_missing = isinstance(error, NotImplementedError) and wanted is not NotImplementedError
        return (
            ""
            if isinstance(error, wanted) and not is_missing
            else f"wanted {wanted.__name__}, got {type(error).__name__}: {error}"
        )
    return f"wanted {wanted.__name__}, got a result"


def seeded(samples):
    """Draw samples as `op.sample_inputs` does, without its search of the stack, which takes longer than the tests."""
    samples = iter(samples)
    while True:
        for seed in (torch.default_generator.manual_seed, random.seed, np.random.seed):
            seed(SEED)
        if (sample := next(samples, None)) is None:
            return
        yield sample


def samples_of(op, dtype, requires_grad=False):
    if not op.supports_dtype(dtype, "cpu"):
        return []
    samples = list(seeded(op.sample_inputs_func(op, "cpu", dtype, requires_grad)))
    if not samples:
        raise RuntimeError(f"OpInfo made no samples of {op.full_name} for {dtype}")
    return samples


def error_samples_of(op):
    return list(seeded(op.error_inputs_func(op, "cpu"))) if op.error_inputs_func else []


def some(samples, count, seed):
    """`count` of the samples, or all of them for 0."""
    return random.Random(seed).sample(samples, count) if 0 < count < len(samples) else samples


def verdicts(lib, op, count, seed):
    """Each check's first disagreement ("" for none), for the checks that apply to this entry."""

    def inputs(dtype, requires_grad=False):
        return some(samples_of(op, dtype, requires_grad), count, seed)

    name = op.name
    checks = {
        "values": (trial(lib, values, name, s) for dtype in DTYPES for s in inputs(dtype)),
        "gradients": (
            trial(lib, gradients, name, s)
            for s in (inputs(torch.float64, requires_grad=True) if op.supports_autograd else [])
        ),
        "variants": (
            trial(lib, form, name, s) for s in inputs(torch.float32)[:2] for form in (as_method, in_place, into_out)
        ),
        "rare": (trial(lib, values, name, s) for dtype in (torch.complex64, torch.bfloat16) for s in inputs(dtype)),
        "errors": (refusal(lib, name, e.sample_input) for e in some(error_samples_of(op), count, seed)),
    }
    found = {}
    for check, results in checks.items():
        for result in results:
            if result is not None:
                found[check] = result
            if result:
                break
    if not found and op.full_name not in WITHOUT_SAMPLES:
        raise RuntimeError(f"no sample of {op.full_name} could be tried")
    return found


def why_left_out(op):
    return next((why for pattern, why in LEFT_OUT.items() if re.match(pattern, op.name)), None)


ENTRIES = [op for op in op_db if not why_left_out(op)]
