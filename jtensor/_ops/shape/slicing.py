"""Views of part of a tensor: rows, ranges, pieces, diagonals and windows."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from jtensor._core.api.op import op
from jtensor._core.autograd.graph import Edge, Joining, RuleGradFn, grad_fn_class
from jtensor._core.autograd.recording import edge_of
from jtensor._core.dispatch import views
from jtensor._core.dispatch.arguments import as_ints, wrap_dim
from jtensor._core.dispatch.dual_level import off_tape
from jtensor._core.tensor_impl import Tensor, VersionCounter
from jtensor._core.thread_state import local
from jtensor._engine.platform import memory
from jtensor._ops.shape.cat_stack import cat, stack
from jtensor._ops.shape.views import Placed
from jtensor._types import dtypes
from jtensor._types.layout import Shape
from jtensor._types.size import as_index

__all__ = [
    "__iter__", "chunk", "diagonal", "dsplit", "hsplit", "narrow", "select", "split", "split_method",
    "split_with_sizes", "tensor_split", "unbind", "unfold", "unsafe_chunk", "unsafe_split", "unsafe_split_with_sizes",
    "vsplit",
]  # fmt: skip

_VIEW_BYTES = 128  # the least that a tensor object takes


def _axis_of(input: Tensor, dim: int, name: str, error: type[Exception] = RuntimeError) -> int:
    if not input._spec.shape:
        raise error(f"{name}() cannot be applied to a 0-dim tensor.")
    return wrap_dim(dim, len(input._spec.shape))


def _check_count(count: int) -> None:
    """Refuse more views than memory can hold, before a loop starts to make them."""
    if count * _VIEW_BYTES > memory.host_memory():
        raise RuntimeError(f"can't allocate memory: the result would be {count} tensors")


def _selected(shape: Shape, strides: Shape, axis: int, index: int) -> Placed:
    return shape[:axis] + shape[axis + 1 :], strides[:axis] + strides[axis + 1 :], index * strides[axis]


@op
def select(input: Tensor, dim: int, index: int) -> Tensor:
    """Return the slice at one position along `dim`, without that dimension."""
    axis, index = _axis_of(input, dim, "select", IndexError), as_index(index)
    size = input._spec.shape[axis]
    if not -size <= index < size:
        raise IndexError(
            f"select(): index {index} out of range for tensor of size {list(input.shape)} at dimension {axis}"
        )
    return views.view(input, "SelectBackward0", _selected, axis, index + size if index < 0 else index)


def _narrowed(shape: Shape, strides: Shape, axis: int, start: int, length: int) -> Placed:
    return (*shape[:axis], length, *shape[axis + 1 :]), strides, start * strides[axis]


@op
def narrow(input: Tensor, dim: int, start: int | Tensor, length: int) -> Tensor:
    """Return `length` positions along `dim`, from `start` on."""
    axis = _axis_of(input, dim, "narrow")
    if isinstance(start, Tensor) and (start._spec.shape or start._spec.dtype not in dtypes.INTEGERS):
        raise RuntimeError("start must be an 0-dim integral Tensor.")
    size, start, length = input._spec.shape[axis], as_index(start), as_index(length)
    if length < 0:
        raise RuntimeError("narrow(): length must be non-negative.")
    if not -size <= start <= size:
        raise IndexError(f"start out of range (expected to be in range of [{-size}, {size}], but got {start})")
    start += size * (start < 0)
    if start + length > size:
        raise RuntimeError(f"start ({start}) + length ({length}) exceeds dimension size ({size}).")
    return views.view(input, "SliceBackward0", _narrowed, axis, start, length)


def _pieces(
    input: Tensor, placed: Sequence[Placed], name: str, join: Callable[..., Tensor], axis: int
) -> tuple[Tensor, ...]:
    """Return views that together cover `input`. They share one `grad_fn`, whose backward joins their gradients."""
    spec, offset = input._spec, input._offset
    pieces = [
        views.bare_view(input, spec.with_layout(shape, strides), offset + moved) for shape, strides, moved in placed
    ]
    for piece in pieces:
        views.restrict(piece, views.ONE_OF_SEVERAL)
    if any([views.wants_edge(piece, input) for piece in pieces]):  # noqa: C419 (it marks each piece)
        specs = tuple([piece._spec for piece in pieces])
        grad_fn = grad_fn_class(RuleGradFn, name)([edge_of(input)], specs, Joining(join, axis, specs))
        for index, piece in enumerate(pieces):
            piece._edge = Edge(grad_fn, index)
    return tuple(pieces)


@op
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Return all the slices along `dim`."""
    spec, axis = input._spec, _axis_of(input, dim, "unbind", IndexError)
    _check_count(spec.shape[axis])
    shape, strides, step = _selected(spec.shape, spec.strides, axis, 1)
    return _pieces(input, [(shape, strides, i * step) for i in range(spec.shape[axis])], "UnbindBackward0", stack, axis)


