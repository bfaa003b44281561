"""Scoring jtensor on OpInfo, the database of sample inputs that PyTorch tests its own operators with.

An entry passes a check when every sample tried agrees with PyTorch:
  values     value, shape and dtype, for float32, float64, int64 and bool
  gradients  the vector-Jacobian product, in float64
  variants   the method, the in-place method and out=
  errors     inputs that PyTorch refuses raise the same exception class
  rare       value, shape and dtype, for complex64 and bfloat16
"""

import functools
import random
import re

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_utils import SEED

OUT_OF_SCOPE = re.compile(
    r"_[a-z]|torch\.|native_|jiterator|masked\.|sparse\.|to_sparse|chalf|hash_tensor|grid_sampler|.*_backward$"
)
SIGN_FREE = re.compile(r"(linalg\.)?(svd|eig|eigh|qr)$")  # vectors are defined up to sign or phase
TIES_FREE = re.compile(r"topk|mode|kthvalue|median|nanmedian")  # any index of a tie is right
UNDEFINED = re.compile(r"(new_)?empty|resize_")  # the contents are unspecified
SEEDED = re.compile(r"rand|bernoulli|multinomial|uniform|normal|exponential|nn.functional.dropout$")  # same stream
SWAPPED = (
    "einsum",
    "where",
    "polygamma",
    "special.polygamma",
    "nn.functional.embedding",
)  # samples put the tensor first
DTYPES = (torch.float32, torch.float64, torch.int64, torch.bool)


