"""The one route from a function of arrays to XLA, with the passes that tune it and work around XLA's faults."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax

from jtensor._engine.ir.graph import Graph
from jtensor._engine.ir.node import ArrayType, GetOutput, Step
from jtensor._engine.platform import devices, forking, jax_compat
from jtensor._engine.state import settings
from jtensor._engine.tracing.trace import jaxpr_of
from jtensor._engine.xla.passes import Pass, metal
from jtensor._engine.xla.passes.cpu import ForCpu
from jtensor._engine.xla.passes.cpu_workarounds import CpuWorkarounds
from jtensor._engine.xla.passes.gpu import GpuWorkarounds
from jtensor._engine.xla.passes.no_float64 import WithoutFloat64
from jtensor._engine.xla.passes.workarounds import Workarounds
from jtensor._types.device import CPU
from jtensor._types.device import device as Device

if TYPE_CHECKING:
    from jax.extend.core import ClosedJaxpr

Emitter = Callable[..., list[Any]]  # takes a pass and then arrays, and emits its primitives through that pass


class Lowered(NamedTuple):
    stablehlo: jax.stages.Lowered
    options: dict[str, Any] | None  # for the compiler


def _workarounds(device: Device) -> Pass:
    if devices.runs_on_cpu(device):
        return CpuWorkarounds()
    return GpuWorkarounds() if device.type == "cuda" else Workarounds()


def passes_for(platform: str, tunes: bool) -> Pass:
    """Return the passes for one of JAX's platforms, which this machine need not have."""
    if platform == "cpu":
        return ForCpu(CpuWorkarounds()) if tunes else CpuWorkarounds()
    return GpuWorkarounds() if platform == "cuda" else Workarounds()


def _with_passes(emit: Emitter, device: Device, tunes: bool, *arguments: Any) -> list[Any]:
    passes = _workarounds(device)
    passes = ForCpu(passes) if device is CPU and tunes else WithoutFloat64(passes) if device.type == "mps" else passes

    def run(*arguments: Any) -> list[Any]:
        return jax.tree.map(passes.finish, emit(passes, *arguments))

    # Metal's pass goes over the finished program, since the others may emit primitives that it must see.
    return _through(metal.ForMetal(), run, *arguments) if device.type == "mps" else run(*arguments)


def _through(passes: Pass, function: Callable[..., Any], *arguments: Any) -> Any:
    closed, results = jax.make_jaxpr(function, return_shape=True)(*arguments)
    return jax.tree.unflatten(jax.tree.structure(results), passes.evaluate(closed, *jax.tree.leaves(arguments)))


def emit_steps(passes: Pass, graph: Graph, steps: Sequence[Step], arguments: Sequence[Any], scalars: Any) -> list[Any]:
    """Emit a graph at the exact shapes of its steps. Layers repeat, and walking a jaxpr is quicker than tracing."""

    @functools.cache
    def function_of(step: Step) -> Callable[..., Any]:
        if type(step) is GetOutput:
            return step.family.function_for(())
        closed: ClosedJaxpr = jaxpr_of(step.function, step.inputs, step.scalar_types)
        return lambda *own: (tuple if step.getters else _only)(passes.evaluate(closed, *own))

    return graph.evaluate(list(map(function_of, steps)), arguments, scalars)


def _only(results: list[Any]) -> Any:
    return results[0]


def lower(emit: Emitter, types: Sequence[ArrayType], device: Device, donated: int = 0) -> Lowered:
    """Lower a program for `device`. Its first `donated` arguments give up their buffers."""
    sharding, function = devices.sharding(device), functools.partial(_with_passes, emit, device, True)
    if device.type == "mps" and not devices.runs_on_cpu(device):
        donated = 0  # Metal's plugins take no donations, and JAX would warn at every compilation
    jitted = jax.jit(function, donate_argnums=tuple(range(donated)), out_shardings=sharding, keep_unused=True)
    with jax_compat.enable_x64(), forking.tracing():
        traced = jitted.trace(*(jax.ShapeDtypeStruct(*each, sharding=sharding) for each in types))
        if device.type == "mps":
            metal.check_limits(traced.jaxpr.jaxpr)
        options = None
        if devices.runs_on_cpu(device):
            options = jax_compat.cpu_options(traced.jaxpr.jaxpr)
        elif device.type == "cuda":
            options = jax_compat.gpu_options(settings.deterministic)
        return Lowered(traced.lower(), options)


def transformable(function: Callable[..., Any], device: Device) -> Callable[..., Any]:
    """Return a function of arrays with the workarounds, for a user's own `jit`, `grad` or `vmap` to transform.

    Passes keep values but not derivatives. So the function is linearized first, and they see its forward half.
    """

    @jax.custom_jvp
    def worked_around(*arguments: Any) -> Any:
        with jax_compat.enable_x64():
            return _with_passes(lambda passes, *own: _through(passes, function, *own), device, False, *arguments)

    @functools.partial(worked_around.defjvp, symbolic_zeros=True)
    def _(primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
        varied = [i for i, each in enumerate(tangents) if not isinstance(each, jax.custom_derivatives.SymbolicZero)]

        def linearized(*arguments: Any) -> Any:
            def of_varied(*own: Any) -> Any:
                return function(*(dict(enumerate(arguments)) | dict(zip(varied, own))).values())

            return jax.linearize(of_varied, *(arguments[i] for i in varied))

        with jax_compat.enable_x64():
            results, derivative = transformable(linearized, device)(*primals)
            return results, derivative(*(tangents[i] for i in varied))

    return worked_around
