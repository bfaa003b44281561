"""Convolutions that XLA's CPU code is slow at, as slices of the padded input."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from jtensor._engine.rewrites.transposes import LateTransposes

FEW_INPUTS = 32  # to one output element, up to which gathering patches for a matrix product is faster
MOST_TAPS = 49


class CpuConvolutions(LateTransposes):
    def apply(self, primitive: Any, inputs: list[Any], params: dict[str, Any]) -> Any:
        if primitive.name == "conv_general_dilated":
            inputs = list(map(self.finish, inputs))
            if (result := _by_slices(*inputs, **params)) is not None:
                return super().apply(lax.transpose_p, [result[0]], {"permutation": result[1]})
        return super().apply(primitive, inputs, params)


def _by_slices(
    x: Any,
    filters: Any,
    *,
    window_strides: Any,
    padding: Any,
    lhs_dilation: Any,
    rhs_dilation: Any,
    dimension_numbers: Any,
    feature_group_count: int,
    batch_group_count: int,
    **_: Any,
) -> tuple[Any, list[int]] | None:
    """Return the result, laid out (batch, *plane, feature), and its transposition to the layout that was asked for."""
    if x.dtype not in (np.float32, np.float64) or not x.size or not filters.size:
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
    widths = [(0, 0, 0), *((*pads, gap - 1) for pads, gap in zip(padding, lhs_dilation)), (0, 0, 0)]

    def taps(counts: Any, gaps: Any, extent: Any, strides: Any) -> list[Any]:
        padded = lax.pad(x, np.zeros((), x.dtype), widths)
        starts = itertools.product(*(range(0, count * gap, gap) for count, gap in zip(counts, gaps)))
        boxes = ((slice(at, at + (n - 1) * s + 1, s) for at, n, s in zip(each, extent, strides)) for each in starts)
        return [padded[(slice(None), *box)] for box in boxes]

    if feature_group_count == outputs == x.shape[-1] > 1 and math.prod(sizes) <= MOST_TAPS:  # depthwise
        terms = map(jnp.multiply, taps(sizes, rhs_dilation, steps, window_strides), filters.reshape(-1, outputs))
        result = functools.reduce(lax.add, terms)
    elif batch_group_count == outputs == len(x) > 1 and math.prod(steps) <= MOST_TAPS:  # a depthwise filter's gradient
        cotangent = jnp.moveaxis(filters, -2, 0)
        sums = [
            (jnp.swapaxes(tap, 0, -1) * cotangent).sum(range(x.ndim - 1))
            for tap in taps(steps, window_strides, sizes, rhs_dilation)
        ]
        result = jnp.stack(sums).reshape(1, *steps, outputs)
    elif feature_group_count == batch_group_count == 1 and math.prod(sizes) * inputs <= FEW_INPUTS:
        patches = jnp.concatenate(taps(sizes, rhs_dilation, steps, window_strides), -1)
        result = patches @ filters.reshape(-1, outputs)
    else:
        return None
    return result, np.argsort([wanted[0], *wanted[2:], wanted[1]]).tolist()
