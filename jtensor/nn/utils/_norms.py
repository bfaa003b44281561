"""The arithmetic of weight and spectral normalisation, shared by their hook and parametrization forms."""

from __future__ import annotations

from typing import Any

import jtensor
from jtensor import Tensor
from jtensor.nn import functional as F
from jtensor.nn.modules.conv import _ConvTransposeNd
from jtensor.nn.modules.module import Module
from jtensor.nn.parameter import Parameter, is_lazy


def slice_norms(weight: Tensor, dim: int) -> Tensor:
    """Return the norm of each slice along `dim`; as in PyTorch, -1 stands for the whole tensor."""
    if dim == -1:
        return jtensor.linalg.vector_norm(weight)
    kept = range(weight.dim())[dim]
    others = [other for other in range(weight.dim()) if other != kept]
    return jtensor.linalg.vector_norm(weight, dim=others, keepdim=True) if others else weight.abs()


def with_norms(direction: Tensor, norms: Tensor, dim: int) -> Tensor:
    """Rescale the slices of `direction` to the given norms."""
    return direction * (norms / slice_norms(direction, dim))


def output_dim(module: Module) -> int:
    """Return the dimension of a layer's weight that counts its outputs."""
    return 1 if isinstance(module, _ConvTransposeNd) else 0


def check_iterations(count: int) -> None:
    """Refuse a number of power iterations that would never refine the estimate."""
    if count <= 0:
        raise ValueError(f"Expected n_power_iterations to be positive, but got n_power_iterations={count}")


def as_matrix(weight: Tensor, dim: int) -> Tensor:
    """Return `weight` with one row per index of `dim`."""
    return weight.movedim(dim, 0).reshape(weight.size(dim), -1)


def random_unit_vectors(matrix: Tensor, eps: float) -> list[Tensor]:
    """Draw first guesses for the left and right singular vectors."""
    return [F.normalize(matrix.new_empty(size).normal_(), dim=0, eps=eps) for size in matrix.shape]


def iterate_power(matrix: Tensor, first: Tensor, second: Tensor, count: int, eps: float) -> None:
    """Move the left singular vector `first` and then the right one `second` towards the dominant pair, in place."""
    with jtensor.no_grad():
        for _ in range(count):
            first.copy_(F.normalize(matrix @ second, dim=0, eps=eps))
            second.copy_(F.normalize(matrix.mH @ first, dim=0, eps=eps))


def singular_value(matrix: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """Estimate the largest singular value from its vectors."""
    # Copies, because a second forward pass updates the vectors before the first one's backward reads them.
    return left.conj().clone() @ (matrix @ right.clone())


def take_hook(module: Module, kind: type, name: str) -> Any:
    """Remove and return the forward pre-hook of class `kind` that computes `name`."""
    for hook_id, hook in module._forward_pre_hooks.items():
        if isinstance(hook, kind) and vars(hook)["name"] == name:
            return module._forward_pre_hooks.pop(hook_id)
    raise ValueError(f"{kind.__name__} of '{name}' not found in {module}")


def take_parameter(module: Module, kind: type, name: str) -> Parameter:
    """Remove and return the parameter that a hook of class `kind` is about to compute."""
    if any(isinstance(hook, kind) and vars(hook)["name"] == name for hook in module._forward_pre_hooks.values()):
        raise RuntimeError(f"Cannot register two {kind.__name__} hooks on the same parameter {name}")
    weight = module.get_parameter(name)
    if is_lazy(weight):
        raise ValueError(f"{kind.__name__} needs an initialized parameter: run the module on an input first")
    delattr(module, name)
    return weight
