"""What every loss does last: average its terms, sum them, or leave them."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

from jtensor._core.autograd.graph import named
from jtensor._core.kernels.jax_utils import constant, divide
from jtensor._core.kernels.kernel import PROMOTE, Array, Function, Kernel, Promotion
from jtensor._core.kernels.result_layouts import as_elementwise
from jtensor._core.tensor_impl import Tensor
from jtensor._ops.nn.jax_utils import total
from jtensor._types import dtypes

REDUCTIONS = ("none", "mean", "sum")


def overridden_reduction(reduction: str, size_average: bool | None, reduce: bool | None) -> str:
    """Return `reduction`, unless one of the two deprecated arguments asks for another."""
    if size_average is None and reduce is None:
        return reduction
    reduces, averages = reduce is None or reduce, size_average is None or size_average
    reduction = "none" if not reduces else "mean" if averages else "sum"
    warnings.warn(
        f"size_average and reduce args will be deprecated, please use reduction='{reduction}' instead.", stacklevel=5
    )
    return reduction


def reduction_of(reduction: str, size_average: bool | None = None, reduce: bool | None = None) -> str:
    """Return the reduction that the arguments ask for, in any of their old spellings."""
    reduction = overridden_reduction(reduction, size_average, reduce)
    if reduction == "elementwise_mean":
        warnings.warn("reduction='elementwise_mean' is deprecated: use 'mean'", stacklevel=4)
        return "mean"
    if reduction not in REDUCTIONS:
        raise ValueError(f"{reduction} is not a valid value for reduction")
    return reduction


def reduced(terms: Array, reduction: str, weights: Array | None = None) -> Array:
    """A mean divides by the sum of `weights`, or without them by the number of terms."""
    if reduction == "none":
        return terms
    result = total(terms, range(terms.ndim))
    if reduction == "sum":
        return result
    return divide(result, constant(terms, terms.size) if weights is None else total(weights, range(weights.ndim)))


def loss(name: str, promotion: Promotion = PROMOTE, **rules: Any) -> Callable[[Function], Kernel]:
    """Return a decorator that makes a kernel, with a `reduction` option, from a function that gives the terms."""

    def declare(terms: Function) -> Kernel:
        @functools.wraps(terms)
        def function(*operands: Any, reduction: str, **options: Any) -> Array:
            return reduced(terms(*operands, **options), reduction)

        return Kernel(
            function,
            name,
            promotion,
            **{"accepts": dtypes.FLOATS, "autocast": "float32", "layout": as_elementwise, **rules},
        )

    return declare


def named_for(reduction: str, result: Tensor) -> Tensor:
    """Name the `grad_fn` of a loss that PyTorch composes of other ops, and so names after its reduction."""
    return result if reduction == "none" else named(result, f"{reduction.title()}Backward0")
