"""Convolutions that XLA's CPU code is slow at, as slices, matrix products, or convolutions that it is quick at.

A filter's gradient is a convolution too: its input has channels for a batch, and its filters are a cotangent.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jtensor._engine.tracing import in_memory

FEW_CHANNELS = 32  # in a whole window, up to which XLA's own way to gather windows costs more than their products
MOST_TAPS = 49


class _Convolution(NamedTuple):
    x: Array  # (batch, *plane, input)
    filters: Array  # (*window, input, output)
    strides: Sequence[int]
    padding: Sequence[tuple[int, int]]
    spacing: Sequence[int]  # of the input's elements
    dilation: Sequence[int]

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.filters.shape[:-2]

    @property
    def steps(self) -> list[int]:
        lengths = _spans(self.x.shape[1:-1], self.spacing) + np.sum(self.padding, 1)
        return ((lengths - _spans(self.sizes, self.dilation)) // self.strides + 1).tolist()

    @property
    def cotangent(self) -> Array:
        """The filters of a filter's gradient, as (batch, *plane, output)."""
        return in_memory(jnp.moveaxis(self.filters, -2, 0))

    def under_filter(self, x: Array, first: int) -> list[Array]:
        """Return a slice for each place in the window. The plane of `x` starts at axis `first`."""
        return _taps(self._padded(x, first), first, self.sizes, self.dilation, self.steps, self.strides)

    def under_cotangent(self, x: Array, first: int) -> list[Array]:
        """Return a slice for each place in the result."""
        return _taps(self._padded(x, first), first, self.steps, self.strides, self.sizes, self.dilation)

    def _padded(self, x: Array, first: int) -> Array:
        widths = [(0, 0, 0)] * x.ndim
        widths[first : first + len(self.sizes)] = [(*pads, gap - 1) for pads, gap in zip(self.padding, self.spacing)]
        return in_memory(lax.pad(in_memory(x), np.zeros((), x.dtype), widths)) if np.any(widths) else x

    def plain(self) -> Array:
        rank = len(self.sizes)
        last = (0, rank + 1, *range(1, rank + 1))
        return lax.conv_general_dilated(*self, lax.ConvDimensionNumbers(last, (rank + 1, rank, *range(rank)), last))


def _spans(counts: Sequence[int], gaps: Sequence[int]) -> np.ndarray:
    return (np.array(counts) - 1) * gaps + 1


def _taps(x: Array, first: int, counts: Any, gaps: Any, extent: Any, strides: Any) -> list[Array]:
    corners = itertools.product(*(range(0, count * gap, gap) for count, gap in zip(counts, gaps)))
    before = [slice(None)] * first
    return [x[(*before, *map(slice, each, (_spans(extent, strides) + each).tolist(), strides))] for each in corners]


def _patches(taps: list[Array]) -> Array:
    """Return a row for each tap and channel: whole planes are copied several times faster than a few channels."""
    stacked = jnp.concatenate(taps)
    return stacked.reshape(len(stacked), -1)


def _depthwise(c: _Convolution) -> Array:
    weights = in_memory(c.filters.reshape(-1)).reshape(-1, c.x.shape[-1])
    return in_memory(functools.reduce(lax.add, map(jnp.multiply, c.under_filter(c.x, 1), weights)))


def _depthwise_gradient(c: _Convolution) -> Array:
    sums = [(tap * c.cotangent).sum(range(c.x.ndim - 1)) for tap in c.under_cotangent(jnp.swapaxes(c.x, 0, -1), 1)]
    return jnp.stack(sums).reshape(1, *c.steps, -1)


def _pointwise(c: _Convolution) -> Array:
    return c.under_filter(c.x, 1)[0] @ c.filters.reshape(c.filters.shape[-2:])


def _pointwise_gradient(c: _Convolution) -> Array:
    (x,), places = c.under_cotangent(jnp.swapaxes(c.x, 0, -1), 1), tuple(range(c.x.ndim - 1))
    return jnp.tensordot(x, c.cotangent, (places, places)).reshape(len(c.x), *c.steps, -1)


