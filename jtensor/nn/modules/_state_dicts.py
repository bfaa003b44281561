"""The methods of Module that give its state dict and take one."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from jtensor import Tensor
from jtensor.nn.modules._loading import _IncompatibleKeys, find_unexpected_keys, load_tensor, load_tree
from jtensor.nn.parameter import is_lazy

if TYPE_CHECKING:
    from jtensor.nn.modules.module import Module

_EXTRA_STATE_KEY = "_extra_state"


def get_extra_state(self: Module) -> Any:
    """Override to save something besides tensors in the state dict."""
    raise RuntimeError(f"{self._get_name()} does not define get_extra_state()")


def set_extra_state(self: Module, state: Any) -> None:
    """Override to restore what `get_extra_state` saved."""
    raise RuntimeError(f"{self._get_name()} does not define set_extra_state()")


def _saved_tensors(self: Module) -> dict[str, Tensor]:
    buffers = {name: b for name, b in self._buffers.items() if name not in self._non_persistent_buffers_set}
    return {name: tensor for name, tensor in (self._parameters | buffers).items() if tensor is not None}


def _save_to_state_dict(self: Module, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
    for name, tensor in _saved_tensors(self).items():
        destination[prefix + name] = tensor if keep_vars or is_lazy(tensor) else tensor.detach()
    if type(self).get_extra_state is not get_extra_state:
        destination[prefix + _EXTRA_STATE_KEY] = self.get_extra_state()


def state_dict(self: Module, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> dict[str, Any]:
    """Return the parameters and persistent buffers by path; they share memory with the module's own."""
    if destination is None:
        destination = OrderedDict()
        vars(destination)["_metadata"] = OrderedDict()
    local_metadata = {"version": self._version}
    if hasattr(destination, "_metadata"):
        destination._metadata[prefix[:-1]] = local_metadata
    for hook in self._state_dict_pre_hooks.values():
        hook(self, prefix, keep_vars)
    self._save_to_state_dict(destination, prefix, keep_vars)
    for name, child in self._modules.items():
        if child is not None:
            child.state_dict(destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
    for hook in self._state_dict_hooks.values():
        replacement = hook(self, destination, prefix, local_metadata)
        destination = destination if replacement is None else replacement
    return destination


def _load_from_state_dict(
    self: Module,
    state_dict: dict[str, Any],
    prefix: str,
    local_metadata: dict[str, Any],
    strict: bool,
    missing_keys: list[str],
    unexpected_keys: list[str],
    error_msgs: list[str],
) -> None:
    for hook in self._load_state_dict_pre_hooks.values():
        hook(state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)
    assign = local_metadata.get("assign_to_params_buffers", False)
    tensors = _saved_tensors(self)
    has_extra_state = type(self).set_extra_state is not set_extra_state
    names = [*tensors, _EXTRA_STATE_KEY] if has_extra_state else list(tensors)
    for name in names:
        key = prefix + name
        if key not in state_dict:
            if strict:
                missing_keys.append(key)
        elif name not in tensors:
            self.set_extra_state(state_dict[key])
        elif error := load_tensor(self, name, tensors[name], key, state_dict[key], assign):
            error_msgs.append(error)
    if strict:
        unexpected_keys += find_unexpected_keys(self, state_dict, prefix, set(names))


def load_state_dict(
    self: Module, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
) -> _IncompatibleKeys:
    """Copy saved values in, or with `assign` adopt the saved tensors, and report the keys that did not match."""
    return load_tree(self, state_dict, strict, assign)
