"""Writing and accumulating along one dimension at the positions that an index tensor gives."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jtensor._core.api.op import op
from jtensor._core.autograd.graph import named
from jtensor._core.autograd.recording import laid_out
from jtensor._core.dispatch.apply import apply
from jtensor._core.dispatch.arguments import Number, as_operand, fit, wrap_dim
from jtensor._core.dispatch.autocast import autocast_by
from jtensor._core.dispatch.value_checks import index_error
from jtensor._core.kernels.jax_utils import convert, divide, only_where
from jtensor._core.kernels.kernel import Array, Kernel, kernel
from jtensor._core.tensor_impl import Tensor
from jtensor._ops.indexing.advanced import overwrite, replaced
from jtensor._ops.indexing.gather import (
    as_starts,
    check_elementwise_index,
    check_flat_index,
    check_positions,
    check_slice_index,
    corner,
    other_axes,
)
from jtensor._types import dtypes

__all__ = ["index_add", "index_copy", "index_fill", "index_reduce", "put", "scatter", "scatter_add", "scatter_reduce"]

DimensionNumbers = lax.ScatterDimensionNumbers


def _added(x: Array, starts: Array, values: Array, dnums: DimensionNumbers) -> Array:
    return (lax.scatter_max if x.dtype == bool else lax.scatter_add)(x, starts, values, dnums, mode="drop")


@functools.partial(jax.custom_jvp, nondiff_argnums=(3,))
def _multiplied(x: Array, starts: Array, values: Array, dnums: DimensionNumbers) -> Array:
    return (lax.scatter_min if x.dtype == bool else lax.scatter_mul)(x, starts, values, dnums, mode="drop")


@_multiplied.defjvp
def _(dnums: DimensionNumbers, operands: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
    # JAX has no derivative for repeated positions. A factor's is the product of the others, found by division unless
    # it is zero; with two zeros at a position there is none.
    (x, starts, values), nothing = operands, lax.full_like(operands[0], 0)
    is_zero = values == 0
    factors = lax.select(is_zero, lax.full_like(values, 1), values)
    zeros = _added(nothing, starts, convert(is_zero, x.dtype), dnums)
    of_zero = _added(nothing, starts, only_where(is_zero, tangents[2]), dnums)
    of_others = _added(nothing, starts, tangents[2] / factors, dnums)
    change = only_where(zeros == 0, of_others) + only_where(zeros == 1, of_zero)
    tangent = tangents[0] * _multiplied(nothing + 1, starts, values, dnums)
    return _multiplied(x, starts, values, dnums), tangent + change * _multiplied(x, starts, factors, dnums)


def _neutral(how: str, dtype: Any) -> Any:
    if how not in ("amax", "amin"):
        return how == "prod"
    if dtype == jnp.bool_:
        return how == "amin"
    low, high = (
        (-math.inf, math.inf) if jnp.issubdtype(dtype, jnp.floating) else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    return low if how == "amax" else high


def _combined(
    x: Array, starts: Array, values: Array, dnums: DimensionNumbers, how: str | None, include_self: bool
) -> Array:
    if how is None:
        return overwrite(x, starts, values, dnums)
    if not include_self:
        x = overwrite(x, starts, lax.full_like(values, _neutral(how, x.dtype)), dnums)
    if how == "prod":
        return _multiplied(x, starts, values, dnums)
    if how in ("amax", "amin"):
        return (lax.scatter_max if how == "amax" else lax.scatter_min)(x, starts, values, dnums, mode="drop")
    total = _added(x, starts, values, dnums)
    if how == "sum":
        return total
    counts = _added(jnp.full(x.shape, include_self, jnp.int32), starts, jnp.ones(values.shape, jnp.int32), dnums)
    counts = convert(jnp.maximum(counts, 1), x.dtype)
    return divide(total, counts) if jnp.issubdtype(x.dtype, jnp.inexact) else total // counts


def _at_elements(x: Array, index: Array, source: Array, *, axis: int, how: str | None, include_self: bool) -> Array:
    if not index.size:
        return x
    if index.ndim == 1 < x.ndim:  # from `unexpanded`
        shape = (*x.shape[:axis], index.size, *x.shape[axis + 1 :])
        slices = corner(source, shape) if source.ndim else lax.broadcast(source, shape)
        return _at_slices(x, index, slices, None, axis=axis, how=how, include_self=include_self)
    shape, x, index = x.shape, x if x.ndim else x.reshape(1), index if index.ndim else index.reshape(1)
    values = corner(source, index.shape) if source.ndim else lax.broadcast(source, index.shape)
    others, part = other_axes(x.ndim, axis), corner(x, index.shape, axis)
    dnums = DimensionNumbers((), (axis,), (axis,), others, others)
    part = _combined(part, as_starts(index, x.shape[axis]), values, dnums, how, include_self)
    return lax.reshape(part if part.shape == x.shape else lax.dynamic_update_slice(x, part, (0,) * x.ndim), shape)


_SCATTER, _SCATTER_VALUE, _SCATTER_ADD, _SCATTER_REDUCE = (
    Kernel(_at_elements, name, keep=(1,), widen=name in ("ScatterAdd", "ScatterReduce"))
    for name in ("Scatter", "ScatterBackward1", "ScatterAdd", "ScatterReduce")
)


def _check_same_dtype(input: Tensor, source: Tensor, name: str) -> None:
    if input._spec.dtype is not source._spec.dtype:
        raise RuntimeError(
            f"{name}(): Expected self.dtype to be equal to src.dtype, but got {input._spec.dtype._label} and "
            f"{source._spec.dtype._label}"
        )


def _scattered(
    scatterer: Kernel, input: Tensor, dim: int, index: Tensor, source: Any, how: str | None, include_self: bool = True
) -> Tensor:
    axis = wrap_dim(dim, len(input._spec.shape))
    if isinstance(source, Tensor):
        _check_same_dtype(input, source, "scatter")
        given, wanted = source._spec.shape or (1,), index._spec.shape or (1,)
        if index._spec.numel and (len(given) != len(wanted) or any(map(operator.gt, wanted, given))):
            raise RuntimeError(
                f"Expected index {list(wanted)} to have as many dimensions as src {list(given)}, and to be no larger"
            )
    index = check_elementwise_index(input, axis, index, "scatter")
    return apply(scatterer, input, index, source, axis=axis, how=how, include_self=include_self)


@op
def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor | Number | None = None,
    *,
    value: Number | None = None,
    reduce: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Write `src`, or one value, to the positions that `gather` would read; `reduce` may be "add" or "multiply".

    Args:
        dim: the dimension that `index` addresses.
        index: for each element of `src`, its position along `dim`.
        src: the values to write, or else one number as `value`.
        reduce: "add" or "multiply" combines them with what is there.

    Example:
        >>> torch.zeros(4).scatter_(0, torch.tensor([1, 3]), 5.0)
        tensor([0., 5., 0., 5.])
    """
    if reduce not in (None, "add", "multiply"):
        raise RuntimeError("reduce argument must be either add or multiply.")
    how = reduce and ("sum" if reduce == "add" else "prod")
    if isinstance(src, Tensor):
        return _scattered(_SCATTER, input, dim, index, src, how)
    return _scattered(_SCATTER_VALUE, input, dim, index, fit(value if src is None else src, input._spec.dtype), how)


