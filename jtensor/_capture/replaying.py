"""One observed call, as a block and the instructions around it, and replaying that."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jtensor._capture import tape
from jtensor._capture.log import Constant, Drawn, Log, Moved, View, ancestors, values_on_host
from jtensor._capture.objects import Objects
from jtensor._capture.snapshot import Snapshot
from jtensor._capture.survey import Refusal, Site
from jtensor._capture.table import Table
from jtensor._core.autograd.graph import next_sequence
from jtensor._core.autograd.recording import edge_of
from jtensor._core.autograd.saved_tensor import Kept, SavedInput, SavedTensor, save_input
from jtensor._core.kernels.blocks import structure_among
from jtensor._core.storage.access import load, read
from jtensor._core.storage.numpy_alias import write_lock
from jtensor._core.tensor_impl import Storage, Tensor, VersionCounter, ViewInfo, alias, results, wrap
from jtensor._core.thread_state import local
from jtensor._engine.ir.block import Block, computed_frame
from jtensor._engine.ir.graph import picker
from jtensor._engine.ir.node import HOST_TYPES, Node, constant_node, pending_node, value_of
from jtensor._engine.policy.tuning import SPLIT
from jtensor._engine.runtime import buffers, transfers
from jtensor._engine.state import quiet
from jtensor._types.device import CPU

_spec_of, _whole_of, _offset_of, _storage_of, _counter_of, _node_of = map(
    operator.attrgetter, ("_spec", "_storage.spec", "_offset", "_storage", "_counter", "_storage.node")
)
_fields_of = operator.attrgetter("_storage", "_spec", "_offset", "_counter", "_edge", "_grad", "_storage.spec")

_KEY_WORDS = 3  # the first scalars of a draw on a device, which its stream gives
MISSED = object()  # what a replay returns if the function must run after all


class Inputs:
    """The guarded tensors, as they were before the call."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self.tensors, self.edges, self.since = tensors, list(map(edge_of, tensors)), next_sequence()
        self.fields, self.versions = list(map(_fields_of, tensors)), [each._counter.version for each in tensors]


class _Place(NamedTuple):
    """Where a tensor lies. Storages and counters are counted over the inputs', and then the new ones."""

    storage: int
    spec: int  # in the table, as the offset is
    offset: int  # from that of the input whose storage it is
    counter: int


class _Check(NamedTuple):
    ops: list[tuple[int, tuple[int, ...], int]]  # a step, its sources among the leaves and these ops, and its scalars
    leaves: list[int]
    holds: Callable[..., bool]
    arguments: int
    waits: bool


class AtSizes:
    def __init__(self, capture: Capture, table: list[Any]) -> None:
        self.table, self.scalars = table, capture.scalars(table)
        steps = capture.steps(table)
        self.block = Block(capture.structure, steps, is_captured=True) if steps else None
        self.tape = tape.Sized(capture.tape, table, self.block.load if self.block else 0.0)
        distinct, is_plain = set(steps), not capture.tape.prototypes and not capture.keyed
        self.is_taped = bool(capture.tape.prototypes)
        self.has_convolution = self.is_taped and any(step.cost.convolutions for step in distinct)
        self.hosts: list[Any] = []  # if every op is so tiny that recording it would take longer
        if is_plain and all(step.tiny if hasattr(step, "tiny") else step.device is CPU for step in distinct):
            self.hosts = [step.host or step.family.function_for(()) for step in steps]


