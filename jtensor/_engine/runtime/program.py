"""A graph as an XLA executable, at exact shapes or for a bucket, and the convention for calling it."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from jtensor._engine.ir import ownership
from jtensor._engine.ir.graph import Graph, picker
from jtensor._engine.ir.node import HOST_TYPES, ArrayType, Node, Padded, Step, nbytes, value_of
from jtensor._engine.platform import devices, forking, jax_compat, memory
from jtensor._engine.platform.collector import drop_ballast
from jtensor._engine.policy.buckets import Sizes
from jtensor._engine.policy.tiering import Estimate, Tier
from jtensor._engine.policy.tuning import ALIGNED_ARRAY, EARLY_READ, PROGRAM_CALL, SMALL_ARRAY
from jtensor._engine.runtime import buffers
from jtensor._engine.runtime.scalars import Packing
from jtensor._engine.runtime.scalars import Scalars as Scalars
from jtensor._engine.state import counters
from jtensor._engine.tracing.symint import is_symbolic
from jtensor._engine.xla import cpu_fallback
from jtensor._engine.xla.compilation import Compilation
from jtensor._engine.xla.lower import Lowered, emit_steps, lower
from jtensor._engine.xla.padding.symbolic_graph import SymbolicGraph
from jtensor._engine.xla.passes import Pass
from jtensor._types.device import CPU
from jtensor._types.device import device as Device

if TYPE_CHECKING:
    from jtensor._engine.runtime.plan import Part

_NOT_ON_DEVICE = HOST_TYPES | {Padded}
latest_results: dict[Device, weakref.ref[jax.Array]] = {}  # an event waits for one, as a device runs programs in order


class Call(NamedTuple):
    """A graph at the sizes of one run."""

    graph: Graph
    steps: tuple[Step, ...]
    leaves: list[ArrayType]
    donations: dict[int, int]  # from outputs to leaves


class Bucket(NamedTuple):
    symbolic: SymbolicGraph
    sizes: Sizes


class Program:
    """Its arguments are the donated leaves, the other leaves, and then the packs of scalars and symbols."""

    def __init__(self, call: Call, scalars: Scalars, tier: Tier, estimate: Estimate, bucket: Bucket | None) -> None:
        graph, steps, leaves, donations = self._call = call
        self._bucket, self._device = bucket, steps[0].device
        outputs: list[Any] = [steps[slot].outputs for slot in graph.outputs]
        padded: dict[int, tuple[int, ...]] = {}
        if bucket is not None:
            symbolic = bucket.symbolic
            leaves, outputs = (symbolic.padded_types(own, bucket.sizes) for own in (symbolic.leaves, symbolic.outputs))
            padded = {~i: leaves[i].shape for i, each in enumerate(symbolic.leaves) if is_symbolic(each.shape)}
        types = dict(zip(graph.outputs, outputs)) | {~index: own for index, own in enumerate(leaves)}
        donations = {output: leaf for output, leaf in donations.items() if types[output] == types[leaf]}
        # JAX hands donated buffers to results in order, so each pair leads its list.
        self._donated = len(donations)
        self._leaves = list(dict.fromkeys([*donations.values(), *range(-1, ~len(leaves), -1)]))
        self._outputs = list(dict.fromkeys([*donations, *graph.outputs]))
        self._types = [types[slot] for slot in self._leaves]
        from_cpu = {graph.sources[slot][at] for slot, step in enumerate(steps) for at in step.cpu_inputs}
        self._from_cpu = [(at, types[slot].dtype) for at, slot in enumerate(self._leaves) if slot in from_cpu]
        self._exact = picker([slot for slot in self._leaves if slot not in padded and slot not in from_cpu])
        self._pick_leaves, self._pick_outputs = picker(self._leaves), picker(self._outputs)
        self._padded_at = [(at, padded[slot]) for at, slot in enumerate(self._leaves) if slot in padded]
        lasting = self._leaves[self._donated :] if self._device is CPU else ()
        self._large = [slot for slot in lasting if math.prod(types[slot].shape) >= ALIGNED_ARRAY]
        self._smallest = min(range(len(outputs)), key=lambda at: nbytes(steps[self._outputs[at]]))
        small = [slot for slot in self._outputs[self._donated :] if nbytes(steps[slot]) <= EARLY_READ]
        self._pick_small = picker([slot for slot in small if steps[slot].getters is None])
        self.time = estimate.compiled
        self.padding_time = 0.0  # what the last run spent on padding arrays that an accelerator held at exact shapes
        self._is_awaited = tier is Tier.NOW
        self.executable: Callable[..., Any] | None = None
        self._has_run, self._needed_bytes = False, 0
        self._packing = Packing(steps, len(bucket.sizes) if bucket else 0, scalars)
        self._compilation: Compilation | None = self._compilation_for(self._device)
        if self._device is not CPU:  # an accelerator's parts compile side by side
            self._compilation.start(lowers_here=self._is_awaited)

    def _compilation_for(self, device: Device) -> Compilation:
        what = f"a graph of {len(self._call.steps)} ops with {len(self._outputs)} results"
        return Compilation(functools.partial(self._lower, device), device, what)

    def _lower(self, device: Device) -> Lowered:
        (graph, steps, _, _), bucket, count = self._call, self._bucket, len(self._leaves)
        padded = bucket and bucket.symbolic.padded_jaxpr(bucket.sizes, drops_bad_indices=device.type != "mps")

        def emit(passes: Pass, *arguments: jax.Array) -> list[Any]:
            by_slot, scalars = dict(zip(self._leaves, arguments)), self._packing.unpack(arguments[count:])
            leaves = [by_slot[~index] for index in range(count)]
            if padded:
                results = passes.evaluate(padded, *leaves, *scalars)
            else:
                results = emit_steps(passes, graph, steps, leaves, scalars)
            return list(map(dict(zip(graph.outputs, results)).__getitem__, self._outputs))

        donated = self._donated if device is self._device else 0
        return lower(emit, self._types + self._packing.types, device, donated)

    def is_due(self) -> bool:
        """Return whether the program is ready, or is to be waited for."""
        return self._is_awaited or self._compilation is None or self._compilation.is_done()

    def wait(self) -> None:
        if self._compilation is not None:
            compiled = self._compilation.result()
            if (found := compiled.memory_analysis()) is not None:
                self._needed_bytes = found.temp_size_in_bytes + found.output_size_in_bytes - found.alias_size_in_bytes
            self.executable, self._compilation = compiled, None

    def fall_back_to_cpu(self, refusal: Exception) -> None:
        self.executable = cpu_fallback.OnCpu(self._compilation_for(CPU).result(), self._device, refusal)
        self._compilation = None

    def run(self, nodes: list[Node], scalars: Scalars, symbols: Sizes) -> None:
        device, packs = self._device, self._packing.pack(scalars, symbols)
        forking.require_xla(device)
        if not self._packing.holds_for(packs):
            self._packing, self.executable = Packing(self._call.steps, len(symbols), None), None
            self._compilation = self._compilation_for(device)
            self.wait()
        if device is CPU and self._has_run and self._needed_bytes > memory.MAX_HEAP_BLOCK:
            memory.reserve_for_program(self._needed_bytes)
        try:
            arguments = self._arguments(nodes)
            sent = packs if device is CPU else [buffers.put_once(pack, device) for pack in self._packing.joined(packs)]
            drop_ballast(len(self._outputs))
            with jax_compat.enable_x64():
                results = self.executable(*arguments, *sent)  # type: ignore[misc]
            smallest = results[self._smallest]
            last = smallest[0] if type(smallest) is tuple else smallest
            if device is CPU:  # waiting keeps users' clocks honest, and ends XLA's use of borrowed NumPy memory
                last.block_until_ready()
        except (jax.errors.JaxRuntimeError, MemoryError, ValueError) as error:  # the last from a synchronous run
            raise memory.translated(error) from None
        for node, value in zip(self._pick_outputs(nodes), results):
            node.value = value
            node.inputs = ()
        if self._bucket is not None:
            for slot, shape in zip(self._call.graph.outputs, self._bucket.symbolic.output_shapes(*symbols)):
                if shape is not None:
                    nodes[slot].value = Padded(nodes[slot].value, shape)
        if device is not CPU:
            buffers.start_expected_reads(self._pick_small(nodes))
            latest_results[device] = weakref.ref(last)
            counters.uploads += len(self._from_cpu)
            counters.buffers += len(arguments) + len(results)
        counters.graphs_reused += self._has_run
        counters.graphs_compiled += not self._has_run
        self._has_run = True

    def _arguments(self, nodes: list[Node]) -> list[Any]:
        device, exact = self._device, self._exact(nodes)
        kinds = set(map(type, map(value_of, exact)))
        if Padded in kinds if device is CPU else not kinds.isdisjoint(_NOT_ON_DEVICE):
            buffers.make_exact([node for node in exact if type(node.value) in _NOT_ON_DEVICE], device)
        for slot in self._large if np.ndarray in kinds else ():
            if type(nodes[slot].value) is np.ndarray:
                buffers.align(nodes[slot])
        leaves = self._pick_leaves(nodes)
        donors, kept = leaves[: self._donated], []
        has_room = (self._has_run and self._needed_bytes < SMALL_ARRAY) or self._has_room()
        if not (has_room and ownership.may_donate(donors)):
            kept = [index for index, node in enumerate(donors) if not (has_room and ownership.may_donate([node]))]
        arguments = list(map(value_of, leaves))
        if self._padded_at:
            reads = counters.reads
            for index, shape in self._padded_at:
                arguments[index] = buffers.padded_to(leaves[index], shape, device)
            self.padding_time = (counters.reads - reads) * 4 * PROGRAM_CALL  # a wait, a read and an upload
        for index in kept:
            arguments[index] = buffers.copied(arguments[index])
        for index, dtype in self._from_cpu:
            arguments[index] = np.array(arguments[index], dtype)
        return arguments

    def _has_room(self) -> bool:
        """A run that finds no memory loses the buffers that it was given, such as the weights."""
        device, needed = self._device, self._needed_bytes
        if device is not CPU and needed > devices.free_memory(device):
            jax.block_until_ready(devices.live_arrays(device))  # programs that are still running hold memory too
            if needed > (free := devices.free_memory(device)):
                raise memory.translated(MemoryError(f"A program on {device} needs {needed} bytes; {free} are free"))
        # Twice as much, since XLA's libraries allocate too, and a refusal only costs copies.
        return not (self._donated and devices.runs_on_cpu(device)) or memory.can_allocate(2 * needed + 1)


class Route(NamedTuple):
    """How one run goes: on a program, in parts that each have a route, or else op by op."""

    time: float  # estimated
    program: Program | None = None
    symbols: Sizes = ()
    parts: Sequence[tuple[Part, tuple[Step, ...], Scalars, Route]] = ()
