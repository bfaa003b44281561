"""Taking the maximum of each window. As in PyTorch, the first of equal maxima gets the gradient."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, overload

import jax.numpy as jnp
import numpy as np
from jax import lax

from jtensor._core.api.op import op
from jtensor._core.dispatch.apply import apply
from jtensor._core.dispatch.autocast import autocast_suspended
from jtensor._core.kernels.jax_utils import position_of
from jtensor._core.kernels.kernel import Array, Kernel
from jtensor._core.kernels.result_layouts import as_batch_of
from jtensor._core.tensor_impl import Tensor
from jtensor._engine.tracing.symint import as_value, is_symbolic
from jtensor._ops.nn.box_maxima import box_maxima
from jtensor._ops.nn.jax_utils import channels_first, channels_last
from jtensor._ops.nn.long_windows import is_long, long_argmax
from jtensor._ops.nn.windows import MAX_TAPS, Sizes, Slide, per_axis, pooling_slides, stride_of, windows_at
from jtensor._types import dtypes
from jtensor._types.layout import Shape

__all__ = ["max_pool1d", "max_pool1d_with_indices", "max_pool2d", "max_pool3d"]


def _winners(windows: Array, axis: int) -> Array:
    """Return the index of the first maximum along an axis, or of the last NaN."""
    missing, windows = windows != windows, lax.stop_gradient(windows)
    last_missing = windows.shape[axis] - 1 - position_of(lax.argmax, lax.rev(missing, (axis,)), axis)
    return lax.expand_dims(lax.select(missing.any(axis), last_missing, position_of(lax.argmax, windows, axis)), (axis,))


def _windows(x: Array, positions: Any, axis: int) -> Array:
    if positions.ndim == 2:
        return windows_at(x, positions, axis)
    *planes, steps, size = positions.shape
    shape = (*planes, *(1,) * (axis - len(planes)), steps * size, *(1,) * (x.ndim - axis - 1))
    flat = jnp.take_along_axis(x, positions.reshape(shape), axis, mode="clip")
    return flat.reshape(*x.shape[:axis], steps, size, *x.shape[axis + 1 :])


def located_maxima(x: Array, positions: Sequence[Any]) -> tuple[Array, Array]:
    """Return each box's maximum and its flat position in the plane.

    For each spatial axis, `positions` has a `Slide`, a row for each window, a table of such rows for each plane,
    or None for one window over all of it.
    """
    plane = x.shape[-len(positions) :]
    indices = jnp.broadcast_to(lax.iota(np.int64, math.prod(plane)).reshape(plane), x.shape)
    for axis, rows in zip(reversed(range(x.ndim)), reversed(positions)):
        if rows is None or (isinstance(rows, Slide) and is_long(rows)):
            winners = _winners(x, axis) if rows is None else long_argmax(x, rows, axis)
            x, indices = (jnp.take_along_axis(each, winners, axis, mode="clip") for each in (x, indices))
            continue
        rows = _inner_positions(rows) if isinstance(rows, Slide) else rows
        windows = _windows(x, rows, axis), _windows(indices, rows, axis)
        winners = _winners(windows[0], axis + 1)
        x, indices = (jnp.take_along_axis(each, winners, axis + 1, mode="clip").squeeze(axis + 1) for each in windows)
    return x, indices


def _inner_positions(slide: Slide) -> np.ndarray:
    """Return the windows' positions, with those in the padding repeating the nearest that is not."""
    positions = slide.positions()
    inside = (positions >= 0) & (positions < slide.length)
    arrays: Any = np if isinstance(positions, np.ndarray) else jnp
    first = arrays.where(inside, positions, as_value(slide.length - 1)).min(1, keepdims=True)
    return arrays.clip(positions, first, arrays.where(inside, positions, 0).max(1, keepdims=True))


