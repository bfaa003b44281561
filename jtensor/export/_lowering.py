"""From a captured graph to `jax.export`: one branch for each platform, and JAX's symbols in place of ours."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import export, lax

from jtensor._core.dispatch.symbolic import PYTHON_TYPES, traced_value
from jtensor._engine.platform import forking, jax_compat, llvm_flags
from jtensor._engine.tracing.symint import SymInt, size_p
from jtensor._engine.tracing.trace import jaxpr_of
from jtensor._engine.xla.lower import passes_for
from jtensor._engine.xla.passes import Params, Pass, Result
from jtensor.export._sizes import DynamicSizes, value_at
from jtensor.export._tracing import Capture, exporting, ranges_of

if TYPE_CHECKING:
    from jax.extend.core import ClosedJaxpr, Primitive

PLATFORMS = ("cpu", "cuda", "tpu")


class WithJaxSymbols(Pass):
    """Emits a jaxpr again, with the sizes of `jax.export` for its SymInts."""

    def __init__(self, env: DynamicSizes) -> None:
        super().__init__()
        ranges = ranges_of(env)
        limits = [f"{name} >= {each.lower}" for name, each in ranges.items() if each.lower > 1]
        limits += [f"{name} <= {each.upper}" for name, each in ranges.items() if each.upper is not None]
        unlimited = dict(zip(ranges, export.symbolic_shape(", ".join(ranges))))
        limits += [f"{value_at(each, unlimited)} >= 0" for each in env.lemmas.values()]
        self.symbols = dict(zip(ranges, export.symbolic_shape(", ".join(ranges), constraints=limits)))

    def converted(self, value: Any) -> Any:
        if isinstance(value, SymInt):
            return value_at(value, self.symbols)
        if isinstance(value, (tuple, list)):
            items = list(map(self.converted, value))
            if all(new is old for new, old in zip(items, value)):
                return value
            return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
        if hasattr(value, "in_avals") and hasattr(value, "jaxpr"):
            types = [(self.converted(each.shape), each.dtype) for each in value.in_avals]
            return jaxpr_of(functools.partial(self.evaluate, value), types)
        return value

    def types(self, types: Sequence[Any]) -> list[jax.ShapeDtypeStruct]:
        return [jax.ShapeDtypeStruct(self.converted(shape), dtype) for shape, dtype in types]

    def apply(self, primitive: Primitive, inputs: list[Any], params: Params) -> Result:
        params = {name: self.converted(each) for name, each in params.items()}
        if primitive is size_p:
            size = params["size"]
            return size.dimension_as_value() if export.is_symbolic_dim(size) else np.int64(size)
        return self.emit(primitive, inputs, params)


class _ValuesOnly(Pass):
    """Drops each `stop_gradient`, which would hide from a workaround what made its operand."""

    def apply(self, primitive: Primitive, inputs: list[Any], params: Params) -> Result:
        if primitive.name == "stop_gradient":
            return inputs[0]
        if primitive.name in ("cond", "scan", "while"):
            params = {name: self.applied_to_body(each) for name, each in params.items()}
        return self.emit(primitive, inputs, params)


def scalars_of(capture: Capture) -> list[Any]:
    """Return the graph's scalars. Call it while JAX traces, since some may depend on sizes."""
    return [
        lax.convert_element_type(traced_value(each), dtype) if type(each) in PYTHON_TYPES else np.array(each, dtype)
        for each, dtype in zip(capture.staged.scalars, capture.staged.graph.scalar_types())
    ]


def _jaxprs(capture: Capture) -> dict[str, ClosedJaxpr]:
    graph, count = capture.staged.graph, len(capture.types)
    traced = jaxpr_of(lambda *own: graph(own[:count], own[count:]), capture.types, graph.scalar_types())
    whole = jaxpr_of(functools.partial(_ValuesOnly().evaluate, traced), capture.types, graph.scalar_types())

    def with_passes(passes: Pass, *arrays: Any) -> list[Any]:
        # Floats are arguments of any other program. As constants, XLA would reorder the arithmetic around them.
        scalars = [e if e.dtype.kind in "biu" else lax.optimization_barrier(e) for e in scalars_of(capture)]
        return list(map(passes.finish, passes.evaluate(whole, *arrays, *map(jnp.asarray, scalars))))

    def for_platform(platform: str, tunes: bool) -> ClosedJaxpr:
        return jaxpr_of(functools.partial(with_passes, passes_for(platform, tunes)), capture.types)

    if capture.env.symbols:
        with capture.env.tentatively():  # tuning may need a true integer, or sizes in a narrower range
            return {each: for_platform(each, True) for each in PLATFORMS}
    return {each: for_platform(each, not capture.env.symbols) for each in PLATFORMS}


def lower(capture: Capture) -> tuple[export.Exported, dict[str, dict[str, Any]]]:
    """Return the program, and for each platform the options for XLA that complete its workarounds."""
    signature, written = capture.signature, capture.written
    count, names = len(signature.inputs), [each.names[0] for each in signature.weights]
    with jax_compat.enable_x64(), forking.tracing(), jax_compat.without_locations():
        with exporting(capture.env):
            jaxprs = _jaxprs(capture)
        signature.ranges = ranges_of(capture.env)
        symbols = WithJaxSymbols(capture.env)

        def program(weights: dict[str, jax.Array], *inputs: jax.Array) -> dict[str, Any]:
            branches: Any = {name: functools.partial(symbols.evaluate, each) for name, each in jaxprs.items()}
            values = lax.platform_dependent(*inputs, *map(weights.get, names), **branches)
            end = len(values) - len(signature.checks)
            new = dict(zip(written, values[end - len(written) : end]))
            return {
                "outputs": values[: end - len(written)],
                "weights": {names[index - count]: each for index, each in new.items() if index >= count},
                "inputs": {str(index): each for index, each in new.items() if index < count},
                "valid": jnp.array(values[end:], bool),
            }

        types = symbols.types(capture.types)
        exported = export.export(jax.jit(program), platforms=PLATFORMS)(dict(zip(names, types[count:])), *types[:count])
    options: dict[str, dict[str, Any]] = {
        "cpu": jax_compat.cpu_options(jaxprs["cpu"].jaxpr),
        "cuda": jax_compat.gpu_options(False),
        "tpu": {},
    }
    for each in options.values():
        each.pop(llvm_flags.OPTION, None)  # which JAX alone does not take
    return exported, options
