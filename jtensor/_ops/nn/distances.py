"""Lengths of vectors, and distances and angles between them."""

from __future__ import annotations

import numpy as np

from jtensor._core.api.op import op
from jtensor._core.autograd.graph import named
from jtensor._core.dispatch.apply import apply
from jtensor._core.dispatch.arguments import Dims
from jtensor._core.kernels.kernel import NOTHING, elementwise
from jtensor._core.storage.access import from_host
from jtensor._core.tensor_impl import Tensor
from jtensor._ops.linalg.distances import cdist
from jtensor._ops.nn.jax_utils import floored_unseen
from jtensor._ops.shape.views import broadcast_tensors
from jtensor._types import promotion

__all__ = ["cosine_similarity", "pairwise_distance", "pdist"]

_FLOORED_UNSEEN = elementwise(floored_unseen, "Clone", saves=NOTHING)


@op
def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12, out: Tensor | None = None) -> Tensor:
    """Divide by the `p`-norm along `dim`, or by `eps` if that is larger."""
    return input / input.norm(p, dim, keepdim=True).clamp_min(eps)


@op
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """Return the cosine of the angle between vectors along `dim`; a length below `eps` counts as `eps`."""
    common = promotion.common_dtype((x1._spec, x2._spec))
    if not common.is_floating_point:
        raise RuntimeError(f"expected common dtype to be floating point, yet common dtype is {common._label}")
    if eps < 0:
        raise RuntimeError(f"eps must be non-negative, got: {eps}")
    pair = broadcast_tensors(x1.to(common), x2.to(common))
    first, second = (each / apply(_FLOORED_UNSEEN, each.norm(2, dim, keepdim=True), eps) for each in pair)
    return (first * second).sum(dim)


@op
def pairwise_distance(x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> Tensor:
    """Return the `p`-norm of `x1 - x2 + eps` along the last dimension."""
    return named((x1 - x2 + float(eps)).norm(p, -1, keepdim), "NormBackward1")


@op
def pdist(input: Tensor, p: float = 2) -> Tensor:
    """Return the distance between each row and each later one."""
    if input.dim() != 2 or not input.is_floating_point() or p < 0:
        raise RuntimeError("pdist only supports 2D floating-point tensors and non-negative p values")
    count = len(input)
    later = np.flatnonzero(~np.tri(count, dtype=bool)).astype(np.int64)
    square = cdist(input, input, p, "donot_use_mm_for_euclid_dist")
    return named(square.flatten().index_select(0, from_host(later, input.device)), "PdistBackward0")
