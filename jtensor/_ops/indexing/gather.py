"""Reading along one dimension at the positions that an index tensor gives."""

from __future__ import annotations

import jax.numpy as jnp
from jax import lax

from jtensor._core.api.op import op, op_with_exact_out
from jtensor._core.autograd.graph import named
from jtensor._core.dispatch.apply import apply
from jtensor._core.dispatch.arguments import wrap_dim
from jtensor._core.dispatch.dual_level import off_tape
from jtensor._core.dispatch.value_checks import index_error, require_range
from jtensor._core.kernels.jax_utils import convert, with_jvps
from jtensor._core.kernels.kernel import AS_GIVEN, Array, Kernel, kernel
from jtensor._core.tensor_impl import Tensor
from jtensor._engine.tracing.symint import is_symbolic
from jtensor._ops.indexing.advanced import take_at
from jtensor._ops.sparse.gradients import takes_sparse_gradient, with_sparse_gradient
from jtensor._types import dtypes, layout
from jtensor._types.layout import Shape

__all__ = ["gather", "index_select", "take", "take_along_dim"]


def other_axes(rank: int, axis: int) -> Shape:
    return (*range(axis), *range(axis + 1, rank))


def as_starts(index: Array, size: int) -> Array:
    """Return indices as XLA's gather and scatter take them."""
    return lax.reshape(convert(index, jnp.int32 if size < 2**31 else jnp.int64), (*index.shape, 1))


def corner(x: Array, shape: Shape, whole_axis: int | None = None) -> Array:
    """Return the leading part of an array that has this shape, except along one axis."""
    limits = tuple(x.shape[axis] if axis == whole_axis else size for axis, size in enumerate(shape))
    return x if limits == x.shape else lax.slice(x, (0,) * x.ndim, limits)


def gather_along(x: Array, index: Array, axis: int) -> Array:
    """Return `x[..., index[i, j, k], ...]` for every position. The caller checks that the indices are in range."""
    if not index.size or not x.size:
        return jnp.zeros(index.shape, x.dtype)
    if not index.ndim or not x.ndim:
        return lax.reshape(gather_along(x.reshape(-1), index.reshape(-1), 0), index.shape)
    others = other_axes(x.ndim, axis)
    dimension_numbers = lax.GatherDimensionNumbers((), (axis,), (axis,), others, others)
    starts = as_starts(index, x.shape[axis])
    return lax.gather(corner(x, index.shape, axis), starts, dimension_numbers, (1,) * x.ndim, mode="fill")


@kernel("Gather", AS_GIVEN)
def _gather(x: Array, index: Array, *, axis: int, keepdim: bool = True) -> Array:
    def gathered(x: Array, index: Array) -> Array:
        if keepdim and index.ndim == 1 < x.ndim and index.size:  # from `unexpanded`
            return take_at(x, [index], (axis,), from_end=False)
        if keepdim or not x.ndim:
            return gather_along(x, index, axis)
        return lax.squeeze(gather_along(x, lax.expand_dims(index, (axis,)), axis), (axis,))

    def summed_wide(tangent: Array, result: Array, x: Array, index: Array) -> Array:
        """In half precision, the gradient of a position that is read often would stop growing."""
        return lax.convert_element_type(gathered(lax.convert_element_type(tangent, jnp.float32), index), x.dtype)

    is_half = dtypes.from_numpy(x.dtype) in dtypes.HALF_DTYPES
    return (with_jvps(summed_wide)(gathered) if is_half else gathered)(x, index)


def picked(input: Tensor, positions: Tensor, axis: int, name: str, keepdim: bool = True) -> Tensor:
    """Return the values at positions that an op has found. As in PyTorch, backward needs only the positions."""
    return named(apply(_gather, input, positions, axis=axis, keepdim=keepdim), name)


def length_of(input: Tensor, axis: int) -> int:
    """Return the size of a dimension, taking a 0-d tensor as a row of one."""
    return (input._spec.shape or (1,))[axis]


def check_index_type(index: Tensor, name: str, error: type[Exception] = RuntimeError) -> None:
    if index._spec.dtype is not dtypes.int64 and index._spec.dtype is not dtypes.int32:
        raise error(f"{name}(): Expected dtype int32/int64 for index, but got {index._spec.dtype._label}")


def check_positions(input: Tensor, axis: int, index: Tensor, error: type[Exception], negative: bool = False) -> Tensor:
    size = length_of(input, axis)
    return require_range(
        index,
        -size if negative else 0,
        size,
        lambda value: error(f"index {value} is out of bounds for dimension {axis} with size {size}"),
    )


def unexpanded(input: Tensor, axis: int, index: Tensor) -> Tensor:
    """Return the vector that an index repeats, if it addresses whole slices, which are far quicker to move."""
    spec, shape = index._spec, input._spec.shape
    if spec.contiguous or len(shape) < 2 or is_symbolic([shape, spec.shape, spec.strides]):
        return index
    others = other_axes(len(shape), axis)
    if any(spec.shape[each] != shape[each] or (spec.strides[each] and shape[each] > 1) for each in others):
        return index
    return index[*(0 if each in others else slice(None) for each in range(len(shape)))]


