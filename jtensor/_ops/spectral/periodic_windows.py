"""The window functions of the top level, which are periodic by default."""

from __future__ import annotations

from typing import Any

from jtensor._core.api.op import op
from jtensor._core.tensor_impl import Tensor
from jtensor._ops.spectral.window_shapes import bessel, cosine_sum, triangle, window
from jtensor._types import dtypes

__all__ = ["bartlett_window", "blackman_window", "hamming_window", "hann_window", "kaiser_window"]


@op
def bartlett_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: dtypes.dtype | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return a triangular window."""
    return window(triangle, window_length, not periodic, (), dtype, layout, device, requires_grad)


@op
def blackman_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: dtypes.dtype | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return a Blackman window."""
    return window(cosine_sum, window_length, not periodic, (0.42, 0.5, 0.08), dtype, layout, device, requires_grad)


@op
def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: dtypes.dtype | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return the window `alpha - beta * cos(2 pi n / N)`."""
    return window(cosine_sum, window_length, not periodic, (alpha, beta), dtype, layout, device, requires_grad)


@op
def hann_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: dtypes.dtype | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return a Hann window."""
    return window(cosine_sum, window_length, not periodic, (0.5, 0.5), dtype, layout, device, requires_grad)


@op
def kaiser_window(
    window_length: int,
    periodic: bool = True,
    beta: float = 12.0,
    *,
    dtype: dtypes.dtype | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return a Kaiser window, which narrows as `beta` grows."""
    return window(bessel, window_length, not periodic, (beta,), dtype, layout, device, requires_grad)
