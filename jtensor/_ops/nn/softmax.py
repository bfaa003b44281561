"""Turning scores into probabilities."""

from __future__ import annotations

import warnings

from jax import lax

from jtensor._core.api.op import op
from jtensor._core.dispatch.apply import apply
from jtensor._core.dispatch.arguments import wrap_dim
from jtensor._core.dispatch.autocast import autocast_by
from jtensor._core.kernels.jax_utils import constant
from jtensor._core.kernels.kernel import Array, Kernel
from jtensor._core.kernels.residuals import with_result_jvp
from jtensor._core.tensor_impl import Tensor
from jtensor._ops.nn.jax_utils import kept_peak, kept_total
from jtensor._types import dtypes

__all__ = ["log_softmax", "softmax"]


def probabilities(x: Array, *, axis: int) -> Array:
    if not x.size:
        return x
    if not x.ndim:
        return lax.exp(lax.sub(x, x))
    weights = lax.exp(lax.sub(x, kept_peak(x, axis)))
    return lax.mul(weights, lax.div(constant(x, 1), kept_total(weights, (axis,))))


def log_probabilities(x: Array, *, axis: int) -> Array:
    if not x.size:
        return x
    if not x.ndim:
        return lax.sub(x, x)
    shifted = lax.sub(x, kept_peak(x, axis))
    return lax.sub(shifted, lax.log(kept_total(lax.exp(shifted), (axis,))))


# These two are arranged so that the transpose, which backward runs, is one sum and one pass.
def _log_jvp(tangent: Array, result: Array, *, axis: int) -> Array:
    return lax.add(tangent, lax.neg(kept_total(lax.mul(tangent, lax.exp(result)), (axis,)[: result.ndim])))


def softmax_jvp(tangent: Array, result: Array, *, axis: int) -> Array:
    weighted = lax.mul(tangent, result)
    return lax.add(weighted, lax.mul(result, lax.neg(kept_total(weighted, (axis,)[: result.ndim]))))


_SOFTMAX = with_result_jvp(Kernel(probabilities, "Softmax", accepts=dtypes.FLOATS), softmax_jvp)
_LOG_SOFTMAX = with_result_jvp(Kernel(log_probabilities, "LogSoftmax", accepts=dtypes.FLOATS), _log_jvp)


def _normalized(kernel: Kernel, input: Tensor, dim: int, dtype: dtypes.dtype | None) -> Tensor:
    if dtype is not None:
        input = input.to(dtypes.as_dtype(dtype))
    elif input._spec.dtype in dtypes.HALF_DTYPES:
        (input,) = autocast_by("gpu_float32", input)
    return apply(kernel, input, axis=wrap_dim(dim, len(input._spec.shape)))


@op
def softmax(input: Tensor, dim: int, dtype: dtypes.dtype | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return the exponentials, scaled to sum to one along `dim`.

    Args:
        dim: the dimension along which the results sum to 1.
        dtype: cast the input to this first.

    Example:
        >>> torch.softmax(torch.tensor([0.0, 1.0]), dim=0)
        tensor([0.2689, 0.7311])
    """
    return _normalized(_SOFTMAX, input, dim, dtype)


@op
def log_softmax(input: Tensor, dim: int, dtype: dtypes.dtype | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return the logarithm of `softmax`, computed without its underflow."""
    return _normalized(_LOG_SOFTMAX, input, dim, dtype)


def _chosen_dim(name: str, input: Tensor, dim: int | None, stacklevel: int) -> int:
    if dim is not None:
        return dim
    message = f"Implicit dimension choice for {name} has been deprecated. Change the call to include dim=X."
    warnings.warn(message, stacklevel=stacklevel)
    return 0 if input.dim() in (0, 1, 3) else 1


def layer_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: dtypes.dtype | None = None
) -> Tensor:
    """Return the exponentials, scaled to sum to one along `dim`.

    Args:
        dim: the dimension along which the results sum to 1.
        dtype: cast the input to this first.

    Example:
        >>> F.softmax(torch.tensor([0.0, 1.0]), dim=0)
        tensor([0.2689, 0.7311])
    """
    return softmax(input, _chosen_dim("softmax", input, dim, _stacklevel), dtype)


def layer_log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: dtypes.dtype | None = None
) -> Tensor:
    """Return the logarithm of `softmax`, computed without its underflow.

    Args:
        dim: the dimension of the classes.
        dtype: cast the input to this first.

    Example:
        >>> F.log_softmax(torch.zeros(2), dim=0)
        tensor([-0.6931, -0.6931])
    """
    return log_softmax(input, _chosen_dim("log_softmax", input, dim, _stacklevel), dtype)


def softmin(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: dtypes.dtype | None = None) -> Tensor:
    """Return `softmax` of the negated elements."""
    return softmax(-input, _chosen_dim("softmin", input, dim, _stacklevel), dtype)


@op
def gumbel_softmax(logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1) -> Tensor:
    """Draw a relaxed one-hot sample; with `hard`, an exact one that has the relaxed one's gradient."""
    if eps != 1e-10:
        warnings.warn("`eps` parameter is deprecated and has no effect.", stacklevel=3)
    soft = softmax((logits - logits.new_empty(logits.shape).exponential_().log()) / tau, dim)
    if not hard:
        return soft
    return soft.new_zeros(soft.shape).scatter(dim, soft.argmax(dim, keepdim=True), 1.0) - soft.detach() + soft