def check_elementwise_index(input: Tensor, axis: int, index: Tensor, name: str, by_slices: bool = True) -> Tensor:
    """Check an index that has one position for each element read or written. Return it, `unexpanded` if allowed."""
    if not index._spec.numel:
        return index
    check_index_type(index, name)
    own, wanted = input._spec.shape or (1,), index._spec.shape or (1,)
    if len(own) != len(wanted):
        raise RuntimeError("Index tensor must have the same number of dimensions as input tensor")
    for other in other_axes(len(own), axis):
        if wanted[other] > own[other]:
            raise RuntimeError(
                f"Size does not match at dimension {other} expected index {list(wanted)} to be no larger than self "
                f"{list(own)} apart from dimension {axis}"
            )
    return check_positions(input, axis, unexpanded(input, axis, index) if by_slices else index, RuntimeError)


@op_with_exact_out
def gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False, out: Tensor | None = None) -> Tensor:
    """Return, for each element of `index`, the input's element at the same coordinates but that index along `dim`.

    Args:
        dim: the dimension that `index` addresses.
        index: for each element of the result, its position along `dim` in the input.

    Example:
        >>> torch.tensor([[1, 2], [3, 4]]).gather(1, torch.tensor([[1], [0]]))
        tensor([[2],
                [3]])
    """
    axis = wrap_dim(dim, len(input._spec.shape))
    index = check_elementwise_index(input, axis, index, "gather", by_slices=not sparse_grad)
    if sparse_grad and input.dim() and input.dim() == index.dim() and takes_sparse_gradient(input):
        coordinates = index.new_ones(index.shape).nonzero(as_tuple=True)
        found = apply(_gather, off_tape(input), index, axis=axis)
        return with_sparse_gradient(
            found, input, [*coordinates[:axis], index, *coordinates[axis + 1 :]], None, "GatherBackward0"
        )
    return apply(_gather, input, index, axis=axis)


@kernel("IndexSelect", AS_GIVEN)
def _index_select(x: Array, index: Array, *, axis: int) -> Array:
    if not x.ndim:
        if index.size != 1:
            raise RuntimeError(f"index_select(): Index to scalar can have only 1 value, got {index.size} value(s)")
        return x
    return take_at(x, [lax.reshape(index, (index.size,))], (axis,), from_end=False)


def check_slice_index(index: Tensor, name: str) -> None:
    """Check an index that has one position for each slice read or written."""
    if len(index._spec.shape) > 1:
        raise IndexError(f"{name}(): Index is supposed to be a vector, but has shape {list(index.shape)}")
    check_index_type(index, name)


@op
def index_select(input: Tensor, dim: int, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the slices at these positions along `dim`."""
    axis = wrap_dim(dim, len(input._spec.shape))
    check_slice_index(index, "index_select")
    index = check_positions(input, axis, index, RuntimeError if axis or not input._spec.numel else index_error(index))
    return apply(_index_select, input, index, axis=axis)


def check_flat_index(input: Tensor, index: Tensor, name: str) -> Tensor:
    if index._spec.dtype is not dtypes.int64:
        raise RuntimeError(f"{name}(): Expected a long tensor for index, but got {index._spec.dtype._label}")
    size = input._spec.numel
    return require_range(
        index,
        -size,
        size,
        lambda value: IndexError(f"out of range: tried to access index {value} on a tensor of {size} elements."),
    )


_TAKE = Kernel(lambda x, index: take_at(lax.reshape(x, (x.size,)), [index], (0,)), "Take", AS_GIVEN)


@op
def take(input: Tensor, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the elements at these positions of the flattened tensor, in the shape of `index`."""
    index = check_flat_index(input, index, "take")
    return apply(_TAKE, input, index)


@op
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None, *, out: Tensor | None = None) -> Tensor:
    """Like `gather`, with the other dimensions broadcast; without `dim`, both tensors are flattened."""
    if dim is None:
        return gather(input.reshape(-1), 0, indices.reshape(-1))
    if input.dim() != indices.dim():
        raise RuntimeError(
            f"torch.take_along_dim(): input and indices should have the same number of dimensions, but got "
            f"{input.dim()} and {indices.dim()}"
        )
    if indices._spec.dtype is not dtypes.int64:
        raise RuntimeError(f"torch.take_along_dim(): dtype of indices should be Long but got {indices.dtype._label}")
    axis = wrap_dim(dim, input.dim())
    if input.dim():
        shape = layout.broadcast_shapes((*each.shape[:axis], 1, *each.shape[axis + 1 :]) for each in (input, indices))
        input, indices = (each.expand(*shape[:axis], -1, *shape[axis + 1 :]) for each in (input, indices))
    return gather(input, axis, indices.where(indices >= 0, indices + length_of(input, axis)))
