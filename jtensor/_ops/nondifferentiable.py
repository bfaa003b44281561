"""Results that go on the tape although their op has no derivative, so that no gradient is lost unnoticed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NoReturn

from jtensor._core.autograd.graph import Grads
from jtensor._core.autograd.recording import edge_of, rule_edge
from jtensor._core.dispatch.write import refuse_tangents
from jtensor._core.tensor_impl import Tensor
from jtensor._core.thread_state import local
from jtensor._ops.creation.factories import filled
from jtensor._types import dtypes


def _on_tape(result: Tensor, sources: Sequence[Tensor | None], name: str, rule: Callable[[Tensor], Grads]) -> Tensor:
    if local.state.grad and result._spec.dtype in dtypes.INEXACT:
        edges = [None if each is None else edge_of(each) for each in sources]
        if any(edges):
            result._edge = rule_edge(name, edges, result._spec, rule)
    return result


def with_zero_derivative(result: Tensor, sources: Sequence[Tensor], name: str) -> Tensor:
    """Make backward give the sources zeros, as PyTorch does for the parameters of a random draw."""
    specs = [each._spec.packed for each in sources]
    return _on_tape(result, sources, name, lambda grad: [filled(spec, 0) for spec in specs])


def with_no_derivative(
    result: Tensor, sources: Sequence[Tensor | None], op: str, name: str = "NotImplemented"
) -> Tensor:
    """Make backward raise if it reaches the result."""

    def refuse(grad: Tensor) -> NoReturn:
        kind = RuntimeError if name == "NotImplemented" else NotImplementedError
        raise kind(f"the derivative of {op} is not implemented; detach() its input")

    if result._spec.dtype in dtypes.INEXACT:
        refuse_tangents(op, *sources)
    return _on_tape(result, sources, name, refuse)
