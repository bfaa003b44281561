"""Blocks: ops that were recorded once, and can be recorded again as one node.

A block only abbreviates. A flush sees the same graph as if its ops had been recorded one by one, and makes their nodes
only if they are not all run by one program.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from jtensor._engine.ir.graph import Graph, picker
from jtensor._engine.ir.node import GetOutput, Node, Scalar, Step, constant_node, pending_node
from jtensor._engine.platform.collector import with_drops


class Structure:
    """A block's family. A *frame* is the node of another block, and stands for all the values that this one `kept`."""

    __slots__ = ("__weakref__", "frames", "graph", "inputs", "kept")

    def __init__(self, graph: Graph, kept: tuple[int, ...], frames: tuple[int, ...]) -> None:
        self.graph, self.kept, self.frames = graph, kept, frames  # `frames` are positions among the inputs
        self.inputs = list(map(picker, graph.sources))

    def slots(self, ops: Iterable[Any], inputs: list[Any]) -> list[Any]:
        """Return a list that the graph's slots index. Each frame among the inputs must be a list."""
        return [*ops, *reversed(spliced(inputs, self.frames))]


_structures: weakref.WeakValueDictionary[Any, Structure] = weakref.WeakValueDictionary()


def structure_of(graph: Graph, kept: tuple[int, ...] = (), frames: tuple[int, ...] = ()) -> Structure:
    key = graph, kept, frames
    return _structures.get(key) or _structures.setdefault(key, Structure(*key))


class BlockOutput(GetOutput):
    """Its node is on no queue: the block's node lists it."""

    __slots__ = ()


class Block(Step):
    __slots__ = ("is_captured", "steps", "structure")
    is_block = True

    def __init__(self, structure: Structure, steps: Sequence[Step], is_captured: bool = False) -> None:
        self.is_captured = is_captured  # by `compile`, whose user will wait for the quickest program
        self.structure, self.steps, self.device, self.exact_host = structure, steps, steps[-1].device, None
        self.family = structure  # type: ignore[assignment]
        own: list[Any] = [steps[slot] for slot in structure.graph.outputs]
        self.getters = tuple([BlockOutput(0, step.outputs, step.device) for step in own])
        self.load, self.time_fused = sum([step.load for step in steps]), sum([step.time_fused for step in steps])

    def __iter__(self) -> Iterator[Step]:
        return iter(self.steps)

    def node(self, inputs: Sequence[Node], scalars: Sequence[Any]) -> Node:
        """Return a node for `record_block`, with its `outputs`. `scalars` has a sequence for each op."""
        source = pending_node(self, inputs, scalars)
        source.outputs, only = [], (source,)
        for getter in with_drops(self.getters or ()):
            node = Node()
            node.value = node.checks = None
            node.step, node.inputs = getter, only
            source.outputs.append(node)
        return source


def computed_frame(kept: list[Node]) -> Node:
    frame = constant_node(None)
    frame.value, frame.inputs, frame.outputs = kept, (), []
    return frame


def spliced(items: list[Any], positions: Sequence[int]) -> list[Any]:
    """Replace the item at each position by the items that it holds."""
    for position in reversed(positions):
        items[position : position + 1] = items[position]
    return items


def expanded(source: Node) -> list[Node]:
    """Return the nodes that a block's node stands for. It then has those that it keeps as its value."""
    block: Any = source.step
    structure, inputs = block.structure, list[Any](source.inputs)
    for position in structure.frames:
        inputs[position] = inputs[position].value
    nodes = [Node() for _ in with_drops(block.steps)]
    for node in nodes:
        node.value = node.checks = None
    for slot, node in zip(structure.graph.outputs, source.outputs):
        nodes[slot] = node
    slots = structure.slots(nodes, inputs)
    scalars: Sequence[Sequence[Scalar]] = source.scalars  # type: ignore[assignment]
    for node, step, pick, own in zip(with_drops(nodes), block.steps, structure.inputs, scalars):
        node.step, node.inputs, node.scalars = step, pick(slots), own
    source.value, source.inputs, source.outputs = [slots[slot] for slot in structure.kept], (), []
    return nodes


def all_expanded(nodes: Iterable[Node]) -> list[Node]:
    return [each for node in nodes for each in (expanded(node) if node.step.is_block else (node,))]
