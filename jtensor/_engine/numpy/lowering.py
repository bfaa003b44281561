"""Turning a trace into a Python function that calls NumPy."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jtensor._engine.ir.node import ArrayType
from jtensor._engine.numpy import (
    convolution,
    elementwise,
    factorizations,
    indexing,
    keys,
    loops,
    matmul,
    movement,
    reductions,
    row_blocks,
    sorting,
)
from jtensor._engine.numpy.loops import Lowered
from jtensor._engine.numpy.row_blocks import Line, Segment
from jtensor._engine.numpy.rule import Function, Rule, Types, largest, size
from jtensor._engine.policy.cost import Cost
from jtensor._engine.policy.tuning import COMPLEX_PRIMITIVE
from jtensor._engine.state import quiet
from jtensor._engine.tracing.symint import ShapeEnv, hint_of, is_symbolic
from jtensor._engine.tracing.trace import Equation, Trace
from jtensor._types import layout

if TYPE_CHECKING:
    from jax.extend.core import ClosedJaxpr

FOLD_LIMIT = 256  # elements of the largest constant that is computed once and kept
OPERANDS_PER_PRIMITIVE = 8  # this many operands, as of a long `cat`, count as one more primitive
PRIMITIVES_PER_RESULT = 6  # from the fifth on, as in the gradient of that `cat`, where each is a kernel

Signature = tuple[Types, Types]  # of an equation's operands and results

TABLE: dict[str, Rule] = (
    elementwise.RULES | movement.RULES | indexing.RULES | reductions.RULES | sorting.RULES | matmul.RULES
)
TABLE |= convolution.RULES | factorizations.RULES | keys.RULES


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
    return Template(trace, several, converters, None, in_place).bind(())


class Template:
    """A lowered trace, whose sizes may be SymInts of `env`. Binding it to their values needs no JAX."""

    def __init__(
        self, trace: Trace, several: bool, converters: Sequence[Function], env: ShapeEnv | None, in_place: bool = False
    ) -> None:
        source = _Source(trace, converters, env)
        for equation in trace.equations:
            source.add(equation, in_place)
        self._binder = source.finish(several)
        self.is_supported = self._binder is not None
        self._is_slow_to_bind, self._cost = bool(source.sized), source.cost
        if env is not None:
            self._cost_at = env.function([getattr(self._cost, field.name) for field in dataclasses.fields(Cost)])

    def bind(self, symbols: Sequence[int]) -> Lowered:
        cost = Cost(*self._cost_at(*symbols)) if symbols else self._cost
        if self._binder is None:
            return None, cost
        bind = self._binder(cost.elements >= row_blocks.MIN_ELEMENTS)
        return _OnFirstCall(bind, symbols) if self._is_slow_to_bind else bind(*symbols), cost


class _OnFirstCall:
    """A function that is made when it is first called. A step that runs in a padded program never needs its own."""

    __slots__ = ("_bind", "_function", "_symbols")

    def __init__(self, bind: Callable[..., Function], symbols: Sequence[int]) -> None:
        self._bind, self._symbols = bind, symbols
        self._function: Function | None = None

    def __call__(self, *arguments: Any) -> Any:
        if self._function is None:
            self._function = self._bind(*self._symbols)
        return self._function(*arguments)


class _Sized(NamedTuple):
    """A function that depends on sizes: `make(symbols, *arguments)`, once the SymInts in `arguments` have values."""

    make: Callable[..., Function | None]
    arguments: tuple[Any, ...]

    def maker(self, env: ShapeEnv) -> Callable[..., Function | None]:
        make, arguments_at = self.make, env.function(self.arguments)
        return lambda *symbols: make(symbols, *arguments_at(*symbols))


@functools.lru_cache(maxsize=2048)
def _code(text: str) -> CodeType:
    return compile(text, "<jtensor kernel>", "exec")


class _Source:
    """Straight-line code for a trace. A broadcast is not made while only elementwise ops read it: NumPy broadcasts."""

    def __init__(self, trace: Trace, converters: Sequence[Function], env: ShapeEnv | None) -> None:
        self.cost = Cost()
        self.sized: dict[str, _Sized] = {}
        self._env = env
        self._trace = trace
        self._supported = trace.used.isdisjoint(trace.constant_keys)
        self._lines: list[Line] = []
        self.names: dict[str, Any] = {}
        self._constants: dict[int, Any] = dict(trace.constants)
        self._symbolic_shapes: dict[int, layout.Shape] = {}
        self._shapes = [each.shape for each in trace.types]  # with size 1 along each axis whose broadcast is deferred
        for variable, convert in zip(trace.inputs[len(trace.inputs) - len(converters) :], converters):
            if variable in trace.used:
                self._emit([variable], convert, [variable])

    def _emit(
        self, outputs: list[int], function: Function | _Sized, inputs: list[int], foldable: bool = False, **rows: Any
    ) -> None:
        if isinstance(function, _Sized):
            self.sized[f"f{len(self.names)}"] = function
        elif foldable and all(var in self._constants for var in inputs):
            self._constants[outputs[0]] = np.asarray(quiet().run(function, *(self._constants[var] for var in inputs)))
            return
        name = f"f{len(self.names)}"
        self.names[name] = function
        self._lines.append(Line(outputs, name, inputs, **rows))

    def _shape_variable(self, shape: layout.Shape) -> int:
        """Return a variable that holds a shape, so that the function which is given it serves every size."""
        self._shapes.append(())
        (self._symbolic_shapes if is_symbolic(shape) else self._constants)[len(self._shapes) - 1] = shape
        return len(self._shapes) - 1

    def _broadcast_in_full(self, variable: int) -> int:
        shape = self._trace.types[variable].shape
        if self._shapes[variable] == shape:
            return variable
        self._shapes.append(shape)
        full = len(self._shapes) - 1
        operands, is_small = [variable, self._shape_variable(shape)], _is_small(self._trace.types[variable])
        self._emit([full], movement.filled, operands, is_small, rows=shape)
        with self._estimating():
            self.cost.host_elements += size(self._trace.types[variable])
        return full

    def add(self, equation: Equation, in_place: bool) -> None:
        name, params, inputs, outputs = equation
        types = self._trace.types
        signature = [types[variable] for variable in inputs], [types[variable] for variable in outputs]
        if name == "broadcast_in_dim" and self._defer_broadcast(equation):
            return
        # A large broadcast is made for this reader alone, as the zeros are under the gradient of a gather.
        is_fresh = name.startswith("scatter") and self._shapes[inputs[0]] != types[inputs[0]].shape
        if (in_place and self._trace.inputs[0] in inputs) or (is_fresh and not _is_small(types[inputs[0]])):
            params = params | {"in_place": True}
        function, cost = self._built(name, signature, params)
        foldable = len(outputs) == 1 and _is_small(types[outputs[0]]) and not isinstance(function, _Sized)
        if not (foldable and all(variable in self._constants for variable in inputs)):
            with self._estimating():
                self.cost += cost
        if function is None:
            self._supported = False
            return
        rows, summed = row_blocks.rows_of(name, *signature, params)
        if name in TABLE and TABLE[name].elementwise:
            if any(self._shapes[variable] != types[variable].shape for variable in inputs):
                self._shapes[outputs[0]] = layout.broadcast_shapes(self._shapes[variable] for variable in inputs)
            rows = self._shapes[outputs[0]]
        elif name == "iota":  # a broadcast too
            thin = [each if axis == params["dimension"] else 1 for axis, each in enumerate(types[outputs[0]].shape)]
            self._shapes[outputs[0]] = tuple(thin)
            inputs = [self._shape_variable(tuple(thin))]
        else:
            inputs = [self._broadcast_in_full(variable) for variable in inputs]
            if name in TABLE and TABLE[name].takes_shape:
                inputs.append(self._shape_variable(types[outputs[0]].shape))
        work = hint_of(cost.host_elements)  # type: ignore[arg-type]
        self._emit(outputs, function, inputs, foldable, rows=rows, summed=summed, work=work)

    def _estimating(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext() if self._env is None else self._env.estimating()

    def _built(self, name: str, signature: Signature, params: dict[str, Any]) -> tuple[Function | _Sized | None, Cost]:
        if name in loops.BUILDERS:
            return self._built_loop(loops.BUILDERS[name], signature, params)
        rule = TABLE.get(name)
        with self._estimating():
            cost = _cost_of(name, rule, signature, params)
        if rule is None:
            return None, cost
        if rule.elementwise or rule.any_size or self._env is None or not is_symbolic([signature, params]):
            return rule.build(*signature, **params), cost
        sized = _Sized(lambda _, types, own: rule.build(*types, **own), (signature, params))
        example = sized.make((), *self._env.function(sized.arguments)(*self._env.hints))
        return example and sized, cost

    def _built_loop(
        self, build: Callable[..., Lowered], signature: Signature, params: dict[str, Any]
    ) -> tuple[Function | _Sized | None, Cost]:
        env = self._env
        if env is None:
            return build(_lower_inner, *signature, **params)
        bodies: dict[int, tuple[ClosedJaxpr, Template]] = {}

        def lower_symbolic(closed: ClosedJaxpr) -> Lowered:
            with env.estimating(False):
                bodies[id(closed)] = closed, (body := Template(Trace(closed), True, (), env))
            return body.bind(env.hints)[0], body._cost

        def make(symbols: Sequence[int], types: Signature, own: dict[str, Any]) -> Function | None:
            def lower_bound(closed: ClosedJaxpr) -> Lowered:
                return bodies[id(closed)][1].bind(symbols) if id(closed) in bodies else _lower_inner(closed)

            return build(lower_bound, *types, **own)[0]

        with env.estimating():
            example, cost = build(lower_symbolic, *signature, **params)
        return example and _Sized(make, (signature, params)), cost

    def _defer_broadcast(self, equation: Equation) -> bool:
        (operand,), (result,) = equation.inputs, equation.outputs
        own, axes, rank = self._shapes[operand], equation.params["broadcast_dimensions"], len(self._shapes[result])
        if list(axes) != sorted(axes):
            return False
        sizes = dict(zip(axes[len(axes) - len(own) :], own))
        shape = self._shapes[result] = tuple(sizes.get(axis, 1) for axis in range(rank)) if own else ()
        rows = row_blocks.common_prefix(own, shape)
        self._emit([result], movement.reshaped, [operand, self._shape_variable(shape)], True, rows=rows)
        self.cost.calls += operand not in self._constants
        return True

    def finish(self, several: bool) -> Callable[[bool], Callable[..., Function]] | None:
        """Return `_binder` for small or for large arrays, or None if only XLA can run the trace."""
        if not self._supported:
            return None
        results = [self._broadcast_in_full(each) for each in self._trace.outputs]
        return functools.cache(functools.partial(self._binder, results, several))

    def _binder(self, results: list[int], several: bool, is_large: bool) -> Callable[..., Function]:
        """Return what makes the function from the symbols' values."""
        parameters, names, lines = self._trace.inputs, dict(self.names), list[Line | Segment](self._lines)
        if is_large:
            largest = max(self._shapes, key=lambda shape: math.prod(map(hint_of, shape)))
            lines = row_blocks.in_segments(self._lines, results, largest) if largest else lines
        symbols = "" if self._env is None else ", ".join(self._env.symbols)
        text = [f"def bind({symbols}):", *(f" v{each} = {shape}" for each, shape in self._symbolic_shapes.items())]
        for name, sized in self.sized.items():
            assert self._env is not None
            names[f"make_{name}"] = sized.maker(self._env)
            text.append(f" {name} = make_{name}({symbols})")
        for at, each in enumerate(lines):
            if isinstance(each, Segment):
                names.update(partial=functools.partial, by_blocks=row_blocks.by_blocks)
                text += self._function_text(f"rows{at}", each.inputs, each.lines, each.outputs, True)
                text.append(f" segment{at} = partial(by_blocks, rows{at}, {each.summed}, {largest}, {each.axis})")
                lines[at] = each._replace(lines=[Line(each.outputs, f"segment{at}", each.inputs)])
        if not several and [line[:3] for line in lines] == [(results, "f0", parameters)]:
            text.append(" return f0")
        else:
            text += [*self._function_text("run", parameters, lines, results, several), " return run"]
        names.update((f"v{variable}", value) for variable, value in self._constants.items())
        exec(_code("\n".join(text)), names)
        return names.pop("bind")

    def _function_text(
        self, name: str, parameters: list[int], lines: Sequence[Line | Segment], results: list[int], several: bool
    ) -> Iterator[str]:
        last_use = {each: index for index, line in enumerate(lines) for each in line.inputs}
        yield f" def {name}({_listed(parameters)}):"
        for index, line in enumerate(lines):
            call = line.lines[0] if isinstance(line, Segment) else line
            yield f"  {_listed(line.outputs)}{',' * (call is not line)} = {call.function}({_listed(line.inputs)})"
            dead = {each for each in line.inputs if last_use[each] == index and self._shapes[each]}
            if dead := dead.difference(self._constants, parameters, results):
                yield f"  del {_listed(sorted(dead))}"
        yield f"  return ({_listed(results)}{',' if several and results else ''})"


