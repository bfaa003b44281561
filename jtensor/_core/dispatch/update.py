"""Updating several tensors in place with one recorded op, as an optimizer does for a parameter and its moments."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from jtensor._core.dispatch.apply import apply_many
from jtensor._core.dispatch.write import check_overlap, snapshot_if_shared, write, write_whole
from jtensor._core.kernels.bound_kernel import BoundKernel
from jtensor._core.kernels.kernel import SAME, Function, Kernel, elementwise
from jtensor._core.kernels.specialize import bound_kernels
from jtensor._core.storage.numpy_alias import write_lock
from jtensor._core.tensor_impl import Tensor
from jtensor._core.thread_state import ThreadState, local
from jtensor._engine.state import settings
from jtensor._types.spec import Spec


@functools.cache
def _kernel(rule: Function) -> Kernel:
    def function(*operands: Any, **options: Any) -> tuple[Any, ...]:
        result = rule(*operands, **options)
        return tuple(result) if isinstance(result, (tuple, list)) else (result,)

    return elementwise(function, rule.__name__, SAME, differentiable=False)


class Update:
    """Writes `rule(*targets, source, *numbers, **options)`, an elementwise function, to the targets, off the tape."""

    def __init__(self, rule: Function, numbers: Sequence[float | None], **options: Any) -> None:
        self._kernel, self._numbers, self._options = _kernel(rule), numbers, options
        self._scalars = [each for each in numbers if each is not None]
        self._signature_end = *map(type, numbers), *options.items(), *map(type, options.values())
        self._bound_kernels: dict[tuple[Spec, ...], BoundKernel] = {}  # a shorter key than the whole signature

    def __call__(self, targets: Sequence[Tensor], source: Tensor) -> None:
        state = local.state
        with write_lock:
            if state.scope is not None or not self._write_nodes(targets, source, state):
                self._write_tensors(targets, source, state)
        if state.scheduler.load >= settings.budget:
            state.scheduler.op_finished()

    def _write_nodes(self, targets: Sequence[Tensor], source: Tensor, state: ThreadState) -> bool:
        """Update without making tensors, or return False. Whole storages with a known signature can fail no check."""
        specs, nodes = [], []
        for tensor in (*targets, source):
            storage = tensor._storage
            if storage.spec is not tensor._spec:
                return False
            specs.append(storage.spec)
            nodes.append(storage.node)
        key = tuple(specs)
        bound = self._bound_kernels.get(key)
        if bound is None:
            bound = bound_kernels.get((self._kernel, *specs, *self._signature_end))
            if bound is None or bound.specs != specs[:-1]:
                return False
            self._bound_kernels[key] = bound
        write_whole(targets, state.scheduler.record_several(bound, nodes, self._scalars))
        return True

    def _write_tensors(self, targets: Sequence[Tensor], source: Tensor, state: ThreadState) -> None:
        for target in targets:
            check_overlap(target, [source])
        outer, state.grad = state.grad, False
        state.scheduler.write_started()
        try:
            bases = list(map(snapshot_if_shared, targets))
            operands = [target if basis is None else basis for target, basis in zip(targets, bases)]
            results = apply_many(self._kernel, *operands, source, *self._numbers, **self._options)
            for target, result, basis in zip(targets, results, bases, strict=True):
                if result._spec.shape != target._spec.shape:
                    raise RuntimeError(
                        f"an update of shape {list(result.shape)} does not fit a tensor of shape {list(target.shape)}"
                    )
                write(target, result, basis=basis)
        finally:
            state.grad = outer
            state.scheduler.write_finished()
