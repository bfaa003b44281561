"""Elementwise activations."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from jax import lax

from jtensor._core.api.op import op
from jtensor._core.dispatch.apply import apply
from jtensor._core.dispatch.arguments import as_scalar, fit, wrap_dim
from jtensor._core.dispatch.write import inplace as in_place_form
from jtensor._core.kernels.jax_utils import broadcast, constant, divide, only_where, with_jvps
from jtensor._core.kernels.kernel import SAME, TO_FLOAT, Array, Function, Kernel, elementwise, kernel, pointwise
from jtensor._core.kernels.residuals import with_result_jvp
from jtensor._core.tensor_impl import Tensor
from jtensor._ops.nn.jax_utils import along, log_sigmoid
from jtensor._ops.pointwise.clamp import refusing_wrapped
from jtensor._ops.pointwise.rounding import magnitude
from jtensor._types import dtypes
from jtensor._types.device import CPU

__all__ = ["celu", "celu_", "hardshrink", "prelu", "rrelu", "rrelu_", "selu", "selu_", "threshold", "threshold_"]

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805
_apply_in_place = in_place_form(lambda input, activation, *scalars: apply(activation, input, *scalars))


def activate(activation: Kernel, input: Tensor, inplace: bool, *operands: Any) -> Tensor:
    return _apply_in_place(input, activation, *operands) if inplace else apply(activation, input, *operands)


def _activation(name: str, accepts: frozenset[dtypes.dtype] = dtypes.FLOATS) -> Callable[[Function], Kernel]:
    return pointwise(name, SAME, accepts=accepts)


def _rectified_jvp(tangent: Array, result: Array) -> Array:
    return lax.select(lax.le(result, constant(result, 0)), lax.full_like(tangent, 0), tangent)


_relu = with_result_jvp(
    elementwise(lambda x: lax.max(x, constant(x, 0)), "Relu", SAME, accepts=dtypes.REALS, widen=False), _rectified_jvp
)


@op
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """Return each element, or zero in place of a negative one.

    Args:
        inplace: overwrite the input.

    Example:
        >>> F.relu(torch.tensor([-1.0, 2.0]))
        tensor([0., 2.])
    """
    return _apply_in_place(input, _relu) if inplace else apply(_relu, input)


def relu_(input: Tensor) -> Tensor:
    """In-place form of `relu`."""
    return relu(input, True)


@_activation("Threshold", dtypes.REALS)
def _threshold(x: Array, limit: Array, value: Array) -> Array:
    return lax.select(x <= limit, value, x)


@op
def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """Return each element that is above `threshold`, and `value` in place of the others."""
    kind = input._spec.dtype
    return activate(_threshold, input, inplace, fit(threshold, kind), fit(value, kind))


def threshold_(input: Tensor, threshold: float, value: float) -> Tensor:
    """In-place form of `threshold`."""
    return _thresholded(input, threshold, value, True)


_thresholded = threshold  # the parameter of that name hides the function


@_activation("Hardtanh", dtypes.REALS)
def _hardtanh(x: Array, low: Array, high: Array) -> Array:
    return lax.select(x <= low, low, lax.select(x >= high, high, x))


@op
def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """Return each element held between two bounds."""
    if min_val > max_val:
        raise ValueError("min_val cannot be greater than max_val")
    if not input._spec.dtype.is_signed and min_val <= -1:
        raise RuntimeError("cannot do hardtanh on an unsigned type with negative limits")
    refusing_wrapped(input, min_val, max_val)
    return activate(_hardtanh, input, inplace, as_scalar(min_val), as_scalar(max_val))


def hardtanh_(input: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """In-place form of `hardtanh`."""
    return hardtanh(input, min_val, max_val, True)


@op
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """Return each element held between 0 and 6."""
    return activate(_hardtanh, input, inplace, 0, 6)


def _leak(x: Array, slope: Array) -> Array:
    return lax.mul(x, lax.select(lax.gt(x, constant(x, 0)), lax.full_like(slope, 1), slope))


_LEAKY_RELU, _LEAKY_RELU_IN_PLACE, _RRELU = (
    _activation(name)(_leak) for name in ("LeakyRelu", "LeakyReluBackward1", "RreluWithNoise")
)


@op
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """Return each element, the negative ones multiplied by `negative_slope`."""
    return activate(_LEAKY_RELU_IN_PLACE if inplace else _LEAKY_RELU, input, inplace, as_scalar(negative_slope))


def leaky_relu_(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """In-place form of `leaky_relu`."""
    return leaky_relu(input, negative_slope, True)


@op
def rrelu(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, inplace: bool = False
) -> Tensor:
    """Return `leaky_relu` with a slope drawn for each element in training, and with the middle slope otherwise."""
    if lower > upper:
        raise RuntimeError("Lower bound should be less than or equal to the upper bound")
    if not training:
        return activate(_RRELU, input, inplace, (lower + upper) / 2)
    slopes = input.new_empty(input.shape)
    if input._spec.device is not CPU:
        return activate(_RRELU, input, inplace, slopes.uniform_(lower, upper))
    leaking = input <= 0  # PyTorch's stream has a double for each of these, and nothing for the others
    drawn = input.new_empty(int(leaking.sum()), dtype=dtypes.float64).uniform_(lower, upper)
    return activate(_RRELU, input, inplace, slopes.fill_(1).masked_scatter(leaking, drawn.to(input.dtype)))


def rrelu_(input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False) -> Tensor:
    """In-place form of `rrelu`."""
    return rrelu(input, lower, upper, training, True)


@kernel("PreluKernel", accepts=dtypes.FLOATS, like_input=True, autocast="lower")
def _prelu(x: Array, weight: Array) -> Array:
    if weight.ndim > 1:
        raise RuntimeError(f"prelu: Expected `weight` to be a scalar or 1D tensor, but got: ndim = {weight.ndim}")
    if weight.size == 1:
        return _leak(x, broadcast(weight.reshape(()), x.shape))
    channels = x.shape[1] if x.ndim > 1 else 1
    if weight.size != channels:
        raise RuntimeError(f"prelu got {weight.size} slopes for an input with {channels} channels")
    return _leak(x, broadcast(along(weight, 1, x.ndim), x.shape))


@op
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """Return `leaky_relu` with one learned slope, or one for each channel."""
    return apply(_prelu, input, weight)


def _exponential(x: Array, alpha: Any, steepness: Any = 1.0) -> Array:
    return lax.select(x > 0, x, alpha * lax.expm1(only_where(~(x > 0), x) * steepness))


_ELU, _ELU_IN_PLACE, _CELU = (_activation(name)(_exponential) for name in ("Elu", "EluBackward1", "Celu"))
_SELU = _activation("Elu")(lambda x: SELU_SCALE * _exponential(x, SELU_ALPHA))


@op
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Return each positive element, and `alpha * (exp(x) - 1)` for the others."""
    return activate(_ELU_IN_PLACE if inplace else _ELU, input, inplace, as_scalar(alpha))


