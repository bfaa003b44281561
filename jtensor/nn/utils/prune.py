"""Masking parts of a module's parameters. An `amount` is a count if it is an integer, and otherwise a fraction."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import jtensor
from jtensor import Tensor
from jtensor._core.api.exports import publish as _publish
from jtensor.nn.modules.module import Module
from jtensor.nn.utils._pruning import (
    BasePruningMethod,
    CustomFromMask,
    Identity,
    L1Unstructured,
    LnStructured,
    PruningContainer,
    RandomStructured,
    RandomUnstructured,
)
from jtensor.nn.utils._pruning import hook_key as _hook_key

__all__ = [
    "BasePruningMethod", "CustomFromMask", "Identity", "L1Unstructured", "LnStructured", "PruningContainer",
    "RandomStructured", "RandomUnstructured", "custom_from_mask", "global_unstructured", "identity", "is_pruned",
    "l1_unstructured", "ln_structured", "random_structured", "random_unstructured", "remove",
]  # fmt: skip

_AnyModule = TypeVar("_AnyModule", bound=Module)


def identity(module: _AnyModule, name: str) -> _AnyModule:
    """Give a parameter a mask of ones."""
    Identity.apply(module, name)
    return module


def random_unstructured(module: _AnyModule, name: str, amount: float) -> _AnyModule:
    """Prune elements at random, among those that are left."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(
    module: _AnyModule, name: str, amount: float, importance_scores: Tensor | None = None
) -> _AnyModule:
    """Prune the elements whose values, or scores, have the least magnitude, among those that are left."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_structured(module: _AnyModule, name: str, amount: float, dim: int) -> _AnyModule:
    """Prune channels along `dim` at random, among those that are left."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(
    module: _AnyModule, name: str, amount: float, n: float | str, dim: int, importance_scores: Tensor | None = None
) -> _AnyModule:
    """Prune the channels along `dim` that have the least `n`-norm, among those that are left."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def custom_from_mask(module: _AnyModule, name: str, mask: Tensor) -> _AnyModule:
    """Prune where `mask` is zero."""
    CustomFromMask.apply(module, name, mask)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: Mapping[Any, Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prune pairs of a module and a name as one vector. The keywords go to the method's constructor."""
    pairs, method = [(module, name) for module, name in parameters], pruning_method(**kwargs)
    if method.PRUNING_TYPE != "unstructured":
        raise TypeError(f'Only "unstructured" PRUNING_TYPE is supported, not "{method.PRUNING_TYPE}"')
    tensors = [getattr(module, name) for module, name in pairs]
    scores = [(importance_scores or {}).get(pair, tensor) for pair, tensor in zip(pairs, tensors)]
    masks = [getattr(module, f"{name}_mask", jtensor.ones_like(each)) for (module, name), each in zip(pairs, tensors)]
    method._tensor_name = ""
    mask = PruningContainer(method).compute_mask(
        *(jtensor.cat([each.detach().flatten() for each in group]) for group in (scores, masks))
    )
    for (module, name), tensor, part in zip(pairs, tensors, mask.split([each.numel() for each in tensors])):
        custom_from_mask(module, name, part.view(tensor.shape))


def remove(module: _AnyModule, name: str) -> _AnyModule:
    """Make the pruning permanent: the parameter takes the pruned values, and the mask and the hook go."""
    key = _hook_key(module, name)
    if key is None:
        raise ValueError(f"Parameter '{name}' of module {module} has to be pruned before pruning can be removed")
    method: Any = module._forward_pre_hooks.pop(key)
    method.remove(module)
    return module


def is_pruned(module: Module) -> bool:
    """Return whether the module or one inside it has a pruned parameter."""
    hooks = (hook for each in module.modules() for hook in each._forward_pre_hooks.values())
    return any(isinstance(hook, BasePruningMethod) for hook in hooks)


_publish(globals())
