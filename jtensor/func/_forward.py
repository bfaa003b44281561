"""`jvp`: the function is staged, and `jax.jvp` of it runs as one op."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jtensor._core.api import pytree
from jtensor._core.dispatch.jax_call import call_pure
from jtensor._core.dispatch.staging import Recording, current_scope, stage_with_checks
from jtensor._tensor import Tensor
from jtensor.func._reverse import as_users_see, split_aux, tensors_of


def _pushed(recording: Recording, count: int, arrays: Sequence[Any], scalars: Sequence[Any]) -> list[Any]:
    primals, tangents, captured = arrays[:count], arrays[count : 2 * count], arrays[2 * count :]
    results, result_tangents = jax.jvp(lambda *varied: recording([*varied, *captured], scalars), primals, tangents)
    return results + [
        jnp.zeros_like(each) if tangent.dtype == jax.float0 else tangent
        for each, tangent in zip(results, result_tangents)
    ]


def jvp(
    func: Callable[..., Any], primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False
) -> tuple[Any, ...]:
    """Return `func(*primals)`, and its Jacobian times `tangents`."""
    if not isinstance(primals, tuple):
        raise RuntimeError(f"jvp(f, primals, tangents): Expected primals to be a tuple, got {type(primals).__name__}")
    inputs, directions = tensors_of(primals, "primals"), tensors_of(tangents, "tangents")
    if [each.shape for each in inputs] != [each.shape for each in directions]:
        raise RuntimeError(
            "jvp(f, primals, tangents): Expected primals and tangents to have the same structure and shapes"
        )
    returned: list[Any] = []

    def flat(*varied: Tensor) -> list[Tensor]:
        returned[:] = split_aux(func(*pytree.with_leaves(primals, varied)), has_aux)
        if strict and not all(each.requires_grad for each in tensors_of(returned[0], "outputs")):
            raise RuntimeError("jvp(f, primals, tangents, strict=True): The output of f is independent of the inputs.")
        if any(map(current_scope().passed_no_grad, tensors_of(returned[0], "outputs"))):
            raise NotImplementedError(
                "forward mode cannot pass through no_grad; leave it out to keep the tangent, or detach() what enters it"
            )
        return tensors_of(returned, "outputs")

    (recording, captured, scalars, specs), checked = stage_with_checks(flat, [each._spec for each in inputs])
    tensors = [*inputs, *(tangent.type_as(primal) for primal, tangent in zip(inputs, directions))]
    tensors += as_users_see(captured)
    function, key = functools.partial(_pushed, recording, len(inputs)), ("jvp", recording, len(inputs))
    found = call_pure(function, key, "JvpBackward", tensors, scalars, recording.scalar_types())
    values = checked(found[: len(specs)])
    result, aux = pytree.with_leaves(returned, values)
    return (result, pytree.with_leaves(result, found[len(found) - len(values) :]), aux)[: 2 + has_aux]
