"""Rewrites of the convolutions that XLA's CPU code is slow at, as slices, matmuls or other convolutions.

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

from jtensor._engine.tracing.trace import in_memory

FEW_CHANNELS = 32  # in a whole window, up to which XLA's own way to gather windows costs more than the matmul
SMALL_PLANE = 4  # positions up to which windows are mostly padding, and XLA's own convolution up to ten times slower
SHORT_INPUT = 8  # positions along an axis up to which each may have a result of its own, to be added up
MAX_TAPS = 49  # of a depthwise window; each is a slice in the program
MAX_GROUPED_TAPS = 27  # fewer, since slices that are joined take longer to compile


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

    def along(self, axes: slice) -> _Convolution:
        """Keep the geometry of some axes only."""
        geometry = self.strides[axes], self.padding[axes], self.spacing[axes], self.dilation[axes]
        return _Convolution(self.x, self.filters, *geometry)

    def under_filter(self, x: Array, first: int) -> list[Array]:
        """Return a slice for each position in the window. The plane of `x` starts at axis `first`."""
        return _taps(self.padded(x, first), first, self.sizes, self.dilation, self.steps, self.strides)

    def under_cotangent(self, x: Array, first: int) -> list[Array]:
        """Return a slice for each position in the result."""
        return _taps(self.padded(x, first), first, self.steps, self.strides, self.sizes, self.dilation)

    def padded(self, x: Array, first: int) -> Array:
        widths = [(0, 0, 0)] * x.ndim
        widths[first : first + len(self.padding)] = [(*pads, gap - 1) for pads, gap in zip(self.padding, self.spacing)]
        return in_memory(lax.pad(in_memory(x), np.zeros((), x.dtype), widths)) if np.any(widths) else x

    def plain(self, groups: int = 1) -> Array:
        rank = len(self.sizes)
        last = (0, rank + 1, *range(1, rank + 1))
        numbers = lax.ConvDimensionNumbers(last, (rank + 1, rank, *range(rank)), last)
        return lax.conv_general_dilated(*self, numbers, groups)

    def short_axes(self) -> list[int]:
        """Return the axes along which the window is longer than the input, and so mostly over padding."""
        axes = zip(self.x.shape[1:], self.sizes, self.steps, map(max, self.strides, self.spacing, self.dilation))
        return [at for at, (length, size, steps, gap) in enumerate(axes) if gap == 1 and length < size <= steps]


Rewrite = Callable[[_Convolution], Array]


def _spans(counts: Sequence[int], gaps: Sequence[int]) -> np.ndarray:
    return (np.array(counts) - 1) * gaps + 1


def _taps(
    x: Array, first: int, counts: Sequence[int], gaps: Sequence[int], extent: Sequence[int], strides: Sequence[int]
) -> list[Array]:
    corners = itertools.product(*(range(0, count * gap, gap) for count, gap in zip(counts, gaps)))
    before = [slice(None)] * first
    return [x[(*before, *map(slice, each, (_spans(extent, strides) + each).tolist(), strides))] for each in corners]


def _patches(taps: list[Array]) -> Array:
    """Return a row for each tap and channel: whole planes are copied faster than a few channels."""
    stacked = jnp.concatenate(taps)
    return stacked.reshape(stacked.shape[0], -1)


def _depthwise(c: _Convolution) -> Array:
    weights = in_memory(c.filters.reshape(-1)).reshape(-1, c.x.shape[-1])
    return in_memory(functools.reduce(lax.add, map(jnp.multiply, c.under_filter(c.x, 1), weights)))


def _depthwise_by_rows(c: _Convolution) -> Array:
    """A loop over a large window's rows, so that the program has slices for only one of them."""
    x, rank, span = c.padded(c.x, 1), len(c.sizes), (c.steps[0] - 1) * c.strides[0] + 1
    plain = c._replace(padding=[(0, 0)] * rank, spacing=(1,) * rank)

    def with_row(at: Array, total: Array) -> Array:
        rows = in_memory(lax.dynamic_slice_in_dim(x, at * c.dilation[0], span, 1))
        return total + _depthwise(plain._replace(x=rows, filters=lax.dynamic_slice_in_dim(c.filters, at, 1)))

    return in_memory(lax.fori_loop(0, c.sizes[0], with_row, jnp.zeros((len(x), *c.steps, x.shape[-1]), x.dtype)))


