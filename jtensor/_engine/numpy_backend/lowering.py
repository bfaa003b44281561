"""Turning a trace into a Python function that calls NumPy."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jtensor._engine.cost import Cost
from jtensor._engine.numpy_backend import (
    elementwise,
    factorizations,
    indexing,
    keys,
    loops,
    movement,
    products,
    reductions,
    sorting,
)
from jtensor._engine.numpy_backend.loops import Lowered
from jtensor._engine.numpy_backend.rule import Function, Rule, Types, largest, size
from jtensor._engine.state import quiet
from jtensor._engine.tracing import Equation, Trace

if TYPE_CHECKING:
    from jax.extend.core import ClosedJaxpr

FOLD_LIMIT = 256  # elements of the largest constant that is computed once and kept
UNKNOWN_PRIMITIVES = 20  # a primitive with no rule counts as this many, in estimates of compile time
OPERANDS_PER_PRIMITIVE = 8  # this many operands or results, as of a long `cat`, count as one more primitive

TABLE: dict[str, Rule] = (
    elementwise.RULES | movement.RULES | indexing.RULES | reductions.RULES | sorting.RULES | products.RULES
)
TABLE |= factorizations.RULES | keys.RULES


def is_elementwise(trace: Trace) -> bool:
    """Return whether a trace made on scalars holds for arrays of any shape."""
    known = all(equation.name in TABLE and TABLE[equation.name].elementwise for equation in trace.equations)
    return known and not any(each.shape for each in trace.types)


def overwrites_first_input(trace: Trace) -> bool:
    """Return whether the result is the first input with some elements changed, and nothing else reads that input."""
    first = trace.inputs[0] if trace.inputs else None
    readers = [equation for equation in trace.equations if first in equation.inputs]
    if len(readers) != 1 or readers[0].name not in TABLE or not TABLE[readers[0].name].overwrites:
        return False
    return first not in readers[0].inputs[1:] and trace.outputs == readers[0].outputs


def lower(trace: Trace, several: bool, converters: Sequence[Function] = (), in_place: bool = False) -> Lowered:
    """Return the trace as a NumPy function, or None if only XLA can run it, and what it costs.

    The function's last arguments pass through `converters`. With `in_place`, it may overwrite its first.
    """
    source = _Source(trace, converters)
    for equation in trace.equations:
        source.add(equation, in_place)
    return source.finish(several), source.cost


@functools.lru_cache(maxsize=2048)
def _code(text: str) -> CodeType:
    return compile(text, "<jtensor kernel>", "exec")


class _Line(NamedTuple):
    """The statement `outputs = function(inputs)`. Variables go by their numbers, and the function by its name."""

    outputs: list[int]
    function: str
    inputs: list[int]


class _Source:
    """Straight-line code for a trace. A broadcast is not made while only elementwise ops read it: NumPy broadcasts."""

    def __init__(self, trace: Trace, converters: Sequence[Function]) -> None:
        self.cost = Cost()
        self._trace = trace
        self._supported = trace.used.isdisjoint(trace.constant_keys)
        self._lines: list[_Line] = []
        self._names: dict[str, Any] = {}
        self._constants = dict(trace.constants)
        self._shapes = [each.shape for each in trace.types]  # with size 1 along each axis whose broadcast is deferred
        for variable, convert in zip(trace.inputs[len(trace.inputs) - len(converters) :], converters):
            if variable in trace.used:
                self._emit([variable], convert, [variable])

    def _emit(self, outputs: list[int], function: Function, inputs: list[int], foldable: bool = False) -> None:
        if foldable and all(each in self._constants for each in inputs):
            self._constants[outputs[0]] = np.asarray(quiet().run(function, *(self._constants[each] for each in inputs)))
            return
        name = f"f{len(self._names)}"
        self._names[name] = function
        self._lines.append(_Line(outputs, name, inputs))

    def _broadcast_in_full(self, variable: int) -> int:
        shape = self._trace.types[variable].shape
        if self._shapes[variable] == shape:
            return variable
        self._shapes.append(shape)
        full = len(self._shapes) - 1
        small = size(self._trace.types[variable]) <= FOLD_LIMIT
        self._emit([full], functools.partial(movement.filled, shape=shape), [variable], small)
        self.cost.host_elements += size(self._trace.types[variable])
        return full

    def add(self, equation: Equation, in_place: bool) -> None:
        name, params, inputs, outputs = equation
        types = self._trace.types
        signature = [types[each] for each in inputs], [types[each] for each in outputs]
        if name == "broadcast_in_dim" and self._defer_broadcast(equation):
            return
        if in_place and self._trace.inputs[0] in inputs:
            params = params | {"in_place": True}
        function, cost = _build(name, signature, params)
        foldable = len(outputs) == 1 and size(types[outputs[0]]) <= FOLD_LIMIT
        if not (foldable and all(each in self._constants for each in inputs)):
            self.cost += cost
        if function is None:
            self._supported = False
            return
        if name in TABLE and TABLE[name].elementwise:
            if any(self._shapes[each] != types[each].shape for each in inputs):
                self._shapes[outputs[0]] = np.broadcast_shapes(*(self._shapes[each] for each in inputs))
        else:
            inputs = [self._broadcast_in_full(each) for each in inputs]
        self._emit(outputs, function, inputs, foldable)

    def _defer_broadcast(self, equation: Equation) -> bool:
        (operand,), (result,) = equation.inputs, equation.outputs
        own, axes, rank = self._shapes[operand], equation.params["broadcast_dimensions"], len(self._shapes[result])
        if list(axes) != sorted(axes):
            return False
        sizes = dict(zip(axes[len(axes) - len(own) :], own))
        shape = self._shapes[result] = tuple(sizes.get(axis, 1) for axis in range(rank)) if own else ()
        self._emit([result], lambda x: x.reshape(shape), [operand], True)
        self.cost.calls += operand not in self._constants
        return True

    def finish(self, several: bool) -> Function | None:
        if not self._supported:
            return None
        results = [self._broadcast_in_full(each) for each in self._trace.outputs]
        parameters = self._trace.inputs
        if not several and self._lines == [_Line(results, "f0", parameters)]:
            return self._names["f0"]
        last_use = {each: number for number, line in enumerate(self._lines) for each in line.inputs}
        text = [f"def run({_listed(parameters)}):"]
        for number, (outputs, name, inputs) in enumerate(self._lines):
            text.append(f" {_listed(outputs)} = {name}({_listed(inputs)})")
            dead = {each for each in inputs if last_use[each] == number and self._shapes[each] and each not in results}
            if dead := dead.difference(self._constants, parameters):
                text.append(f" del {_listed(sorted(dead))}")
        text.append(f" return ({_listed(results)}{',' if several and results else ''})")
        self._names.update((f"v{variable}", value) for variable, value in self._constants.items())
        exec(_code("\n".join(text)), self._names)
        return self._names["run"]


def _listed(variables: Sequence[int]) -> str:
    return ", ".join(f"v{each}" for each in variables)


def _lower_inner(closed: ClosedJaxpr) -> Lowered:
    return lower(Trace(closed), several=True)


def _build(name: str, signature: tuple[Types, Types], params: dict[str, Any]) -> Lowered:
    if name in loops.BUILDERS:
        build: Callable[..., Lowered] = loops.BUILDERS[name]
        return build(_lower_inner, *signature, **params)
    rule = TABLE.get(name)
    if rule is None:
        return None, Cost(UNKNOWN_PRIMITIVES, 1, largest(*signature), largest(*signature))
    elements = rule.elements(*signature, **params)
    host_elements = elements * rule.slowness + rule.scratch(*signature, **params)
    cost = Cost(1, rule.calls, elements, host_elements, rule.flops(*signature, **params), elements * rule.xla_delay)
    cost.primitives += sum(map(len, signature)) // OPERANDS_PER_PRIMITIVE
    cost.convolutions = name == "conv_general_dilated"
    return rule.build(*signature, **params), cost
