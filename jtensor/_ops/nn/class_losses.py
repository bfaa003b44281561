"""Losses on the log-probabilities of classes."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from jax import lax

from jtensor._core.api.op import op
from jtensor._core.autograd.graph import named
from jtensor._core.dispatch.apply import apply
from jtensor._core.dispatch.value_checks import index_error, require_range
from jtensor._core.kernels.jax_utils import convert, only_where, with_jvps
from jtensor._core.kernels.kernel import PROMOTE, Array, Kernel, kernel
from jtensor._core.kernels.residuals import in_two_parts
from jtensor._core.tensor_impl import Tensor
from jtensor._ops.nn.jax_utils import along, kept_peak, kept_total, label, take, total
from jtensor._ops.nn.linear import linear
from jtensor._ops.nn.loss_reduction import reduced, reduction_of
from jtensor._ops.nn.softmax import log_probabilities
from jtensor._types import dtypes


def _class_axis(x: Array, weight: Array | None) -> int:
    axis = int(x.ndim > 1)
    if weight is not None and weight.shape != (x.shape[axis],):
        raise RuntimeError(
            f"weight tensor should be defined either for all {x.shape[axis]} classes or no classes "
            f"but got weight tensor of shape: {list(weight.shape)}"
        )
    return axis


def _weighted(x: Array, weight: Array | None, axis: int) -> Array:
    return x if weight is None else lax.mul(x, along(weight, axis, x.ndim))


def _picked_jvp(tangent: Array, result: Array, x: Array, target: Array, *, axis: int) -> Array:
    # A comparison, unlike a gather, has a gradient that fuses with the softmax's.
    chosen = lax.eq(lax.broadcasted_iota(target.dtype, x.shape, axis), target)
    return kept_total(lax.select(chosen, tangent, lax.full_like(tangent, 0)), (axis,))


def _picked(x: Array, target: Array, axis: int) -> Array:
    """Return each target's element, with the class axis kept. A target that is out of range gets any."""
    if not x.size:
        return kept_total(x, (axis,))
    others = tuple(each for each in range(x.ndim) if each != axis)
    numbers = lax.GatherDimensionNumbers((), (axis,), (axis,), others, others)

    def gathered(x: Array, target: Array) -> Array:
        return lax.gather(x, lax.expand_dims(target, (x.ndim,)), numbers, (1,) * x.ndim, mode="clip")

    return with_jvps(functools.partial(_picked_jvp, axis=axis))(gathered)(
        x, convert(lax.expand_dims(target, (axis,)), np.int32)
    )


def _normalizers(x: Array, *_: Any, **options: Any) -> tuple[Array, Array]:
    """Return each row's peak, and the logarithm of the sum of the exponentials that are measured from it."""
    axis = int(x.ndim > 1)
    peak = kept_peak(x, axis)
    return peak, lax.log(kept_total(lax.exp(lax.sub(lax.stop_gradient(x), peak)), (axis,)))


def _log_sum_jvp(tangent: Array, log_sum: Array, x: Array, peak: Array, _: Array) -> Array:
    return kept_total(lax.mul(tangent, lax.exp(lax.sub(lax.sub(x, peak), log_sum))), (int(x.ndim > 1),))


@with_jvps(_log_sum_jvp)
def _as_log_sum_of(x: Array, peak: Array, log_sum: Array) -> Array:
    return log_sum


def _of_indices(
    normalizers: Any, x: Array, target: Array, weight: Array | None, smoothing: Any, *, ignored: int, reduction: str
) -> Array:
    """With `normalizers`, `x` holds logits, and otherwise log-probabilities."""
    axis = _class_axis(x, weight)
    if target.dtype not in (np.int64, np.uint8):
        raise RuntimeError(f"expected target dtype to be Long or Byte, but got {label(target)}")
    target_shape = x.shape[:axis] + x.shape[axis + 1 :]
    if target.shape != target_shape and (target_shape or target.shape != (1,)):
        raise RuntimeError(f"Expected target size {list(target_shape)}, got {list(target.shape)}")
    target = convert(lax.reshape(target, target_shape), np.int64)
    log_p, picked = x, _picked(x, target, axis)
    if normalizers:
        peak, log_sum = normalizers[0], _as_log_sum_of(x, *normalizers)
        log_p, picked = (lax.sub(lax.sub(each, peak), log_sum) for each in (x, picked))
    counted = lax.ne(target, np.int64(ignored))
    target_weights = convert(counted, x.dtype) if weight is None else only_where(counted, take(weight, target, 0))
    terms = lax.mul(lax.squeeze(picked, (axis,)), target_weights)
    if smoothing is not None:
        terms = (1 - smoothing) * terms + smoothing / x.shape[axis] * total(_weighted(log_p, weight, axis), (axis,))
    return reduced(lax.select(counted, lax.neg(terms), lax.full_like(terms, 0)), reduction, target_weights)


