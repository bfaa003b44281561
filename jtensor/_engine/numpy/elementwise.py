"""Elementwise primitives on NumPy."""

from __future__ import annotations

import functools
import importlib
import operator
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax

from jtensor._engine.numpy.rule import Function, NumpyArray, Rule, Types, in_single_precision, is_float, ordered_bits

BLOCK = 2**15  # elements
MIN_BRANCHLESS_SELECT = 2**11  # elements; above it, `np.where`'s branch mispredictions cost more than bit masks
# A minimax fit of `atanh(erf(x)) / x` in powers of `x * x`, highest first. It gives erf to a relative 3e-7.
_ERF_TERMS = [
    np.array(term, np.float32)
    for term in (1.4185227e-07, -5.6684767e-06, 8.763734e-05, -6.197847e-04, -1.9183077e-04, 0.102769054, 1.1283792)
]


def _always(function: Function, slowness: float = 1, calls: int = 1) -> Rule:
    return Rule(lambda *_, **__: function, slowness, calls=calls, elementwise=True)


def _inexact(function: Function, slowness: float, calls: int = 1) -> Rule:
    def build(inputs: Types, outputs: Types, **_: object) -> Function:
        return in_single_precision(function, inputs[0].dtype, outputs[0].dtype)

    return Rule(build, slowness, calls=calls, elementwise=True)


def _special(name: str, poles: Function | None = None) -> Rule:
    """SciPy is slow to import. `poles` marks where XLA gives NaN and SciPy an infinity."""

    def build(inputs: Types, outputs: Types, **_: object) -> Function:
        exact = getattr(importlib.import_module("scipy.special"), name)
        function = exact if poles is None else lambda x: np.where(poles(x), x.dtype.type("nan"), exact(x))
        return in_single_precision(function, inputs[0].dtype, outputs[0].dtype)

    return Rule(build, 50, elementwise=True)


def _erf(inputs: Types, outputs: Types, **_: object) -> Function:
    if inputs[0].dtype == np.float64:
        return importlib.import_module("scipy.special").erf
    return in_single_precision(_single_erf, inputs[0].dtype, outputs[0].dtype)


def _single_erf(x: NumpyArray) -> NumpyArray:
    """SciPy's erf is not vectorised. This one works on blocks, which stay in the cache between passes."""
    if x.size <= BLOCK:
        return _erf_of_block(x)
    result = np.empty_like(x)
    with np.nditer(
        [x, result], ["external_loop", "buffered"], [["readonly"], ["writeonly"]], buffersize=BLOCK
    ) as blocks:
        for block, target in blocks:
            _erf_of_block(block, target)
    return result


def _erf_of_block(x: NumpyArray, out: NumpyArray | None = None) -> NumpyArray:
    square = x * x
    total = square * _ERF_TERMS[0]
    for term in _ERF_TERMS[1:-1]:
        total += term
        total *= square
    total += _ERF_TERMS[-1]
    total *= x
    return np.tanh(total, out)


def _log_gamma(x: NumpyArray) -> NumpyArray:
    return np.where(np.isinf(x), abs(x), importlib.import_module("scipy.special").gammaln(x))  # SciPy keeps -inf


def _polygamma(order: NumpyArray, x: NumpyArray) -> NumpyArray:
    return importlib.import_module("scipy.special").polygamma(order, x).astype(x.dtype)


def _built(build: Callable[..., Function | None], slowness: float = 1, calls: int = 1) -> Rule:
    return Rule(build, slowness, calls=calls, elementwise=True)


def _multiply(inputs: Types, outputs: Types, **_: object) -> Function:
    dtype = outputs[0].dtype
    return (
        operator.mul if inputs[0].dtype == inputs[1].dtype == dtype else lambda x, y: x.astype(dtype) * y.astype(dtype)
    )


def _polynomial(x: NumpyArray, *coefficients: NumpyArray) -> NumpyArray:
    """The constant term comes first."""
    return functools.reduce(lambda total, coefficient: total * x + coefficient, reversed(coefficients))


