"""Keeping float64 out of programs for Metal, which lacks it.

Kernels are traced with 64-bit types on, for the sake of int64. There, `jax.numpy` gives Python floats the type
float64 on their way to float32. No tensor on `mps` has that type, so every float64 in its programs is of this kind.
"""

from __future__ import annotations

import functools
from typing import Any

import jax
import numpy as np

from jtensor._engine.rewrites import Rewrite

_NARROW: dict[Any, np.dtype[Any]] = {
    np.dtype("float64"): np.dtype("float32"),
    np.dtype("complex128"): np.dtype("complex64"),
}


class WithoutFloat64(Rewrite):
    def constant(self, var: Any, value: Any) -> Any:
        return np.asarray(value, _NARROW[var.aval.dtype]) if var.aval.dtype in _NARROW else value

    def apply(self, primitive: Any, inputs: list[Any], params: dict[str, Any]) -> Any:
        return primitive.bind(*inputs, **{name: self._parameter(each) for name, each in params.items()})

    def _parameter(self, value: Any) -> Any:
        if isinstance(value, np.dtype):
            return _NARROW.get(value, value)
        if hasattr(value, "in_avals") and hasattr(value, "jaxpr"):  # the body of a loop or a branch
            types = (jax.ShapeDtypeStruct(each.shape, _NARROW.get(each.dtype, each.dtype)) for each in value.in_avals)
            return jax.make_jaxpr(functools.partial(self.evaluate, value))(*types)
        return tuple(map(self._parameter, value)) if type(value) is tuple else value
