"""Building a module without drawing its starting values."""

from __future__ import annotations

import inspect
from typing import Any

from jtensor.nn.modules.module import Module


def skip_init(module_cls: type[Module], *args: Any, **kwargs: Any) -> Module:
    """Construct a module whose tensors hold unspecified values, leaving the random generator untouched."""
    if not issubclass(module_cls, Module):
        raise RuntimeError(f"Expected a Module; got {module_cls}")
    arguments = inspect.signature(module_cls).parameters
    if "device" not in arguments and all(argument.kind != argument.VAR_KEYWORD for argument in arguments.values()):
        raise RuntimeError("Module must support a 'device' arg to skip initialization")
    device = kwargs.pop("device", "cpu")
    return module_cls(*args, device="meta", **kwargs).to_empty(device=device)