def _depthwise_gradient(c: _Convolution) -> Array:
    """Each tap is copied before its sum. In a loop, one copy exists at a time."""
    x, cotangent = c.padded(jnp.swapaxes(c.x, 0, -1), 1), c.cotangent
    extent = (len(x), *_spans(c.sizes, c.dilation).tolist(), x.shape[-1])

    def one_tap(corner: Array) -> Array:
        tap = lax.slice(lax.dynamic_slice(x, corner, extent), (0,) * x.ndim, extent, (1, *c.dilation, 1))
        return (tap * cotangent).sum(range(x.ndim - 1))

    corners = np.array(list(np.ndindex(1, *c.steps, 1))) * (0, *c.strides, 0)
    return lax.map(one_tap, corners).reshape(1, *c.steps, -1)


def _pointwise(c: _Convolution) -> Array:
    (x,), filters = c.under_filter(c.x, 1), jnp.moveaxis(c.filters, (-1, -2), (0, 1))
    return jnp.inner(x, filters.reshape(filters.shape[:2]))


def _gradient_as_matmul(c: _Convolution) -> Array:
    """The product lies as a weight does, which is larger than tiny maps are, and slow to transpose."""
    patches, axes = jnp.stack(c.under_cotangent(jnp.swapaxes(c.x, 0, -1), 1), -1), tuple(range(c.x.ndim - 1))
    product = jnp.tensordot(c.cotangent, in_memory(patches) if patches.shape[-1] > 1 else patches[..., 0], (axes, axes))
    return jnp.moveaxis(product.reshape(-1, c.x.shape[0], *c.steps), 0, -1)


def _small_plane(c: _Convolution) -> Array:
    """One matmul of all the windows. The taps vary fastest, as they do in a weight, which then needs no transpose."""
    patches = in_memory(jnp.stack(c.under_filter(c.x, 1), -1).reshape(c.x.shape[0] * math.prod(c.steps), -1))
    filters = jnp.moveaxis(c.filters, (-1, -2), (0, 1)).reshape(c.filters.shape[-1], -1)
    return jnp.inner(patches, filters).reshape(c.x.shape[0], *c.steps, -1)


def _few_inputs(c: _Convolution) -> Array:
    patches = _patches(c.under_filter(jnp.moveaxis(c.x, -1, 0), 2))
    return (patches.T @ c.filters.reshape(len(patches), -1)).reshape(c.x.shape[0], *c.steps, -1)


def _few_inputs_gradient(c: _Convolution) -> Array:
    patches = _patches(c.under_cotangent(jnp.moveaxis(c.x, -1, 1), 2))
    return jnp.moveaxis(
        (patches @ c.cotangent.reshape(patches.shape[1], -1)).reshape(*c.steps, c.x.shape[0], -1), -2, 0
    )


