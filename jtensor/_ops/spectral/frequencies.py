"""The frequencies of a transform's bins, and moving the zero frequency to the middle."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp

from jtensor._core.api.op import op
from jtensor._core.dispatch.apply import apply
from jtensor._core.dispatch.arguments import Dims, wrap_dims
from jtensor._core.kernels.kernel import NOTHING, Array, kernel
from jtensor._core.tensor_impl import Tensor
from jtensor._ops.creation.factories import arange
from jtensor._types import dtypes
from jtensor._types.layout import Shape


def _in_cycles(bins: Tensor, n: int, d: float, dtype: dtypes.dtype | None, requires_grad: bool) -> Tensor:
    dtype = dtypes.as_dtype(dtype)
    if dtype not in dtypes.INEXACT:
        raise RuntimeError("fftfreq requires a floating point or complex dtype")
    return (bins.to(dtype) * (1 / (n * d) if n * d else float("inf"))).requires_grad_(requires_grad)


@op
def fftfreq(
    n: int,
    d: float = 1.0,
    *,
    out: Tensor | None = None,
    dtype: dtypes.dtype | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return the frequency of each bin of `fft`, for `n` samples that are `d` apart."""
    bins = ifftshift(arange(n, layout=layout, device=device) - n // 2)
    return _in_cycles(bins, n, d, dtype, requires_grad)


@op
def rfftfreq(
    n: int,
    d: float = 1.0,
    *,
    out: Tensor | None = None,
    dtype: dtypes.dtype | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return the frequency of each bin of `rfft`, for `n` samples that are `d` apart."""
    return _in_cycles(arange(n // 2 + 1, layout=layout, device=device), n, d, dtype, requires_grad)


@kernel("Roll", widen=False, saves=NOTHING)
def _shift(x: Array, *, axes: Shape, sign: int) -> Array:
    return jnp.roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes) if x.ndim and x.size else x


def _shifted(input: Tensor, dim: Dims, sign: int) -> Tensor:
    return apply(_shift, input, axes=wrap_dims(range(input.dim()) if dim is None else dim, input.dim()), sign=sign)


@op
def fftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """Move the zero frequency to the middle of `dim`, or of every dimension."""
    return _shifted(input, dim, 1)


@op
def ifftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """Undo `fftshift`."""
    return _shifted(input, dim, -1)
