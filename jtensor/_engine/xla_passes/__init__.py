"""Changes to a program before XLA gets it. Each pass takes the program's primitives in turn, and emits others."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jtensor._engine import compat
from jtensor._engine.tracing import inner_jaxpr, jaxpr_of


def _needed(jaxpr: Any) -> list[Any]:
    """Leave out dead code, such as a gradient's copy of its op, which a barrier could keep alive."""
    used, equations = set(map(id, jaxpr.outvars)), []
    for equation in reversed(jaxpr.eqns):
        if equation.effects or not used.isdisjoint(map(id, equation.outvars)):
            used.update(map(id, equation.invars))
            equations.append(equation)
    return equations[::-1]


class Pass:
    """Changes nothing. What a pass emits goes to the pass `then`, or else to JAX. One instance serves one program."""

    def __init__(self, then: Pass | None = None) -> None:
        self._then = then

    def constant(self, var: Any, value: Any) -> Any:
        return value if self._then is None else self._then.constant(var, value)

    def apply(self, primitive: Any, inputs: list[Any], params: dict[str, Any]) -> Any:
        return self.emit(primitive, inputs, params)

    def emit(self, primitive: Any, inputs: list[Any], params: dict[str, Any]) -> Any:
        if self._then is None:
            return primitive.bind(*inputs, **params)
        return self._then.apply(primitive, inputs, params)

    def finish(self, value: Any) -> Any:
        """Return a value as an array."""
        return value

    def evaluate(self, closed: Any, *arguments: Any) -> list[Any]:
        jaxpr = closed.jaxpr
        values = dict(zip(jaxpr.invars, arguments))
        values.update(zip(jaxpr.constvars, map(self.constant, jaxpr.constvars, closed.consts)))

        def value_of(var: Any) -> Any:
            return self.constant(var, var.val) if isinstance(var, compat.Literal) else values[var]

        for equation in _needed(jaxpr):
            inputs, primitive, inner = list(map(value_of, equation.invars)), equation.primitive, inner_jaxpr(equation)
            if inner is not None:
                outputs = self.evaluate(inner, *inputs)
            else:
                outputs = self.apply(primitive, inputs, equation.params)
                outputs = outputs if primitive.multiple_results else [outputs]
            values.update(zip(equation.outvars, outputs))
        return list(map(value_of, jaxpr.outvars))

    def substitute(self, function: Callable[..., Any], inputs: list[Any]) -> Any:
        """Return `function(*inputs)`, with its own primitives rewritten too; None if it returns None."""
        closed = jaxpr_of(function, [(np.shape(each), each.dtype) for each in inputs])
        return next(iter(self.evaluate(closed, *inputs)), None)

    def rewritten_body(self, value: Any, retype: Callable[[Any], Any] = lambda dtype: dtype) -> Any:
        """Pass a parameter that is the body of a loop or the branches of a `cond`. Return any other as it is."""
        if type(value) is tuple:
            return tuple(self.rewritten_body(each, retype) for each in value)
        if not (hasattr(value, "in_avals") and hasattr(value, "jaxpr")):
            return value
        types = (jax.ShapeDtypeStruct(each.shape, retype(each.dtype)) for each in value.in_avals)
        inner = type(self)()
        return jax.make_jaxpr(lambda *arguments: list(map(inner.finish, inner.evaluate(value, *arguments))))(*types)
