"""Reading the arguments that many ops share: scalars, dimensions and sizes."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from jtensor._core.dispatch.symbolic import PYTHON_TYPES
from jtensor._core.dispatch.write import refuse_tangents
from jtensor._core.tensor_impl import Tensor
from jtensor._core.thread_state import local
from jtensor._types import dtypes
from jtensor._types.dtypes import dtype
from jtensor._types.layout import Shape
from jtensor._types.size import as_index

Number = bool | int | float | complex
Sizes = int | Sequence[int]
Dims = Sizes | None

_LIMITS = {
    dtype: (-float(jnp.finfo(dtype._numpy).max), float(jnp.finfo(dtype._numpy).max))
    for dtype in dtypes.FLOATS | dtypes.FLOAT8S
}
_LIMITS |= {each: (np.iinfo(each._numpy).min, np.iinfo(each._numpy).max) for each in dtypes.INTEGERS}


def as_scalar(value: Any) -> Any:
    """Return a Python or NumPy scalar, or a 0-d tensor's value, as a plain bool, int, float or complex."""
    kind = type(value)
    if kind is float or kind is bool or kind is complex:
        return value
    if isinstance(value, int):
        if not -(2**63) <= value < 2**63:
            raise OverflowError(f"{value} does not fit in a 64-bit integer")
        return int(value)
    if isinstance(value, (np.number, np.bool_)) or (isinstance(value, Tensor) and not value._spec.shape):
        if isinstance(value, Tensor) and local.state.grad and value.requires_grad:
            raise TypeError("this argument must be a number, and would get no gradient; detach() the tensor")
        if isinstance(value, Tensor):
            refuse_tangents("an argument that must be a number", value)
        return as_scalar(value.item())
    if isinstance(value, float):
        return float(value)
    raise TypeError(f"expected a Tensor or a number, not {kind.__name__}")


def fit(value: Any, target: dtype) -> Any:
    """Return a scalar as `target` would hold it, refusing one that is out of its range."""
    if type(value) in PYTHON_TYPES and target in (dtypes.int64, dtypes.float32, dtypes.float64):  # these hold any size
        return value
    scalar = as_scalar(value)
    if target is dtypes.bool_ or target.is_complex:
        return complex(scalar) if target.is_complex else bool(scalar)
    low, high = _LIMITS[target]
    real = scalar.real
    if target.is_floating_point:
        fits = low <= real <= high or not math.isfinite(real)
    else:
        fits = (low or -high * isinstance(real, int)) <= real <= high  # negative integers wrap to unsigned types
    if not fits or scalar.imag:
        raise RuntimeError(f"value {scalar} cannot be converted to type {target._name} without overflow")
    if target is dtypes.float8_e8m0fnu:  # it has no sign and no zero, and NumPy would make both NaN
        return max(abs(float(real)), 2.0**-127)
    return float(real) if target.is_floating_point else int(real) % (high + 1) if low == 0 else int(real)


def as_element(value: Any, target: dtype) -> Any:
    """Like `fit`, for a scalar that is stored as one element. PyTorch casts it to a narrow float with no check."""
    scalar = as_scalar(value)
    if isinstance(scalar, complex) or not target.is_floating_point or target.itemsize > 2:
        return fit(scalar, target)
    low, high = _LIMITS[target]
    if low <= scalar <= high or target is dtypes.float8_e8m0fnu:
        return fit(scalar, target)
    if target is dtypes.float8_e4m3fn:
        return scalar if math.isnan(scalar) else math.copysign(high, scalar)
    with np.errstate(over="ignore"):
        return float(np.array(float(scalar)).astype(target._numpy))


def wrap_dim(dim: Any, rank: int) -> int:
    """Return a dimension counted from the front. A 0-d tensor takes 0 and -1."""
    if type(dim) is not int:
        dim = operator.index(dim)
    if 0 <= dim < rank:
        return dim
    limit = rank or 1
    if not -limit <= dim < limit:
        raise IndexError(f"Dimension out of range (expected to be in range of [{-limit}, {limit - 1}], but got {dim})")
    return dim + limit if dim < 0 else dim


def wrap_dims(dims: Any, rank: int) -> Shape:
    """Return one dimension or several as a tuple, in the order given, refusing repeats."""
    if not isinstance(dims, (tuple, list, range)):
        return (wrap_dim(dims, rank),)
    wrapped = tuple([wrap_dim(dim, rank) for dim in dims])
    if len(set(wrapped)) < len(wrapped):
        repeated = next(dim for dim in wrapped if wrapped.count(dim) > 1)
        raise RuntimeError(f"dim {repeated} appears multiple times in the list of dims")
    return wrapped


def reduced_axes(dims: Any, rank: int) -> Shape:
    """Return the sorted axes that a reduction removes: None and an empty list both mean all."""
    if type(dims) is int and rank:
        return (wrap_dim(dims, rank),)
    axes = () if dims is None else wrap_dims(dims, rank)
    return tuple(sorted(axes)) if axes and rank else tuple(range(rank))


def as_ints(values: Sequence[Any], keyword: Any = None) -> Shape:
    """Read integers that were given one by one, as one sequence, or by `keyword`."""
    items: Any = values
    if keyword is not None:
        if values:
            raise TypeError("sizes were given both by position and by keyword")
        items = keyword if isinstance(keyword, Iterable) else (keyword,)
    elif len(values) == 1 and isinstance(values[0], (tuple, list, range)):
        items = values[0]
    return tuple(map(as_index if local.state.exporting else operator.index, items))


def as_size(values: Sequence[Any], keyword: Any = None) -> Shape:
    """Like `as_ints`, for the shape of a new tensor."""
    shape = as_ints(values, keyword)
    if shape and min(shape) < 0:
        raise RuntimeError(f"Trying to create tensor with negative dimension {min(shape)}: {list(shape)}")
    return shape


def as_tensors(tensors: Any) -> Sequence[Tensor]:
    if not isinstance(tensors, (tuple, list)):
        raise TypeError(f"argument 'tensors' must be a tuple or list of Tensors, not {type(tensors).__name__}")
    for position, tensor in enumerate(tensors):
        if not isinstance(tensor, Tensor):
            raise TypeError(f"expected Tensor as element {position} in argument 0, but got {type(tensor).__name__}")
    return tensors


def as_operand(value: Any) -> Tensor:
    """Return an argument for which, unlike in arithmetic, a scalar is not accepted."""
    if not isinstance(value, Tensor):
        raise TypeError(f"expected a Tensor, not {type(value).__name__}")
    return value
