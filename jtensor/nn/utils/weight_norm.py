"""Weight normalisation through a forward pre-hook."""

from __future__ import annotations

import warnings
from typing import TypeVar

from jtensor import Tensor
from jtensor.nn.modules.module import Module
from jtensor.nn.parameter import Parameter
from jtensor.nn.utils import _norms

_AnyModule = TypeVar("_AnyModule", bound=Module)


class WeightNorm:
    """The hook that rebuilds a weight from its norms and its direction before each call."""

    def __init__(self, name: str, dim: int | None) -> None:
        self.name = name
        self.dim = -1 if dim is None else dim

    def compute_weight(self, module: Module) -> Tensor:
        return _norms.with_norms(getattr(module, f"{self.name}_v"), getattr(module, f"{self.name}_g"), self.dim)

    def __call__(self, module: Module, inputs: object) -> None:
        setattr(module, self.name, self.compute_weight(module))


def weight_norm(module: _AnyModule, name: str = "weight", dim: int | None = 0) -> _AnyModule:
    """Train the norms (`name_g`) and the direction (`name_v`) of a weight separately."""
    warnings.warn(
        "nn.utils.weight_norm is deprecated: use nn.utils.parametrizations.weight_norm", FutureWarning, stacklevel=2
    )
    hook = WeightNorm(name, dim)
    weight = _norms.take_parameter(module, WeightNorm, name).data
    module.register_parameter(f"{name}_g", Parameter(_norms.slice_norms(weight, hook.dim)))
    module.register_parameter(f"{name}_v", Parameter(weight))
    hook(module, ())
    module.register_forward_pre_hook(hook)
    return module


def remove_weight_norm(module: _AnyModule, name: str = "weight") -> _AnyModule:
    """Make a normalised weight an ordinary parameter with its present value."""
    weight = _norms.take_hook(module, WeightNorm, name).compute_weight(module)
    for suffix in ("", "_g", "_v"):
        delattr(module, name + suffix)
    module.register_parameter(name, Parameter(weight))
    return module