def _max_pool(x: Array, *, located: bool, whole: int = 0, **geometry: Any) -> Any:
    """`whole` is the rank of a window that covers the plane. It has no geometry, so one trace serves every size."""
    slides: list[Any] = [None] * whole or pooling_slides(x, "max_pool", **geometry)
    if whole or located or math.prod(slide.size for slide in slides) > MAX_TAPS**2:
        found = located_maxima(x, slides)
        return found if located else found[0]
    return channels_first(box_maxima(channels_last(x, len(slides)), tuple(slides)), len(slides))


_MAX_POOLS = {
    rank: Kernel(
        _max_pool, name, accepts=dtypes.INTEGERS | dtypes.FLOATS, widen=False, layout=as_batch_of(rank), autocast=cast
    )
    for rank, name, cast in (
        (1, "SqueezeBackward1", None),
        (2, "MaxPool2DWithIndices", None),
        (3, "MaxPool3DWithIndices", "cpu_float32"),
    )
}


def _covers_plane(input: Tensor, size: Shape, stride: Shape) -> bool:
    shape, rank = input._spec.shape, len(size)
    return len(shape) - rank in (1, 2) and not is_symbolic(shape) and shape[-rank:] == size == stride and 0 not in shape


def _pooled(
    rank: int,
    input: Tensor,
    size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
    located: bool,
) -> Any:
    size = per_axis(size, rank, "kernel_size")
    stride = stride_of(stride, size)
    padding, dilation = per_axis(padding, rank, "padding"), per_axis(dilation, rank, "dilation")
    pool = functools.partial(apply, _MAX_POOLS[rank], input, located=located)
    if max(size) > MAX_TAPS and _covers_plane(input, size, stride) and not any(padding) and dilation == (1,) * rank:
        found = pool(whole=rank)
    else:
        found = pool(size=size, stride=stride, padding=padding, dilation=dilation, ceil_mode=ceil_mode)
    # Off the tape, PyTorch has a kernel just for sequences.
    return found.contiguous() if rank == 1 and not located and input.is_cpu and not found.requires_grad else found


def with_indices(pool: Callable[..., Any]) -> Callable[..., tuple[Tensor, Tensor]]:
    """Return the form of a max pool that gives positions whatever `return_indices` says."""
    signature = inspect.signature(pool)

    @functools.wraps(pool)
    def located(*args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        return pool(**signature.bind(*args, **kwargs).arguments | {"return_indices": True})

    located.__name__ = located.__qualname__ = f"{pool.__name__}_with_indices"
    return located


@overload
def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
) -> Tensor: ...
@overload
def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    *,
    return_indices: Literal[True],
) -> tuple[Tensor, Tensor]: ...
@overload
def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]: ...
@op
def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Return the maximum of each window of a sequence, and with `return_indices` also where it lies."""
    return _pooled(1, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@overload
def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
) -> Tensor: ...
@overload
def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    *,
    return_indices: Literal[True],
) -> tuple[Tensor, Tensor]: ...
@overload
def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]: ...
@op
def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Return the maximum of each window of an image, and with `return_indices` also where it lies.

    Args:
        kernel_size: the window's size, as a number or (height, width).
        stride: the step between windows; by default their size.
        padding: positions on each side that never win.
        dilation: the step inside a window.
        ceil_mode: keep a last window that overhangs.
        return_indices: return where each maximum was, too.

    Example:
        >>> F.max_pool2d(torch.arange(8.0).view(1, 2, 4), 2)
        tensor([[[5., 7.]]])
    """
    return _pooled(2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@overload
def max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
) -> Tensor: ...
@overload
def max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    *,
    return_indices: Literal[True],
) -> tuple[Tensor, Tensor]: ...
@overload
def max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]: ...
@op
def max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Return the maximum of each window of a volume, and with `return_indices` also where it lies."""
    if return_indices:  # PyTorch's autocast casts only the form without indices
        with autocast_suspended():
            return _pooled(3, input, kernel_size, stride, padding, dilation, ceil_mode, True)
    return _pooled(3, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


max_pool1d_with_indices = with_indices(max_pool1d)
max_pool2d_with_indices = with_indices(max_pool2d)
max_pool3d_with_indices = with_indices(max_pool3d)
