"""Modules that take the shapes of their parameters from their first input."""

from __future__ import annotations

from typing import Any

from jtensor import Tensor
from jtensor.nn.parameter import is_lazy


class LazyModuleMixin:
    """Delays a module's initialisation until its first call, then turns it into `cls_to_become`."""

    cls_to_become: type | None = None

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Plain functions, not bound methods: those would tie the module into a reference cycle.
        self._load_hook = self.register_load_state_dict_pre_hook(_materialize_from_state_dict)
        self._initialize_hook = self.register_forward_pre_hook(_initialize_on_first_call, with_kwargs=True)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Override to materialize the placeholders, given the arguments of the first call."""
        raise NotImplementedError(f"initialize_parameters is not implemented for {type(self).__name__}")

    def has_uninitialized_params(self: Any) -> bool:
        """Tell whether a parameter or buffer of this module still lacks its shape."""
        return any(map(is_lazy, [*self._parameters.values(), *self._buffers.values()]))


def _materialize_from_state_dict(module: Any, state_dict: dict[str, Any], prefix: str, *report: object) -> None:
    for name, tensor in (module._parameters | module._buffers).items():
        saved = state_dict.get(prefix + name)
        if is_lazy(tensor) and isinstance(saved, Tensor) and not is_lazy(saved):
            tensor.materialize(saved.shape)


def _initialize_on_first_call(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    module.initialize_parameters(*args, **kwargs)
    if module.has_uninitialized_params():
        raise RuntimeError(f"module {module._get_name()} has not been fully initialized")
    for handle in ("_load_hook", "_initialize_hook"):
        vars(module).pop(handle).remove()
    if module.cls_to_become is not None:
        module.__class__ = module.cls_to_become
