"""Updating several tensors in place with one recorded op, as an optimizer does for a parameter and its moments."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from jtensor._core.apply import apply_many
from jtensor._core.base import Tensor
from jtensor._core.call import Call
from jtensor._core.kernel import SAME, Function, Kernel, elementwise
from jtensor._core.sharing import write_lock
from jtensor._core.writing import write
from jtensor._engine.evaluation import cut, record
from jtensor._engine.state import local, settings


@functools.cache
def _kernel(rule: Function) -> Kernel:
    def function(*operands: Any, **options: Any) -> tuple[Any, ...]:
        result = rule(*operands, **options)
        return tuple(result) if isinstance(result, (tuple, list)) else (result,)

    return elementwise(function, rule.__name__, SAME, differentiable=False)


_spec_of = operator.attrgetter("_spec")
_known: dict[tuple[Any, ...], Call] = {}  # the call of each signature that is known to fit its targets


def update_in_place(rule: Function, targets: Sequence[Tensor], operands: Sequence[Any], **options: Any) -> None:
    """Write `rule(*targets, *operands, **options)`, an elementwise function, to the targets, off the tape.

    The first operand is a tensor.
    """
    state = local.state
    tensors, rest = (*targets, operands[0]), operands[1:]
    key = (rule, *map(_spec_of, tensors), *map(type, rest), *options.values())
    call = _known.get(key)
    with write_lock:
        nodes = [each._storage.node for each in tensors if each._storage.spec is each._spec]
        if call is None or len(nodes) < len(tensors) or state.scope is not None:
            _update(rule, targets, operands, options, key)
        else:  # the same, without making tensors of the results
            source = (record(call, nodes, [each for each in rest if each is not None], state),)
            for target, pick in zip(targets, call.picks or ()):
                target._storage.node = record(pick, source, (), state)
                target._counter.version += 1
            del source
        del nodes
    if state.load >= settings.budget:
        cut(state)


def _update(
    rule: Function, targets: Sequence[Tensor], operands: Sequence[Any], options: dict[str, Any], key: Any
) -> None:
    state = local.state
    outer = state.grad, state.holding
    state.grad, state.holding = False, True
    try:
        results = apply_many(_kernel(rule), *targets, *operands, **options)
        for target, result in zip(targets, results, strict=True):
            if result._spec.shape != target._spec.shape:
                raise RuntimeError(
                    f"an update of shape {list(result.shape)} does not fit a tensor of shape {list(target.shape)}"
                )
            write(target, result)
    finally:
        state.grad, state.holding = outer
    node = results[0]._storage.node
    if node.value is None and all(each is None or type(each) is float for each in operands[1:]):
        if len(_known) >= 1024:
            _known.clear()
        _known[key] = node.inputs[0].step  # type: ignore[assignment]
