"""Norms."""

from __future__ import annotations

from typing import Any

from jtensor._core.base import Tensor
from jtensor._core.declare import op
from jtensor._ops.linalg.vector_norms import vector_norm

__all__ = ["norm"]


@op
def norm(
    input: Tensor, p: Any = "fro", dim: Any = None, keepdim: bool = False, out: Any = None, dtype: Any = None
) -> Tensor:
    """Return a norm."""
    return vector_norm(input, 2 if p in ("fro", None) else p, dim, keepdim, dtype=dtype)
