"""Tracing a JAX function, and walking the jaxpr that results."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

import jax
import numpy as np
from jax.ad_checkpoint import checkpoint_name

from jtensor._engine.ir.node import ArrayType
from jtensor._engine.platform import forking, jax_compat, startup

if TYPE_CHECKING:
    from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var
    from jax.typing import ArrayLike, DTypeLike

AnEquation = TypeVar("AnEquation")

TRACES_KEPT = 2048  # in JAX's cache, so that memory reaches a plateau under ever-new shapes

_traces = itertools.count(1)

# Primitives that only wrap a jaxpr, and the parameter that holds it.
_WRAPPERS = {
    "jit": "jaxpr",
    "pjit": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "checkpoint": "jaxpr",
    "remat2": "jaxpr",
}
_MERGED = frozenset({"add", "exp", "mul", "reduce_sum", "rsqrt", "slice", "sub"})  # whose parameters' text says all


def _inner_jaxpr(equation: JaxprEqn) -> ClosedJaxpr | None:
    """Return the closed jaxpr that an equation only wraps, or None."""
    inner = equation.params.get(_WRAPPERS.get(equation.primitive.name, ""))
    if inner is None or hasattr(inner, "consts"):
        return inner
    return cast("ClosedJaxpr", SimpleNamespace(jaxpr=inner, consts=()))


def without_dead_code(
    equations: Sequence[AnEquation],
    used: set[int],
    reads: Callable[[AnEquation], Iterable[int]],
    writes: Callable[[AnEquation], Iterable[int]],
    has_effects: Callable[[AnEquation], bool] = lambda _: False,
) -> list[AnEquation]:
    """Return the equations that the variables in `used` depend on, and add the variables that those read to `used`."""
    live = []
    for equation in reversed(equations):
        if has_effects(equation) or not used.isdisjoint(writes(equation)):
            used.update(reads(equation))
            live.append(equation)
    return live[::-1]


def _live_equations(jaxpr: Jaxpr) -> list[JaxprEqn]:
    """Leave out dead code, such as the forward op that a VJP traces again, which a barrier could keep alive."""
    return without_dead_code(
        jaxpr.eqns,
        used=set(map(id, jaxpr.outvars)),  # literals cannot be hashed
        reads=lambda equation: map(id, equation.invars),
        writes=lambda equation: map(id, equation.outvars),
        has_effects=lambda equation: bool(equation.effects),
    )


def evaluate(
    closed: ClosedJaxpr,
    arguments: Sequence[Any],
    apply: Callable[[JaxprEqn, list[Any]], Sequence[Any]],
    constant: Callable[[Var | Literal, Any], Any] = lambda var, value: value,
) -> list[Any]:
    """Interpret a jaxpr, with its calls inlined. `apply` returns an equation's results, given its operands."""
    jaxpr = closed.jaxpr
    values = dict(zip(jaxpr.invars, arguments))
    values.update(zip(jaxpr.constvars, map(constant, jaxpr.constvars, closed.consts)))

    def value_of(var: Var | Literal) -> Any:
        return constant(var, var.val) if isinstance(var, jax_compat.Literal) else values[var]

    for equation in _live_equations(jaxpr):
        inputs, inner = list(map(value_of, equation.invars)), _inner_jaxpr(equation)
        results = apply(equation, inputs) if inner is None else evaluate(inner, inputs, apply, constant)
        values.update(zip(equation.outvars, results))
    return list(map(value_of, jaxpr.outvars))


def in_memory(x: jax.Array) -> jax.Array:
    """Ask that a CPU program compute `x` once, and not inside each of its readers."""
    return checkpoint_name(x, "in_memory")


def transposed_in_memory(x: jax.Array) -> jax.Array:
    """Return `x.T`, with its elements really moved: XLA has no layout to choose for a flat array."""
    return in_memory(x.T.reshape(-1)).reshape(x.shape[::-1])


class Equation(NamedTuple):
    name: str
    params: dict[str, Any]
    inputs: list[int]
    outputs: list[int]