def __iter__(input: Tensor) -> Iterator[Tensor]:
    if not input._spec.shape:
        raise TypeError("iteration over a 0-d tensor")
    return iter(unbind(input))


def _in_lengths(input: Tensor, axis: int, lengths: Sequence[int], name: str) -> tuple[Tensor, ...]:
    spec, starts = input._spec, itertools.accumulate(lengths, initial=0)
    placed = [_narrowed(spec.shape, spec.strides, axis, start, length) for start, length in zip(starts, lengths)]
    return _pieces(input, placed, name, cat, axis)


@op
def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Return consecutive pieces of these lengths."""
    axis, lengths = _axis_of(input, dim, "split"), as_ints((list(split_sizes),))
    if min(lengths, default=0) < 0 or sum(lengths) != input._spec.shape[axis]:
        raise RuntimeError(
            f"split_with_sizes expects non-negative split_sizes that sum exactly to {input._spec.shape[axis]} (input "
            f"tensor's size at dimension {dim}), but got split_sizes={list(lengths)}"
        )
    return _in_lengths(input, axis, lengths, "SplitWithSizesBackward0")


@op
def split(tensor: Tensor, split_size_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Return pieces of one length, the last perhaps shorter, or of the lengths listed."""
    if isinstance(split_size_or_sections, (tuple, list)):
        return split_with_sizes(tensor, split_size_or_sections, dim)
    axis, length = _axis_of(tensor, dim, "split"), operator.index(split_size_or_sections)
    size = tensor._spec.shape[axis]
    if length < 0 or (size and not length):
        raise RuntimeError(f"split_size must be positive, but got split_size={length} for a dimension of size {size}")
    _check_count(size and size // length)
    lengths = [min(length, size - start) for start in range(0, size, length)] if size else [0]
    return _in_lengths(tensor, axis, lengths, "SplitBackward0")


def split_method(input: Tensor, split_size: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Return pieces of one length, the last perhaps shorter, or of the lengths listed.

    Args:
        split_size: the length of each part, of which the last may be shorter; or a list of lengths.
        dim: the dimension to cut.

    Example:
        >>> torch.arange(5).split(2)
        (tensor([0, 1]), tensor([2, 3]), tensor([4]))
    """
    return split(input, split_size, dim)


@op
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Return at most `chunks` pieces of one length, the last perhaps shorter."""
    size = input._spec.shape[_axis_of(input, dim, "chunk")]
    if chunks <= 0:
        raise RuntimeError(f"chunk expects `chunks` to be greater than 0, got: {chunks}")
    _check_count(0 if size else chunks)
    return split(input, -(-size // chunks) if size else [0] * chunks, dim)


@op
def tensor_split(
    input: Tensor, indices_or_sections: Any = None, dim: int = 0, *, sections: int | None = None, indices: Any = None
) -> tuple[Tensor, ...]:
    """Return that many pieces of nearly equal length, or the pieces between these positions."""
    axis = _axis_of(input, dim, "tensor_split")
    size = input._spec.shape[axis]
    given = next((each for each in (indices_or_sections, sections, indices) if each is not None), None)
    if given is None:
        raise TypeError("tensor_split() takes a number of sections or a list of indices")
    if isinstance(given, Tensor):
        if given._spec.dtype is not dtypes.int64 or given.dim() > 1:
            raise RuntimeError(
                "tensor_split expected its indices or sections as a long tensor of at most one dimension"
            )
        given = given.tolist()
    if not isinstance(given, (tuple, list)):
        if given <= 0:
            raise RuntimeError(f"number of sections must be larger than 0, got {given}")
        _check_count(given)
        given = [index * (size // given) + min(index, size % given) for index in range(1, given)]
    ranges = [range(size)[start:stop] for start, stop in itertools.pairwise([0, *as_ints((given,)), size])]
    return tuple([views.view(input, "SliceBackward0", _narrowed, axis, each.start, len(each)) for each in ranges])


def _diagonal(shape: Shape, strides: Shape, offset: int, first: int, second: int) -> Placed:
    row, column = max(-offset, 0), max(offset, 0)
    length = max(min(shape[first] - row, shape[second] - column), 0)
    others = [axis for axis in range(len(shape)) if axis not in (first, second)]
    return (
        (*(shape[axis] for axis in others), length),
        (*(strides[axis] for axis in others), strides[first] + strides[second]),
        row * strides[first] + column * strides[second] if length else 0,
    )


@op
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """Return a view of a diagonal of two dimensions, as the last dimension."""
    first, second = wrap_dim(dim1, input.dim()), wrap_dim(dim2, input.dim())
    if first == second:
        raise RuntimeError(f"diagonal dimensions cannot be identical {dim1}, {dim2}")
    return views.view(input, "DiagonalBackward0", _diagonal, operator.index(offset), first, second)


@op
def linalg_diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Return a view of a diagonal, by default of the last two dimensions."""
    return diagonal(A, offset, dim1, dim2)


def _windows(shape: Shape, strides: Shape, axis: int, size: int, step: int) -> Placed:
    if not shape:
        return (size,), (1,), 0
    count = (shape[axis] - size) // step + 1
    return (
        (*shape[:axis], count, *shape[axis + 1 :], size),
        (*strides[:axis], strides[axis] * step, *strides[axis + 1 :], strides[axis]),
        0,
    )


@op
def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """Return a view of all windows of `size` along a dimension, `step` apart, with a new last dimension."""
    axis = wrap_dim(dimension, input.dim())
    limit = (input._spec.shape or (1,))[axis]
    if not 0 <= size <= limit:
        raise RuntimeError(f"maximum size for tensor at dimension {axis} is {limit} but size is {size}")
    if step <= 0:
        raise RuntimeError(f"step is {step} but must be > 0")
    return views.view(input, "UnfoldBackward0", _windows, axis, *as_ints((size, step)))


def _evenly(input: Tensor, given: Any, axis: int, rank: int, name: str) -> tuple[Tensor, ...]:
    if input.dim() < rank:
        raise RuntimeError(f"torch.{name} requires a tensor with at least {rank} dimensions, but got {input.dim()}")
    if given is None:
        raise TypeError(f"{name}() takes a number of sections or a list of indices")
    if not isinstance(given, (tuple, list)) and (not operator.index(given) or input.size(axis) % given):
        raise RuntimeError(f"torch.{name}: a dimension of size {input.size(axis)} is not divisible by {given}")
    return tensor_split(input, given, axis)


@op
def hsplit(input: Tensor, sections: Any = None, *, indices: Any = None) -> tuple[Tensor, ...]:
    """Cut the second dimension, or a vector, into equal pieces or at these positions."""
    return _evenly(input, sections if indices is None else indices, int(input.dim() > 1), 1, "hsplit")


@op
def vsplit(input: Tensor, sections: Any = None, *, indices: Any = None) -> tuple[Tensor, ...]:
    """Cut the first dimension into equal pieces or at these positions."""
    return _evenly(input, sections if indices is None else indices, 0, 2, "vsplit")


@op
def dsplit(input: Tensor, sections: Any = None, *, indices: Any = None) -> tuple[Tensor, ...]:
    """Cut the third dimension into equal pieces or at these positions."""
    return _evenly(input, sections if indices is None else indices, 2, 3, "dsplit")


def _unguarded(pieces: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    for piece in pieces:
        guarded = off_tape(piece)
        piece._view_info, piece._counter = None, VersionCounter.starting_at(0)
        for level in local.state.levels:
            level.share_tangent(piece, guarded)
    return pieces


@op
def unsafe_split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Like `split_with_sizes`, giving pieces that autograd does not know to be views."""
    return _unguarded(split_with_sizes(input, split_sizes, dim))


@op
def unsafe_split(input: Tensor, split_size: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Like `split`, giving pieces that autograd does not know to be views."""
    return _unguarded(split(input, split_size, dim))


@op
def unsafe_chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Like `chunk`, giving pieces that autograd does not know to be views."""
    return _unguarded(chunk(input, chunks, dim))
