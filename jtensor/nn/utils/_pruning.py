"""The pruning methods: forward pre-hooks that compute a mask, and multiply a parameter by it before each call."""

from __future__ import annotations

import abc
import numbers
from collections.abc import Iterator
from typing import Any

import jtensor
from jtensor import Tensor
from jtensor.nn.modules.module import Module


def hook_key(module: Module, name: str) -> int | None:
    """Return the key of the hook that prunes a parameter, if one does."""
    hooks = module._forward_pre_hooks.items()
    return next((key for key, hook in hooks if isinstance(hook, BasePruningMethod) and hook._tensor_name == name), None)


class BasePruningMethod(abc.ABC):
    """Subclass with a `compute_mask`, and a `PRUNING_TYPE` of "unstructured", "structured" or "global"."""

    PRUNING_TYPE: str
    _tensor_name: str

    def __call__(self, module: Module, inputs: object) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    @abc.abstractmethod
    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """Return `default_mask` with more zeros, given the importance `t` of each element."""

    def apply_mask(self, module: Module) -> Tensor:
        """Return the pruned tensor."""
        original = getattr(module, f"{self._tensor_name}_orig")
        return getattr(module, f"{self._tensor_name}_mask").to(original.dtype) * original

    @classmethod
    def apply(
        cls, module: Module, name: str, *args: Any, importance_scores: Tensor | None = None, **kwargs: Any
    ) -> BasePruningMethod:
        """Prune a parameter, which becomes `name_orig` with a buffer `name_mask`. The rest goes to the constructor."""
        method = cls(*args, **kwargs)
        method._tensor_name = name
        tensor, key = getattr(module, name), hook_key(module, name)
        if key is not None:
            earlier: Any = module._forward_pre_hooks[key]
            method = PruningContainer(*(earlier if isinstance(earlier, PruningContainer) else [earlier]), method)
        elif module._parameters.get(name) is None:
            raise TypeError(f"only a parameter can be pruned, and '{name}' of {type(module).__name__} is not one")
        default_mask = jtensor.ones_like(tensor) if key is None else getattr(module, f"{name}_mask").detach().clone()
        # The module is changed only once there is a mask, so that a bad argument leaves it as it was.
        mask = method.compute_mask(_scores(tensor, importance_scores), default_mask=default_mask)
        if key is None:
            module.register_parameter(f"{name}_orig", tensor)
            del module._parameters[name]
        else:
            del module._forward_pre_hooks[key]
        module.register_buffer(f"{name}_mask", mask)
        method(module, ())
        module.register_forward_pre_hook(method)
        return method

    def prune(self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None) -> Tensor:
        """Return a pruned copy of a tensor."""
        default_mask = jtensor.ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(_scores(t, importance_scores), default_mask=default_mask)

    def remove(self, module: Module) -> None:
        """Make the pruned values those of the parameter, under its own name again."""
        name, pruned = self._tensor_name, self.apply_mask(module)
        parameter = getattr(module, f"{name}_orig")
        parameter.data = pruned.data
        for suffix in ("", "_orig", "_mask"):
            delattr(module, name + suffix)
        setattr(module, name, parameter)


def _scores(tensor: Tensor, given: Tensor | None) -> Tensor:
    if given is not None and given.shape != tensor.shape:
        raise AssertionError(f"importance_scores should have the shape {tensor.shape}, but has {given.shape}")
    return tensor if given is None else given