class Capture:
    def __init__(self, snapshot: Snapshot, inputs: Inputs, log: Log, result: Any, site: Site) -> None:
        self.table, self._site, tensors = Table(), site, inputs.tensors
        for index, tensor, before in zip(snapshot.tensors, tensors, inputs.fields):
            edge_of(tensor)  # a view's is brought up to date only when it is asked for
            if not all(map(operator.is_, _fields_of(tensor), before)):
                raise snapshot.refusal(snapshot.entries[index], "gets another layout or history during the call")
        objects = Objects(snapshot, self.table, result, site)
        self.changed, self._log, self._tensors = objects.changed, log, tensors
        self._strict = {log.owners[t._storage] for i, t in enumerate(tensors) if log.owners[t._storage] != i}
        self._storages: dict[Any, int] = dict(log.owners)
        self._counters: dict[Any, int] = {each._counter: index for index, each in enumerate(tensors)}
        self._new_storages: list[Storage] = []
        self._new_counters: list[tuple[int | None, int]] = []  # the storage that it is, and its version
        self._describe_tensors(objects)
        kept = self._describe_tape(inputs, objects.tensors)
        written = [
            (index, storage.node) for storage, index in log.owners.items() if log.inputs.get(storage.node) != index
        ]
        written = [(index, node) for index, node in written if tensors[index]._storage.shared is None]
        self._bumps = [
            (index, tensors[index]._counter.version - inputs.versions[index])
            for index in self._counters.values()
            if index < len(tensors) and tensors[index]._counter.version != inputs.versions[index]
        ]
        needed = [*(each.node for each in self._new_storages), *(node for _, node in written)]
        needed += [node for check in log.deferred for node in check[:2]]
        position = self._describe_block(log, needed, kept).__getitem__
        self._made = [(position(s.node), self.table.index(s.spec), s.inference) for s in self._new_storages]
        self._writes = [(index, position(node)) for index, node in written]
        self._deferred = [(position(flags), position(subject), error) for flags, subject, error in log.deferred]
        self._defers = False  # once the host has lacked some values, so that later replays keep to one program
        self._strict.update(index for index, _ in written)
        self._exact = picker([i for i, each in enumerate(tensors) if log.owners[each._storage] in self._strict])
        self._finish = objects.finished(len(snapshot.entries))
        del self._log, self._tensors, self._storages, self._counters, self._new_storages

    def layout_of(self, tensors: Sequence[Tensor]) -> tuple[Any, ...]:
        """Return what must be equal, besides all that the guard checks, for a replay at the same sizes."""
        exact = self._exact(tensors)
        return (*map(_spec_of, tensors), *map(_whole_of, exact), *map(_offset_of, exact))

    def exact_indices(self, count: int) -> tuple[int, ...]:
        return self._exact(range(count))

    # Describing

    def _place(self, storage: Storage, spec: Any, offset: int, counter: VersionCounter) -> _Place:
        count = len(self._tensors)
        if storage not in self._storages:
            if type(storage) is not Storage or storage.shared is not None:
                raise Refusal("it returns a tensor whose memory is shared", self._site)
            self._storages[storage] = count + len(self._new_storages)
            self._new_storages.append(storage)
        if counter not in self._counters:
            self._counters[counter] = count + len(self._new_counters)
            own = self._storages.get(counter, -1)
            self._new_counters.append((own if own >= count else None, counter.version))
        if (index := self._storages[storage]) < count:
            offset -= self._tensors[index]._offset
            if spec.dtype is not self._tensors[index]._spec.dtype:
                self._strict.add(index)
        return _Place(index, self.table.index(spec), self.table.index(offset), self._counters[counter])

    def _describe_tensors(self, objects: Objects) -> None:
        """A view's base is counted over the inputs, then their bases, and then the new tensors."""
        count, self._places, self._views = len(self._tensors), list[_Place](), list[tuple[int, int, Any]]()
        bases = {id(t._view_info.base): count + i for i, t in enumerate(self._tensors) if t._view_info is not None}
        bases |= {id(tensor): index for index, tensor in enumerate(self._tensors)}
        for at, tensor in enumerate(objects.tensors):  # which grows by the bases
            if type(tensor) is not results.tensor_class or vars(tensor) or tensor._grad is not None:
                raise Refusal("it returns a tensor of another class, or with attributes", self._site)
            edge_of(tensor)
            self._places.append(self._place(tensor._storage, tensor._spec, tensor._offset, tensor._counter))
            if tensor._view_info is not None:
                base, _, restriction = tensor._view_info
                own = bases[id(base)] if id(base) in bases else 2 * count + objects.new_tensor(base)
                self._views.append((at, own, restriction))

    def _describe_tape(self, inputs: Inputs, new: list[Tensor]) -> list[Node]:
        """Return the nodes that only the tape keeps."""
        kept, outer = dict[Node, int](), dict[Any, int]()
        tensors = {id(tensor): index for index, tensor in enumerate([*self._tensors, *new])}
        self._saved: list[int | _Place] = []  # an integer counts over the inputs and then the new tensors

        def locate(saved: Kept) -> int | tape.Inner:
            storage, spec, offset, counter = saved.storage, saved.spec, saved.offset, saved.counter
            if counter.version != saved.version:
                raise NotImplementedError("it writes to a tensor that backward needs")
            if storage not in self._storages and counter not in self._counters:
                return tape.Inner(
                    kept.setdefault(storage.node, len(kept)), *map(self.table.index, (storage.spec, spec, offset))
                )
            tensor = tensors.get(id(saved())) if type(saved) is SavedInput else None
            key = (storage, spec, repr(offset), counter) if tensor is None else tensor
            if outer.setdefault(key, len(outer)) == len(self._saved):
                self._saved.append(self._place(storage, spec, offset, counter) if tensor is None else tensor)
            return outer[key]

        edges = [edge for edge in inputs.edges if edge is not None]
        try:
            if len(set(edges)) < len(edges):
                raise NotImplementedError("two of its tensors have one history")
            self.tape = tape.Template([each._edge for each in new], inputs.edges, inputs.since, self.table, locate)
        except NotImplementedError as error:
            raise Refusal(str(error), self._site) from None
        self._differentiated = picker(self.tape.inputs)
        return list(kept)

    def _describe_block(self, log: Log, needed: list[Node], kept: list[Node]) -> dict[Node, int]:
        """Return each node's position among the leaves and then the block's outputs."""
        index, checked = self.table.index, [check.node for check in log.checks]
        queue = log.recorded()
        behind, for_checks = ancestors([*needed, *kept], log), ancestors(checked, log)
        ops = [node for node in queue if node in behind]
        if len(ops) < len(behind) or not for_checks.issubset(queue):
            raise Refusal("it uses a tensor that was not found among its state", self._site)
        used = {*needed, *kept, *checked, *(source for node in behind | for_checks for source in node.inputs)}
        used.update(how.source for how in log.made.values() if type(how) is Moved)
        stored, drawn = [node for node in log.inputs if node in used], set[Node]()
        for node, how in log.made.items():
            drawn.update([node] * (type(how) is Drawn or (type(how) is Moved and how.source in drawn)))
        made = sorted((node for node in log.made if node in used or node in drawn), key=drawn.__contains__)
        leaves = {node: at for at, node in enumerate([*stored, *made])}
        self._stored, self._undrawn = picker([log.inputs[node] for node in stored]), len(made) - len(drawn)
        self._strict.update(log.inputs[node] for node in stored)
        self._leaves = [self._describe_leaf(log.made[node], leaves) for node in made]
        outputs = list(dict.fromkeys(node for node in needed if node not in leaves))
        self.structure: Any = structure_among(ops, list(leaves), outputs, kept)
        random = {node for node, _ in log.keyed}
        self.steps = picker([index(node.step) for node in ops])
        self.scalars = picker([index(node.scalars[_KEY_WORDS * (node in random) :]) for node in ops])
        slots = {node: slot for slot, node in enumerate(ops)}
        self.keyed = [(slots.get(node), take) for node, take in log.keyed]
        self.op_count, self._checks = len(ops), []
        random, whole = drawn | random, sum(node.step.time_alone for node in ops)
        for node, holds, arguments, waits in log.checks:
            own = ancestors([node], log)
            nodes = [each for each in queue if each in own]
            sources = (
                list(dict.fromkeys(each for op in nodes for each in op.inputs if each in leaves)) if nodes else [node]
            )
            is_random = not random.isdisjoint([*nodes, *sources])
            if waits and (is_random or sum(each.step.time_alone for each in nodes) > max(whole / 4, SPLIT)):
                raise Refusal("it checks values that take long to compute, or are random", self._site)
            at = {each: position for position, each in enumerate([*sources, *nodes])}.__getitem__
            steps = [(index(op.step), tuple(map(at, op.inputs)), index(op.scalars)) for op in nodes]
            own_leaves = [] if is_random else list(map(leaves.__getitem__, sources))
            self._checks.append(_Check([] if is_random else steps, own_leaves, holds, index(arguments), waits))
        return leaves | {node: len(leaves) + at for at, node in enumerate(outputs)}

    def _describe_leaf(self, how: Any, leaves: dict[Node, int]) -> tuple[Any, ...]:
        if type(how) is View and how.spec.dtype is not self._tensors[how.tensor]._spec.dtype:
            self._strict.add(how.tensor)
        parts = how._replace(source=leaves[how.source]) if type(how) is Moved else how
        return type(how), picker(list(map(self.table.index, parts)))

    # Replaying

    def replay(self, sized: AtSizes, objects: tuple[Any, ...], tensors: tuple[Tensor, ...]) -> Any:
        """Return the result, and a list with the block's node if that is to be recorded.

        Nothing has changed if this returns MISSED instead, so the function can then raise its own error.
        """
        table, scheduler = sized.table, local.state.scheduler
        with write_lock:
            nodes = list(map(_node_of, self._stored(tensors)))
            for kind, parts in self._leaves[: self._undrawn]:
                nodes.append(_leaf(kind, parts(table), tensors, nodes))
            if self._checks and not self._passes_checks(table, nodes):
                return MISSED
            for kind, parts in self._leaves[self._undrawn :]:
                nodes.append(_leaf(kind, parts(table), tensors, nodes))
            source = self._add_outputs(sized, nodes)
            for index, position in self._writes:
                storage, node = tensors[index]._storage, nodes[position]
                node.replaces, storage.node = id(storage.node), node
            for index, count in self._bumps:
                tensors[index]._counter.version += count
        for flags, subject, error in self._deferred if self._defers else ():
            transfers.defer_check(nodes[flags], nodes[subject], error)
        result = self._finish([*objects, *table, *self._new_tensors(sized, tensors, nodes, source)])
        if sized.has_convolution or (scheduler.trains and sized.is_taped):
            scheduler.is_training_step = True
        return result, [source] if source is not None and source.value is None else []

    def _passes_checks(self, table: list[Any], leaves: list[Node]) -> bool:
        for ops, sources, holds, arguments, waits in self._checks:
            nodes, values = list(map(leaves.__getitem__, sources)), None
            if waits or (nodes or ops) and type(None) not in map(type, map(buffers.host_value, nodes)):
                for step, own, scalars in ops:
                    nodes.append(pending_node(table[step], tuple(map(nodes.__getitem__, own)), table[scalars]))
                values = values_on_host(nodes[-1], waits)
            if values is None:
                self._defers = True
            elif not holds(values, *table[arguments]):
                return False
        return True

    def _add_outputs(self, sized: AtSizes, nodes: list[Node]) -> Node | None:
        """Add the block's outputs to the leaves, and return its node."""
        scheduler, scalars = local.state.scheduler, list(sized.scalars) if self.keyed else sized.scalars
        for slot, take in self.keyed:
            key = take()
            if slot is not None:
                scalars[slot] = (*key, *scalars[slot])  # type: ignore[index]
        if sized.block is None:
            return computed_frame([nodes[~slot] for slot in self.structure.kept])
        if sized.hosts and scheduler.may_compute_at_call() and HOST_TYPES.issuperset(map(type, map(value_of, nodes))):
            flat = [scalar for own in scalars for scalar in own]
            values = quiet().run(self.structure.graph.evaluate, sized.hosts, list(map(value_of, nodes)), flat)
            nodes += map(constant_node, values)
            return None
        source = sized.block.node(tuple(nodes), scalars)
        nodes += source.outputs
        return source

    def _new_tensors(self, sized: AtSizes, inputs: tuple[Tensor, ...], nodes: list[Node], source: Any) -> list[Tensor]:
        table, count = sized.table, len(inputs)
        storages, counters = list(map(_storage_of, inputs)), list(map(_counter_of, inputs))
        for position, spec, inference in self._made:
            storages.append(wrap(nodes[position], table[spec])._storage)
            storages[-1].inference = inference
        for own, version in self._new_counters:
            counters.append(VersionCounter() if own is None else storages[own])
            counters[-1].version = version

        def located(storage: int, spec: int, offset: int, counter: int) -> tuple[Any, ...]:
            start = inputs[storage]._offset if storage < count else 0
            return storages[storage], table[spec], start + table[offset], counters[counter]

        new = [alias(*located(*place)) for place in self._places]
        for at, own, restriction in self._views:
            base = new[own - 2 * count] if own >= 2 * count else inputs[own % count]
            base = base._view_info.base if count <= own < 2 * count else base  # type: ignore[union-attr]
            new[at]._view_info = ViewInfo(base, new[at]._counter.version, restriction)
        if any(root is not None for root in self.tape.roots):
            every, saved = [*inputs, *new], list[Kept]()
            for where in self._saved:
                if isinstance(where, int):
                    saved.append(save_input(every[where]))
                else:
                    saved.append(SavedTensor._make((*located(*where), counters[where.counter].version)))
            edges = [tensor._edge for tensor in self._differentiated(inputs)]
            folded = tape.FoldedGradFn(sized.tape, edges, saved, source if self.structure.kept else None)
            for tensor, edge in zip(new, folded.result_edges()):
                tensor._edge = edge
        return new


def _leaf(kind: type, parts: Sequence[Any], tensors: Sequence[Tensor], nodes: list[Node]) -> Node:
    if kind is Constant:
        return parts[0]
    if kind is View:
        return load(tensors[parts[0]]._storage, parts[1], tensors[parts[0]]._offset + parts[2])
    return read(parts[0](parts[1])) if kind is Drawn else transfers.transfer(nodes[parts[0]], *parts[1:])
