"""Telling einops about jtensor's tensors, without importing it for those who do not use it."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import Any


@functools.cache  # einops finds its backends among the subclasses that are alive
def _backend() -> type:
    def __init__(self: Any) -> None:
        self.torch = sys.modules["jtensor"]

    base = importlib.import_module("einops._backends").TorchBackend
    return type("JtensorBackend", (base,), {"framework_name": "jtensor", "__init__": __init__})


class _Watcher:
    """An import finder that finds nothing, and only notices einops being imported."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> None:
        if fullname == "einops.einops":
            _backend()


def register_backend() -> None:
    if sys.modules.get("einops") is not None:
        _backend()
    else:
        sys.meta_path.insert(0, _Watcher())
