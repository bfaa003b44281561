"""Changes to a whole program before XLA gets it. Each traces the program, and runs its primitives again its own way."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax

from jtensor._engine import compat
from jtensor._engine.tracing import WRAPPERS


class Rewrite:
    def constant(self, var: Any, value: Any) -> Any:
        return value

    def apply(self, primitive: Any, inputs: list[Any], params: dict[str, Any]) -> Any:
        return primitive.bind(*inputs, **params)

    def finish(self, value: Any) -> Any:
        return value

    def evaluate(self, closed: Any, *arguments: Any) -> list[Any]:
        jaxpr = closed.jaxpr
        values = dict(zip(jaxpr.invars, arguments))
        values.update(zip(jaxpr.constvars, map(self.constant, jaxpr.constvars, closed.consts)))

        def value_of(var: Any) -> Any:
            return self.constant(var, var.val) if isinstance(var, compat.Literal) else values[var]

        for equation in jaxpr.eqns:
            inputs, primitive = list(map(value_of, equation.invars)), equation.primitive
            inner = equation.params.get(WRAPPERS.get(primitive.name, ""))
            outputs = self.apply(primitive, inputs, equation.params) if inner is None else self.evaluate(inner, *inputs)
            values.update(zip(equation.outvars, outputs if primitive.multiple_results else [outputs]))
        return list(map(value_of, jaxpr.outvars))

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def rewritten(*arguments: Any) -> Any:
            closed, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
            results = self.evaluate(closed, *jax.tree.leaves(arguments))
            return jax.tree.unflatten(jax.tree.structure(shapes), map(self.finish, results))

        return rewritten
