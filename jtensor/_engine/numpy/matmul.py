"""Matmuls and Fourier transforms on NumPy."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax import lax

from jtensor._engine.numpy import threads
from jtensor._engine.numpy.rule import (
    LONG_SUM,
    Function,
    NumpyArray,
    Rule,
    Types,
    is_half,
    produced,
    size,
)

MIN_THREADED_WORK = 2**18  # multiplications from which OpenBLAS would start its threads
MIN_WORK_PER_THREAD = 2**25  # multiplications at which waking a thread breaks even
READ_COST = 16  # multiplications that take as long as reading an element from memory
FEW_ROWS = 16
MAX_MATVECS = 4  # rows that are quicker one by one, since BLAS packs a large operand for a matmul
CACHE_SIZE = 2**18  # elements


def _dot(inputs: Types, outputs: Types, *, dimension_numbers: lax.DotDimensionNumbers, **_: object) -> Function:
    (left_summed, right_summed), (left_batch, right_batch) = dimension_numbers
    left_free = [axis for axis in range(len(inputs[0].shape)) if axis not in (*left_summed, *left_batch)]
    right_free = [axis for axis in range(len(inputs[1].shape)) if axis not in (*right_summed, *right_batch)]
    left_order, right_order = (*left_batch, *left_free, *left_summed), (*right_batch, *right_summed, *right_free)
    multiply = _matmul_for(inputs[0].dtype, inputs[1].dtype, outputs[0].dtype)
    first, left_end, right_end = len(left_batch), len(left_batch) + len(left_free), len(right_batch) + len(right_summed)

    def general(a: NumpyArray, b: NumpyArray) -> NumpyArray:
        a, b = a.transpose(left_order), b.transpose(right_order)
        batch, rows, columns = a.shape[:first], a.shape[first:left_end], b.shape[right_end:]
        inner = math.prod(a.shape[left_end:])
        a, b = a.reshape(*batch, math.prod(rows), inner), b.reshape(*batch, inner, math.prod(columns))
        return multiply(a, b).reshape(batch + rows + columns)

    if not len(left_free) == len(left_summed) == len(right_free) == 1:
        return general
    if left_order == right_order == (0, 1):
        return multiply
    return lambda a, b: multiply(a.transpose(left_order), b.transpose(right_order))


def _matmul_for(left: np.dtype[Any], right: np.dtype[Any], result: np.dtype[Any]) -> Function:
    wide = np.dtype(np.float32) if is_half(result) else result
    if left == right == result == wide:
        return _matmul

    def widened(a: NumpyArray, b: NumpyArray) -> NumpyArray:
        a = a.astype(wide, copy=False)
        in_blocks = is_half(right) and b.ndim == 2 and len(a) <= FEW_ROWS and b.size > 4 * CACHE_SIZE
        return (_by_half_matrix(a, b) if in_blocks else _matmul(a, b.astype(wide, copy=False))).astype(
            result, copy=False
        )

    return widened


def _matmul(a: NumpyArray, b: NumpyArray) -> NumpyArray:
    inner = a.shape[-1]
    if inner == 1 and a.dtype.kind == "f":  # BLAS is slow at it
        return np.einsum("...ij,...jk->...ik", a, b)
    if a.ndim == 2 and 1 < len(a) <= FEW_ROWS and b.size >= CACHE_SIZE // 2:
        if len(a) <= MAX_MATVECS:
            return np.concatenate([large_matmul(row[None], b) for row in a])
        if b.flags.f_contiguous:  # a layer's weight, which BLAS packs sooner as the first operand
            return np.ascontiguousarray(large_matmul(b.T, a.T).T)
    return a @ b if inner <= LONG_SUM and a.size * b.shape[-1] < MIN_THREADED_WORK else large_matmul(a, b)


def large_matmul(a: NumpyArray, b: NumpyArray) -> NumpyArray:
    """Multiply matrices, or equal batches of them. Beside other threads, our own split an axis of the result."""
    a, b = for_blas(a), for_blas(b)
    if not threads.splits_matmuls() or a.size * b.shape[-1] < MIN_THREADED_WORK:
        return a @ b
    result = np.empty((*a.shape[:-1], b.shape[-1]), a.dtype)
    parts = (result.size * a.shape[-1] + READ_COST * (a.size + b.size)) // MIN_WORK_PER_THREAD
    if result.ndim > 2 and len(result) > 1:
        threads.parallel_for(lambda i: np.matmul(a[i], b[i], result[i]), len(result), parts)
    elif a.shape[-2] >= b.shape[-1]:
        threads.parallel_for(lambda i: np.matmul(a[..., i, :], b, result[..., i, :]), a.shape[-2], parts)
    else:
        threads.parallel_for(lambda i: np.matmul(a, b[..., i], result[..., i]), b.shape[-1], parts)
    return result


def _by_half_matrix(a: NumpyArray, b: NumpyArray) -> NumpyArray:
    """For a few rows, upcasting a whole weight would take longer than the matmul. Cast it in cache-sized blocks."""
    by_columns = b.strides[0] < b.strides[1]
    lines = b.T if by_columns else b
    blocks = threads.even_slices(len(lines), CACHE_SIZE // lines.shape[1])

    def product(block: slice) -> NumpyArray:
        wide = lines[block].astype(a.dtype)
        return _matmul(a, wide.T) if by_columns else _matmul(a[:, block], wide)

    shares = threads.parallel_for(lambda some: list(map(product, blocks[some])), len(blocks))
    products = list(itertools.chain.from_iterable(shares))
    return np.concatenate(products, 1) if by_columns else functools.reduce(np.add, products)


def for_blas(x: NumpyArray) -> NumpyArray:
    """On strides that BLAS cannot take, NumPy falls back to a slow loop whose sum drifts."""
    return x if x.flags.forc or (x.itemsize in x.strides[-2:] and min(x.strides) > 0) else np.ascontiguousarray(x)


def _dot_flops(inputs: Types, outputs: Types, *, dimension_numbers: lax.DotDimensionNumbers, **_: object) -> int:
    return 2 * size(outputs[0]) * math.prod(inputs[0].shape[axis] for axis in dimension_numbers[0][0])


def _widened(inputs: Types, outputs: Types, **_: object) -> int:
    return sum(size(each) for each in inputs if is_half(each.dtype))


def _fft(inputs: Types, outputs: Types, *, fft_type: lax.FftType, fft_lengths: Sequence[int], **_: object) -> Function:
    transform = getattr(np.fft, f"{fft_type.name.lower()}n")
    axes = tuple(range(-len(fft_lengths), 0))
    if not size(inputs[0]):
        return lambda x: np.zeros(*outputs[0])
    return lambda x: transform(x, fft_lengths, axes).astype(outputs[0].dtype, copy=False)


RULES = {
    "dot_general": Rule(_dot, 0, produced, _dot_flops, calls=3, any_size=True, scratch=_widened),
    "fft": Rule(_fft, 1, lambda inputs, *_, **__: 20 * size(inputs[0]), calls=30),
}
