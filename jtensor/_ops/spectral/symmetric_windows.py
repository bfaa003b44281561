"""The window functions of `signal.windows`, which are symmetric by default."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from jtensor._core.api.op import op
from jtensor._core.kernels.kernel import Kernel
from jtensor._core.tensor_impl import Tensor
from jtensor._ops.spectral.window_shapes import arch, bell, bessel, cosine_sum, peak, triangle, window
from jtensor._types import dtypes, formats


def _checked(
    shape: Kernel,
    M: int,
    sym: bool,
    parameters: tuple[float | None, ...],
    dtype: dtypes.dtype | None,
    layout: Any,
    *placement: Any,
) -> Tensor:
    if M < 0:
        raise ValueError(f"a window requires non-negative window length, got M={M}")
    if layout not in (None, formats.strided):
        raise ValueError(f"windows are implemented for strided tensors only, got: {layout}")
    if dtypes.as_dtype(dtype) not in (dtypes.float32, dtypes.float64):
        raise ValueError(f"a window expects float32 or float64 dtypes, got: {dtypes.as_dtype(dtype)}")
    return window(shape, M, sym, parameters, dtype, layout, *placement)


@op
def bartlett(
    M: int,
    *,
    sym: bool = True,
    dtype: dtypes.dtype | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return a triangular window."""
    return _checked(triangle, M, sym, (), dtype, layout, device, requires_grad)


@op
def blackman(
    M: int,
    *,
    sym: bool = True,
    dtype: dtypes.dtype | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return a Blackman window."""
    return _checked(cosine_sum, M, sym, (0.42, 0.5, 0.08), dtype, layout, device, requires_grad)


@op
def cosine(
    M: int,
    *,
    sym: bool = True,
    dtype: dtypes.dtype | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return half a period of a sine."""
    return _checked(arch, M, sym, (), dtype, layout, device, requires_grad)


@op
def exponential(
    M: int,
    *,
    center: float | None = None,
    tau: float = 1.0,
    sym: bool = True,
    dtype: dtypes.dtype | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return the window `exp(-|n - center| / tau)`."""
    if tau <= 0:
        raise ValueError(f"Tau must be positive, got: {tau} instead.")
    if sym and center is not None:
        raise ValueError("Center must be None for symmetric windows")
    return _checked(peak, M, sym, (tau, center), dtype, layout, device, requires_grad)


@op
def gaussian(
    M: int,
    *,
    std: float = 1.0,
    sym: bool = True,
    dtype: dtypes.dtype | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return a Gaussian window, `std` being in samples."""
    if std <= 0:
        raise ValueError(f"Standard deviation must be positive, got: {std} instead.")
    return _checked(bell, M, sym, (std,), dtype, layout, device, requires_grad)


@op
def general_cosine(
    M: int,
    *,
    a: Iterable[float],
    sym: bool = True,
    dtype: dtypes.dtype | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return a sum of harmonics with weights `a` and alternating signs."""
    if not (weights := tuple(a)):
        raise ValueError("Coefficients cannot be empty")
    return _checked(cosine_sum, M, sym, weights, dtype, layout, device, requires_grad)


@op
def general_hamming(
    M: int,
    *,
    alpha: float = 0.54,
    sym: bool = True,
    dtype: dtypes.dtype | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return the window `alpha - (1 - alpha) * cos(2 pi n / N)`."""
    return _checked(cosine_sum, M, sym, (alpha, 1 - alpha), dtype, layout, device, requires_grad)


@op
def hamming(
    M: int,
    *,
    sym: bool = True,
    dtype: dtypes.dtype | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return a Hamming window."""
    return _checked(cosine_sum, M, sym, (0.54, 0.46), dtype, layout, device, requires_grad)


@op
def hann(
    M: int,
    *,
    sym: bool = True,
    dtype: dtypes.dtype | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return a Hann window."""
    return _checked(cosine_sum, M, sym, (0.5, 0.5), dtype, layout, device, requires_grad)


@op
def kaiser(
    M: int,
    *,
    beta: float = 12.0,
    sym: bool = True,
    dtype: dtypes.dtype | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return a Kaiser window, which narrows as `beta` grows."""
    if beta < 0:
        raise ValueError(f"beta must be non-negative, got: {beta} instead.")
    return _checked(bessel, M, sym, (beta,), dtype, layout, device, requires_grad)


@op
def nuttall(
    M: int,
    *,
    sym: bool = True,
    dtype: dtypes.dtype | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return Nuttall's four-term Blackman-Harris window."""
    return _checked(
        cosine_sum, M, sym, (0.3635819, 0.4891775, 0.1365995, 0.0106411), dtype, layout, device, requires_grad
    )
