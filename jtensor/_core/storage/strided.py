"""Lowering a strided view to steps that read it from, and write it to, a storage's node."""

from __future__ import annotations

import copy
import functools
import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.lib.stride_tricks import as_strided

from jtensor._core.kernels.bound_kernel import BoundKernel, array_type
from jtensor._core.kernels.jax_utils import broadcast
from jtensor._core.kernels.kernel import Array
from jtensor._engine.family import Family
from jtensor._engine.policy.cost import Cost
from jtensor._engine.tracing.symint import as_value, is_symbolic
from jtensor._engine.xla.overwriting import out_of_place
from jtensor._types import layout
from jtensor._types.cache import Interned, make_room
from jtensor._types.spec import Spec, contiguous_spec

MAX_TRIMMED = 4  # a slice that drops at most this many elements along each axis has a static offset, not a traced one
MIN_SLICED = 2**14  # elements of an array from which finding a slice in it is quicker than a pass over all of it
SMALL_PART = 8  # from this many slices to an array, their gradients are added in place, and not padded and summed

_windows: Interned[Window] = Interned(4096, 64, operator.attrgetter("storage_spec.shape", "view.shape"))
# A graph may hold a step for longer than its window lasts.
_steps: Interned[BoundKernel] = Interned(4096, 64, operator.attrgetter("sizes"))
_families: Interned[Family] = Interned(1024)


def window_of(storage_spec: Spec, view: Spec) -> Window:
    key = (storage_spec, view)
    return _windows.get(key) or _windows.build(key, Window, storage_spec, view)


