"""Describing a function by its code and all that it closes over, in a way that is the same in every process."""

from __future__ import annotations

import dataclasses
import enum
import functools
import hashlib
import os
import sys
import types
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jtensor._engine.tracing.symint import SymInt
from jtensor._types.device import device
from jtensor._types.dtypes import dtype
from jtensor._types.spec import Spec

_PACKAGE = Path(__file__).parents[2]
_LIBRARIES = frozenset({"_operator", "builtins", "jax", "ml_dtypes", "numpy"})  # which their versions identify
_BY_REPR = (
    type(None),
    type(...),
    int,
    float,
    complex,
    str,
    range,
    np.generic,
    np.dtype,
    enum.Enum,
    SymInt,
    dtype,
    device,
)


@functools.cache
def sources() -> str:
    """Identify jtensor's code, and so its functions' globals, by its files' sizes and times, as bytecode is."""
    files = [
        os.path.join(folder, name) for folder, _, names in os.walk(_PACKAGE) for name in names if name[-3:] == ".py"
    ]
    stamps = [(path, (status := os.stat(path)).st_size, status.st_mtime_ns) for path in [__file__, *sorted(files)]]
    return hashlib.sha256(repr(stamps).encode()).hexdigest()


def described(value: Any, seen: dict[int, Any]) -> Any:
    """Return nested tuples of strings. Raise TypeError at anything that is not understood, such as a user's code."""
    kind = type(value)
    if isinstance(value, _BY_REPR):
        return _name(kind), repr(value)
    if isinstance(value, (tuple, list)):
        return _name(kind), *[described(each, seen) for each in value]
    if id(value) in seen:
        return "again", seen[id(value)][0]
    seen[id(value)] = len(seen), value  # kept alive, so that its `id` is not reused
    if kind in (set, frozenset):
        return "set", *sorted([repr(described(each, {})) for each in value])
    if isinstance(value, type) or (callable(value) and _package_of(value) in _LIBRARIES and _is_global(value)):
        return _name(value)
    return _name(kind), described(_contents(value), seen)


def _contents(value: Any) -> Any:
    kind = type(value)
    if kind is types.FunctionType and value.__globals__["__name__"].startswith("jtensor."):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return _position(value.__code__), value.__defaults__, value.__kwdefaults__, cells
    if kind is dict:
        return list(value.items())
    if kind is functools.partial:
        return value.func, value.args, value.keywords
    if kind is types.MethodType:
        return value.__func__, value.__self__
    if kind is Spec:
        return value.shape, value.strides, value.dtype, value.device
    if kind is jax.custom_jvp:
        return value.fun, value.jvp, value.nondiff_argnums, value.symbolic_zeros
    if _package_of(kind) == "jtensor" and dataclasses.is_dataclass(kind):
        return [getattr(value, field.name) for field in dataclasses.fields(kind)]
    if all(_package_of(each) == "jtensor" and "__slots__" not in vars(each) for each in kind.__mro__[:-1]):
        return vars(value)
    raise TypeError(f"{kind} has no fingerprint")


def _position(code: types.CodeType) -> str:
    """Lambdas may share a line, and then differ in their instructions."""
    constants = [_position(each) if type(each) is types.CodeType else each for each in code.co_consts]
    return f"{code.co_filename}:{code.co_firstlineno}:{code.co_code.hex()}:{code.co_names}:{described(constants, {})}"


def _package_of(value: Any) -> str:
    return str(getattr(value, "__module__", "")).partition(".")[0]


def _is_global(function: Any) -> bool:
    return getattr(sys.modules.get(function.__module__), getattr(function, "__name__", ""), None) is function


def _name(value: Any) -> str:
    if _package_of(value) not in (*_LIBRARIES, "functools", "jtensor"):
        raise TypeError(f"{value} has no fingerprint")
    return f"{value.__module__}.{getattr(value, '__qualname__', value.__name__)}"
