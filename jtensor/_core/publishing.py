"""Giving re-exported functions and classes their public address."""

from __future__ import annotations

import types
from typing import Any


def _is_internal(module: str) -> bool:
    return module.startswith("jtensor.") and "._" in module


def publish(namespace: dict[str, Any]) -> None:
    """Make a public module the home of what it imports from internal ones.

    A pickle names a function or class by its home, and must still load after the internals have moved.
    """
    for name, value in namespace.items():
        if name[0] != "_" and isinstance(value, (type, types.FunctionType)) and _is_internal(value.__module__):
            value.__module__, value.__qualname__ = namespace["__name__"], name