def _listed(variables: Sequence[int]) -> str:
    return ", ".join(f"v{variable}" for variable in variables)


def _lower_inner(closed: ClosedJaxpr) -> Lowered:
    return lower(Trace(closed), several=True)


def _is_small(array_type: ArrayType) -> bool:
    return not is_symbolic(array_type.shape) and size(array_type) <= FOLD_LIMIT


def _cost_of(name: str, rule: Rule | None, signature: Signature, params: dict[str, Any]) -> Cost:
    if rule is None:
        return Cost(COMPLEX_PRIMITIVE, 1, largest(*signature), largest(*signature))
    elements = rule.elements(*signature, **params)
    host_elements, flops = (
        elements * rule.slowness + rule.scratch(*signature, **params),
        rule.flops(*signature, **params),
    )
    if signature[1][0].dtype == np.float64:  # half as many fit a vector, and NumPy has few vectorised functions of them
        host_elements, flops = host_elements * (4 if rule.elementwise and rule.slowness >= 4 else 2), 2 * flops
    cost = Cost(1, rule.calls, elements, host_elements, flops, elements * rule.xla_delay)
    cost.primitives += len(signature[0]) // OPERANDS_PER_PRIMITIVE + PRIMITIVES_PER_RESULT * len(signature[1][4:])
    if name == "conv_general_dilated":
        cost.convolutions, cost.xla_delay = 1, flops * convolution.xla_delay(**params)
    return cost