class PruningContainer(BasePruningMethod):
    """The methods that have pruned one tensor. The latest acts on what the earlier ones left."""

    def __init__(self, *args: BasePruningMethod) -> None:
        self._pruning_methods: tuple[BasePruningMethod, ...] = ()
        for method in args:
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        if not isinstance(method, BasePruningMethod):
            raise TypeError(f"{type(method)} is not a BasePruningMethod subclass")
        if vars(self).setdefault("_tensor_name", method._tensor_name) != method._tensor_name:
            raise ValueError(f"this container prunes '{self._tensor_name}', not '{method._tensor_name}'")
        self._pruning_methods += (method,)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Iterator[BasePruningMethod]:
        return iter(self._pruning_methods)

    def __getitem__(self, idx: int) -> BasePruningMethod:
        return self._pruning_methods[idx]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        method: Any = self[-1]
        mask = default_mask.to(t.dtype, copy=True)
        left: Any = ...
        if method.PRUNING_TYPE == "unstructured":
            left = mask == 1
        elif method.PRUNING_TYPE == "structured":
            left = (*[slice(None)] * _axis(t, method.dim), _channels(mask, method.dim).sum(1) != 0)
        elif method.PRUNING_TYPE != "global":
            raise ValueError(f"Unrecognized PRUNING_TYPE {method.PRUNING_TYPE}")
        mask[left] = method.compute_mask(t[left], default_mask=mask[left]).to(mask.dtype)
        return mask


def _axis(t: Tensor, dim: int) -> int:
    if t.dim() < 2:
        raise ValueError(f"Structured pruning can only be applied to multidimensional tensors, not to {t.shape}")
    if not -t.dim() <= dim < t.dim():
        raise IndexError(f"Invalid index {dim} for tensor of size {t.shape}")
    return dim % t.dim()


def _channels(t: Tensor, dim: int) -> Tensor:
    """Return a row for each position along a dimension."""
    return t.movedim(_axis(t, dim), 0).flatten(1)


def _without_channels(mask: Tensor, dim: int, dropped: Tensor) -> Tensor:
    return mask.index_fill(dim, dropped.to(mask.device), 0)


class _ByAmount(BasePruningMethod):
    """`amount` is a count if it is an integer, and otherwise a fraction."""

    def __init__(self, amount: float) -> None:
        if not isinstance(amount, numbers.Real):
            raise TypeError(f"Invalid type for amount: {amount}. Must be int or float.")
        self.amount: float = amount
        if not (self.amount >= 0 and (isinstance(amount, numbers.Integral) or self.amount <= 1)):
            raise ValueError(f"amount={amount} should either be a float in the range [0, 1] or a non-negative integer")

    def _count(self, total: int) -> int:
        count = int(self.amount) if isinstance(self.amount, numbers.Integral) else round(self.amount * total)
        if count > total:
            raise ValueError(f"amount={count} should be smaller than the number of parameters to prune={total}")
        return count


class Identity(BasePruningMethod):
    """Prunes nothing, and gives the parameter a mask."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask


class RandomUnstructured(_ByAmount):
    """Prunes elements at random."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        mask = default_mask.clone(memory_format=jtensor.contiguous_format)
        if count := self._count(t.numel()):
            mask.view(-1)[jtensor.rand_like(t).flatten().topk(count).indices] = 0
        return mask


class L1Unstructured(_ByAmount):
    """Prunes the elements of least magnitude."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        mask = default_mask.clone(memory_format=jtensor.contiguous_format)
        mask.view(-1)[t.detach().abs().flatten().topk(self._count(t.numel()), largest=False).indices] = 0
        return mask


class RandomStructured(_ByAmount):
    """Prunes whole channels along `dim` at random."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        super().__init__(amount)
        self.dim = dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        total = t.shape[_axis(t, self.dim)]
        if not (count := self._count(total)):
            return default_mask
        return _without_channels(default_mask, self.dim, jtensor.rand(total).topk(count, largest=False).indices)


class LnStructured(_ByAmount):
    """Prunes the channels along `dim` whose `n`-norms are least."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, n: float | str, dim: int = -1) -> None:
        super().__init__(amount)
        self.n, self.dim = n, dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        axis = _axis(t, self.dim)
        norms = t.detach().norm(self.n, [each for each in range(t.dim()) if each != axis])
        order = norms.argsort(descending=True, stable=True)
        return _without_channels(default_mask, axis, order[len(norms) - self._count(len(norms)) :])


class CustomFromMask(BasePruningMethod):
    """Prunes where a given mask is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if default_mask.shape != self.mask.shape:
            raise AssertionError(f"the mask should have the shape {default_mask.shape}, but has {self.mask.shape}")
        return default_mask * self.mask.to(default_mask.dtype)
