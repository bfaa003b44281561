"""Making JAX use a Function's own backward, inside code that is being staged."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jtensor._core.autograd.grad_mode import enable_grad
from jtensor._core.autograd.graph import GradFn
from jtensor._core.dispatch.dual_level import off_tape, only_up_to
from jtensor._core.dispatch.jax_call import call_pure
from jtensor._core.dispatch.staging import Recording, Staged, stage
from jtensor._core.tensor_impl import Tensor
from jtensor._core.thread_state import local
from jtensor._ops.creation.factories import zeros_like
from jtensor._ops.methods.autograd import rebind


def _staged_backward(grad_fn: GradFn, outputs: Sequence[Tensor], inputs: dict[int, Tensor]) -> Staged:
    def backward(*cotangents: Tensor) -> list[Tensor]:
        grads: list[Tensor | None] = [None] * len(grad_fn._specs)
        for output, cotangent in zip(outputs, cotangents):
            grads[output._edge.output_nr] = cotangent  # type: ignore[union-attr]
        found = grad_fn._propagate(grads, True)
        return [zeros_like(each) if (grad := found[position]) is None else grad for position, each in inputs.items()]

    return stage(backward, [each._spec for each in outputs])


def _attach(recording: Recording | Exception, count: int, inputs: int, own: Sequence[int | None]) -> Any:
    """Return the identity on the first `count` arrays, with the recording as its backward to the next `inputs`."""

    @jax.custom_vjp
    def attach(arrays: Sequence[Any], scalars: Sequence[Any]) -> list[Any]:
        return list(arrays[:count])

    def forward(arrays: Sequence[Any], scalars: Sequence[Any]) -> Any:
        results = attach(arrays, scalars)
        # A saved result is taken from here, so that a second derivative passes through it.
        saved = [each if index is None else results[index] for each, index in zip(arrays[count + inputs :], own)]
        return results, (saved, scalars)

    def backward(residuals: Any, cotangents: Sequence[Any]) -> Any:
        if isinstance(recording, Exception):
            raise recording
        grads = recording([*map(jnp.conj, cotangents), *residuals[0]], residuals[1])
        return (*[None] * count, *map(jnp.conj, grads), *[None] * len(own)), None

    attach.defvjp(forward, backward)
    return attach


@enable_grad()
@only_up_to(None)
def give_backward_to_jax(grad_fn: GradFn, results: Sequence[Any], args: Sequence[Any]) -> None:
    outputs = [each for each in results if isinstance(each, Tensor) and each._edge and each._edge.grad_fn is grad_fn]
    inputs = {position: args[position] for position, edge in enumerate(grad_fn._edges) if edge is not None}
    if not outputs:
        return
    recording: Any
    try:
        recording, captured, scalars, _ = _staged_backward(grad_fn, outputs, inputs)
    except Exception as error:  # it matters only if JAX does differentiate
        recording, captured, scalars = error, [], []
    own = tuple(each._edge.output_nr if each._edge and each._edge.grad_fn is grad_fn else None for each in captured)
    positions = {each._edge.output_nr: index for index, each in enumerate(outputs) if each._edge}
    layout = len(outputs), len(inputs), tuple(map(positions.get, own))  # type: ignore[arg-type]
    tensors = [*(each.detach() for each in outputs), *inputs.values(), *captured]
    types = recording.scalar_types() if scalars else ()
    for output, result in zip(
        outputs, call_pure(_attach(recording, *layout), (recording, layout), grad_fn.name(), tensors, scalars, types)
    ):
        before = off_tape(output)
        rebind(output, result._storage)
        output._spec, output._offset = result._spec, 0
        for level in local.state.levels:
            level.copy_tangent(output, before)