class Trace:
    """A jaxpr with its calls inlined and its dead code removed. Variables are indices; the inputs come first."""

    def __init__(self, closed: ClosedJaxpr) -> None:
        self.types = [_type_of(var) for var in closed.jaxpr.invars]
        self.inputs = list(range(len(self.types)))
        self.constants: dict[int, np.ndarray] = {}
        self.constant_keys: list[int] = []  # of `jax.random`; only XLA runs what reads one
        self.equations: list[Equation] = []
        self._latest: dict[tuple[object, ...], Equation] = {}  # by name and inputs
        self.outputs = evaluate(closed, self.inputs, self._add, self._constant)
        self._latest.clear()
        self.used = set(self.outputs)
        self.equations = without_dead_code(self.equations, self.used, lambda eq: eq.inputs, lambda eq: eq.outputs)

    def _add(self, equation: JaxprEqn, inputs: list[int]) -> list[int]:
        name, params = equation.primitive.name, equation.params
        if name in ("optimization_barrier", "name", "stop_gradient"):
            return inputs
        # NumPy needs neither of these, and they cannot be kept on disk. A scatter's name says how it combines.
        if (unused := "update_jaxpr" if name.startswith("scatter-") else "sharding") in params:
            params = params | {unused: None}
        # A derivative repeats parts of its function. Comparing SymInts would add guards, so their text is compared.
        earlier = self._latest.get(key := (name, *inputs))
        if earlier and name in _MERGED and repr(earlier.params) == repr(params):
            return earlier.outputs
        outputs = list(map(self._variable, equation.outvars))
        self.equations.append(added := Equation(name, params, inputs, outputs))
        self._latest[key] = added
        return outputs

    def _variable(self, var: Var | Literal) -> int:
        self.types.append(_type_of(var))
        return len(self.types) - 1

    def _constant(self, var: Var | Literal, value: ArrayLike) -> int:
        variable = self._variable(var)
        dtype = self.types[variable].dtype
        if isinstance(dtype, np.dtype):
            self.constants[variable] = np.asarray(value).astype(dtype)
        else:
            self.constant_keys.append(variable)
        return variable

    def dependencies(self) -> list[set[int]]:
        """Return the inputs that each output is computed from."""
        sources = {variable: {variable} for variable in self.inputs}
        for equation in self.equations:
            inputs = set().union(*(sources.get(each, ()) for each in equation.inputs))
            sources.update(dict.fromkeys(equation.outputs, inputs))
        return [sources.get(variable, set()) for variable in self.outputs]

    def output_types(self) -> list[ArrayType]:
        return [self.types[variable] for variable in self.outputs]


def _type_of(var: Var | Literal) -> ArrayType:
    aval = cast("jax.core.ShapedArray", var.aval)
    return ArrayType(aval.shape, aval.dtype)


def jaxpr_of(
    function: Callable[..., Any],
    inputs: Iterable[tuple[Sequence[int], DTypeLike]],
    scalar_types: Sequence[np.dtype[Any]] = (),
) -> ClosedJaxpr:
    """Trace `function` on abstract values. `inputs` are pairs of a shape and a dtype."""
    types = itertools.chain(inputs, (((), each) for each in scalar_types))
    # At each SymInt JAX leaves an exception in a cycle with its frame, which keeps all frames above it and so the
    # user's tensors. A generator's frame forgets its caller when it yields.
    return next(jax.make_jaxpr(function)(*itertools.starmap(jax.ShapeDtypeStruct, types)) for _ in range(1))


def trace(
    function: Callable[..., Any], inputs: Sequence[ArrayType], scalar_types: Sequence[np.dtype[Any]] = ()
) -> tuple[Trace, bool]:
    """Trace `function`; also return whether it gives a tuple."""
    startup.prepare()
    if next(_traces) % TRACES_KEPT == 0:
        jax_compat.forget_traces()
    several = False
    errors: list[Exception] = []

    def noting_structure(*arguments: jax.Array) -> object:
        nonlocal several
        try:
            result = function(*arguments)
        except Exception as error:
            errors.append(error)  # raised outside, where JAX does not add its own notes to it
            return ()
        several = isinstance(result, (tuple, list))
        return result

    with jax_compat.enable_x64(), forking.tracing():
        closed = jaxpr_of(noting_structure, inputs, scalar_types)
    if errors:
        raise errors.pop()
    return Trace(closed), several
