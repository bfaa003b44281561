"""Convolutions on NumPy, as matmuls."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from jax import lax
from numpy.lib.stride_tricks import sliding_window_view

from jtensor._engine.numpy import threads
from jtensor._engine.numpy.matmul import for_blas, large_matmul
from jtensor._engine.numpy.movement import padded
from jtensor._engine.numpy.rule import Function, NumpyArray, Rule, Types, in_single_precision, size

MAP_SLOWNESS = 5  # transposing and padding an element of a feature map, against an addition
GROUPED_SLOWNESS = 30  # the same where groups make the matmuls thin
IM2COL_SIZE = 2**19  # elements of the windows that are copied out at once
MIN_WINDOWS = 288
SHORT_LOOP = 128  # channels below which `einsum` spends its time between inner loops, not in them
FEW_OUTPUTS = 8  # input channels for each output from which adding products up is quicker than copying windows

Item = TypeVar("Item")
Result = TypeVar("Result")
Block = tuple[int | slice, ...]


class _Geometry(NamedTuple):
    """The algorithms take (batch, *plane, input) and (output, *window, input), and give (batch, *plane, output)."""

    strides: Sequence[int]
    padding: Sequence[tuple[int, int]]
    spacing: Sequence[int]  # of the input's elements
    dilation: Sequence[int]
    plane: Sequence[int]  # of the result
    feature_groups: int = 1
    batch_groups: int = 1

    def padded(self, x: NumpyArray) -> NumpyArray:
        edges = [(low, high, gap - 1) for (low, high), gap in zip(self.padding, self.spacing)]
        return padded(x, 0, [(0, 0, 0), *edges, (0, 0, 0)], "C")


def _convolution(
    inputs: Types, outputs: Types, *, dimension_numbers: lax.ConvDimensionNumbers, **params: Any
) -> Function:
    if not (size(inputs[0]) and size(inputs[1]) and size(outputs[0])):
        return lambda *_: np.zeros(*outputs[0])
    orders = [(first, *axes, second) for first, second, *axes in dimension_numbers]
    geometry = _Geometry(
        params["window_strides"],
        params["padding"],
        params["lhs_dilation"],
        params["rhs_dilation"],
        [outputs[0].shape[axis] for axis in orders[2][1:-1]],
        params["feature_group_count"],
        params["batch_group_count"],
    )
    to_output = np.argsort(orders[2]).tolist()

    def convolve(x: NumpyArray, weight: NumpyArray) -> NumpyArray:
        x, weight = x.transpose(orders[0]), weight.transpose(orders[1])
        return _algorithm(x, weight, geometry)(x, weight, geometry).transpose(to_output)

    return in_single_precision(convolve, inputs[0].dtype, outputs[0].dtype)


def _algorithm(x: NumpyArray, weight: NumpyArray, g: _Geometry) -> Function:
    given, taps, made = math.prod(x.shape[1:-1]), math.prod(weight.shape[1:-1]), math.prod(g.plane)
    is_dense = max(g.strides, default=1) == 1
    if g.feature_groups * g.batch_groups > 1:
        if g.feature_groups == len(weight) == x.shape[-1]:
            return _depthwise
        if is_dense and made >= 4 * given and g.feature_groups > 1:
            return _group_by_group
        return _depthwise_gradient if g.batch_groups == len(weight) == len(x) else _im2col
    if is_dense:
        is_sparse = made >= 2 * given  # so that windows would be mostly zeros
        if (is_sparse or math.prod(g.spacing) > 1) and math.prod(g.dilation) == 1 and (made < taps or not is_sparse):
            return _with_operands_swapped
        if is_sparse or (FEW_OUTPUTS * len(weight) <= x.shape[-1] and 2 * made > given > taps > 1):
            return _col2im
    # Either computes any convolution. In a filter's gradient the window is the larger, or the batch lies innermost.
    return _filter_gradient if made < taps + (0 < x.strides[0] < x.strides[-1]) else _im2col


def _group_by_group(x: NumpyArray, weight: NumpyArray, g: _Geometry) -> NumpyArray:
    pairs = zip(np.split(x, g.feature_groups, -1), np.split(weight, g.feature_groups))
    return np.concatenate([_col2im(*pair, g) for pair in pairs], -1)


def _shared_out(work: Callable[[Sequence[Item]], Result], blocks: Sequence[Item]) -> list[Result]:
    """Give each thread some blocks. With too few for that, their matmuls are split instead."""
    if len(blocks) < 2 or len(blocks) < threads.count():
        return [work(blocks)]
    return threads.parallel_for(lambda part: work(blocks[part]), len(blocks))


def _windows(x: NumpyArray, sizes: Sequence[int], strides: Sequence[int], gaps: Sequence[int]) -> NumpyArray:
    """Return a view of (batch, *plane, channels) as (batch, *positions, *window, channels)."""
    reach, axes = [(count - 1) * gap + 1 for count, gap in zip(sizes, gaps)], tuple(range(1, x.ndim - 1))
    steps = (slice(None, None, each) for each in (1, *strides, 1, *gaps))
    return np.moveaxis(sliding_window_view(x, reach, axes)[*steps], x.ndim - 1, -1)


def _im2col(x: NumpyArray, weight: NumpyArray, g: _Geometry) -> NumpyArray:
    groups, grid = g.feature_groups * g.batch_groups, (len(x) // g.batch_groups, *g.plane)
    windows = _windows(g.padded(x), weight.shape[1:-1], g.strides, g.dilation)
    filters = for_blas(weight.reshape(groups, len(weight) // groups, -1)).transpose(0, 2, 1)
    if g.batch_groups > 1:
        windows = windows.reshape(groups, -1, *windows.shape[1:])
    else:
        windows = np.moveaxis(windows.reshape(*windows.shape[:-1], groups, -1), -2, 0)
    result, width = np.empty((groups, *grid, filters.shape[-1]), x.dtype), filters.shape[1]
    limit = max(IM2COL_SIZE // (groups * width), MIN_WINDOWS)
    # A filter's gradient has few windows, each as large as the images. Only some groups' windows then fit at once.
    step = max(IM2COL_SIZE // (min(limit, math.prod(grid)) * width), 1) if g.batch_groups > 1 else groups

    def multiply(blocks: Sequence[tuple[slice, Block]]) -> None:
        for some, block in blocks:
            target = result[some, *block]
            rows = windows[some, *block].reshape(len(target), -1, width)
            target[...] = large_matmul(rows, filters[some]).reshape(target.shape)

    _shared_out(multiply, list(itertools.product(threads.even_slices(groups, step), _grid_blocks(grid, limit))))
    return np.moveaxis(result, 0, -2).reshape(*grid, -1)


def _filter_gradient(x: NumpyArray, cotangent: NumpyArray, g: _Geometry) -> NumpyArray:
    """Take the forward pass's windows, for which no image has to be transposed, and sum over them in blocks."""
    x, cotangent = g.padded(x.swapaxes(0, -1)), cotangent.swapaxes(0, -1)
    windows = _windows(x, g.plane, g.dilation, g.strides)[:, *map(slice, cotangent.shape[1:-1])]
    width, channels = math.prod(g.plane) * x.shape[-1], cotangent.shape[-1]

    def summed(blocks: Sequence[Block]) -> NumpyArray:
        pairs = ((cotangent[each].reshape(-1, channels).T, windows[each].reshape(-1, width)) for each in blocks)
        return functools.reduce(operator.iadd, itertools.starmap(large_matmul, pairs))

    parts = _shared_out(summed, _grid_blocks(cotangent.shape[:-1], max(IM2COL_SIZE // width, 2 * MIN_WINDOWS)))
    return functools.reduce(operator.iadd, parts).reshape(channels, *g.plane, -1).swapaxes(0, -1)


def _whole_rows(windows: NumpyArray, rank: int) -> NumpyArray:
    """Merge the windows' columns and channels, which must lie side by side, into one last axis."""
    moved = np.moveaxis(windows, rank, -2)
    return moved.reshape(*moved.shape[:-2], -1)


def _depthwise(x: NumpyArray, weight: NumpyArray, g: _Geometry) -> NumpyArray:
    """Each channel's matmul would have one column. Sums of products need no copy of the windows."""
    windows = _windows(np.ascontiguousarray(g.padded(x)), weight.shape[1:-1], g.strides, g.dilation)
    filters, taps = np.moveaxis(weight[..., 0], 0, -1).copy(), range(1, x.ndim - 1)
    target = result = np.empty((len(x), *g.plane, len(weight)), x.dtype)
    if len(weight) < SHORT_LOOP and g.strides[-1] == 1 and g.plane[-1] * weight.size <= 8 * IM2COL_SIZE:
        windows, filters = _whole_rows(windows, len(taps)), np.tile(filters, g.plane[-1])
        target = result.reshape(*result.shape[:-2], -1)

    def multiply(blocks: Sequence[Block]) -> None:
        for each in blocks:
            np.einsum(windows[each], [..., *taps, 0], filters, [*taps, 0], [..., 0], out=target[each])

    _shared_out(multiply, _grid_blocks(target.shape[:-1], max(IM2COL_SIZE // filters.size, 1)))
    return result


def _depthwise_gradient(x: NumpyArray, cotangent: NumpyArray, g: _Geometry) -> NumpyArray:
    x, cotangent = map(np.ascontiguousarray, (g.padded(x.swapaxes(0, -1)), cotangent.swapaxes(0, -1)))
    windows = _windows(x, g.plane, g.dilation, g.strides)[:, *map(slice, cotangent.shape[1:-1])]
    taps, channels = range(2, x.ndim), x.shape[-1]

    def summed(block: Block) -> NumpyArray:
        """`einsum` adds one term after another, so it is given only a block's rows, and keeps the columns apart."""
        own, seen = cotangent[block], windows[block]
        rows = list(range(x.ndim, x.ndim + own.ndim - 2))
        if channels < SHORT_LOOP and g.dilation[-1] == 1:
            own, seen = own.reshape(*own.shape[:-2], -1), _whole_rows(seen, len(rows))
            columns = np.einsum(seen, [*rows, *taps, 0], own, [*rows, 0], [*taps, 0])
            return np.ascontiguousarray(columns.reshape(*g.plane, -1, channels).mT).sum(-1, wide)
        return np.einsum(seen, [*rows, 1, *taps, 0], own, [*rows, 1, 0], [1, *taps, 0]).sum(0, wide)

    wide = np.promote_types(x.dtype, np.float64) if x.dtype.kind in "fc" else x.dtype
    blocks = _grid_blocks(cotangent.shape[:-1], max(IM2COL_SIZE // (math.prod(g.plane) * channels), 1))
    return np.asarray(sum(_shared_out(lambda some: sum(map(summed, some)), blocks)), x.dtype)[None]


def _with_operands_swapped(x: NumpyArray, weight: NumpyArray, g: _Geometry) -> NumpyArray:
    """Slide a spaced or short input over the filters, which reverses the result, so that few zeros are multiplied."""
    edges = [
        (steps - 1 - low, (length - 1) * gap + 1 - window + low)
        for steps, (low, _), length, gap, window in zip(g.plane, g.padding, x.shape[1:], g.spacing, weight.shape[1:])
    ]
    swapped = _Geometry(g.strides, edges, g.dilation, g.spacing, g.plane)
    return np.flip(_algorithm(weight, x, swapped)(weight, x, swapped), tuple(range(1, x.ndim - 1))).swapaxes(0, -1)


def _col2im(x: NumpyArray, weight: NumpyArray, g: _Geometry) -> NumpyArray:
    """Add each input's products to the results that it reaches."""
    (count, *plane, inputs), (channels, *window, _) = x.shape, weight.shape
    reach, spans = (np.array(window) - 1) * g.dilation, (np.array(plane) - 1) * g.spacing + 1
    low, high = np.array(g.padding).T - reach  # what the result has beyond all that the inputs reach
    starts, lengths = np.maximum(low, 0), np.maximum(low, 0) + spans + reach + np.maximum(high, 0)
    kept = tuple(map(slice, np.maximum(-low, 0), np.maximum(lengths + np.minimum(high, 0), 0)))
    is_thin, gap = channels < plane[-1], g.spacing[-1] if plane[-1] > 1 else window[-1]
    # Neighbouring taps that fill the gaps between a row's inputs are added at once, as one contiguous row.
    run = gap if g.dilation[-1] == 1 and window[-1] % gap == 0 and not is_thin else 1
    ends, steps = spans + [*[0] * (len(plane) - 1), run - 1], (*g.spacing[:-1], gap // run)
    corners = starts + np.array(list(np.ndindex(*window))[::run]) * g.dilation
    taps = [tuple(map(slice, each, (each + ends).tolist(), steps)) for each in corners.tolist()]
    filters = np.moveaxis(np.flip(weight, tuple(range(1, x.ndim - 1))), 0, -2).reshape(len(taps), -1, inputs)

    def images(make: Function, count: int, plane: Sequence[int]) -> NumpyArray:
        """The longer of a row and the channels lies innermost."""
        made = make((count, channels, *plane) if is_thin else (count, *plane, channels), x.dtype)
        return np.moveaxis(made, 1, -1) if is_thin else made

    def products(rows: NumpyArray) -> Iterator[NumpyArray]:
        if not is_thin:
            yield from (large_matmul(rows, each.T) for each in filters)
            return
        for some in threads.even_slices(len(taps), 4 * IM2COL_SIZE // (channels * len(rows))):
            yield from large_matmul(filters[some].reshape(-1, inputs), rows.T).reshape(-1, channels, len(rows)).mT

    def spread(blocks: Sequence[slice]) -> None:
        for block in blocks:
            rows, total = x[block].reshape(-1, inputs), images(np.zeros, len(x[block]), lengths)
            for tap, product in zip(taps, products(rows)):
                target = total[:, *tap]
                target += product.reshape(target.shape)
            result[block] = total[:, *kept]

    result = images(np.empty, count, g.plane)
    _shared_out(
        spread, threads.even_slices(count, max(IM2COL_SIZE * inputs // weight.size, MIN_WINDOWS) // math.prod(plane))
    )
    return result


def _grid_blocks(grid: tuple[int, ...], limit: int) -> list[Block]:
    """Cut a grid into blocks of at most `limit` positions, so that a block's im2col copy fits the cache."""
    axis = next(axis for axis in range(len(grid)) if math.prod(grid[axis + 1 :]) <= limit)
    cuts = threads.even_slices(grid[axis], limit // math.prod(grid[axis + 1 :]))
    return list(itertools.product(*map(range, grid[:axis]), cuts))


def _terms(inputs: Types, outputs: Types, numbers: lax.ConvDimensionNumbers, spacing: Sequence[int]) -> int:
    """Count the products for one output channel. Those with zeros around or inside a short input are not made."""
    (_, _, *plane), (_, *window), (batch, _, *steps) = numbers
    made, given = math.prod(outputs[0].shape[axis] for axis in steps), math.prod(inputs[0].shape[a] for a in plane)
    each = outputs[0].shape[batch] * math.prod(inputs[1].shape[axis] for axis in window)
    return min(each * made // math.prod(spacing), each * given)


def _convolution_flops(
    inputs: Types, outputs: Types, *, dimension_numbers: lax.ConvDimensionNumbers, **params: Any
) -> int:
    channels = outputs[0].shape[dimension_numbers.out_spec[1]]
    return 2 * channels * _terms(inputs, outputs, dimension_numbers, params["lhs_dilation"])


def _copies(inputs: Types, outputs: Types, *, dimension_numbers: lax.ConvDimensionNumbers, **params: Any) -> int:
    channels = outputs[0].shape[dimension_numbers.out_spec[1]]
    groups = params["feature_group_count"] * params["batch_group_count"]
    windows = groups * _terms(inputs, outputs, dimension_numbers, params["lhs_dilation"])
    # XLA moves a large weight too, so only the maps count. Of the three arrays, the middle one in size is a map.
    slowness = GROUPED_SLOWNESS if 1 < groups < channels else MAP_SLOWNESS
    return windows + slowness * sorted(map(size, (*inputs, *outputs)))[1]


def xla_delay(*, dimension_numbers: lax.ConvDimensionNumbers, lhs_dilation: Sequence[int], **_: object) -> float:
    """Return the nanoseconds that XLA takes for a flop, beyond a matmul's. Its gradients are at half the speed."""
    return 0.005 if dimension_numbers.out_spec[0] or max(lhs_dilation, default=1) > 1 else 0.002


RULES = {
    "conv_general_dilated": Rule(_convolution, 1, flops=_convolution_flops, calls=100, scratch=_copies),
}
