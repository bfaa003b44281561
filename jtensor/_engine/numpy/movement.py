"""Primitives that move, cut and join arrays, on NumPy."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Literal

import numpy as np

from jtensor._engine.numpy import threads
from jtensor._engine.numpy.row_blocks import MIN_ELEMENTS
from jtensor._engine.numpy.rule import Function, NumpyArray, Rule, Types, nothing, produced, size


def filled(value: NumpyArray, shape: tuple[int, ...]) -> np.ndarray:
    result = np.empty(shape, value.dtype)
    result[...] = value
    return result


def _assign(target: np.ndarray, source: NumpyArray | int) -> None:
    if target.size < MIN_ELEMENTS:
        target[...] = source
    else:
        whole = np.broadcast_to(source, target.shape)
        threads.parallel_for(lambda rows: target.__setitem__(rows, whole[rows]), len(target))


def padded(
    x: NumpyArray, value: NumpyArray | int, config: Sequence[tuple[int, int, int]], order: Literal["C", "K"] = "K"
) -> np.ndarray:
    """Pad as `lax.pad` does: (low, high, interior) for each axis, where a negative edge crops."""
    dilated = [max(0, count + (count - 1) * inner) for count, (_, _, inner) in zip(x.shape, config)]
    grown = tuple(max(low, 0) + count + max(high, 0) for count, (low, high, _) in zip(dilated, config))
    result = np.asarray(x, order=order) if grown == x.shape else np.empty_like(x, order=order, shape=grown)
    if grown != x.shape:
        inside = (slice(max(low, 0), max(low, 0) + count, gap + 1) for count, (low, _, gap) in zip(dilated, config))
        _assign(result, value)
        _assign(result[*inside], x)
    return result[tuple(slice(max(-low, 0), count + min(high, 0)) for count, (low, high, _) in zip(grown, config))]


def reshaped(x: NumpyArray, shape: tuple[int, ...]) -> NumpyArray:
    return x.reshape(shape)


def _reshape(inputs: Types, outputs: Types, *, dimensions: Sequence[int] | None = None, **_: object) -> Function:
    return reshaped if dimensions is None else lambda x, shape: x.transpose(dimensions).reshape(shape)


def _broadcast(inputs: Types, outputs: Types, *, broadcast_dimensions: Sequence[int], **_: object) -> Function:
    sizes = dict(zip(broadcast_dimensions, inputs[0].shape))
    shape = outputs[0].shape
    thin = tuple(sizes.get(axis, 1) for axis in range(len(shape)))
    return lambda x: filled(x.reshape(thin), shape)


def _transpose(inputs: Types, outputs: Types, *, permutation: Sequence[int], **_: object) -> Function:
    return lambda x: x.transpose(permutation)


def _reverse(inputs: Types, outputs: Types, *, dimensions: Sequence[int], **_: object) -> Function:
    index = tuple(slice(None, None, -1 if axis in dimensions else 1) for axis in range(len(inputs[0].shape)))
    return lambda x: x[index]


def _slice(
    inputs: Types,
    outputs: Types,
    *,
    start_indices: Sequence[int],
    limit_indices: Sequence[int],
    strides: Sequence[int] | None,
    **_: object,
) -> Function:
    index = tuple(map(slice, start_indices, limit_indices, strides or itertools.repeat(1)))
    return lambda x: x[index]


def _box(starts: Sequence[NumpyArray], sizes: Sequence[int], limits: Sequence[int]) -> tuple[slice, ...]:
    clamped = (min(max(int(start), 0), limit - count) for start, count, limit in zip(starts, sizes, limits))
    return tuple(slice(start, start + count) for start, count in zip(clamped, sizes))


def _dynamic_slice(inputs: Types, outputs: Types, **_: object) -> Function:
    return lambda x, *starts: x[_box(starts, outputs[0].shape, x.shape)]


def _dynamic_update(inputs: Types, outputs: Types, *, in_place: bool = False, **_: object) -> Function:
    def update(x: NumpyArray, patch: NumpyArray, *starts: NumpyArray) -> NumpyArray:
        result = x if in_place else np.array(x)
        result[_box(starts, patch.shape, x.shape)] = patch
        return result

    return update


def _concatenate(inputs: Types, outputs: Types, *, dimension: int, **_: object) -> Function:
    return lambda *parts: np.concatenate(parts, dimension)


def _stack(inputs: Types, outputs: Types, *, axis: int, **_: object) -> Function:
    return (lambda *parts: np.array(parts)) if axis == 0 else lambda *parts: np.stack(parts, axis)


def _split(inputs: Types, outputs: Types, *, sizes: Sequence[int], axis: int, **_: object) -> Function:
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    indices = [(slice(None),) * axis + (slice(*edge),) for edge in edges]
    return (lambda x: x) if len(sizes) == 1 else lambda x: [x[index] for index in indices]


def _unstack(inputs: Types, outputs: Types, *, axis: int, **_: object) -> Function:
    return (lambda x: x.squeeze(axis)) if len(outputs) == 1 else lambda x: list(np.moveaxis(x, axis, 0))


def _tile(inputs: Types, outputs: Types, *, reps: Sequence[int], **_: object) -> Function:
    return lambda x: np.tile(x, reps)


def _pad(inputs: Types, outputs: Types, *, padding_config: Sequence[tuple[int, int, int]], **_: object) -> Function:
    return lambda x, value: padded(x, value, padding_config)


def _iota(inputs: Types, outputs: Types, *, dimension: int, **_: object) -> Function:
    dtype, thin = outputs[0].dtype, [-1 if axis == dimension else 1 for axis in range(len(outputs[0].shape))]
    return lambda shape: filled(np.arange(shape[dimension]).astype(dtype).reshape(thin), shape)


def _bitcast(inputs: Types, outputs: Types, **_: object) -> Function:
    shape, dtype = outputs[0]
    return lambda x: np.ascontiguousarray(x).reshape(-1).view(dtype).reshape(shape)


def _platform_index(
    inputs: Types, outputs: Types, *, platforms: Sequence[Sequence[str] | None], **_: object
) -> Function:
    """Pick the CPU's branch of a `lax.platform_dependent`. The default is listed as None, or comes after the list."""
    index = next((i for i, names in enumerate(platforms) if names is None or "cpu" in names), len(platforms))
    return lambda: np.int32(index)


