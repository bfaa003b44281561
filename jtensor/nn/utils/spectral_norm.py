"""Spectral normalisation through a forward pre-hook."""

from __future__ import annotations

from typing import Any, TypeVar

from jtensor import Tensor
from jtensor.nn.modules.module import Module
from jtensor.nn.parameter import Parameter
from jtensor.nn.utils import _norms

_AnyModule = TypeVar("_AnyModule", bound=Module)


class SpectralNorm:
    """The hook that divides a weight by its largest singular value before each call."""

    def __init__(self, name: str = "weight", n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12) -> None:
        _norms.check_iterations(n_power_iterations)
        self.name = name
        self.n_power_iterations = n_power_iterations
        self.dim = dim
        self.eps = eps

    def compute_weight(self, module: Module, do_power_iteration: bool) -> Tensor:
        weight, left, right = (getattr(module, self.name + suffix) for suffix in ("_orig", "_u", "_v"))
        matrix = _norms.as_matrix(weight, self.dim)
        if do_power_iteration:
            _norms.iterate_power(matrix.mH, right, left, self.n_power_iterations, self.eps)
        return weight / _norms.singular_value(matrix, left, right)

    def __call__(self, module: Module, inputs: object) -> None:
        setattr(module, self.name, self.compute_weight(module, do_power_iteration=module.training))

    def _note_version(self, module: Module, state_dict: object, prefix: str, local_metadata: dict[str, Any]) -> None:
        # Without this mark PyTorch takes a checkpoint for one in an older layout.
        local_metadata.setdefault("spectral_norm", {})[f"{self.name}.version"] = 1


def spectral_norm(
    module: _AnyModule, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> _AnyModule:
    """Keep a weight's largest singular value near 1; the trained values move to `name_orig`."""
    hook = SpectralNorm(name, n_power_iterations, _norms.output_dim(module) if dim is None else dim, eps)
    weight = _norms.take_parameter(module, SpectralNorm, name)
    module.register_parameter(f"{name}_orig", weight)
    setattr(module, name, weight.data)
    for suffix, vector in zip(("_u", "_v"), _norms.random_unit_vectors(_norms.as_matrix(weight.data, hook.dim), eps)):
        module.register_buffer(name + suffix, vector)
    module.register_forward_pre_hook(hook)
    module._register_state_dict_hook(hook._note_version)
    return module


def remove_spectral_norm(module: _AnyModule, name: str = "weight") -> _AnyModule:
    """Make a normalised weight an ordinary parameter with its present value."""
    hook = _norms.take_hook(module, SpectralNorm, name)
    weight = hook.compute_weight(module, do_power_iteration=False)
    for suffix in ("", "_orig", "_u", "_v"):
        delattr(module, name + suffix)
    module.register_parameter(name, Parameter(weight))
    for hook_id, state_hook in list(module._state_dict_hooks.items()):
        if state_hook == hook._note_version:
            del module._state_dict_hooks[hook_id]
    return module
