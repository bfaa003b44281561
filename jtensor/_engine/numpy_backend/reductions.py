"""Reductions and scans on NumPy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jtensor._engine.numpy_backend.rule import LONG_SUM, Function, NumpyArray, Rule, Types, is_float, is_half, size

BLOCK = 64  # terms that are added one after another, in a sum that is long


def _reduction(combine: np.ufunc) -> Rule:
    def build(inputs: Types, outputs: Types, *, axes: Sequence[int], **_: object) -> Function:
        (shape, dtype), axes = inputs[0], tuple(axes)
        if combine.identity is None and not size(inputs[0]):
            return lambda x: np.empty(outputs[0].shape, dtype)
        wide = np.dtype(np.float32) if is_half(dtype) else dtype
        if wide.kind in "fc" and math.prod(shape[axis] for axis in axes) > LONG_SUM:
            if combine is np.add:
                return lambda x: _long_sum(x, axes, wide).astype(dtype, copy=False)
            if combine is np.multiply:
                wide = _double(dtype)
        reduce = combine.reduce
        return (lambda x: reduce(x, axes, dtype)) if wide == dtype else lambda x: reduce(x, axes, wide).astype(dtype)

    return Rule(build, 2, calls=3)


def _double(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.complex128 if dtype.kind == "c" else np.float64)


def _long_sum(x: NumpyArray, axes: tuple[int, ...], dtype: np.dtype[Any]) -> NumpyArray:
    """NumPy sums pairwise only along what is innermost in memory. Along other axes, rounding errors would pile up."""
    if x.flags.c_contiguous and min(axes) == x.ndim - len(axes):
        return np.add.reduce(x, axes, dtype)
    for axis in sorted(axes, key=lambda axis: -abs(x.strides[axis])):
        while x.shape[axis] > BLOCK and not _is_innermost(x, axis):
            x = _block_sums(x, axis, dtype)
        if x.shape[axis] > 1:
            x = np.add.reduce(x, axis, dtype, keepdims=True)
    return x.squeeze(axes)


def _is_innermost(x: NumpyArray, axis: int) -> bool:
    others = (stride for other, stride in enumerate(x.strides) if other != axis and x.shape[other] > 1)
    return x.strides[axis] == x.itemsize and all(abs(stride) > x.itemsize for stride in others)


def _block_sums(x: NumpyArray, axis: int, dtype: np.dtype[Any]) -> NumpyArray:
    """Shorten an axis `BLOCK` times, by cutting it into that many parts and adding them."""
    length, before = x.shape[axis] // BLOCK, (slice(None),) * axis
    parts = x[(*before, slice(length * BLOCK))].reshape(*x.shape[:axis], BLOCK, length, *x.shape[axis + 1 :])
    sums = np.add.reduce(parts, axis, dtype)
    if length * BLOCK < x.shape[axis]:
        sums[(*before, 0)] += np.add.reduce(x[(*before, slice(length * BLOCK, None))], axis, dtype)
    return sums


def _position(find: Function) -> Rule:
    def build(inputs: Types, outputs: Types, *, axes: Sequence[int], **_: object) -> Function:
        dtype, half = outputs[0].dtype, is_half(inputs[0].dtype)
        return lambda x: find(x.astype(np.float32) if half else x, axes[0]).astype(dtype)

    return Rule(build, 2, calls=3, xla_delay=2.5)


def _running(combine: np.ufunc, slowness: float = 10) -> Rule:
    def build(inputs: Types, outputs: Types, *, axis: int, reverse: bool, **_: object) -> Function:
        dtype = inputs[0].dtype
        # Each result is built on the last, so single precision would drift along a long axis.
        rounds = combine not in (np.maximum, np.minimum) and (is_float(dtype) or dtype.kind == "c")
        wide = _double(dtype) if rounds else np.dtype(np.float32) if is_half(dtype) else dtype

        def accumulate(x: NumpyArray) -> NumpyArray:
            result = combine.accumulate(np.flip(x, axis) if reverse else x, axis, wide).astype(dtype, copy=False)
            return np.flip(result, axis) if reverse else result

        return accumulate

    return Rule(build, slowness, calls=3, xla_delay=slowness / 4)


RULES = {
    "reduce_sum": _reduction(np.add),
    "reduce_prod": _reduction(np.multiply),
    "reduce_max": _reduction(np.maximum),
    "reduce_min": _reduction(np.minimum),
    "reduce_and": _reduction(np.bitwise_and),
    "reduce_or": _reduction(np.bitwise_or),
    "reduce_xor": _reduction(np.bitwise_xor),
    "argmax": _position(np.argmax),
    "argmin": _position(np.argmin),
    "cumsum": _running(np.add),
    "cumprod": _running(np.multiply),
    "cummax": _running(np.maximum),
    "cummin": _running(np.minimum),
    "cumlogsumexp": _running(np.logaddexp, 100),
}