def _few_inputs(c: _Convolution) -> Array:
    patches = _patches(c.under_filter(jnp.moveaxis(c.x, -1, 0), 2))
    return (patches.T @ c.filters.reshape(len(patches), -1)).reshape(len(c.x), *c.steps, -1)


def _few_inputs_gradient(c: _Convolution) -> Array:
    patches = _patches(c.under_cotangent(jnp.moveaxis(c.x, -1, 1), 2))
    return jnp.moveaxis((patches @ c.cotangent.reshape(patches.shape[1], -1)).reshape(*c.steps, len(c.x), -1), -2, 0)


def _few_outputs(c: _Convolution) -> Array:
    """Give each column of the window outputs of its own, and add those up afterwards."""
    *_, width, inputs, outputs = c.filters.shape
    columns = jnp.swapaxes(c.filters, -3, -2).reshape(*c.sizes[:-1], 1, inputs, width * outputs)
    parts, length, gap = c._replace(filters=columns).plain(), c.steps[-1], c.dilation[-1]
    shifted = (parts[..., at * gap : at * gap + length, at * outputs : (at + 1) * outputs] for at in range(width))
    return in_memory(functools.reduce(lax.add, shifted))


def _transposed_gradient(c: _Convolution) -> Array:
    """Slide the spaced-out input over the cotangent: the other way round, most products would be with its gaps."""
    reach, room = _spans(c.steps, c.strides) - 1, _spans(c.x.shape[1:-1], c.spacing) - _spans(c.sizes, c.dilation)
    low = np.array(c.padding)[:, 0]
    padding = list(zip((reach - low).tolist(), (room + low).tolist()))
    x, filters = jnp.moveaxis(c.filters, -1, 0), jnp.moveaxis(c.x, 0, -1)
    result = _Convolution(x, filters, c.strides, padding, c.dilation, c.spacing).plain()
    return jnp.swapaxes(lax.rev(result, range(1, x.ndim - 1)), 0, -1)


def _quicker_way(c: _Convolution, feature_groups: int, batch_groups: int) -> Callable[[_Convolution], Array] | None:
    *_, width, inputs, outputs = c.filters.shape
    taps, places = math.prod(c.sizes), math.prod(c.steps)
    if feature_groups > 1:
        return _depthwise if feature_groups == outputs == c.x.shape[-1] and taps <= MOST_TAPS else None
    if batch_groups > 1:
        return _depthwise_gradient if batch_groups == outputs == len(c.x) and places <= MOST_TAPS else None
    if max(c.spacing) > 1 and max(c.dilation) == 1 and taps > math.prod(c.x.shape[1:-1]):
        return _transposed_gradient
    if taps == 1 or places == 1:
        return _pointwise if taps == 1 else _pointwise_gradient
    if taps * inputs <= FEW_CHANNELS:
        return _few_inputs
    if places * len(c.x) <= FEW_CHANNELS:
        return _few_inputs_gradient
    slides_along_rows = 1 < width <= c.steps[-1] and c.strides[-1] == c.spacing[-1] == 1
    return _few_outputs if slides_along_rows and width * outputs <= FEW_CHANNELS else None


def quicker(x: Array, filters: Array, *, dimension_numbers: Any, **params: Any) -> Array | None:
    (batch, feature, *plane), (out, within, *window), wanted = dimension_numbers
    if not x.size or not filters.size or not plane:
        return None
    geometry = (params[name] for name in ("window_strides", "padding", "lhs_dilation", "rhs_dilation"))
    c = _Convolution(x.transpose(batch, *plane, feature), filters.transpose(*window, within, out), *geometry)
    way = min(c.steps) > 0 and _quicker_way(c, params["feature_group_count"], params["batch_group_count"])
    return way(c).transpose(np.argsort([wanted[0], *wanted[2:], wanted[1]]).tolist()) if way else None