@op
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Add `src` at the positions that `gather` would read."""
    input, src = autocast_by("widest", input, src)
    return _scattered(_SCATTER_ADD, input, dim, index, as_operand(src), "sum")


def _reduction_named(reduce: str, allowed: Sequence[str]) -> str:
    how = {"max": "amax", "min": "amin"}.get(reduce, reduce)
    if how not in allowed:
        raise RuntimeError(f"reduce argument must be one of {', '.join(allowed)}, but got {reduce}")
    return how


@op
def scatter_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    out: Tensor | None = None,
) -> Tensor:
    """Combine `src` into the positions that `gather` would read, by "sum", "prod", "mean", "amax" or "amin"."""
    how = _reduction_named(reduce, ("sum", "prod", "mean", "amax", "amin"))
    return _scattered(_SCATTER_REDUCE, input, dim, index, as_operand(src), how, include_self)


def _at_slices(
    x: Array, index: Array, source: Array, alpha: Array | None, *, axis: int, how: str | None, include_self: bool
) -> Array:
    if not index.size or not x.size:
        return x
    shape, x, index = x.shape, x if x.ndim else x.reshape(1), lax.reshape(index, (index.size,))
    if alpha is not None:
        source = source & alpha if x.dtype == bool else source * alpha
    values = lax.reshape(source, (*x.shape[:axis], index.size, *x.shape[axis + 1 :]))
    starts = as_starts(index, x.shape[axis])
    dnums = DimensionNumbers(other_axes(x.ndim, axis), (axis,), (axis,))
    return lax.reshape(_combined(x, starts, values, dnums, how, include_self), shape)


_INDEX_ADD, _INDEX_REDUCE, _INDEX_COPY = (
    Kernel(_at_slices, name, keep=(1,), widen=name != "IndexCopy") for name in ("IndexAdd", "IndexReduce", "IndexCopy")
)


def _checked_slices(input: Tensor, dim: int, index: Tensor, source: Tensor, name: str) -> tuple[int, Tensor]:
    """Check that `source` has a slice for each index. Return the axis, and the checked index."""
    axis = wrap_dim(dim, len(input._spec.shape))
    check_slice_index(index, name)
    _check_same_dtype(input, source, name)
    own, given = input._spec.shape or (1,), source._spec.shape or (1,)
    if given != (*own[:axis], index._spec.numel, *own[axis + 1 :]):
        only_count = len(given) != len(own) or given[axis] != index._spec.numel
        raise (IndexError if only_count and name == "index_copy" else RuntimeError)(
            f"{name}(): source {list(source.shape)} must have the shape of self {list(input.shape)}, but for the "
            f"number of indices ({index._spec.numel}) at dimension {axis}"
        )
    return axis, check_positions(input, axis, index, index_error(index))


@op
def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Number = 1, out: Tensor | None = None
) -> Tensor:
    """Add the slices of `alpha * source` at these positions along `dim`."""
    axis, index = _checked_slices(input, dim, index, source, "index_add")
    scale = None if type(alpha) is int and alpha == 1 else fit(alpha, input._spec.dtype)
    return apply(_INDEX_ADD, input, index, source, scale, axis=axis, how="sum", include_self=True)


@op
def index_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    out: Tensor | None = None,
) -> Tensor:
    """Combine the slices of `source` into these positions along `dim`, by "prod", "mean", "amax" or "amin"."""
    how = _reduction_named(reduce, ("prod", "mean", "amax", "amin"))
    axis, index = _checked_slices(input, dim, index, source, "index_reduce")
    return apply(_INDEX_REDUCE, input, index, source, None, axis=axis, how=how, include_self=include_self)


@op
def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Write the slices of `source` at these positions along `dim`."""
    input, source = autocast_by("widest", input, source)
    axis, index = _checked_slices(input, dim, index, source, "index_copy")
    return apply(_INDEX_COPY, input, index, source, None, axis=axis, how=None, include_self=True)


