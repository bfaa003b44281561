"""Reductions and scans on NumPy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jtensor._engine.host.rule import Function, Rule, Types, in_single_precision, is_half, size

LONG_SUM = 512


def _reduction(combine: np.ufunc) -> Rule:
    def build(inputs: Types, outputs: Types, *, axes: Sequence[int], **_: Any) -> Function:
        (shape, dtype), axes = inputs[0], tuple(axes)
        if combine.identity is None and not size(inputs[0]):
            return lambda x: np.empty(outputs[0].shape, dtype)
        wide = np.dtype(np.float32) if is_half(dtype) else dtype
        # NumPy sums pairwise only along the innermost axis. Along the others, rounding errors pile up.
        if combine is np.add and wide == np.float32 and len(axes) < len(shape):
            outer = math.prod(shape[axis] for axis in axes if axis != len(shape) - 1)
            wide = np.dtype(np.float64) if outer > LONG_SUM else wide
        reduce = combine.reduce
        return (lambda x: reduce(x, axes, dtype)) if wide == dtype else lambda x: reduce(x, axes, wide).astype(dtype)

    return Rule(build, 2, calls=3)


def _position(find: Function) -> Rule:
    def build(inputs: Types, outputs: Types, *, axes: Sequence[int], **_: Any) -> Function:
        dtype, half = outputs[0].dtype, is_half(inputs[0].dtype)
        return lambda x: find(x.astype(np.float32) if half else x, axes[0]).astype(dtype)

    return Rule(build, 2, calls=3, xla_delay=2.5)


def _running(combine: np.ufunc, slowness: float = 10) -> Rule:
    def build(inputs: Types, outputs: Types, *, axis: int, reverse: bool, **_: Any) -> Function:
        def accumulate(x: Any) -> Any:
            # Running totals are sequential, so single precision would drift along a long axis.
            wide = np.float64 if combine is np.add and x.dtype == np.float32 else x.dtype
            result = combine.accumulate(np.flip(x, axis) if reverse else x, axis, wide).astype(x.dtype, copy=False)
            return np.flip(result, axis) if reverse else result

        return in_single_precision(accumulate, inputs[0].dtype, outputs[0].dtype)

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
