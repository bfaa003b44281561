"""Casts to and from the float8 types, rounded by hand: XLA may drop a cast down that is followed by one back up."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jtensor._core.kernels.kernel import Array
from jtensor._types import dtypes

_POWERS_OF_TWO = dtypes.float8_e8m0fnu._numpy  # it has only float32's eight bits of exponent
_MANTISSA_BITS = 23


def _bits(x: Array) -> Array:
    return lax.bitcast_convert_type(x, np.int32)


def _exponent(x: Array) -> Array:
    return (_bits(x) & 0x7FFFFFFF) >> _MANTISSA_BITS


def _power_of_two(exponent: Array) -> Array:
    return lax.bitcast_convert_type(exponent << _MANTISSA_BITS, np.float32)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def to_float8(x: Array, target: Any) -> Array:
    """Round float32 to the nearest value. As in PyTorch, only float8_e4m3fn saturates."""
    if target == _POWERS_OF_TWO:
        rounds_up = (_bits(x) >> (_MANTISSA_BITS - 1) & 1) * (_bits(x) & 0x7FFFFFFF != 1 << (_MANTISSA_BITS - 1))
        return lax.bitcast_convert_type(jnp.minimum(_exponent(x) + rounds_up, 255).astype(np.uint8), target)
    facts = jnp.finfo(target)
    if target == dtypes.float8_e4m3fn._numpy:
        x = jnp.clip(x, -float(facts.max), float(facts.max))
    spacing = _power_of_two(jnp.maximum(_exponent(x), facts.minexp + 127) - facts.nmant)
    x = lax.round(x / spacing, lax.RoundingMethod.TO_NEAREST_EVEN) * spacing
    overflow = x * np.inf if target == dtypes.float8_e5m2._numpy else np.nan
    return lax.convert_element_type(jnp.where(jnp.abs(x) > float(facts.max), overflow, x), target)


@to_float8.defjvp
def _(target: Any, primals: Any, tangents: Any) -> Any:
    return to_float8(primals[0], target), lax.convert_element_type(tangents[0], target)
