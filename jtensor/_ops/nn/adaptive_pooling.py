"""Pooling to a given size, with windows that are spread evenly or at random."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, overload

import jax.numpy as jnp
import numpy as np
from jax import lax

from jtensor._core.api.op import op
from jtensor._core.dispatch.apply import apply, apply_many
from jtensor._core.dispatch.arguments import Sizes
from jtensor._core.kernels.jax_utils import convert
from jtensor._core.kernels.kernel import Array, Kernel
from jtensor._core.kernels.result_layouts import LayoutRule, as_batch_of, contiguous
from jtensor._core.tensor_impl import Tensor
from jtensor._ops.nn.average_pooling import box_means, window_sums
from jtensor._ops.nn.jax_utils import kept_total, widened
from jtensor._ops.nn.max_pooling import located_maxima, with_indices
from jtensor._ops.nn.windows import check_spatial, per_axis
from jtensor._types import dtypes
from jtensor._types.layout import Shape

__all__ = ["adaptive_avg_pool1d"]

OutputSize = int | Sequence[int | None]


def _even_windows(length: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a row of positions for each window, a short one repeating its last, and which are not repeats."""
    edges = np.arange(steps + 1)[:, None] * length
    starts, ends = edges[:-1] // steps, -(-edges[1:] // steps)
    positions = starts + np.arange((ends - starts).max())
    return np.minimum(positions, ends - 1), positions < ends


def _adaptive(x: Array, *, size: Shape, maximum: bool) -> Any:
    rank = len(size)
    if x.ndim not in (rank + 1, rank + 2) or 0 in x.shape[1 if maximum else -rank :]:
        raise RuntimeError(
            f"pooling expects a {rank + 1}D or {rank + 2}D input with non-empty planes, but got {list(x.shape)}"
        )
    if min(size) < 0:
        raise RuntimeError(f"elements of output_size must be greater than or equal to 0 but received {list(size)}")
    if 0 in size:
        x = lax.slice(x, (0,) * x.ndim, x.shape[:-rank] + (0,) * rank).reshape(x.shape[:-rank] + size)
        return (x, jnp.zeros(x.shape, np.int64)) if maximum else x
    if max(size) == 1 and not maximum:
        return box_means(kept_total(x, range(x.ndim - rank, x.ndim)), x.shape[-rank:])
    if max(size) == 1:
        return located_maxima(x, [None] * rank)
    windows = list(map(_even_windows, x.shape[-rank:], size))
    if maximum:
        return located_maxima(x, [positions for positions, _ in windows])
    for axis, (positions, inside) in enumerate(windows, x.ndim - rank):
        x = window_sums(x, positions, inside, axis)
    return box_means(x, [inside.sum(1) for _, inside in windows])


def _pool(function: Any, name: str, full_precision: bool, layout: LayoutRule) -> Kernel:
    return Kernel(
        function, name, accepts=dtypes.FLOATS, layout=layout, autocast="cpu_float32" if full_precision else None
    )


_AVERAGES, _MAXIMA = (
    {
        rank: _pool(
            _adaptive,
            f"Adaptive{kind}Pool{rank}D" if rank > 1 else "SqueezeBackward1",
            rank == 3,
            as_batch_of(rank) if rank < 3 else contiguous,
        )
        for rank in (1, 2, 3)
    }
    for kind in ("Avg", "Max")
)
_GLOBAL_AVERAGES = {rank: _pool(_adaptive, "MeanBackward1", rank == 3, as_batch_of(rank)) for rank in (2, 3)}


def _output_size(rank: int, input: Tensor, size: OutputSize) -> Shape:
    if not isinstance(size, (tuple, list)):
        return per_axis(size, rank, "output_size")
    if rank > 1 and input.dim() <= len(size):
        raise ValueError(f"Input dimension should be at least {len(size) + 1}")
    if len(size) != rank:
        raise RuntimeError(f"output_size must have {rank} elements, but has {len(size)}")
    return per_axis([input.size(axis) if each is None else each for axis, each in enumerate(size, -rank)], rank, "")


def _averages(rank: int, input: Tensor, output_size: OutputSize) -> Tensor:
    size = _output_size(rank, input, output_size)
    return apply(
        _GLOBAL_AVERAGES[rank] if rank > 1 and size == (1,) * rank else _AVERAGES[rank], input, size=size, maximum=False
    )


def _maxima(rank: int, input: Tensor, output_size: OutputSize, located: bool) -> Any:
    found = apply_many(_MAXIMA[rank], input, size=_output_size(rank, input, output_size), maximum=True)
    return found if located else found[0]


@op
def adaptive_avg_pool1d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Bring a sequence to a given size by the means of evenly spread windows."""
    return _averages(1, input, output_size)


@op
def adaptive_avg_pool2d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Bring an image to a given size by the means of evenly spread windows."""
    return _averages(2, input, output_size)


