"""Small steps that the kernels share. They use `lax`, which traces several times faster than `jax.numpy`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from jax import lax

from jtensor._core.kernels.jax_utils import constant, convert, with_jvps
from jtensor._core.kernels.kernel import Array
from jtensor._ops.indexing.advanced import take_at
from jtensor._types import dtypes


def widened(x: Array) -> Array:
    return convert(x, dtypes.widened(dtypes.from_numpy(x.dtype))._numpy)


def label(x: Array) -> str:
    return dtypes.from_numpy(x.dtype)._label


def total(x: Array, axes: Sequence[int]) -> Array:
    return lax.reduce(x, constant(x, 0), lax.add, tuple(axes))


def kept_total(x: Array, axes: Sequence[int]) -> Array:
    return lax.expand_dims(total(x, axes), axes)


def kept_mean(x: Array, axes: Sequence[int]) -> Array:
    return lax.div(kept_total(x, axes), constant(x, math.prod(x.shape[axis] for axis in axes)))


def kept_peak(x: Array, axis: int) -> Array:
    """Return the maximum along an axis, with no gradient: it is only for shifting exponents."""
    return lax.expand_dims(lax.reduce(lax.stop_gradient(x), constant(x, -math.inf), lax.max, (axis,)), (axis,))


def along(values: Any, axis: int, rank: int) -> Array:
    """Reshape an array so that its axes start at `axis` of `rank`."""
    return lax.reshape(values, (1,) * axis + values.shape + (1,) * (rank - axis - values.ndim))


def take(x: Array, positions: Any, axis: int) -> Array:
    """Replace an axis by the axes of `positions`, giving NaN for one that is negative or too large."""
    return take_at(x, [positions], (axis,), from_end=False)


def hinge(x: Array) -> Array:
    """Return `max(x, 0)` with the derivative that `clamp` has at zero, which is one."""
    return lax.select(x < 0, lax.full_like(x, 0), x)


@with_jvps(lambda tangent, result, x: tangent * lax.logistic(-x))
def log_sigmoid(x: Array) -> Array:
    return lax.min(x, constant(x, 0)) - lax.log1p(lax.exp(-lax.abs(x)))


@with_jvps(lambda tangent, result, x, factor: tangent * factor, None)
def with_gradient_scaled(x: Array, factor: Array) -> Array:
    return x


@with_jvps(lambda tangent, result, x, floor: tangent, None)
def floored_unseen(x: Array, floor: Array) -> Array:
    """Return `max(x, floor)` with the gradient of `x`."""
    return lax.max(x, floor)


def channels_last(x: Array, rank: int) -> Array:
    """Move the channels behind `rank` spatial axes. Between convolutions, which do the same, XLA cancels the moves."""
    axis = x.ndim - rank - 1
    return lax.transpose(x, (*range(axis), *range(axis + 1, x.ndim), axis))


def channels_first(x: Array, rank: int) -> Array:
    axis = x.ndim - rank - 1
    return lax.transpose(x, (*range(axis), x.ndim - 1, *range(axis, x.ndim - 1)))