def _grouped(c: _Convolution, groups: int) -> Array:
    """Patches are several times the input, so one group's exist at a time."""

    def one_group(x: Array, filters: Array) -> Array:
        return filters @ _patches(c.under_filter(x, 2))

    xs = jnp.moveaxis(c.x, -1, 0).reshape(groups, -1, *c.x.shape[:-1])
    filters = c.filters.reshape(-1, groups, c.filters.shape[-1] // groups).transpose(1, 2, 0)
    result = lax.map(lambda each: one_group(*each), (xs, filters))
    return jnp.moveaxis(result.reshape(-1, c.x.shape[0], *c.steps), 0, -1)


def _grouped_gradient(c: _Convolution, groups: int) -> Array:
    def one_group(x: Array, cotangent: Array) -> Array:
        return _patches(c.under_cotangent(x, 2)) @ cotangent.T

    xs = jnp.moveaxis(c.x, -1, 1)
    cotangents = jnp.moveaxis(c.filters, (-1, -2), (0, 1)).reshape(groups, c.filters.shape[-1] // groups, -1)
    result = lax.map(lambda each: one_group(*each), (xs.reshape(groups, -1, *xs.shape[1:]), cotangents))
    return jnp.moveaxis(jnp.swapaxes(result, 0, 1).reshape(*c.steps, c.x.shape[0] // groups, -1), -2, 0)


def _gradient_group_by_group(c: _Convolution, groups: int) -> Array:
    """XLA itself would multiply every group by every other, several times over."""
    xs = c.x.reshape(groups, -1, *c.x.shape[1:])
    filters = jnp.moveaxis(c.filters.reshape(*c.filters.shape[:-1], groups, -1), -2, 0)
    parts = lax.map(lambda each: c._replace(x=each[0], filters=each[1]).plain(), (xs, filters))
    return jnp.moveaxis(parts, 0, -2).reshape(*parts.shape[1:-1], -1)


def _flattened(c: _Convolution) -> Array:
    """Do a 3-d convolution in 2-d: fold the window's depth into the channels, and the result's into the batch."""
    depth = c.along(slice(1))
    size, steps = c.sizes[0], c.steps[0]
    x = depth.padded(c.x, 1)
    if size <= steps:
        x = jnp.stack(_taps(x, 1, [size], depth.dilation, [steps], depth.strides), -2)
    else:
        x = jnp.moveaxis(jnp.stack(_taps(x, 1, [steps], depth.strides, [size], depth.dilation), 1), 2, -2)
    filters = jnp.moveaxis(c.filters, 0, 2).reshape(*c.sizes[1:], -1, c.filters.shape[-1])
    planes = c.along(slice(1, None))._replace(x=x.reshape(-1, *x.shape[2:4], filters.shape[2]), filters=filters)
    return planes.plain().reshape(c.x.shape[0], *c.steps, -1)


def _few_outputs(c: _Convolution) -> Array:
    """Give each column of the window outputs of its own, and add those up afterwards."""
    *_, width, inputs, outputs = c.filters.shape
    columns = jnp.swapaxes(c.filters, -3, -2).reshape(*c.sizes[:-1], 1, inputs, width * outputs)
    parts, length, gap = c._replace(filters=columns).plain(), c.steps[-1], c.dilation[-1]
    shifted = (parts[..., at * gap : at * gap + length, at * outputs : (at + 1) * outputs] for at in range(width))
    return in_memory(functools.reduce(lax.add, shifted))


def _taps_as_outputs(c: _Convolution, axis: int, groups: int) -> Array:
    """Along a short axis, give each tap outputs of its own, and shift and add those afterwards."""
    size, (low, high), rank = c.sizes[axis], c.padding[axis], len(c.sizes)
    taps = jnp.expand_dims(jnp.moveaxis(lax.rev(c.filters, [axis]), axis, -1), axis)
    padding = [*c.padding[:axis], (0, 0), *c.padding[axis + 1 :]]
    parts = c._replace(filters=taps.reshape(*taps.shape[:-2], -1), padding=padding).plain(groups)
    parts = jnp.moveaxis(in_memory(parts).reshape(*parts.shape[:-1], -1, size), (axis + 1, -1), (0, axis + 2))

    def shifted(at: int) -> Array:
        widths = [(0, 0, 0)] * (rank + 2)
        widths[axis + 1] = (low + at + 1 - size, high + len(parts) - at - size, 0)
        return lax.pad(parts[at], np.zeros((), parts.dtype), widths)

    return in_memory(functools.reduce(lax.add, map(shifted, range(len(parts)))))


def _interleaved(c: _Convolution) -> Array:
    """Polyphase form of a transposed convolution: each phase gets its own channels, so no inserted zero is read."""
    rank, sizes, gaps = len(c.sizes), np.array(c.sizes), np.array(c.spacing)
    reach = -(-sizes // gaps)
    widths = [(each, 0, 0) for each in (reach * gaps - sizes).tolist()] + [(0, 0, 0)] * 2
    filters = lax.pad(c.filters, np.zeros((), c.x.dtype), widths)
    filters = filters.reshape(*np.stack([reach, gaps], 1).ravel().tolist(), *filters.shape[-2:])
    taps, phases = range(0, 2 * rank, 2), range(1, 2 * rank, 2)
    filters = lax.rev(filters, phases).transpose(*taps, 2 * rank, *phases, 2 * rank + 1)
    skipped, starts = np.divmod(sizes - 1 - np.array(c.padding)[:, 0], gaps)
    blocks = -(-(starts + c.steps) // gaps)
    low, high = reach - 1 - skipped, blocks + skipped - c.x.shape[1:-1]

    def dense(filters: Array, low: np.ndarray) -> Array:
        padding = list(zip(low.tolist(), high.tolist()))
        return in_memory(c._replace(filters=filters, padding=padding, spacing=(1,) * rank).plain())

    def one_phase(phase: tuple[int, ...]) -> Array:
        padded = (gaps - 1 - phase < reach * gaps - sizes).astype(int)  # whether its first tap is one of the zeros
        own = filters[(*(slice(each, None) for each in padded.tolist()), slice(None), *phase)]
        return dense(own, low - padded) if own.size else jnp.zeros((c.x.shape[0], *blocks, own.shape[-1]), own.dtype)

    if np.any(sizes % gaps):  # a zero that was added to the filters would spread a NaN or an infinity that it meets
        result = jnp.concatenate(list(map(one_phase, np.ndindex(*c.spacing))), -1)
    else:
        result = dense(filters.reshape(*filters.shape[: rank + 1], -1), low)
    result = result.reshape(c.x.shape[0], *blocks.tolist(), *c.spacing, -1)
    result = result.transpose(0, *(axis + each for axis in range(1, rank + 1) for each in (0, rank)), 2 * rank + 1)
    result = result.reshape(c.x.shape[0], *(blocks * gaps).tolist(), -1)
    return in_memory(result[:, *map(slice, starts.tolist(), (starts + c.steps).tolist())])


def _with_operands_swapped(c: _Convolution) -> Array:
    """Slide an input that is spaced, or the smaller operand, over the filters. That reverses the result."""
    spans = _spans(c.x.shape[1:-1], c.spacing).tolist()
    edges = [(n - 1 - low, span - size + low) for n, (low, _), span, size in zip(c.steps, c.padding, spans, c.sizes)]
    x, filters = jnp.moveaxis(c.filters, -1, 0), jnp.moveaxis(c.x, 0, -1)
    swapped = _Convolution(x, filters, c.strides, edges, c.dilation, c.spacing)
    return jnp.swapaxes(lax.rev(swapped.plain(), range(1, x.ndim - 1)), 0, -1)


def _padded_first(c: _Convolution) -> Array:
    rank = len(c.sizes)
    return c._replace(x=c.padded(c.x, 1), padding=[(0, 0)] * rank, spacing=(1,) * rank).plain()


def _grouped_rewrite(c: _Convolution, feature_groups: int, batch_groups: int) -> Rewrite | None:
    *_, inputs, outputs = c.filters.shape
    if feature_groups > 1:
        taps = math.prod(c.sizes)
        if feature_groups == outputs == c.x.shape[-1] and taps // c.sizes[0] <= MAX_TAPS:
            return _depthwise if taps <= MAX_TAPS else _depthwise_by_rows
        is_thin = inputs < FEW_CHANNELS and taps <= MAX_GROUPED_TAPS
        return functools.partial(_grouped, groups=feature_groups) if is_thin else None
    positions = math.prod(c.steps)
    if batch_groups == outputs == c.x.shape[0] and positions <= MAX_TAPS:
        return _depthwise_gradient
    rewrite = _grouped_gradient if positions <= MAX_GROUPED_TAPS else _gradient_group_by_group
    return functools.partial(rewrite, groups=batch_groups)


def _choose_rewrite(c: _Convolution, feature_groups: int, batch_groups: int, is_gradient: bool) -> Rewrite | None:
    *_, width, inputs, outputs = c.filters.shape
    taps, positions, short = math.prod(c.sizes), math.prod(c.steps), c.short_axes()
    is_small = math.prod(c.x.shape[1:-1]) <= SMALL_PLANE and max(taps, positions) < 4 * SMALL_PLANE
    is_depthwise = 1 < feature_groups == c.x.shape[-1]
    if short and c.x.shape[short[0] + 1] <= SHORT_INPUT and not (is_small or is_depthwise or is_gradient):
        return functools.partial(_taps_as_outputs, axis=short[0], groups=feature_groups)
    if feature_groups > 1 or batch_groups > 1:
        return _grouped_rewrite(c, feature_groups, batch_groups)
    if max(c.spacing) > 1 and max(*c.strides, *c.dilation) == 1 and taps > 1:
        return _interleaved if positions >= taps else _with_operands_swapped
    if (positions == 1 < taps) or (is_gradient and taps <= SMALL_PLANE and positions < 4 * SMALL_PLANE):
        return _gradient_as_matmul
    if taps == 1:
        return _pointwise
    if is_small:
        return _small_plane
    if taps * inputs <= FEW_CHANNELS:
        return _few_inputs
    if positions * c.x.shape[0] <= FEW_CHANNELS:
        return _few_inputs_gradient
    if len(c.sizes) == 3:
        return _flattened
    if math.prod(c.x.shape[1:-1]) < taps:  # XLA would swap the operands itself, into a form that Eigen does not take
        return _with_operands_swapped if max(*c.strides, *c.dilation) == 1 else _padded_first
    slides_along_rows = 1 < width <= c.steps[-1] and c.strides[-1] == c.spacing[-1] == 1
    return _few_outputs if slides_along_rows and width * outputs <= FEW_CHANNELS else None


def rewritten(x: Array, filters: Array, *, dimension_numbers: lax.ConvDimensionNumbers, **params: Any) -> Array | None:
    (batch, feature, *plane), (out, within, *window), wanted = dimension_numbers
    if not x.size or not filters.size or not plane:
        return None
    geometry = (params[name] for name in ("window_strides", "padding", "lhs_dilation", "rhs_dilation"))
    c = _Convolution(x.transpose(batch, *plane, feature), filters.transpose(*window, within, out), *geometry)
    groups = params["feature_group_count"], params["batch_group_count"]
    rewrite = min(c.steps) > 0 and _choose_rewrite(c, *groups, is_gradient=wanted[0] > 0)
    return rewrite(c).transpose(np.argsort([wanted[0], *wanted[2:], wanted[1]]).tolist()) if rewrite else None