_RULES: Any = {"accepts": dtypes.FLOATS, "keep": (1,), "autocast": "float32"}
_NAMES = "NllLoss", "NllLoss2D"  # for up to two dimensions, and for more
_OF_LOGITS = [in_two_parts(_normalizers, _of_indices, name, **_RULES) for name in _NAMES]
_OF_LOG_PROBABILITIES = [Kernel(functools.partial(_of_indices, None), name, **_RULES) for name in _NAMES]


@kernel("CrossEntropy", PROMOTE, accepts=dtypes.FLOATS, autocast="float32", grad_fn="DivBackward1")
def _of_probabilities(x: Array, target: Array, weight: Array | None, smoothing: Any, *, reduction: str) -> Array:
    axis = _class_axis(x, weight)
    if smoothing is not None:
        target = target * (1 - smoothing) + smoothing / x.shape[axis]
    return reduced(-total(_weighted(log_probabilities(x, axis=axis) * target, weight, axis), (axis,)), reduction)


def _index_loss(
    input: Tensor, target: Tensor, weight: Tensor | None, smoothing: Any, logits: bool, ignored: int, reduction: str
) -> Tensor:
    shape, given = input._spec.shape, target._spec.shape
    if not shape:
        raise (IndexError if logits else ValueError)("Expected 1 or more dimensions (got 0)")
    if len(shape) > 1 and shape[:1] != given[:1]:
        raise ValueError(f"Expected input batch_size ({shape[0]}) to match target batch_size ({(*given, 0)[0]}).")
    if len(shape) == 1 and given not in ((), (1,)):
        raise (ValueError if len(given) == 1 else RuntimeError)(f"For 1D input, target must have size 1, got {given}")
    losses = (_OF_LOGITS if logits else _OF_LOG_PROBABILITIES)[len(shape) > 2]
    if target._spec.dtype in dtypes.INTEGERS:  # the kernel refuses any other
        classes, error = shape[len(shape) > 1], index_error(target)
        target = require_range(target, 0, classes, lambda value: error(f"Target {value} is out of bounds."), ignored)
    result = apply(losses, input, target, weight, smoothing, ignored=ignored, reduction=reduction)
    if smoothing is not None:
        return named(result, "AddBackward0")
    return named(result, "ViewBackward0") if reduction == "none" and len(shape) not in (1, 2, 4) else result


@op
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return minus the log-probability that `input` gives to each target class."""
    return _index_loss(input, target, weight, None, False, ignore_index, reduction_of(reduction, size_average, reduce))


@op
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Return the cross entropy of logits against class indices, or against class probabilities.

    Args:
        input: logits, with the classes along dimension 1, or 0 for a single sample.
        target: class indices, or probabilities of the input's shape.
        weight: a factor for each class.
        ignore_index: a target that adds no loss.
        reduction: "mean", "sum", or "none" for the separate losses.
        label_smoothing: the share of each target that is spread over all classes.

    Example:
        >>> F.cross_entropy(torch.zeros(1, 2), torch.tensor([0]))
        tensor(0.6931)
    """
    reduction = reduction_of(reduction, size_average, reduce)
    if label_smoothing > 1:
        raise RuntimeError(f"label_smoothing must be between 0.0 and 1.0. Got: {label_smoothing}")
    smoothing = float(label_smoothing) if label_smoothing > 0 else None
    if input._spec.shape != target._spec.shape or not input._spec.shape:
        return _index_loss(input, target, weight, smoothing, True, ignore_index, reduction)
    if not target._spec.dtype.is_floating_point:
        raise RuntimeError(
            f"Expected floating point type for target with class probabilities, got {target._spec.dtype._label}"
        )
    if ignore_index >= 0:
        raise RuntimeError("ignore_index is not supported for floating point target")
    result = apply(_of_probabilities, input, target, weight, smoothing, reduction=reduction)
    return result if reduction == "mean" else named(result, "NegBackward0")


@op
def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: Any = None,
) -> Tensor:
    """Return `cross_entropy` of a linear map of the input. `options` only plan PyTorch's use of memory."""
    outputs = linear_weight.shape[:-1]
    if input.dim() not in (1, 2) or not outputs or input.size(-1) != linear_weight.size(-1):
        raise RuntimeError(f"an input of shape {input.shape} does not fit a linear_weight of {linear_weight.shape}")
    if len(outputs) > 1 and input.dim() == 1:
        raise RuntimeError("a loss with several dimensions needs a batched input")
    if linear_bias is not None and linear_bias.shape != outputs:
        raise RuntimeError(f"expected linear_bias of shape {outputs}, but got {linear_bias.shape}")
    logits = linear(input, linear_weight.flatten(0, -2), None if linear_bias is None else linear_bias.flatten())
    logits = logits.unflatten(-1, outputs)
    if ignore_index is not None and logits.shape == target.shape:
        raise RuntimeError("ignore_index cannot be specified when target contains probabilities")
    ignored = -100 if ignore_index is None else ignore_index
    return cross_entropy(logits, target, weight, None, ignored, None, reduction, label_smoothing)