def mapped(leaf, value):
    if isinstance(value, dict):
        return {key: mapped(leaf, item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(mapped(leaf, item) for item in value)
    return leaf(value)


def flat(value):
    return [x for item in value for x in flat(item)] if isinstance(value, (list, tuple)) else [value]


def carried(lib, value, grad):
    """A PyTorch argument as its own fresh counterpart in `lib`."""
    if isinstance(value, (torch.dtype, torch.layout, torch.memory_format)):
        return getattr(lib, str(value).removeprefix("torch."))
    if isinstance(value, torch.device):
        return str(value)
    if isinstance(value, torch.Tensor):
        copy = lib.tensor(np.array(plain(torch, value)[1], order="C"))
        copy = copy.bfloat16() if value.dtype == torch.bfloat16 else copy
        return copy.requires_grad_() if grad and value.requires_grad else copy
    if type(value).__module__.startswith("torch"):
        raise TypeError("only PyTorch can take this argument")
    return value


def plain(lib, value):
    if isinstance(value, lib.Tensor):
        wide = value.detach().cpu()
        wide = wide.float() if "bfloat16" in str(value.dtype) else wide
        return str(value.dtype), np.array(wide.resolve_conj().resolve_neg().numpy() if lib is torch else wide.numpy())
    return type(value).__name__, np.array(value)


def function(lib, name):
    """The entry's callable, looked up in the same place as in PyTorch."""
    path = name.split(".")
    if callable(functools.reduce(lambda at, part: getattr(at, part, None), path, torch)):
        return functools.reduce(getattr, path, lib)
    if callable(getattr(torch.Tensor, name)):
        return method(name)
    return lambda tensor: getattr(tensor, name)


def method(name):
    return lambda tensor, *args, **kwargs: getattr(tensor, name)(*args, **kwargs)


def values(lib, name, args, kwargs):
    if name in SWAPPED:
        args = [args[1], args[0], *args[2:]]
    return function(lib, name)(*args, **kwargs)


def gradients(lib, name, args, kwargs):
    leaves = [x for x in flat([args, list(kwargs.values())]) if getattr(x, "requires_grad", False)]
    outputs = [y for y in flat(values(lib, name, args, kwargs)) if getattr(y, "requires_grad", False)]
    outputs = [y.abs() if SIGN_FREE.match(name) or y.is_complex() else y for y in outputs]
    weights = [lib.tensor(np.cos(np.arange(y.numel())).reshape(tuple(y.shape))) for y in outputs]
    sum((y * w).sum() for y, w in zip(outputs, weights)).backward()
    return [lib.zeros_like(x) if x.grad is None else x.grad for x in leaves]


def as_method(lib, name, args, kwargs):
    return method(name)(*args, **kwargs)


def in_place(lib, name, args, kwargs):
    return method(name + "_")(*args, **kwargs) is args[0], args[0]


def into_out(lib, name, args, kwargs):
    result = values(lib, name, args, kwargs)
    out = mapped(lib.zeros_like, result)
    function(lib, name)(*args, **kwargs, out=out)
    return out


def run(lib, action, name, sample, seed=0):
    carry = functools.partial(carried, lib, grad=action is gradients)
    args, kwargs = mapped(carry, [sample.input, *sample.args]), mapped(carry, dict(sample.kwargs))
    lib.default_generator.manual_seed(seed)
    results = [plain(lib, x) for x in flat(action(lib, name, args, kwargs))]
    if TIES_FREE.match(name) and action is not gradients and len(results) == 2:
        results[1] = results[1][0], pointed_at(name, sample, results[1][1])
    return results


def pointed_at(name, sample, indices):
    """The input's values at the indices that a selection returned."""
    source = plain(torch, sample.input)[1]
    if source.ndim == 0 or source.size == 0:
        return indices
    place = 1 if name in ("topk", "kthvalue") else 0
    dim = sample.args[place] if len(sample.args) > place else sample.kwargs.get("dim", -1)
    full = indices if indices.ndim == source.ndim else np.expand_dims(indices, dim)
    return np.take_along_axis(source, full, dim).reshape(indices.shape)


def difference(name, want, got, shapes_only=False):
    if [(kind, x.shape) for kind, x in want] != [(kind, x.shape) for kind, x in got]:
        return f"wanted {[(k, x.shape) for k, x in want]}, got {[(k, x.shape) for k, x in got]}"
    for (kind, x), (_, y) in zip(want, got):
        if shapes_only or UNDEFINED.match(name):
            continue
        if x.dtype.kind not in "fc":
            agree = np.array_equal(x, y)
        else:
            x, y = (abs(x), abs(y)) if SIGN_FREE.match(name) else (x, y)
            tolerance = 1e-6 if kind in ("torch.float64", "torch.complex128") else 3e-2 if "16" in kind else 1e-4
            scale = np.median(abs(x[np.isfinite(x)])) if np.isfinite(x).any() else 0
            agree = np.allclose(y, x, rtol=tolerance, atol=tolerance * max(1, scale), equal_nan=True)
        if not agree:
            return f"wanted {x.ravel()[:6]}, got {y.ravel()[:6]}"
    return None


def trial(lib, action, name, sample):
    """None where PyTorch itself has no answer; else "" for agreement, or the reason."""
    try:
        want = run(torch, action, name, sample)
        is_random = any(difference(name, want, run(torch, action, name, sample, seed)) for seed in (1, 2, 3))
        follows_seed = SEEDED.match(name) and not re.search("16|complex", want[0][0])
    except Exception:
        return None
    try:
        return difference(name, want, run(lib, action, name, sample), is_random and not follows_seed) or ""
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def refusal(lib, name, sample):
    try:
        mapped(functools.partial(carried, torch, grad=False), [sample.input, *sample.args, dict(sample.kwargs)])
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


def verdicts(lib, op, count, seed):
    """Each check's first disagreement ("" for none), for the checks that apply to this entry."""

    def some(make):
        try:
            samples = list(seeded(make()))
        except Exception:
            return []
        return random.Random(seed).sample(samples, count) if 0 < count < len(samples) else samples

    def inputs(dtype, requires_grad=False):
        supported = op.supports_dtype(dtype, "cpu")
        return some(lambda: op.sample_inputs_func(op, "cpu", dtype, requires_grad)) if supported else []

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
        "errors": (refusal(lib, name, e.sample_input) for e in some(lambda: op.error_inputs_func(op, "cpu"))),
    }
    found = {}
    for check, results in checks.items():
        for result in results:
            if result is not None:
                found[check] = result
            if result:
                break
    return found


ENTRIES = [op for op in op_db if not OUT_OF_SCOPE.match(op.name.strip("_") if op.name.endswith("__") else op.name)]
