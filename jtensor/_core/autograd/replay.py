"""Recording a whole backward pass at once, when its tape is like an earlier one.

The block is learnt from the nodes that the ordinary walk records, so both give the same graph.
"""

from __future__ import annotations

import bisect
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jtensor._core.autograd.graph import Edge, GradFn
from jtensor._core.kernels.blocks import structure_among
from jtensor._core.storage.access import read
from jtensor._core.tensor_impl import Tensor, wrap
from jtensor._core.thread_state import local
from jtensor._engine.ir.block import Block, spliced
from jtensor._engine.ir.graph import Picker, picker
from jtensor._engine.ir.node import Node
from jtensor._engine.policy.tuning import MAX_SHAPES, MIN_BLOCK
from jtensor._engine.state import settings
from jtensor._types.cache import make_room
from jtensor._types.spec import Spec

Walk = Callable[[], tuple[dict[GradFn, list[Any]], list[GradFn]]]  # the gradients at the leaves, and all that it ran

_kind_of, _hooks_of, _edges_of, _saved_of, _scalars_of, _frame_of, _load_of = map(
    operator.attrgetter, ("_replay_kind", "_hooks", "_edges", "_saved", "_scalars", "_captured_frame", "_bound.load")
)
_version_of, _present_version_of, _spec_of, _storage_spec_of, _offset_of, _node_of = map(
    operator.attrgetter, ("version", "counter.version", "spec", "storage.spec", "offset", "storage.node")
)
_grad_fn_of, _output_nr_of = operator.itemgetter(0), operator.itemgetter(1)
_flat = itertools.chain.from_iterable


class _Replay(NamedTuple):
    block: Block
    constants: list[Any]  # the scalars that no `grad_fn` holds
    scalars: Picker  # of each op, from the constants and then those of the `grad_fn`s
    leaves: Picker  # from the tape's `grad_fn`s
    gradients: Picker  # of those leaves, from the block's outputs and then its inputs
    specs: list[Spec]


_replays: dict[Any, _Replay | None] = {}  # None where the walk records something that a block cannot hold
_seen: dict[int, None] = {}  # the hashes of tapes that have come once


class Tape:
    """All that decides what a pass records, as a key, and the nodes that it reads."""

    def __init__(self, order: list[GradFn], key: Any, nodes: list[Node], frames: tuple[int, ...]) -> None:
        self._order, self._key, self._nodes, self._frames = order, key, nodes, frames

    def gradients(self, walk: Walk, retain_graph: bool) -> list[tuple[GradFn, Tensor | None]]:
        """Record the pass, and return each leaf's gradient."""
        replay, order, scheduler = _replays.get(self._key), self._order, local.state.scheduler
        if replay is None:
            if (hashed := hash(self._key)) not in _seen or self._key in _replays:
                make_room(_seen, 4 * MAX_SHAPES)
                _seen[hashed] = None
                return [(leaf, grads[0]) for leaf, grads in walk()[0].items()]
            return self._learnt(walk)
        scalars = replay.scalars([*replay.constants, *map(_scalars_of, order)])
        source = replay.block.node(self._nodes, scalars)
        found = list(map(wrap, replay.gradients([*source.outputs, *self._nodes]), replay.specs))
        self._nodes = []
        for grad_fn in () if retain_graph else order:
            grad_fn._release()
        scheduler.record_block(source)
        return list(zip(replay.leaves(order), found))

    def _learnt(self, walk: Walk) -> list[tuple[GradFn, Tensor | None]]:
        order, scheduler = self._order, local.state.scheduler
        for grad_fn in order:
            if grad_fn._scalars:  # so that an op's scalars tell whose they are
                grad_fn._scalars = list(grad_fn._scalars)  # type: ignore[misc]
        inner = list(_flat([grad_fn._unfold() for grad_fn in order]))
        queue, start = scheduler.nodes, len(scheduler.nodes)
        scheduler.write_started()
        try:
            reached, visited = walk()
            found = [read(grads[0]) for grads in reached.values()]
        finally:
            scheduler.write_finished()
        make_room(_replays, MAX_SHAPES)
        _replays[self._key], nodes, inputs = None, queue[start:], list[Any](self._nodes)
        for position in self._frames:
            inputs[position] = inputs[position].value
        outputs = list(dict.fromkeys(node for node in found if node not in self._nodes))
        structure = structure_among(nodes, spliced(inputs, self._frames), outputs, (), self._frames)
        # A pass that leaves part of a captured call's tape unused must not free all of it.
        if structure and outputs and queue is scheduler.nodes and set(visited).issuperset(inner):
            owners = {id(each._scalars): len(nodes) + at for at, each in enumerate(order) if each._scalars}
            _replays[self._key] = _Replay(
                Block(structure, [node.step for node in nodes]),
                [node.scalars for node in nodes],
                picker([owners.get(id(node.scalars), at) for at, node in enumerate(nodes)]),
                picker(list(map(dict(zip(order, itertools.count())).__getitem__, reached))),
                picker(list(map(dict(zip([*outputs, *self._nodes], itertools.count())).__getitem__, found))),
                [grads[0]._spec.packed for grads in reached.values()],
            )
        self._nodes = []
        return [(leaf, grads[0]) for leaf, grads in reached.items()]


