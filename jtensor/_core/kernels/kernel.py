"""Declaring a kernel: a pure `jax.numpy` function, and PyTorch's rules for its operands."""

from __future__ import annotations

import enum
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import jax

from jtensor._core.kernels.result_layouts import LayoutRule
from jtensor._types import dtypes
from jtensor._types.dtypes import dtype

Array = jax.Array
Function = Callable[..., Any]


class Promotion(enum.Enum):
    SAME = "the tensors must have one dtype"
    PROMOTE = "the operands are cast to their common dtype"
    TO_FLOAT = "as PROMOTE, and integers and booleans become the default float"
    AS_GIVEN = "nothing is cast, checked or widened"


class Saves(enum.Enum):
    """What backward refuses to find changed, as PyTorch would. Of anything else it keeps a snapshot."""

    INPUTS = "the input tensors that the gradient reads"
    OPERANDS = "as INPUTS, and numbers are freed by backward too"
    RESULT = "the first result"
    NOTHING = "nothing"


SAME, PROMOTE, TO_FLOAT, AS_GIVEN = Promotion
INPUTS, OPERANDS, RESULT, NOTHING = Saves


@dataclass(eq=False, slots=True)
class Kernel:
    """A pure function of arrays, given its operands by position and its static options by keyword.

    It runs once for each signature, on tracers, so checks of shapes and dtypes belong inside it. A TypeError or
    ValueError from it, which is how JAX refuses, reaches the user as RuntimeError. It returns an array or a tuple.

    Operands are tensors, numbers or None. Tensors and numbers arrive as arrays of the common dtype.
    """

    function: Function
    name: str  # of its `grad_fn`; "Sin" stands for "SinBackward0"
    promotion: Promotion = SAME
    accepts: Collection[dtype] = dtypes.ALL  # common dtypes; any other raises NotImplementedError
    # Positions left out of promotion, such as indices and masks. There, a float arrives in the real common dtype.
    keep: Collection[int] = ()
    widen: bool = True  # compute halves in float32, and narrow float32 results again
    elementwise: bool = False  # operands arrive broadcast together; the function must not look at shapes
    numbers_alone: bool = False  # whether an elementwise kernel may be given no tensor at all
    like_input: bool = False  # a result of the first operand's rank keeps its order of dimensions, as in channels-last
    # Any other layout: a rule from `result_layouts` for every result, or one for each.
    layout: LayoutRule | tuple[LayoutRule, ...] | None = None
    shape_option: str | None = None  # the option, if any, that holds sizes which may change from call to call
    differentiable: bool | tuple[int, ...] = True  # or just these results
    saves: Saves = INPUTS
    # Whether PyTorch saves a leaf operand itself, and not a view of it, so that backward sees a later `.data = ...`.
    saves_leaf: bool = False
    # `jvp(tangent, result, *numbers, **options)`: the result's tangent, for one tensor operand. Implies RESULT.
    jvp: Function | None = None
    # "lower" to run in autocast's dtype, "float32" to run in full precision, "widest" to do so if dtypes are mixed.
    # "cpu_", "cuda_" or "gpu_" in front limits it to those devices.
    autocast: str | None = None


def kernel(name: str, promotion: Promotion = SAME, **rules: Any) -> Callable[[Function], Kernel]:
    """Return a decorator that makes a `Kernel` with these fields."""
    return lambda function: Kernel(function, name, promotion, **rules)


def elementwise(function: Function, name: str, promotion: Promotion = PROMOTE, **rules: Any) -> Kernel:
    return Kernel(function, name, promotion, elementwise=True, **rules)


def pointwise(name: str, promotion: Promotion = PROMOTE, **rules: Any) -> Callable[[Function], Kernel]:
    """Return a decorator that makes an elementwise `Kernel`."""
    return lambda function: elementwise(function, name, promotion, **rules)