def elu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """In-place form of `elu`."""
    return elu(input, alpha, True)


@op
def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Return each positive element, and `alpha * (exp(x / alpha) - 1)` for the others."""
    if alpha == 0:
        raise RuntimeError("ZeroDivisionError: alpha cannot be 0 for CELU")
    return activate(_CELU, input, inplace, as_scalar(alpha), 1 / as_scalar(alpha))


def celu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """In-place form of `celu`."""
    return celu(input, alpha, True)


@op
def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """Return `elu`, scaled so that it keeps a mean of zero and a variance of one."""
    return activate(_SELU, input, inplace)


def selu_(input: Tensor) -> Tensor:
    """In-place form of `selu`."""
    return selu(input, True)


_GELUS = {
    "none": _activation("Gelu")(lambda x: 0.5 * x * (1 + lax.erf(x * math.sqrt(0.5)))),
    "tanh": _activation("Gelu")(lambda x: 0.5 * x * (1 + lax.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))),
}


@op
def gelu(input: Tensor, *, approximate: str = "none", out: Tensor | None = None) -> Tensor:
    """Return each element times the normal distribution function of it.

    Args:
        approximate: "tanh" for the cheaper formula, or "none".

    Example:
        >>> F.gelu(torch.tensor([-1.0, 1.0]))
        tensor([-0.1587,  0.8413])
    """
    if approximate not in _GELUS:
        raise RuntimeError("approximate argument must be either none or tanh.")
    return apply(_GELUS[approximate], input)


_SILU = _activation("Silu", dtypes.INEXACT)(lambda x: x * lax.logistic(x))
_MISH = _activation("Mish")(lambda x: x * lax.tanh(-log_sigmoid(-x)))
_LOG_SIGMOID = _activation("LogSigmoid")(log_sigmoid)
_SOFTSIGN = elementwise(lambda x: x / (1 + magnitude(x)), "Softsign", TO_FLOAT, grad_fn="Div")
_TANHSHRINK = elementwise(lambda x: x - lax.tanh(x), "Tanhshrink", TO_FLOAT, grad_fn="Sub")


@op
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """Return each element times its sigmoid.

    Args:
        inplace: overwrite the input.

    Example:
        >>> F.silu(torch.tensor([0.0, 1.0]))
        tensor([0.0000, 0.7311])
    """
    return activate(_SILU, input, inplace)


@op
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """Return `x * tanh(softplus(x))` for each element."""
    return activate(_MISH, input, inplace)


@op
def logsigmoid(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the logarithm of each element's sigmoid."""
    return apply(_LOG_SIGMOID, input)


