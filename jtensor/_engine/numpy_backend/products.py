"""Matrix products, convolutions and Fourier transforms on NumPy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax import lax
from numpy.lib.stride_tricks import sliding_window_view

from jtensor._engine.numpy_backend.movement import padded
from jtensor._engine.numpy_backend.rule import (
    LONG_SUM,
    Function,
    NumpyArray,
    Rule,
    Types,
    in_single_precision,
    is_half,
    produced,
    size,
)

WINDOW_SLOWNESS = 3  # copying an element of a convolution's window, against an addition


def _dot(inputs: Types, outputs: Types, *, dimension_numbers: lax.DotDimensionNumbers, **_: object) -> Function:
    (left_summed, right_summed), (left_batch, right_batch) = dimension_numbers
    left, right, shape = inputs[0].shape, inputs[1].shape, outputs[0].shape
    left_free = [axis for axis in range(len(left)) if axis not in (*left_summed, *left_batch)]
    right_free = [axis for axis in range(len(right)) if axis not in (*right_summed, *right_batch)]
    left_order, right_order = (*left_batch, *left_free, *left_summed), (*right_batch, *right_summed, *right_free)
    batch = tuple(left[axis] for axis in left_batch)
    rows, inner = math.prod(left[axis] for axis in left_free), math.prod(left[axis] for axis in left_summed)
    left_shape, right_shape = (*batch, rows, inner), (*batch, inner, math.prod(right[axis] for axis in right_free))

    def general(a: NumpyArray, b: NumpyArray) -> NumpyArray:
        return (a.transpose(left_order).reshape(left_shape) @ b.transpose(right_order).reshape(right_shape)).reshape(
            shape
        )

    function: Function = general
    if len(left) == len(right) == len(shape) == 2 and not batch and left_order == (0, 1):
        function = np.matmul if right_order == (0, 1) else lambda a, b: a @ b.T
    if inner > LONG_SUM:
        multiply = function
        function = lambda a, b: multiply(_for_blas(a), _for_blas(b))  # noqa: E731
    if inputs[0].dtype != inputs[1].dtype:
        return _in_dtype_of(function, outputs[0].dtype)
    return in_single_precision(function, inputs[0].dtype, outputs[0].dtype)


def _for_blas(x: NumpyArray) -> NumpyArray:
    """On strides that BLAS cannot take, NumPy falls back to a slow loop whose sum drifts."""
    return x if x.flags.forc or (x.itemsize in x.strides[-2:] and min(x.strides) > 0) else np.ascontiguousarray(x)


def _in_dtype_of(product: Function, dtype: np.dtype[Any]) -> Function:
    wide = np.dtype(np.float32) if is_half(dtype) else dtype
    return lambda a, b: product(a.astype(wide, copy=False), b.astype(wide, copy=False)).astype(dtype, copy=False)


def _dot_flops(inputs: Types, outputs: Types, *, dimension_numbers: lax.DotDimensionNumbers, **_: object) -> int:
    return 2 * size(outputs[0]) * math.prod(inputs[0].shape[axis] for axis in dimension_numbers[0][0])


def _convolution(
    inputs: Types,
    outputs: Types,
    *,
    window_strides: Sequence[int],
    padding: Sequence[tuple[int, int]],
    lhs_dilation: Sequence[int],
    rhs_dilation: Sequence[int],
    dimension_numbers: lax.ConvDimensionNumbers,
    feature_group_count: int,
    batch_group_count: int,
    **_: object,
) -> Function:
    if not (size(inputs[0]) and size(inputs[1]) and size(outputs[0])):
        return lambda *_: np.zeros(*outputs[0])
    groups, rank = feature_group_count * batch_group_count, len(window_strides)
    config = [(0, 0, 0), *((low, high, gap - 1) for (low, high), gap in zip(padding, lhs_dilation)), (0, 0, 0)]
    batch_axis, feature_axis, *spatial_axes = dimension_numbers.lhs_spec
    out_axis, in_axis, *kernel_axes = dimension_numbers.rhs_spec
    steps = (slice(None), *(slice(None, None, each) for each in window_strides), slice(None))
    steps += tuple(slice(None, None, each) for each in rhs_dilation)
    to_output = np.argsort(dimension_numbers.out_spec).tolist()

    def convolve(x: NumpyArray, weight: NumpyArray) -> NumpyArray:
        x = padded(x.transpose(batch_axis, *spatial_axes, feature_axis), 0, config)
        weight = weight.transpose(out_axis, *kernel_axes, in_axis)
        reach = [(count - 1) * gap + 1 for count, gap in zip(weight.shape[1:-1], rhs_dilation)]
        windows = np.moveaxis(sliding_window_view(x, reach, tuple(range(1, rank + 1)))[steps], rank + 1, -1)
        places = (len(x) // batch_group_count, *windows.shape[1 : rank + 1])
        if batch_group_count == 1:
            windows = np.moveaxis(windows.reshape(*windows.shape[:-1], groups, -1), -2, 0)
        filters = weight.reshape(groups, len(weight) // groups, -1).transpose(0, 2, 1)
        result = windows.reshape(groups, math.prod(places), -1) @ filters
        return np.moveaxis(result.transpose(1, 0, 2).reshape(*places, -1), -1, 1).transpose(to_output)

    return in_single_precision(convolve, inputs[0].dtype, outputs[0].dtype)


def _window_size(inputs: Types, dimension_numbers: lax.ConvDimensionNumbers) -> int:
    return math.prod(inputs[1].shape[axis] for axis in dimension_numbers.rhs_spec[1:])


def _convolution_flops(
    inputs: Types, outputs: Types, *, dimension_numbers: lax.ConvDimensionNumbers, **_: object
) -> int:
    return 2 * size(outputs[0]) * _window_size(inputs, dimension_numbers)


def _windows_copied(
    inputs: Types, outputs: Types, *, dimension_numbers: lax.ConvDimensionNumbers, **params: Any
) -> int:
    channels, groups = outputs[0].shape[dimension_numbers.out_spec[1]], params["feature_group_count"]
    places = size(outputs[0]) // max(channels, 1) * params["batch_group_count"]
    return WINDOW_SLOWNESS * places * groups * _window_size(inputs, dimension_numbers)


def _fft(inputs: Types, outputs: Types, *, fft_type: lax.FftType, fft_lengths: Sequence[int], **_: object) -> Function:
    transform = getattr(np.fft, f"{fft_type.name.lower()}n")
    axes = tuple(range(-len(fft_lengths), 0))
    if not size(inputs[0]):
        return lambda x: np.zeros(*outputs[0])
    return lambda x: transform(x, fft_lengths, axes).astype(outputs[0].dtype, copy=False)


RULES = {
    "dot_general": Rule(_dot, 0, produced, _dot_flops, calls=3),
    "conv_general_dilated": Rule(_convolution, 30, flops=_convolution_flops, calls=100, scratch=_windows_copied),
    "fft": Rule(_fft, 1, lambda inputs, *_, **__: 20 * size(inputs[0]), calls=30),
}
