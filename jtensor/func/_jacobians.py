"""Whole Jacobians, as `vmap` of `vjp` or `jvp` over a basis."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from jtensor._core.api import pytree
from jtensor._ops.creation.factories import eye
from jtensor._tensor import Tensor
from jtensor.func._forward import jvp
from jtensor.func._reverse import Argnums, of_chosen, tensors_of, vjp
from jtensor.func._vmap import vmap


def _basis(tree: Any) -> Any:
    """Return a batch of trees like this one, each with a single element that is 1."""
    tensors = tensors_of(tree, "inputs and outputs")
    if any(each.is_complex() for each in tensors):
        raise RuntimeError("Expected all inputs and outputs of a Jacobian to be real, but received a complex tensor")
    sizes = [each.numel() for each in tensors]
    columns = eye(sum(sizes), device=tensors[0].device).split(sizes, 1)
    return pytree.with_leaves(
        tree, (part.type_as(each).reshape(sum(sizes), *each.shape) for part, each in zip(columns, tensors))
    )


def _blocks(batch: Tensor, like: Sequence[Tensor], dim: int) -> list[Tensor]:
    """Split a dimension that runs over a basis into one block for each tensor of it, in that tensor's shape."""
    before, after = (batch.shape[:-1], ()) if dim else ((), batch.shape[1:])
    parts = batch.tensor_split([sum(each.numel() for each in like[:end]) for end in range(1, len(like))], dim)
    return [part.reshape((*before, *each.shape, *after)) for part, each in zip(parts, like)]


def jacrev(
    func: Callable[..., Any], argnums: Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> Callable[..., Any]:
    """Return the function that gives the Jacobian of `func`, row by row."""

    def jacobian(*args: Any) -> Any:
        call, chosen = of_chosen(func, args, argnums)
        result, pull_back, *aux = vjp(call, chosen, has_aux=has_aux)
        rows = pytree.leaves(vmap(pull_back, chunk_size=chunk_size)(_basis(result)))
        by_output = zip(*(_blocks(each, pytree.leaves(result), 0) for each in rows))
        found = pytree.with_leaves(result, (pytree.with_leaves(chosen, blocks) for blocks in by_output))
        return (found, *aux) if has_aux else found

    return functools.wraps(func, updated=())(jacobian)


def jacfwd(
    func: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False, *, randomness: str = "error"
) -> Callable[..., Any]:
    """Return the function that gives the Jacobian of `func`, column by column."""

    def jacobian(*args: Any) -> Any:
        call, chosen = of_chosen(func, args, argnums)

        def column(tangent: Any) -> Any:
            return jvp(call, (chosen,), (tangent,), has_aux=has_aux)[1:]

        columns, *aux = vmap(column, out_dims=-1, randomness=randomness)(_basis(chosen))
        found = pytree.map_leaves(
            lambda each: pytree.with_leaves(chosen, _blocks(each, pytree.leaves(chosen), -1)), columns
        )
        return (found, pytree.map_leaves(lambda each: each[..., 0], aux[0])) if has_aux else found

    return functools.wraps(func, updated=())(jacobian)


def hessian(func: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """Return the function that gives the second derivatives of `func`."""
    return jacfwd(jacrev(func, argnums), argnums)
