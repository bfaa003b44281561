"""Grids of coordinates, and combinations of elements."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from jtensor._core.api.op import op
from jtensor._core.dispatch.arguments import as_ints, as_tensors
from jtensor._core.kernels.bound_kernel import check_allocation
from jtensor._core.storage.access import from_host
from jtensor._core.tensor_impl import Tensor
from jtensor._ops.indexing.gather import take
from jtensor._ops.shape.cat_stack import stack
from jtensor._types import dtypes, layout
from jtensor._types.device import CPU
from jtensor._types.spec import contiguous_spec

__all__ = ["cartesian_prod", "combinations", "meshgrid", "unravel_index"]


@op
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Return views that repeat each vector over the grid of all; with "xy", the first two dimensions are swapped."""
    rows = as_tensors(tensors[0] if len(tensors) == 1 and isinstance(tensors[0], (tuple, list)) else tensors)
    if not rows or any(each.dim() > 1 for each in rows):
        raise RuntimeError("torch.meshgrid: Expected one or more 0D or 1D tensors")
    if any(each.dtype is not rows[0].dtype or each.device != rows[0].device for each in rows):
        raise RuntimeError("meshgrid expects all tensors to have the same dtype and device")
    if indexing is None:
        warnings.warn("torch.meshgrid: PyTorch is going to require the indexing argument.", stacklevel=3)
    elif indexing not in ("ij", "xy"):
        raise RuntimeError(f'torch.meshgrid: indexing must be one of "xy" or "ij", but received: {indexing}')
    axes = list(range(len(rows)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shape = [rows[axis]._spec.numel for axis in axes]
    return tuple(
        [
            row.view([size if at == axis else 1 for at, size in enumerate(shape)]).expand(shape)
            for row, axis in zip(rows, axes)
        ]
    )


@op
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """Return a row for each way to take one element from every vector."""
    if any(each.dim() != 1 for each in as_tensors(tensors)):
        raise RuntimeError("Expect a 1D vector for each argument")
    if len(tensors) == 1:
        return tensors[0]
    return stack([each.flatten() for each in meshgrid(*tensors, indexing="ij")], 1)


def _binomial(n: int, k: int) -> int:
    """Return n choose k. Beyond 64 from either end it passes 2**64, and would be slow to work out."""
    if min(k, n - k) > 64:
        raise RuntimeError(f"can't allocate memory: there are over 2**64 ways to choose {k} of {n}")
    return math.comb(n, k)


@op
def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """Return a row for each way to choose `r` elements of a vector."""
    if input.dim() != 1 or r < 0:
        raise RuntimeError(f"Expect a 1D vector and a non-negative number, but got shape {list(input.shape)} and {r}")
    size = len(input)
    count = _binomial(size + r - 1 if with_replacement else size, r) if r else 0
    if not count:
        return input[:0].reshape(0, r).clone() if r else input.new_empty(0)  # with no rows, it is still on the tape
    check_allocation(contiguous_spec((count, r), dtypes.int64, CPU))
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    positions = np.fromiter(itertools.chain.from_iterable(choose(range(size), r)), np.int64, count * r)
    return take(input, from_host(positions.reshape(-1, r), input._spec.device))


@op
def unravel_index(indices: Tensor, shape: int | Sequence[int]) -> tuple[Tensor, ...]:
    """Return the coordinates, in a tensor of this shape, of positions in its flattened form."""
    if indices._spec.dtype not in dtypes.INTEGERS:
        raise TypeError(f"expected 'indices' to be integer dtype, but got {indices.dtype}")
    sizes = as_ints((shape,))
    if min(sizes, default=0) < 0:
        raise ValueError(f"'shape' cannot have negative values, but got {sizes}")
    column = indices.long().unsqueeze(-1)
    return (column // column.new_tensor(layout.contiguous_strides(sizes)) % column.new_tensor(sizes)).unbind(-1)
