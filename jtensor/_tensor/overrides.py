"""Which of Tensor's methods and properties `__torch_function__` sees, and under which name."""

from __future__ import annotations

import types
from typing import Any

import numpy as np

from jtensor._core.api.intercepting import Policy, copy_of, overridable, reported_as
from jtensor._core.api.torch_function import DisableTorchFunctionSubclass, Function, dispatch, overrides
from jtensor._generated.methods import Methods
from jtensor._ops.methods import operators

# PyTorch reports these operators as the methods that they call.
_METHOD_OF_OPERATOR = {
    "add": "add", "radd": "add", "iadd": "add_", "sub": "sub", "isub": "sub_", "mul": "mul", "rmul": "mul",
    "imul": "mul_", "truediv": "div", "div": "div", "itruediv": "div_", "rtruediv": "__rdiv__", "mod": "remainder",
    "imod": "remainder_", "ifloordiv": "floor_divide_", "pow": "pow", "ipow": "pow_", "matmul": "matmul",
    "rand": "bitwise_and", "ror": "bitwise_or", "rxor": "bitwise_xor", "ne": "ne", "lt": "lt", "le": "le", "gt": "gt",
    "ge": "ge", "neg": "neg", "pos": "positive", "abs": "abs",
}  # fmt: skip
_OPERANDS = (Methods, int, float, complex, np.number, np.bool_)


def _as_operator(method: Function) -> Policy:
    def policy(plain: Function, asked: list[Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if all(isinstance(each, _OPERANDS) or overrides(type(each)) for each in args):
            try:
                return dispatch(method, asked, args, kwargs)
            except TypeError:
                return NotImplemented  # the other operand gets its turn
        if isinstance(args[-1], np.ndarray):  # which only the operator takes
            return dispatch(plain, asked, args, kwargs)
        with DisableTorchFunctionSubclass():
            return plain(*args, **kwargs)

    return policy


def _through_unbind(plain: Function, asked: list[Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return iter(args[0].unbind(0)) if args[0].dim() else plain(*args)


def let_subclasses_override(cls: Any) -> None:
    """Give the class methods of its own, since `Tensor.add` must not be `torch.add`, and make them overridable."""
    methods = {name: copy_of(each) for name, each in vars(Methods).items() if isinstance(each, types.FunctionType)}
    for name, method in methods.items():
        method.__module__, method.__name__, method.__qualname__ = cls.__module__, name, f"{cls.__name__}.{name}"
        setattr(cls, name, method)
        if name in operators.__all__ and name != "__contains__":
            overridable(method, _as_operator(methods[_METHOD_OF_OPERATOR.get(name[2:-2], name)]))
        else:
            overridable(method, _through_unbind if name == "__iter__" else None)
    for each in vars(cls).values():
        if isinstance(each, property):
            for accessor, func in ((each.fget, each.__get__), (each.fset, each.__set__)):
                if accessor is not None:
                    overridable(accessor, reported_as(func))
