"""Joining tensors along a dimension."""

from __future__ import annotations

from collections.abc import Sequence

from jax import lax

from jtensor._core.apply import apply
from jtensor._core.arguments import as_tensors, wrap_dim
from jtensor._core.base import Tensor
from jtensor._core.declare import op
from jtensor._core.kernel import NOTHING, PROMOTE, Array, kernel
from jtensor._core.signature import mixed_devices

__all__ = ["cat", "concat", "concatenate", "stack"]


@kernel("Cat", PROMOTE, widen=False, saves=NOTHING, like_input=True)
def _cat(*arrays: Array, dim: int) -> Array:
    if (position := next((i for i, each in enumerate(arrays) if not each.ndim), None)) is not None:
        raise RuntimeError(f"zero-dimensional tensor (at position {position}) cannot be concatenated")
    # An empty vector, as from `tensor([])`, goes with any shape.
    kept = [(position, each) for position, each in enumerate(arrays) if each.shape != (0,)]
    if not kept:
        return arrays[0]
    first = kept[0][1]
    axis = wrap_dim(dim, first.ndim)
    for position, each in kept:
        if each.ndim != first.ndim:
            raise RuntimeError(f"Tensors must have same number of dimensions: got {first.ndim} and {each.ndim}")
        for other, (wanted, size) in enumerate(zip(first.shape, each.shape)):
            if other != axis and wanted != size:
                raise RuntimeError(
                    f"Sizes of tensors must match except in dimension {axis}. Expected size {wanted} but got size "
                    f"{size} for tensor number {position} in the list."
                )
    return lax.concatenate([each for _, each in kept], axis)


@op
def cat(tensors: Sequence[Tensor], dim: int = 0, *, out: Tensor | None = None) -> Tensor:
    """Join tensors end to end along an existing dimension."""
    if not as_tensors(tensors):
        raise ValueError("torch.cat(): expected a non-empty list of Tensors")
    return apply(_cat, *tensors, dim=dim)


concat = concatenate = cat


@kernel("Stack", PROMOTE, widen=False, saves=NOTHING)
def _stack(*arrays: Array, axis: int) -> Array:
    shape = arrays[0].shape
    for position, each in enumerate(arrays):
        if each.shape != shape:
            raise RuntimeError(
                f"stack expects each tensor to be equal size, but got {list(shape)} at entry 0 and {list(each.shape)} "
                f"at entry {position}"
            )
    if axis == len(shape):
        return lax.concatenate([lax.reshape(each, (*shape, 1)) for each in arrays], axis)
    return lax.reshape(lax.concatenate(arrays, axis), (*shape[:axis], len(arrays), *shape[axis:]))


@op
def stack(tensors: Sequence[Tensor], dim: int = 0, *, out: Tensor | None = None) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    if not as_tensors(tensors):
        raise RuntimeError("stack expects a non-empty TensorList")
    first = tensors[0]._spec
    for each in tensors:
        if each._spec.device is not first.device:
            raise mixed_devices(first.device, each._spec.device)
    return apply(_stack, *tensors, axis=wrap_dim(dim, len(first.shape) + 1))
