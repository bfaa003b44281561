"""Keeping float64 out of programs for Metal, which lacks it.

Kernels are traced with 64-bit types on, for the sake of int64. There, `jax.numpy` gives Python floats the type
float64 on their way to float32. No tensor on `mps` has that type, so every float64 in its programs is of this kind.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jtensor._engine import compat
from jtensor._engine.tracing import WRAPPERS

_NARROW: dict[Any, np.dtype[Any]] = {
    np.dtype("float64"): np.dtype("float32"),
    np.dtype("complex128"): np.dtype("complex64"),
}


def without_float64(function: Callable[..., Any]) -> Callable[..., Any]:
    def narrowed(*arguments: Any) -> Any:
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        return jax.tree.unflatten(jax.tree.structure(shapes), _evaluate(closed, *jax.tree.leaves(arguments)))

    return narrowed


def _constant(var: Any, value: Any) -> Any:
    return np.asarray(value, _NARROW[var.aval.dtype]) if var.aval.dtype in _NARROW else value


def _parameter(value: Any) -> Any:
    if isinstance(value, np.dtype):
        return _NARROW.get(value, value)
    if hasattr(value, "in_avals") and hasattr(value, "jaxpr"):  # the body of a loop or a branch
        types = (jax.ShapeDtypeStruct(each.shape, _NARROW.get(each.dtype, each.dtype)) for each in value.in_avals)
        return jax.make_jaxpr(functools.partial(_evaluate, value))(*types)
    return tuple(map(_parameter, value)) if type(value) is tuple else value


def _evaluate(closed: Any, *arguments: Any) -> list[Any]:
    jaxpr = closed.jaxpr
    values = dict(zip(jaxpr.invars, arguments))
    values.update(zip(jaxpr.constvars, map(_constant, jaxpr.constvars, closed.consts)))

    def value_of(var: Any) -> Any:
        return _constant(var, var.val) if isinstance(var, compat.Literal) else values[var]

    for equation in jaxpr.eqns:
        inputs, primitive = list(map(value_of, equation.invars)), equation.primitive
        inner = equation.params.get(WRAPPERS.get(primitive.name, ""))
        if inner is not None:
            outputs = _evaluate(inner, *inputs)
        else:
            outputs = primitive.bind(*inputs, **{name: _parameter(each) for name, each in equation.params.items()})
        values.update(zip(equation.outvars, outputs if primitive.multiple_results else [outputs]))
    return list(map(value_of, jaxpr.outvars))
