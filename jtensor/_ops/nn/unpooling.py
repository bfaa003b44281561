"""Putting pooled maxima back where they came from."""

from __future__ import annotations

import math
from collections.abc import Sequence

from jtensor._core.api.op import op
from jtensor._core.autograd.graph import named
from jtensor._core.dispatch.arguments import Sizes
from jtensor._core.dispatch.autocast import autocast_by
from jtensor._core.kernels.result_layouts import looks_channels_last
from jtensor._core.tensor_impl import Tensor
from jtensor._ops.nn.windows import per_axis, stride_of
from jtensor._types import dtypes, formats


def _unpooled(
    rank: int,
    input: Tensor,
    indices: Tensor,
    size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    wanted: Sequence[int] | None,
) -> Tensor:
    size, shape = per_axis(size, rank, "kernel_size"), input._spec.shape
    stride, padding = stride_of(stride, size), per_axis(padding, rank, "padding")
    plane = tuple(
        (steps - 1) * step + each - 2 * cut for steps, step, each, cut in zip(shape[-rank:], stride, size, padding)
    )
    if wanted is not None:
        if len(wanted) not in (rank, rank + 2):
            raise ValueError(f"output_size should have {rank} or {rank + 2} elements, but it has {len(wanted)}")
        if any(abs(given - usual) >= step for given, usual, step in zip(wanted[-rank:], plane, stride)):
            raise ValueError(f"invalid output_size {tuple(wanted)}: it must be within a stride of {plane}")
        plane = tuple(wanted[-rank:])
    if len(shape) not in (rank + 1, rank + 2) or 0 in shape[1:] or indices._spec.shape != shape:
        raise RuntimeError(
            f"max_unpool{rank}d expects a non-empty {rank + 1}D or {rank + 2}D input and indices of its shape, "
            f"but got {list(shape)} and {list(indices.shape)}"
        )
    if indices._spec.dtype is not dtypes.int64:
        raise RuntimeError(f"elements in indices should be type int64 but got: {indices._spec.dtype._label}")
    if min(plane) < 0:
        raise ValueError(f"max_unpool{rank}d: the output size must not be negative, but is {plane}")
    (input,) = autocast_by("cpu_float32", input)
    flat = input.new_zeros((*shape[:-rank], math.prod(plane))).scatter(-1, indices.flatten(-rank), input.flatten(-rank))
    is_last = rank == 2 and looks_channels_last(shape, input._spec.strides)
    result = flat.unflatten(-1, plane).clone(memory_format=formats.channels_last if is_last else None)
    return named(result, f"MaxUnpool{rank}DBackward0" if rank > 1 else "SqueezeBackward1")


@op
def max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Return a sequence of zeros with each element of `input` at its index."""
    return _unpooled(1, input, indices, kernel_size, stride, padding, output_size)


@op
def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Return an image of zeros with each element of `input` at its index."""
    return _unpooled(2, input, indices, kernel_size, stride, padding, output_size)


@op
def max_unpool3d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Return a volume of zeros with each element of `input` at its index."""
    return _unpooled(3, input, indices, kernel_size, stride, padding, output_size)
