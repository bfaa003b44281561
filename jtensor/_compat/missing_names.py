"""Saying that jtensor lacks a name."""

from __future__ import annotations

import functools
import sys
from typing import NoReturn

LACKING = "If PyTorch has it, jtensor lacks it: see docs/coverage.md"


def lacking(module: str, name: str) -> NoReturn:
    raise AttributeError(f"module '{module}' has no attribute '{name}'. {LACKING}")


def explain_missing_names() -> None:
    """Give `lacking` to the public submodules that are imported so far, as their `__getattr__`."""
    for name, module in list(sys.modules.items()):
        if name.startswith("jtensor.") and "._" not in name:
            vars(module).setdefault("__getattr__", functools.partial(lacking, name))
