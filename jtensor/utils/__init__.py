"""Helpers around training."""

from jtensor.utils import data

__all__ = ["data"]