def tape_of(order: list[GradFn], roots: Sequence[Edge], seeds: Sequence[Tensor], retain_graph: bool) -> Tape | None:
    """Return None unless the pass runs none of the user's code, can raise nothing, and fits in the budget."""
    state, kinds = local.state, tuple(map(_kind_of, order))
    if None in kinds or state.scope or state.levels or state.scheduler.log or not settings.budget:
        return None
    frames, saved = list(filter(None, map(_frame_of, order))), list(map(_saved_of, order))
    if (
        (len(order) < MIN_BLOCK and not any(each._is_folded for each in order))
        or None in saved
        or any(map(_hooks_of, order))
    ):
        return None
    if state.scheduler.load + 2 * sum(map(_load_of, order)) >= 1:
        return None
    kept = list(_flat(saved))
    if list(map(_version_of, kept)) != list(map(_present_version_of, kept)):
        return None
    nodes, views, ends = list(map(_node_of, kept)), list[Any](), list(itertools.accumulate(map(len, saved)))
    is_view = map(operator.is_not, map(_spec_of, kept), map(_storage_spec_of, kept))
    for at in itertools.compress(itertools.count(), is_view):
        each, is_shared = kept[at], kept[at].storage.shared is not None
        if (is_shared or nodes[at].value is not None) and not retain_graph:  # such as a batch, whose offset changes
            owner = bisect.bisect(ends, at)
            if (node := order[owner]._read_if_constant(at - ends[owner] + len(saved[owner]))) is not None:
                nodes[at] = node
                views.append(at)
                continue
        if is_shared:
            return None
        views.append((at, each.storage.spec, each.spec, each.offset))
    nodes += map(read, seeds)
    folded = tuple([len(nodes) + at for at, frame in enumerate(frames) if frame.value is None])
    nodes += _flat([(frame,) if frame.value is None else frame.value for frame in frames])
    edges, index = [*roots, *filter(None, _flat(map(_edges_of, order)))], dict(zip(order, itertools.count()))
    targets, results = map(_grad_fn_of, edges), tuple(map(_output_nr_of, edges))
    mentioned = itertools.chain(nodes, *[(*frame.inputs, *frame.outputs) for frame in frames])
    sharing = tuple(map(dict[Any, int]().setdefault, mentioned, itertools.count()))
    specs = tuple([seed._spec for seed in seeds])
    key = kinds, tuple(map(index.__getitem__, targets)), results, tuple(views), specs, sharing, folded, settings.mode
    return Tape(order, key, nodes, folded)