def _divide(inputs: Types, outputs: Types, **_: object) -> Function:
    if inputs[0].dtype.kind not in "iu":
        return operator.truediv
    all_ones = ~inputs[0].dtype.type(0)
    return lambda x, y: np.where(y == 0, all_ones, (x - np.fmod(x, y)) // y)


def _remainder(inputs: Types, outputs: Types, **_: object) -> Function:
    return (lambda x, y: np.where(y == 0, x, np.fmod(x, y))) if inputs[0].dtype.kind in "iu" else np.fmod


def _power(inputs: Types, outputs: Types, **_: object) -> Function:
    dtype = outputs[0].dtype
    return np.power if inputs[1].dtype == dtype else lambda x, y: np.power(x, y.astype(dtype))


def _integer_power(inputs: Types, outputs: Types, *, y: int, **_: object) -> Function:
    def power(x: NumpyArray) -> NumpyArray:
        result, remaining = None, abs(y)
        while remaining:
            if remaining & 1:
                result = x if result is None else result * x
            remaining >>= 1
            x = x * x if remaining else x
        return np.ones_like(x) if result is None else result if y > 0 else x.dtype.type(1) / result

    return power


def _round(inputs: Types, outputs: Types, *, rounding_method: lax.RoundingMethod, **_: object) -> Function:
    def away_from_zero(x: NumpyArray) -> NumpyArray:
        whole = np.trunc(x)
        return np.where(abs(x - whole) >= 0.5, whole + np.sign(x), whole)

    return np.rint if rounding_method.name == "TO_NEAREST_EVEN" else away_from_zero


def _shift_right(kind: str) -> Rule:
    def build(inputs: Types, outputs: Types, **_: object) -> Function:
        own = inputs[0].dtype
        shifted = np.dtype(f"{kind}{own.itemsize}")
        return operator.rshift if own == shifted else lambda x, y: (x.view(shifted) >> y.view(shifted)).view(own)

    return _built(build)


def _total_order(compare: Function) -> Rule:
    def build(inputs: Types, outputs: Types, **_: object) -> Function:
        return (lambda x, y: compare(ordered_bits(x), ordered_bits(y))) if is_float(inputs[0].dtype) else compare

    return _built(build, 8, 8)


def _select(inputs: Types, outputs: Types, **_: object) -> Function:
    if len(inputs) != 3:
        return lambda which, *cases: np.choose(which.astype(np.intp), cases, mode="clip")
    dtype = outputs[0].dtype
    if inputs[0].dtype != np.bool_ or dtype.itemsize > 8:
        return lambda which, on_false, on_true: np.where(which, on_true, on_false)
    bits = np.dtype(f"u{dtype.itemsize}")

    def select(which: NumpyArray, on_false: NumpyArray, on_true: NumpyArray) -> NumpyArray:
        if which.size < MIN_BRANCHLESS_SELECT:
            return np.where(which, on_true, on_false)
        base, other = on_false.view(bits), on_true.view(bits)
        if base.size == 1 and base.ndim <= which.ndim and not base:
            return (other * which).view(dtype)
        result = (other ^ base) * which
        result ^= base
        return result.view(dtype)

    return select


def _convert(inputs: Types, outputs: Types, **_: object) -> Function:
    source, target = inputs[0].dtype, outputs[0].dtype
    if source == target:
        return _identity
    if source.kind == "c" and target.kind not in "cb":
        from_real = _convert([inputs[0]._replace(dtype=np.finfo(source).dtype)], outputs)
        return lambda x: from_real(x.real)
    if not (is_float(source) and target.kind in "iu"):
        return lambda x: x.astype(target)
    low, high = target.type(np.iinfo(target).min), target.type(np.iinfo(target).max)

    def saturate(x: NumpyArray) -> NumpyArray:
        wide = x.astype(np.float64)
        inside = (wide > float(low)) & (wide < float(high))
        if inside.all():
            return wide.astype(target)
        return np.where(inside, wide.astype(target), np.where(wide > 0, high, np.where(wide < 0, low, target.type(0))))

    return saturate


def _reduce_precision(
    inputs: Types, outputs: Types, *, exponent_bits: int, mantissa_bits: int, **_: object
) -> Function | None:
    dtype = inputs[0].dtype
    return (lambda x: x.astype(jnp.bfloat16).astype(dtype)) if (exponent_bits, mantissa_bits) == (8, 7) else None


def _complex(real: NumpyArray, imaginary: NumpyArray) -> NumpyArray:
    result = np.empty(np.broadcast_shapes(real.shape, imaginary.shape), np.result_type(real, np.complex64))
    result.real, result.imag = real, imaginary
    return result


def _identity(x: NumpyArray) -> NumpyArray:
    return x


RULES = {
    "add": _always(operator.add),
    "add_any": _always(operator.add),
    "sub": _always(operator.sub),
    "mul": _built(_multiply),
    "div": _built(_divide, 2),
    "rem": _built(_remainder, 30),
    "pow": _built(_power, 15),
    "integer_pow": _built(_integer_power, calls=2),
    "square": _always(lambda x: x * x),
    "one_minus_square": _inexact(lambda x: (1 - x) * (1 + x), 3, 3),
    "polynomial": _inexact(_polynomial, 12, 12),
    "neg": _always(operator.neg),
    "abs": _always(np.abs),
    "sign": _always(np.sign, 4),
    "max": _always(np.maximum),
    "min": _always(np.minimum),
    "clamp": _always(lambda low, x, high: np.minimum(np.maximum(x, low), high), 2, 2),
    "floor": _always(np.floor),
    "ceil": _always(np.ceil),
    "round": _built(_round),
    "nextafter": _always(np.nextafter, 10),
    "is_finite": _always(np.isfinite),
    "sqrt": _inexact(np.sqrt, 2),
    "rsqrt": _inexact(lambda x: 1 / np.sqrt(x), 4, 2),
    "cbrt": _inexact(np.cbrt, 10),
    "exp": _inexact(np.exp, 4),
    "exp2": _inexact(np.exp2, 4),
    "expm1": _inexact(np.expm1, 20),
    "log": _inexact(np.log, 4),
    "log2": _inexact(np.log2, 4),
    "log1p": _inexact(np.log1p, 20),
    "logistic": _inexact(lambda x: 1 / (1 + np.exp(-x)), 8, 4),
    "sin": _inexact(np.sin, 5),
    "cos": _inexact(np.cos, 5),
    "tan": _inexact(np.tan, 8),
    "asin": _inexact(np.arcsin, 8),
    "acos": _inexact(np.arccos, 8),
    "atan": _inexact(np.arctan, 8),
    "atan2": _inexact(np.arctan2, 10),
    "sinh": _inexact(np.sinh, 8),
    "cosh": _inexact(np.cosh, 8),
    "tanh": _inexact(np.tanh, 8),
    "asinh": _inexact(np.arcsinh, 10),
    "acosh": _inexact(np.arccosh, 10),
    "atanh": _inexact(np.arctanh, 10),
    "erf": Rule(_erf, 16, calls=16, elementwise=True),
    "erfc": _special("erfc"),
    "erf_inv": _special("erfinv"),
    "digamma": _special("digamma", poles=lambda x: x == 0),
    "lgamma": _inexact(_log_gamma, 50),
    "polygamma": _inexact(_polygamma, 200, 8),
    "igamma": _special("gammainc"),
    "igammac": _special("gammaincc"),
    "zeta": _special("zeta"),
    "bessel_i0e": _special("i0e"),
    "bessel_i1e": _special("i1e"),
    "eq": _always(operator.eq),
    "ne": _always(operator.ne),
    "lt": _always(operator.lt),
    "le": _always(operator.le),
    "gt": _always(operator.gt),
    "ge": _always(operator.ge),
    "eq_to": _total_order(operator.eq),
    "lt_to": _total_order(operator.lt),
    "le_to": _total_order(operator.le),
    "and": _always(operator.and_),
    "or": _always(operator.or_),
    "xor": _always(operator.xor),
    "not": _always(operator.invert),
    "shift_left": _always(operator.lshift),
    "shift_right_arithmetic": _shift_right("i"),
    "shift_right_logical": _shift_right("u"),
    "select_n": _built(_select, 3, 2),
    "convert_element_type": _built(_convert),
    "reduce_precision": _built(_reduce_precision, 4, 2),
    "real": _always(lambda x: x.real),
    "imag": _always(lambda x: x.imag),
    "conj": _always(np.conjugate),
    "complex": _always(_complex, 4, 8),
    "copy": _always(_identity, 0, 0),
    "stop_gradient": _always(_identity, 0, 0),
}