RULES = {
    "device_put": Rule(lambda *_, **__: lambda *arrays: arrays if len(arrays) > 1 else arrays[0], 0),
    "platform_index": Rule(_platform_index, 0),
    "reshape": Rule(_reshape, elements=nothing, any_size=True, takes_shape=True),
    "squeeze": Rule(lambda *_, **__: reshaped, elements=nothing, any_size=True, takes_shape=True),
    "broadcast_in_dim": Rule(_broadcast, calls=3),
    "transpose": Rule(_transpose, 0.5, any_size=True),
    "rev": Rule(_reverse, 0.5, any_size=True),
    "slice": Rule(_slice, 0.5, produced),
    "dynamic_slice": Rule(_dynamic_slice, 0.5, produced, calls=5),
    "dynamic_update_slice": Rule(
        _dynamic_update, 1, lambda inputs, *_, **__: size(inputs[1]), calls=6, overwrites=True
    ),
    "concatenate": Rule(_concatenate, calls=2, any_size=True),
    "stack": Rule(_stack, calls=2, any_size=True),
    "split": Rule(_split, 0.5, calls=2),
    "unstack": Rule(_unstack, 0.5, calls=8),
    "tile": Rule(_tile, calls=8),
    "pad": Rule(_pad, 2, calls=15),
    "size": Rule(lambda inputs, outputs, *, size: lambda: np.int64(size), 0),  # a SymInt as a value
    "iota": Rule(_iota, 2, calls=4, any_size=True, takes_shape=True),
    "empty2": Rule(lambda inputs, outputs, **_: lambda: np.zeros(*outputs[0]), 0),  # in the gradient of a `cond`
    "bitcast_convert_type": Rule(_bitcast, 0.5, calls=3),
}
