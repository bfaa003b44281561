"""Replacing the primitives that XLA's CPU code is slow at."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jtensor._engine.platform import jax_compat
from jtensor._engine.tracing.trace import in_memory
from jtensor._engine.xla.passes import Params, Result, convolutions, matmul, transcendentals
from jtensor._engine.xla.passes.layout import LONG_AXIS, LateTransposes

if TYPE_CHECKING:
    from jax.extend.core import Jaxpr, Primitive

MIN_VECTORISED_SIZE = 2**12  # elements
LARGE_BODY = 2**20  # elements of an array in a loop, from which this pass enters its body


def _cumsum(x: Array, *, axis: int, reverse: bool) -> Array | None:
    """Accumulate whole rows in a loop, in float64 as PyTorch does."""
    if x.size < max(LONG_AXIS * x.shape[axis], 16 * MIN_VECTORISED_SIZE):
        return None

    def add(total: Array, row: Array) -> tuple[Array, Array]:
        return total + row, (total + row).astype(x.dtype)

    rows = jnp.moveaxis(x, axis, 0)
    return jnp.moveaxis(lax.scan(add, jnp.zeros(rows.shape[1:], np.float64), rows, reverse=reverse)[1], 0, axis)


def _convolution_in_float32(x: Array, filters: Array, **params: Any) -> Array:
    """XLA has no fast half-precision convolution, and the replacements below are for float32."""
    wide = x.astype(np.float32), filters.astype(np.float32)
    result = lax.conv_general_dilated_p.bind(*wide, **params | {"preferred_element_type": None})
    return result.astype(params["preferred_element_type"] or x.dtype)


# Each takes its primitive's operands and parameters, and returns None where the primitive is better.
_REPLACEMENTS: dict[str, Callable[..., Array | None]] = {
    "conv_general_dilated": convolutions.rewritten,
    "cumsum": _cumsum,
    "dot_general": matmul.rewritten,
}


def _has_large_arrays(body: Jaxpr) -> bool:
    return any(
        getattr(var.aval, "size", 0) >= LARGE_BODY
        for equation in body.eqns
        for var in (*equation.invars, *equation.outvars)
    )


def _is_worth_vectorising(inputs: list[Array]) -> bool:
    count = math.prod(lax.broadcast_shapes(*map(np.shape, inputs)))
    return count >= MIN_VECTORISED_SIZE and all(getattr(each, "dtype", None) == np.float32 for each in inputs)


def _vectorised(name: str, *operands: Array) -> Array:
    # XLA takes arithmetic to be cheap, and would repeat it for each reader.
    return in_memory(transcendentals.BY_PRIMITIVE[name](*jnp.broadcast_arrays(*operands)))


class ForCpu(LateTransposes):
    def apply(self, primitive: Primitive, inputs: list[Array], params: Params) -> Result:
        name, result = primitive.name, None
        if name == "scan" and _has_large_arrays(params["jaxpr"].jaxpr):
            params = params | {"jaxpr": self.applied_to_body(params["jaxpr"])}
        if name in _REPLACEMENTS and inputs[0].dtype in (np.float32, np.float64):
            result = self.substitute(functools.partial(_REPLACEMENTS[name], **params), inputs)
        elif name == "conv_general_dilated" and inputs[0].dtype in (np.float16, jnp.bfloat16):
            result = self.substitute(functools.partial(_convolution_in_float32, **params), inputs)
        elif name == "dot_general" and inputs[0].dtype == jnp.bfloat16 and jax_compat.KEEPS_BARRIERS:
            result = matmul.bfloat16_matvec(*map(self.finish, inputs), **params)
        elif name in transcendentals.BY_PRIMITIVE and _is_worth_vectorising(inputs):
            result = self.substitute(functools.partial(_vectorised, name), inputs)
        return super().apply(primitive, inputs, params) if result is None else result
