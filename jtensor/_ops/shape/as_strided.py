"""Views that address the storage directly: any strides, or another dtype."""

from __future__ import annotations

from collections.abc import Sequence

from jtensor._core.api.op import op
from jtensor._core.dispatch.arguments import as_ints, as_size
from jtensor._core.dispatch.autocast import autocast_by
from jtensor._core.dispatch.views import storage_view
from jtensor._core.storage.numpy_alias import storage_spec_of
from jtensor._core.tensor_impl import Tensor, alias
from jtensor._types import dtypes, layout
from jtensor._types.spec import Spec, strided_spec

__all__ = ["as_strided", "view_as_complex", "view_as_real"]


def checked_layout(input: Tensor, size: Sequence[int], stride: Sequence[int], offset: int) -> Spec:
    """Return the spec of a view of the tensor's storage, which must be large enough."""
    shape, strides = as_size((size,)), as_ints((stride,))
    if len(shape) != len(strides):
        raise RuntimeError("mismatch in length of strides and shape")
    if min((*strides, offset)) < 0:
        raise RuntimeError(
            f"negative strides and offsets are not supported, got strides {list(strides)} and offset {offset}"
        )
    storage_spec = storage_spec_of(input._storage)
    needed, available = (
        (offset + layout.span(shape, strides)) * input._spec.dtype.itemsize,
        storage_spec.numel * storage_spec.dtype.itemsize,
    )
    if 0 not in shape and needed > available:
        raise RuntimeError(
            f"setStorage: sizes {list(shape)}, strides {list(strides)} and storage offset {offset} requiring a storage "
            f"size of {needed} are out of bounds for storage of size {available}"
        )
    return input._spec.with_layout(shape, strides)


@op
def as_strided(input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None) -> Tensor:
    """Return a view of the storage with any shape, strides and offset."""
    offset = input._offset if storage_offset is None else as_ints((storage_offset,))[0]
    return storage_view(input, "AsStridedBackward0", checked_layout(input, size, stride, offset), offset)


def view_as_dtype(input: Tensor, dtype: dtypes.dtype) -> Tensor:
    spec, old, new = input._spec, input._spec.dtype.itemsize, dtype.itemsize
    shape, strides = spec.shape, spec.strides
    if old != new:
        if not shape or strides[-1] != 1:
            raise RuntimeError(f"to view {spec.dtype._label} as {dtype._label}, the last dimension must have stride 1")
        if any(each * old % new for each in (shape[-1], input._offset, *strides[:-1])):
            raise RuntimeError(
                f"to view {spec.dtype._label} as {dtype._label}, the last size, the offset and the other strides "
                f"must be divisible by {new // old}"
            )
        shape, strides = (*shape[:-1], shape[-1] * old // new), (*(each * old // new for each in strides[:-1]), 1)
    return alias(
        input._storage, strided_spec(shape, strides, dtype, spec.device), input._offset * old // new, input._counter
    )


@op
def view_as_real(input: Tensor) -> Tensor:
    """Return a complex tensor's memory with a last dimension for the real and imaginary parts."""
    spec = input._spec
    if not spec.dtype.is_complex:
        raise RuntimeError("view_as_real is only supported for complex tensors")
    parts = strided_spec((*spec.shape, 2), (*(2 * each for each in spec.strides), 1), spec.dtype.to_real(), spec.device)
    return storage_view(input, "ViewAsRealBackward0", parts, 2 * input._offset)


@op
def view_as_complex(input: Tensor) -> Tensor:
    """Return pairs of real numbers, along the last dimension, as complex ones in the same memory."""
    (input,) = autocast_by("cpu_float32", input)
    spec = input._spec
    if spec.dtype not in (dtypes.float32, dtypes.float64):
        raise RuntimeError(
            f"view_as_complex is only supported for float and double tensors, but got {spec.dtype._label}"
        )
    if spec.shape[-1:] != (2,) or spec.strides[-1] != 1:
        raise RuntimeError("Tensor must have a last dimension of size 2 with stride 1")
    if input._offset % 2 or any(stride % 2 for size, stride in zip(spec.shape, spec.strides[:-1]) if size != 1):
        raise RuntimeError("Tensor must have a storage offset, and strides but for the last, that are divisible by 2")
    pairs = strided_spec(
        spec.shape[:-1], tuple(each // 2 for each in spec.strides[:-1]), spec.dtype.to_complex(), spec.device
    )
    return storage_view(input, "ViewAsComplexBackward0", pairs, input._offset // 2)
