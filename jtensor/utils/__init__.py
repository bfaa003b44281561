"""Helpers around training."""

from jtensor.utils import checkpoint, data, hooks

__all__ = ["checkpoint", "data", "hooks"]