def _reinterpreted(flat: Array, dtype: np.dtype[Any]) -> Array:
    """Return the same bytes as another dtype, padded to a whole element. Complex to real is differentiable."""
    if flat.dtype == dtype:
        return flat
    if jnp.iscomplexobj(flat):
        return _reinterpreted(jnp.stack([flat.real, flat.imag], -1).reshape(-1), dtype)
    if dtype.kind == "c":
        parts = _reinterpreted(flat, np.finfo(dtype).dtype)
        pairs = jnp.pad(parts, (0, parts.size % 2)).reshape(-1, 2)
        return lax.complex(pairs[:, 0], pairs[:, 1])
    return jnp.pad(flat, (0, -flat.size % max(dtype.itemsize // flat.dtype.itemsize, 1))).view(dtype)


def _length(storage_spec: Spec, view: Spec) -> int:
    """Return how many of the view's elements the storage has room for, the last perhaps in part."""
    return -(-storage_spec.numel * storage_spec.dtype.itemsize // view.dtype.itemsize)


class Memory:
    """A storage's array, laid out by the dense spec `storage_spec`, seen as a row of the view's elements."""

    def __init__(self, storage_spec: Spec, view: Spec) -> None:
        self.storage_spec, self.view = storage_spec, view
        self.length = _length(storage_spec, view)
        self.order = None if storage_spec.contiguous else layout.memory_order(storage_spec.shape, storage_spec.strides)
        self._byte_strides = tuple(stride * view.dtype.itemsize for stride in view.strides)
        self._is_element = not view.shape and storage_spec.contiguous and storage_spec.dtype is view.dtype

    def flatten(self, x: Array) -> Array:
        return _reinterpreted(
            (x if self.order is None else x.transpose(self.order)).reshape(-1), self.view.dtype._numpy
        )

    def restore(self, flat: Array) -> Array:
        flat = _reinterpreted(flat.reshape(-1), self.storage_spec.dtype._numpy)[: self.storage_spec.numel]
        return self.arranged(flat)

    def arranged(self, flat: Any) -> Any:
        """Return the storage's array, given its elements in memory order."""
        if self.order is None:
            return flat.reshape(self.storage_spec.shape)
        return flat.reshape([self.storage_spec.shape[axis] for axis in self.order]).transpose(
            np.argsort(self.order).tolist()
        )

    def in_order(self, array: np.ndarray) -> np.ndarray:
        return array if self.order is None else array.transpose(self.order)

    def laid_out(self, array: Any, copy: bool | None = None) -> np.ndarray:
        """Return the storage's NumPy array with its elements really in memory order."""
        array = np.asarray(array)
        if not copy and (array if self.order is None else array.transpose(self.order)).flags.c_contiguous:
            return array
        return self.arranged(np.array(self.in_order(array), order="C"))

    def view_on(self, buffer: np.ndarray, offset: int) -> np.ndarray:
        """Return the view as a NumPy view of a C-contiguous buffer."""
        view = self.view
        return np.ndarray(view.shape, view.dtype._numpy, buffer, offset * view.dtype.itemsize, self._byte_strides)

    def read(self, array: Any, offset: int) -> Any:
        if self._is_element:
            return array.flat[offset]
        is_ready = self.order is None and type(array) is np.ndarray and array.flags.c_contiguous
        if 2 * self.view.numel <= self.length:
            # A small part must not keep the whole alive, or stop it being updated in place.
            return (self.view_on(array, offset) if is_ready else self._part_of(array, offset)).copy()
        seen = self.view_on(array if is_ready else self.in_order(self.laid_out(array)), offset)
        if not self.view.dense:
            seen.flags.writeable = False  # its elements may overlap
        return seen

    def _part_of(self, array: Any, offset: int) -> np.ndarray:
        """Return the view of an array that lies in any order. A loop over slices must not lay it out for each."""
        array, view = self.in_order(np.asarray(array)), self.view
        if array.flags.c_contiguous or array.size < MIN_SLICED or array.dtype != view.dtype._numpy:
            return self.view_on(np.asarray(array, order="C"), offset)
        strides = [stride * (size > 1) for size, stride in zip(view.shape, view.strides)]
        first, *steps = np.transpose(np.unravel_index([offset, *strides], array.shape))
        last = sum((step * (size - 1) for step, size in zip(steps, view.shape)), first)
        if (last < array.shape).all():  # no step carries into another axis
            corner = array[*map(slice, first.tolist(), array.shape)]
            return as_strided(corner, view.shape, [step @ array.strides for step in steps])
        row = array[0].size
        rows = array[first[0] : np.dot(last, layout.contiguous_strides(array.shape)) // row + 1]
        return self.view_on(np.asarray(rows, order="C"), offset % row)

    def write(self, array: Any, value: Any, offset: int, copy: bool | None = None) -> np.ndarray:
        """Return the storage's array with `value` in the view; without `copy`, that is usually `array` itself."""
        if self._is_element and not copy:
            array.flat[offset] = value
            return array
        array = self.laid_out(array, copy)
        self.view_on(self.in_order(array), offset)[...] = value
        return array


class _Lowering:
    """One way to lower a view. Where the view starts is given by scalars, so that moving it compiles nothing."""

    scalar_strides: Sequence[int]
    exists = True
    fixed_offset = 0
    fixed_starts: Sequence[Any] = ()

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.index_type = np.dtype(np.uint32 if memory.length < 2**31 else np.uint64)

    def structure(self) -> Hashable:
        """Return what, apart from sizes, tells this lowering from others."""
        return None

    def is_small_part(self) -> bool:
        """Return whether the view shows a few elements of a large array, each once and as they are."""
        return False

    def take(self, flat: Array, *starts: Array) -> Array:
        raise NotImplementedError

    def put(self, flat: Array, value: Array, *starts: Array) -> Array:
        raise NotImplementedError


class _Slice(NamedTuple):
    grid: list[int]
    corner: list[Any]
    sizes: list[int]


class _Box(_Lowering):
    """The view as a box in the memory reshaped to a grid: a slice, a transpose and a broadcast."""

    def __init__(self, memory: Memory) -> None:
        super().__init__(memory)
        view = memory.view
        self._axes = [a for a in layout.memory_order(view.shape, view.strides) if view.shape[a] > 1 and view.strides[a]]
        sizes, strides = [1], [1]
        self._merged: list[list[int]] = [[]]  # the view's sizes that make up each of the box's
        for axis in reversed(self._axes):
            if view.strides[axis] == sizes[0] * strides[0]:
                sizes[0] *= view.shape[axis]
                self._merged[0].insert(0, view.shape[axis])
            else:
                sizes.insert(0, view.shape[axis])
                strides.insert(0, view.strides[axis])
                self._merged.insert(0, [view.shape[axis]])
        outer = [memory.length, *strides[:-1]]
        self._sizes, self._grid = sizes, [whole // part for whole, part in zip(outer, strides)]
        self.exists = not any(map(operator.mod, outer, strides)) and all(map(operator.le, sizes, self._grid))
        self._moving = [axis for axis, (size, limit) in enumerate(zip(sizes, self._grid)) if size < limit]
        self._bounds = [(strides[axis], self._grid[axis] - sizes[axis]) for axis in self._moving]
        self.scalar_strides = [strides[axis] for axis in self._moving]
        self._thin = tuple(size if axis in self._axes else 1 for axis, size in enumerate(view.shape))

    def starts(self, offset: int) -> list[int] | None:
        """Return where the box starts along each axis that it does not fill; None if it would cross an edge."""
        starts = []
        for stride, last in self._bounds:
            start, offset = divmod(offset, stride)
            if start > last:
                return None
            starts.append(start)
        return None if offset else starts

    def trims_edges(self) -> bool:
        """Return whether the box is nearly all of the grid, as in a stencil, and so has few possible offsets."""
        slack = [(last, self._sizes[axis]) for (_, last), axis in zip(self._bounds, self._moving)]
        return 0 < len(slack) <= 3 and all(last <= MAX_TRIMMED and size >= 8 * last for last, size in slack)

    def is_small_part(self) -> bool:
        view, whole = self.memory.view, self.memory.storage_spec
        if is_symbolic([whole.shape, view.shape]) or view.dtype is not whole.dtype or self._thin != view.shape:
            return False
        return whole.numel >= max(MIN_SLICED, SMALL_PART * view.numel)

    def fixed_at(self, offset: int) -> _Box:
        box = copy.copy(self)
        box.fixed_offset, box.scalar_strides = offset, ()
        box.fixed_starts = list(map(self.index_type.type, self.starts(offset) or ()))
        return box

    def _slice(self, starts: Sequence[Array]) -> _Slice:
        moved = dict(zip(self._moving, starts or self.fixed_starts))
        grid, corner, sizes = found = _Slice([], [], [])
        for axis, (limit, size, merged) in enumerate(zip(self._grid, self._sizes, self._merged)):
            # Merging axes that are padded would move every element, so those that the box fills stay apart.
            is_split = axis not in moved and is_symbolic(merged)
            grid += merged if is_split else [limit]
            sizes += merged if is_split else [size]
            corner += [moved.get(axis, self.index_type.type(0))] * (len(grid) - len(corner))
        return found

    def structure(self) -> Hashable:
        return tuple(self._axes), tuple(map(len, self._merged)), tuple(self._moving), tuple(self.fixed_starts)

    def take(self, flat: Array, *starts: Array) -> Array:
        shape = self.memory.view.shape
        if self._moving:
            grid, corner, sizes = self._slice(starts)
            flat = lax.dynamic_slice(flat.reshape(grid), corner, sizes)
        box = flat.reshape([shape[axis] for axis in self._axes]).transpose(np.argsort(self._axes).tolist())
        return broadcast(box.reshape(self._thin), shape)

    def put(self, flat: Array, value: Array, *starts: Array) -> Array:
        order = self._axes + [axis for axis in range(value.ndim) if axis not in self._axes]
        box = value if value.shape == self._thin else lax.slice(value, (0,) * value.ndim, self._thin)
        grid, corner, sizes = self._slice(starts)
        box = box.transpose(order).reshape(sizes)
        return lax.dynamic_update_slice(flat.reshape(grid), box, corner) if self._moving else box


class _Scattered(_Lowering):
    """The fallback: a gather or scatter, with an index for every element."""

    scalar_strides = (1,)

    def _positions(self, offset: Array) -> Array:
        view = self.memory.view
        steps = (
            lax.broadcasted_iota(self.index_type, view.shape, a) * jnp.asarray(as_value(s), self.index_type)
            for a, s in enumerate(view.strides)
        )
        return functools.reduce(operator.add, steps, offset)

    def take(self, flat: Array, *starts: Array) -> Array:
        return flat.at[self._positions(*starts)].get(mode="promise_in_bounds")

    def put(self, flat: Array, value: Array, *starts: Array) -> Array:
        return flat.at[self._positions(*starts)].set(value, mode="promise_in_bounds")


class _Layout(NamedTuple):
    """What a lowering reads of a spec, with SymInts among the sizes."""

    shape: tuple[Any, ...]
    strides: tuple[Any, ...]
    dtype: Any
    numel: Any
    contiguous: bool


def _at_sizes(lowering: _Lowering, sizes: Sequence[Any]) -> _Lowering:
    """Return the same lowering for the storage's shape, the view's shape and the view's strides in `sizes`."""
    memory = lowering.memory
    old, view = memory.storage_spec, memory.view
    start, middle = len(old.shape), len(old.shape) + len(view.shape)
    own, shape, strides = tuple(sizes[:start]), tuple(sizes[start:middle]), tuple(sizes[middle:])
    moved = copy.copy(memory)
    moved.storage_spec = _Layout(own, (), old.dtype, math.prod(own), old.contiguous)  # type: ignore[assignment]
    moved.view = _Layout(shape, strides, view.dtype, math.prod(shape), False)  # type: ignore[assignment]
    moved.length = _length(moved.storage_spec, moved.view)
    found = type(lowering)(moved)
    found.fixed_starts = lowering.fixed_starts
    if found.structure() != lowering.structure() or not found.exists or found.index_type != lowering.index_type:
        raise NotImplementedError("at these sizes the view is lowered in another way")
    return found


def _read(lowering: _Lowering, x: Array, *starts: Array) -> Array:
    return lowering.take(lowering.memory.flatten(x), *starts)


def _write(lowering: _Lowering, x: Array, value: Array, *starts: Array) -> Array:
    return lowering.memory.restore(lowering.put(lowering.memory.flatten(x), value, *starts))


def _write_out_of_place(lowering: _Lowering, x: Array, value: Array, *starts: Array) -> Array:
    if value.size == 1:
        return _write(lowering, x, value, *starts)
    written = out_of_place(lambda *both: lowering.put(*both, *starts), lowering.memory.flatten(x), value)
    return lowering.memory.restore(written)


def _add(lowering: _Lowering, x: Array, value: Array, *starts: Array) -> Array:
    return _write(lowering, x, _read(lowering, x, *starts) + value, *starts)


def _reader(lowering: _Lowering) -> BoundKernel:
    memory, strides = lowering.memory, lowering.scalar_strides
    view = memory.view

    def host(x: Any, *starts: int) -> Any:
        return memory.read(x, sum(map(operator.mul, starts, strides), lowering.fixed_offset))

    cost = Cost(2, 3, view.numel, view.numel if view.numel < memory.length else 0)
    result = contiguous_spec(view.shape, view.dtype, view.device)
    bound = _linear(_read, host, [memory.storage_spec], result, lowering, cost)
    if lowering.is_small_part():
        bound.adder = functools.cache(functools.partial(_writer, lowering, _add))
    return bound


def _writer(lowering: _Lowering, function: Callable[..., Array] = _write) -> BoundKernel:
    memory, strides = lowering.memory, lowering.scalar_strides

    def host(x: Any, value: Any, *starts: int, copy: bool | None = True) -> Any:
        offset = sum(map(operator.mul, starts, strides), lowering.fixed_offset)
        return memory.write(x, memory.read(x, offset) + value if function is _add else value, offset, copy)

    cost = Cost(3, 3, memory.view.numel, memory.view.numel)
    bound = _linear(function, host, [memory.storage_spec, memory.view], memory.storage_spec, lowering, cost)
    bound.host_in_place = functools.partial(host, copy=None)
    return bound


_staged_writer = functools.partial(_writer, function=_write_out_of_place)  # it may end up in a user's `jit`


def _family(function: Callable[..., Array], lowering: _Lowering) -> Family:
    def function_for(sizes: Sequence[Any]) -> Callable[..., Array]:
        return lambda *arguments: function(_at_sizes(lowering, sizes), *arguments)

    return Family(function_for, [lowering.index_type] * len(lowering.scalar_strides))


def _linear(
    function: Callable[..., Array], host: Any, inputs: list[Spec], result: Spec, lowering: _Lowering, cost: Cost
) -> BoundKernel:
    memory = lowering.memory
    storage, view = memory.storage_spec, memory.view
    kinds = storage.dtype, view.dtype, id(view.device), len(storage.shape), len(view.shape), memory.order
    key = function, lowering.structure(), lowering.index_type, kinds
    family = _families.get(key) or _families.build(key, _family, function, lowering)
    types, sizes = list(map(array_type, inputs)), storage.shape + view.shape + view.strides
    own, name = functools.partial(function, lowering), "AsStridedBackward0"
    bound = BoundKernel(own, types, family.scalar_types, result, result.device, host, cost, name, family, sizes)
    bound.linear = True
    return bound


class Window(Memory):
    """A view's layout in a storage, apart from its offset. The view must have at least one element."""

    def __init__(self, storage_spec: Spec, view: Spec) -> None:
        super().__init__(storage_spec, view)
        self._box: _Box | None = None
        self._bound_kernels: dict[tuple[Any, int | None], BoundKernel] = {}
        self._readers: dict[int, tuple[BoundKernel, Sequence[int]]] = {}  # by the latest offsets
        self._trims_edges = False

    def reader(self, offset: int) -> tuple[BoundKernel, Sequence[int]]:
        """Return the step from the storage's node to the view, and its scalars."""
        found = self._readers.get(offset)
        if found is None:
            make_room(self._readers, 2 * MAX_TRIMMED)
            found = self._readers[offset] = self._step(_reader, offset)
        return found

    def writer(self, offset: int, staged: bool = False) -> tuple[BoundKernel, Sequence[int]]:
        """Return the step from the storage's node and a value for the view to the next node, and its scalars."""
        return self._step(_staged_writer if staged else _writer, offset)

    def _step(self, build: Any, offset: int) -> tuple[BoundKernel, Sequence[int]]:
        box = self._box
        if box is None:
            box = _Box(Memory(self.storage_spec, self.view))
            self._trims_edges, self._box = box.trims_edges(), box
        starts = box.starts(offset) if box.exists else None
        offset_key = None if starts is None else offset if self._trims_edges else -1
        bound = self._bound_kernels.get((build, offset_key))
        if bound is None:
            lowering = (
                _Scattered(box.memory) if offset_key is None else box if offset_key < 0 else box.fixed_at(offset_key)
            )
            key = build, offset_key, self.storage_spec, self.view
            bound = self._bound_kernels[build, offset_key] = _steps.get(key) or _steps.build(key, build, lowering)
        return bound, (offset,) if starts is None else () if self._trims_edges else tuple(starts)


def flat_spec(storage_spec: Spec, like: Spec) -> Spec:
    """Return the spec of a whole storage seen as a row of `like`'s elements."""
    return contiguous_spec(
        (math.ceil(storage_spec.numel * storage_spec.dtype.itemsize / like.dtype.itemsize),), like.dtype, like.device
    )
