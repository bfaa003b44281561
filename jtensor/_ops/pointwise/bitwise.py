"""Bitwise and logical operations."""

from __future__ import annotations

import jax.numpy as jnp
from jax import lax

from jtensor._core.api.op import op
from jtensor._core.dispatch.apply import apply
from jtensor._core.dispatch.arguments import as_operand
from jtensor._core.kernels.jax_utils import convert
from jtensor._core.kernels.kernel import AS_GIVEN, Array, Function, Kernel, elementwise
from jtensor._core.tensor_impl import Tensor
from jtensor._types import dtypes

__all__ = [
    "bitwise_and", "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor",
    "logical_and", "logical_not", "logical_or", "logical_xor",
]  # fmt: skip

_FUNCTIONS: tuple[Function, ...] = (lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor, lax.bitwise_not)


def _on_truth(function: Function) -> Kernel:
    return elementwise(lambda *operands: function(*(convert(x, jnp.bool_) for x in operands)), "Logical", AS_GIVEN)


def _shift_right(x: Array, y: Array) -> Array:
    return (lax.shift_right_logical if jnp.issubdtype(x.dtype, jnp.unsignedinteger) else lax.shift_right_arithmetic)(
        x, y
    )


_AND, _OR, _XOR, _NOT = (
    elementwise(each, each.__name__, accepts=dtypes.BOOLS | dtypes.INTEGERS) for each in _FUNCTIONS
)
_LOGICAL_AND, _LOGICAL_OR, _LOGICAL_XOR, _LOGICAL_NOT = map(_on_truth, _FUNCTIONS)
_LEFT_SHIFT = elementwise(lax.shift_left, "lshift", accepts=dtypes.INTEGERS)
_RIGHT_SHIFT = elementwise(_shift_right, "rshift", accepts=dtypes.INTEGERS)


@op
def bitwise_and(input: Tensor | int, other: Tensor | int, *, out: Tensor | None = None) -> Tensor:
    """Return `input & other` for each pair of elements."""
    return apply(_AND, input, other)


@op
def bitwise_or(input: Tensor | int, other: Tensor | int, *, out: Tensor | None = None) -> Tensor:
    """Return `input | other` for each pair of elements."""
    return apply(_OR, input, other)


@op
def bitwise_xor(input: Tensor | int, other: Tensor | int, *, out: Tensor | None = None) -> Tensor:
    """Return `input ^ other` for each pair of elements."""
    return apply(_XOR, input, other)


@op
def bitwise_left_shift(input: Tensor | int, other: Tensor | int, *, out: Tensor | None = None) -> Tensor:
    """Return `input << other` for each pair of elements."""
    return apply(_LEFT_SHIFT, input, other)


@op
def bitwise_right_shift(input: Tensor | int, other: Tensor | int, *, out: Tensor | None = None) -> Tensor:
    """Return `input >> other` for each pair of elements."""
    return apply(_RIGHT_SHIFT, input, other)


@op
def bitwise_not(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return each element with its bits inverted."""
    return apply(_NOT, input)


@op
def logical_and(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return whether both elements are nonzero."""
    return apply(_LOGICAL_AND, as_operand(input), as_operand(other))


@op
def logical_or(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return whether either element is nonzero."""
    return apply(_LOGICAL_OR, as_operand(input), as_operand(other))


@op
def logical_xor(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return whether exactly one of the elements is nonzero."""
    return apply(_LOGICAL_XOR, as_operand(input), as_operand(other))


@op
def logical_not(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return whether each element is zero."""
    return apply(_LOGICAL_NOT, input)
