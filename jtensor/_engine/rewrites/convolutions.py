"""Convolutions that XLA's CPU code is slow at, as slices of the padded input."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jtensor._engine.tracing import in_memory

FEW_INPUTS = 32  # to one output element, up to which gathering patches for a matrix product is faster
MOST_TAPS = 49


def by_slices(
    x: Array,
    filters: Array,
    *,
    window_strides: Any,
    padding: Any,
    lhs_dilation: Any,
    rhs_dilation: Any,
    dimension_numbers: Any,
    feature_group_count: int,
    batch_group_count: int,
    **_: Any,
) -> Array | None:
    """A filter's gradient is a convolution too: its `x` has channels for a batch, and its `filters` are a cotangent."""
    if not x.size or not filters.size:
        return None
    (batch, feature, *plane), (out, within, *window), wanted = dimension_numbers
    x, filters = x.transpose(batch, *plane, feature), filters.transpose(*window, within, out)
    *sizes, inputs, outputs = filters.shape
    lengths = [(length - 1) * gap + 1 + sum(pads) for length, gap, pads in zip(x.shape[1:], lhs_dilation, padding)]
    steps = [
        (n - (size - 1) * gap - 1) // s + 1 for n, size, gap, s in zip(lengths, sizes, rhs_dilation, window_strides)
    ]
    if min(steps) < 1:
        return None
    widths = [(*pads, gap - 1) for pads, gap in zip(padding, lhs_dilation)]
    under_filter = functools.partial(_taps, widths, sizes, rhs_dilation, steps, window_strides)
    under_cotangent = functools.partial(_taps, widths, steps, window_strides, sizes, rhs_dilation)
    ungrouped = feature_group_count == batch_group_count == 1
    if feature_group_count == outputs == x.shape[-1] > 1 and math.prod(sizes) <= MOST_TAPS:  # depthwise
        terms = map(jnp.multiply, under_filter(x, 1), in_memory(filters.reshape(-1)).reshape(-1, outputs))
        result = in_memory(functools.reduce(lax.add, terms))
    elif batch_group_count == outputs == len(x) > 1 and math.prod(steps) <= MOST_TAPS:  # a depthwise filter's gradient
        cotangent = in_memory(jnp.moveaxis(filters, -2, 0))
        sums = [(tap * cotangent).sum(range(x.ndim - 1)) for tap in under_cotangent(jnp.swapaxes(x, 0, -1), 1)]
        result = jnp.stack(sums).reshape(1, *steps, outputs)
    elif ungrouped and math.prod(sizes) == 1:
        result = under_filter(x, 1)[0] @ filters.reshape(-1, outputs)
    elif ungrouped and math.prod(steps) == 1:  # the gradient of such a filter
        operands = under_cotangent(jnp.swapaxes(x, 0, -1), 1)[0], jnp.moveaxis(filters, -2, 0)
        result = jnp.tensordot(*operands, [tuple(range(x.ndim - 1))] * 2).reshape(len(x), *steps, outputs)
    elif ungrouped and math.prod(sizes) * inputs <= FEW_INPUTS:
        patches = _patches(under_filter(jnp.moveaxis(x, -1, 0), 2))
        result = (patches.T @ filters.reshape(-1, outputs)).reshape(len(x), *steps, outputs)
    elif ungrouped and math.prod(steps) * len(x) <= FEW_INPUTS:  # the gradient of such a filter, from the same patches
        patches = _patches(under_cotangent(jnp.moveaxis(x, -1, 1), 2))
        result = patches @ in_memory(jnp.moveaxis(filters, -2, 0)).reshape(-1, outputs)
        result = jnp.moveaxis(result.reshape(*steps, len(x), outputs), -2, 0)
    else:
        return None
    return result.transpose(np.argsort([wanted[0], *wanted[2:], wanted[1]]).tolist())


def _taps(widths: list[Any], counts: Any, gaps: Any, extent: Any, strides: Any, x: Array, first: int) -> list[Array]:
    """Return a slice for each place in the window. The plane starts at axis `first`."""
    before, after = x.shape[:first], x.shape[first + len(widths) :]
    if np.any(widths):
        flat = [(0, 0, 0)]
        x = in_memory(lax.pad(in_memory(x), np.zeros((), x.dtype), flat * len(before) + widths + flat * len(after)))

    def tap(corner: Sequence[int]) -> Array:
        ends = [at + (n - 1) * stride + 1 for at, n, stride in zip(corner, extent, strides)]
        return x[(*[slice(None)] * first, *map(slice, corner, ends, strides))]

    return list(map(tap, itertools.product(*(range(0, count * gap, gap) for count, gap in zip(counts, gaps)))))


def _patches(taps: list[Array]) -> Array:
    """Return a row for each tap and channel: whole planes are copied several times faster than a few channels."""
    stacked = jnp.concatenate(taps)
    return stacked.reshape(len(stacked), -1)
