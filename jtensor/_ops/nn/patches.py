"""Moving elements between an image's plane and its channels."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jtensor._core.api.op import op
from jtensor._core.dispatch.apply import apply
from jtensor._core.dispatch.arguments import Sizes
from jtensor._core.kernels.jax_utils import convert
from jtensor._core.kernels.kernel import Array, kernel
from jtensor._core.kernels.result_layouts import as_image
from jtensor._core.tensor_impl import Tensor
from jtensor._ops.nn.windows import Slide, check_spatial, checked_slides, per_axis
from jtensor._types import dtypes
from jtensor._types.layout import Shape

__all__ = ["channel_shuffle", "native_channel_shuffle", "pixel_shuffle", "pixel_unshuffle"]


def _columns(x: Array, down: Slide, across: Slide) -> Array:
    rows = jnp.stack(down.taps(x, x.ndim - 2, 0), -3)
    patches = jnp.stack(across.taps(rows, x.ndim, 0), -3)
    return patches.reshape(*x.shape[:-3], x.shape[-3] * down.size * across.size, down.steps * across.steps)


@kernel("Im2Col", accepts=dtypes.INEXACT | dtypes.BOOLS)
def _unfold(x: Array, **geometry: Any) -> Array:
    check_spatial(x, 2, "unfold")
    return _columns(x, *checked_slides(x.shape[-2:], **geometry))


@kernel("Col2Im", accepts=dtypes.INEXACT | dtypes.BOOLS)
def _fold(x: Array, *, plane: Shape, **geometry: Any) -> Array:
    check_spatial(x, 1, "fold")
    down, across = checked_slides(plane, **geometry)
    channels, rest = divmod(x.shape[-2], down.size * across.size)
    if rest or x.shape[-1] != down.steps * across.steps:
        raise RuntimeError(
            f"fold expected {down.steps} * {across.steps} columns whose length is a multiple of "
            f"{down.size} * {across.size}, but got an input of shape {list(x.shape)}"
        )
    summable = convert(x, np.float32) if x.dtype == bool else x
    image = jax.ShapeDtypeStruct((*x.shape[:-2], channels, *plane), summable.dtype)
    return convert(jax.linear_transpose(lambda each: _columns(each, down, across), image)(summable)[0], x.dtype)


def _pairs(**sizes: Sizes) -> dict[str, Shape]:
    return {name: per_axis(value, 2, name) for name, value in sizes.items()}


@op
def unfold(input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1) -> Tensor:
    """Return each sliding patch of an image as a column."""
    return apply(_unfold, input, **_pairs(size=kernel_size, dilation=dilation, padding=padding, stride=stride))


@op
def fold(
    input: Tensor, output_size: Sizes, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """Add columns up into the image whose sliding patches they are."""
    sizes = _pairs(plane=output_size, size=kernel_size, dilation=dilation, padding=padding, stride=stride)
    return apply(_fold, input, **sizes)


def _image_shape(x: Array, factor: int) -> Shape:
    if x.ndim < 3 or factor < 1:
        raise RuntimeError(f"expected at least 3 dimensions and a positive factor, but got {x.ndim} and {factor}")
    return math.prod(x.shape[:-3]), *x.shape[-3:]


@kernel("PixelShuffle", widen=False, layout=as_image)
def _pixel_shuffle(x: Array, *, factor: int) -> Array:
    batch, channels, height, width = _image_shape(x, factor)
    channels, rest = divmod(channels, factor**2)
    if rest:
        raise RuntimeError(f"pixel_shuffle expects the {x.shape[-3]} channels to be divisible by {factor**2}")
    blocks = x.reshape(batch, channels, factor, factor, height, width).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(*x.shape[:-3], channels, height * factor, width * factor)


@kernel("PixelUnshuffle", widen=False, layout=as_image)
def _pixel_unshuffle(x: Array, *, factor: int) -> Array:
    batch, channels, height, width = _image_shape(x, factor)
    if height % factor or width % factor:
        raise RuntimeError(f"pixel_unshuffle expects height {height} and width {width} to be divisible by {factor}")
    height, width = height // factor, width // factor
    blocks = x.reshape(batch, channels, height, factor, width, factor).transpose(0, 1, 3, 5, 2, 4)
    return blocks.reshape(*x.shape[:-3], channels * factor**2, height, width)


@op
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Spread groups of channels over square blocks of a larger image."""
    return apply(_pixel_shuffle, input, factor=upscale_factor)


@op
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """Gather square blocks of an image into channels, undoing `pixel_shuffle`."""
    return apply(_pixel_unshuffle, input, factor=downscale_factor)


@kernel("ChannelShuffle", widen=False, layout=as_image)
def _channel_shuffle(x: Array, *, groups: int) -> Array:
    if x.ndim < 3 or groups < 1 or x.shape[1] % groups:
        raise RuntimeError(f"channel_shuffle cannot split the channels of shape {list(x.shape)} into {groups} groups")
    return x.reshape(len(x), groups, x.shape[1] // groups, *x.shape[2:]).swapaxes(1, 2).reshape(x.shape)


@op
def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Interleave groups of channels."""
    return apply(_channel_shuffle, input, groups=groups)


native_channel_shuffle = channel_shuffle
