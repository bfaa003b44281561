"""The tests of `opcheck`: whether an operator does what was declared of it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jtensor import testing
from jtensor._core.api import pytree
from jtensor._library.operators import IMPLICIT, OpOverload, tensors_in
from jtensor._tensor import Tensor
from jtensor.autograd import grad

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class OpCheckError(Exception):
    """An operator failed one of `opcheck`'s tests."""


def _mapped(function: Callable[[Tensor], Tensor], arguments: Arguments) -> Arguments:
    return pytree.map_leaves(lambda each: function(each) if isinstance(each, Tensor) else each, arguments)


def _copies(arguments: Arguments) -> Arguments:
    return _mapped(lambda each: each.detach().clone().requires_grad_(each.requires_grad), arguments)


def _schema(operator: OpOverload, arguments: Arguments, tolerances: dict[str, Any]) -> None:
    assert operator._schema is not None
    args, kwargs = _mapped(lambda each: each.detach().clone(), arguments)
    operator(*args, **kwargs)
    before, after = (
        dict(zip((each.name for each in operator._schema.arguments), given)) | named
        for given, named in (arguments, (args, kwargs))
    )
    for name in (each.name for each in operator._schema.arguments if not each.is_write):
        for old, new in zip(tensors_in(before.get(name)), tensors_in(after.get(name))):
            if not old.isclose(new, 0, 0, equal_nan=True).all():
                raise AssertionError(f"Argument {name} is not defined as mutable but was mutated")


def _autograd_registration(operator: OpOverload, arguments: Arguments, tolerances: dict[str, Any]) -> None:
    args, kwargs = _copies(arguments)
    is_tracked = any(each.requires_grad for each in tensors_in(operator(*args, **kwargs)))
    has_kernel = any(key == IMPLICIT or key.startswith("Autograd") for key in operator.kernels)
    if is_tracked and not (operator.is_opaque or operator.backward or has_kernel):
        raise AssertionError("its result requires grad, but it has no backward; use register_autograd()")


def _fake(operator: OpOverload, arguments: Arguments, tolerances: dict[str, Any]) -> None:
    real, fake = (
        [(each.shape, each.dtype) for each in tensors_in(operator(*args, **kwargs))]
        for args, kwargs in (_copies(arguments), _mapped(lambda each: each.detach().to("meta"), arguments))
    )
    if real != fake:
        raise AssertionError(f"its fake gives {fake}, where its kernel gives {real}")


def _repeatable(operator: OpOverload, arguments: Arguments, tolerances: dict[str, Any]) -> None:
    """There is no separate compiled path to compare with, so this compares two runs, forward and backward."""
    runs = []
    for args, kwargs in (_copies(arguments), _copies(arguments)):
        results = tensors_in(operator(*args, **kwargs))
        totals = [each.abs().sum() for each in results if each.requires_grad]
        inputs = [each for each in tensors_in((args, kwargs)) if each.requires_grad]
        runs.append([*results, *(grad(totals, inputs, materialize_grads=True) if totals and inputs else ())])
    testing.assert_close(runs[0], runs[1], equal_nan=True, **tolerances)


TESTS = {
    "test_schema": _schema,
    "test_autograd_registration": _autograd_registration,
    "test_faketensor": _fake,
    "test_aot_dispatch_static": _repeatable,
    "test_aot_dispatch_dynamic": _repeatable,
}