@kernel("IndexFill", keep=(1,), widen=False, like_input=True)
def _filled_slices(x: Array, index: Array, value: Array, *, axis: int) -> Array:
    if not x.size:
        return x
    chosen = jnp.zeros(x.shape[axis] if x.ndim else 1, bool).at[index.reshape(-1)].set(True)
    mask = lax.broadcast_in_dim(chosen, x.shape, (axis,)) if x.ndim else chosen[0]
    return lax.select(mask, lax.broadcast(value, x.shape), x)


@op
def index_fill(input: Tensor, dim: int, index: Tensor, value: Tensor | Number) -> Tensor:
    """Write one value throughout the slices at these positions along `dim`."""
    axis, spec = wrap_dim(dim, len(input._spec.shape)), input._spec
    if index._spec.dtype is not dtypes.int64:
        raise IndexError("index_fill_(): Expected dtype int64 for index.")
    if index.dim() > 1 or (isinstance(value, Tensor) and value.dim()):
        raise RuntimeError("index_fill_ takes a vector or scalar as index, and a 0-dimensional value")
    index = check_positions(input, axis, index, IndexError, negative=True)
    filling = value.to(spec.dtype) if isinstance(value, Tensor) else fit(value, spec.dtype)
    return named(
        apply(_filled_slices, input, index, filling, axis=axis), f"IndexFillBackward{isinstance(value, Tensor):d}"
    )


@op
def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """Write, or add, `source` at these positions of the flattened tensor."""
    index = check_flat_index(input, index, "put_")
    if index._spec.numel != source._spec.numel:
        raise IndexError(
            f"put_(): Expected source and index to have the same number of elements, but got {source._spec.numel} "
            f"and {index._spec.numel}"
        )
    written = replaced(input.reshape(-1), [(0, index.reshape(-1))], source.reshape(-1), accumulate)
    return named(laid_out(written.view(input._spec.shape), input._spec.packed.strides), "PutBackward0")