@op
def adaptive_avg_pool3d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Bring a volume to a given size by the means of evenly spread windows."""
    return _averages(3, input, output_size)


@overload
def adaptive_max_pool1d(input: Tensor, output_size: OutputSize, return_indices: Literal[False] = False) -> Tensor: ...
@overload
def adaptive_max_pool1d(
    input: Tensor, output_size: OutputSize, return_indices: Literal[True]
) -> tuple[Tensor, Tensor]: ...
@overload
def adaptive_max_pool1d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Tensor | tuple[Tensor, Tensor]: ...
@op
def adaptive_max_pool1d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """Bring a sequence to a given size by the maxima of evenly spread windows."""
    return _maxima(1, input, output_size, return_indices)


@overload
def adaptive_max_pool2d(input: Tensor, output_size: OutputSize, return_indices: Literal[False] = False) -> Tensor: ...
@overload
def adaptive_max_pool2d(
    input: Tensor, output_size: OutputSize, return_indices: Literal[True]
) -> tuple[Tensor, Tensor]: ...
@overload
def adaptive_max_pool2d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Tensor | tuple[Tensor, Tensor]: ...
@op
def adaptive_max_pool2d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """Bring an image to a given size by the maxima of evenly spread windows."""
    return _maxima(2, input, output_size, return_indices)


@overload
def adaptive_max_pool3d(input: Tensor, output_size: OutputSize, return_indices: Literal[False] = False) -> Tensor: ...
@overload
def adaptive_max_pool3d(
    input: Tensor, output_size: OutputSize, return_indices: Literal[True]
) -> tuple[Tensor, Tensor]: ...
@overload
def adaptive_max_pool3d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Tensor | tuple[Tensor, Tensor]: ...
@op
def adaptive_max_pool3d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """Bring a volume to a given size by the maxima of evenly spread windows."""
    return _maxima(3, input, output_size, return_indices)


def _random_windows(offsets: Array, length: int, size: int, steps: int) -> Array:
    def product(x: Array) -> Array:  # rounded as the offsets are, which decides where windows start
        stride = convert(jnp.asarray((length - size) / max(steps - 1, 1), x.dtype), offsets.dtype)
        return convert(convert(widened(convert(x, offsets.dtype)) * widened(stride), offsets.dtype), np.int64)

    counts, wide = np.arange(steps), widened(offsets)[..., None]
    starts = jnp.where(counts == steps - 1, length - size, product(wide + counts.astype(wide.dtype)) - product(wide))
    return starts[..., None] + np.arange(size)


def _fractional(x: Array, offsets: Array, *, size: Shape, steps: Shape) -> tuple[Array, Array]:
    rank = len(size)
    check_spatial(x, rank, f"fractional_max_pool{rank}d")
    planes, plane = x.shape[:-rank], x.shape[-rank:]
    if min(*size, *steps) < 1 or any(a + b - (rank == 2) > length for a, b, length in zip(size, steps, plane)):
        raise RuntimeError(f"a pool of size {size} with output size {steps} does not fit an input of size {plane}")
    batch = planes[0] if len(planes) == 2 else 1
    if offsets.shape[1:] != (planes[-1], rank) or len(offsets) < batch:
        raise RuntimeError(f"Expected _random_samples of shape {(batch, planes[-1], rank)}, but got {offsets.shape}")
    offsets = lax.stop_gradient(offsets[:batch].reshape(*planes, rank))
    columns = [offsets[..., axis] for axis in ((1, 0) if rank == 2 else range(3))]
    return located_maxima(x, list(map(_random_windows, columns, plane, size, steps)))


_FRACTIONAL = {
    rank: Kernel(_fractional, f"FractionalMaxPool{rank}D", accepts=dtypes.FLOATS, widen=False, autocast="cpu_float32")
    for rank in (2, 3)
}


def _random_maxima(
    rank: int, input: Tensor, size: Sizes, steps: Any, ratio: Any, located: bool, offsets: Tensor | None
) -> Any:
    if steps is None:
        if ratio is None:
            raise ValueError(f"fractional_max_pool{rank}d requires specifying either an output_size or an output_ratio")
        ratios = ratio if isinstance(ratio, (tuple, list)) else (ratio,) * rank
        if len(ratios) != rank:
            raise ValueError(f"output_ratio must be one number, or {rank} of them")
        steps = [int(input.size(axis) * each) for axis, each in enumerate(ratios, -rank)]
    if offsets is None:
        offsets = input.new_empty(
            (len(input) if input.dim() == rank + 2 else 1, input.size(-rank - 1), rank)
        ).uniform_()
    size, steps = per_axis(size, rank, "kernel_size"), per_axis(steps, rank, "output_size")
    found = apply_many(_FRACTIONAL[rank], input, offsets, size=size, steps=steps)
    return found if located else found[0]


@overload
def fractional_max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: float | Sequence[float] | None = None,
    return_indices: Literal[False] = False,
    _random_samples: Tensor | None = None,
) -> Tensor: ...
@overload
def fractional_max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: float | Sequence[float] | None = None,
    *,
    return_indices: Literal[True],
    _random_samples: Tensor | None = None,
) -> tuple[Tensor, Tensor]: ...
@overload
def fractional_max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: float | Sequence[float] | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Tensor | tuple[Tensor, Tensor]: ...
@op
def fractional_max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: float | Sequence[float] | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """Shrink an image by the maxima of windows whose steps vary at random."""
    return _random_maxima(2, input, kernel_size, output_size, output_ratio, return_indices, _random_samples)


@overload
def fractional_max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: float | Sequence[float] | None = None,
    return_indices: Literal[False] = False,
    _random_samples: Tensor | None = None,
) -> Tensor: ...
@overload
def fractional_max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: float | Sequence[float] | None = None,
    *,
    return_indices: Literal[True],
    _random_samples: Tensor | None = None,
) -> tuple[Tensor, Tensor]: ...
@overload
def fractional_max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: float | Sequence[float] | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Tensor | tuple[Tensor, Tensor]: ...
@op
def fractional_max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: float | Sequence[float] | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """Shrink a volume by the maxima of windows whose steps vary at random."""
    return _random_maxima(3, input, kernel_size, output_size, output_ratio, return_indices, _random_samples)


adaptive_max_pool1d_with_indices = with_indices(adaptive_max_pool1d)
adaptive_max_pool2d_with_indices = with_indices(adaptive_max_pool2d)
adaptive_max_pool3d_with_indices = with_indices(adaptive_max_pool3d)
fractional_max_pool2d_with_indices = with_indices(fractional_max_pool2d)
fractional_max_pool3d_with_indices = with_indices(fractional_max_pool3d)
