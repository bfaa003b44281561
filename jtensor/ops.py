"""Operators by name: `ops.aten.add`, and `ops.namespace.name` for those that `library` defines."""

import os as _os
import typing as _typing

from jtensor._library import operators as _operators

__all__ = ["aten", "load_library", "loaded_libraries"]

aten = _operators.namespace("aten")
loaded_libraries: set[str] = set()


def load_library(path: str | _os.PathLike[str]) -> _typing.NoReturn:
    """Raise OSError, as for any library that cannot be loaded: compiled extensions link against PyTorch itself."""
    raise OSError(f"Could not load this library: {path}. jtensor cannot run PyTorch's compiled extensions")


def __getattr__(name: str) -> _operators.Namespace:
    if name.startswith("__"):
        raise AttributeError(f"module 'jtensor.ops' has no attribute '{name}'")
    return _operators.namespace(name)