@op
def softsign(input: Tensor) -> Tensor:
    """Return `x / (1 + |x|)` for each element."""
    return apply(_SOFTSIGN, input)


@op
def tanhshrink(input: Tensor) -> Tensor:
    """Return `x - tanh(x)` for each element."""
    return apply(_TANHSHRINK, input)


def tanh(input: Tensor) -> Tensor:
    """Return the hyperbolic tangent of each element."""
    return input.tanh()


def sigmoid(input: Tensor) -> Tensor:
    """Return `1 / (1 + exp(-x))` for each element."""
    return input.sigmoid()


@pointwise("Softplus", SAME, accepts=dtypes.FLOATS, autocast="gpu_float32")
def _softplus(x: Array, beta: Array, limit: Array) -> Array:
    return lax.select(x * beta > limit, x, (0 - log_sigmoid(-x * beta)) / beta)  # a negation would give -0


@op
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0, *, out: Tensor | None = None) -> Tensor:
    """Return `log(1 + exp(beta * x)) / beta`, or `x` itself once `beta * x` passes `threshold`."""
    return apply(_softplus, input, as_scalar(beta), as_scalar(threshold))


@with_jvps(lambda tangent, result, x: only_where((x > -3) & (x < 3), tangent / 6))
def _ramp(x: Array) -> Array:
    return divide(lax.clamp(constant(x, 0), x + 3, constant(x, 6)), constant(x, 6))


_HARDSIGMOID = _activation("Hardsigmoid")(_ramp)
_HARDSWISH = _activation("Hardswish")(lambda x: x * _ramp(x))


@op
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """Return a straight ramp from 0 at -3 to 1 at 3."""
    return activate(_HARDSIGMOID, input, inplace)


@op
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """Return each element times its `hardsigmoid`."""
    return activate(_HARDSWISH, input, inplace)


_HARDSHRINK = _activation("Hardshrink")(lambda x, reach: only_where(~(lax.abs(x) <= reach), x))
_SOFTSHRINK = _activation("Softshrink")(lambda x, reach: only_where(~(lax.abs(x) <= reach), x - lax.sign(x) * reach))


@op
def hardshrink(input: Tensor, lambd: float = 0.5, *, out: Tensor | None = None) -> Tensor:
    """Return each element, or zero in place of one within `lambd` of zero."""
    return apply(_HARDSHRINK, input, as_scalar(lambd))


@op
def softshrink(input: Tensor, lambd: float = 0.5, *, out: Tensor | None = None) -> Tensor:
    """Return each element moved `lambd` towards zero, and no further."""
    if not lambd >= 0:
        raise RuntimeError(f"lambda must be greater or equal to 0, but found to be {lambd}.")
    return apply(_SOFTSHRINK, input, fit(lambd, input._spec.dtype))


@kernel("Glu", accepts=dtypes.FLOATS, like_input=True)
def _glu(x: Array, *, axis: int) -> Array:
    if not x.ndim:
        raise RuntimeError("glu does not support scalars because halving size must be even")
    half, odd = divmod(x.shape[axis], 2)
    if odd:
        raise RuntimeError(f"Halving dimension must be even, but dimension {axis} is size {x.shape[axis]}")
    return lax.mul(lax.slice_in_dim(x, 0, half, 1, axis), lax.logistic(lax.slice_in_dim(x, half, None, 1, axis)))


@op
def glu(input: Tensor, dim: int = -1) -> Tensor:
    """Return the first half along `dim`, gated by the sigmoid of the second."""
    return apply(_glu, input, axis=wrap_dim(dim, len(input._spec.shape)))
