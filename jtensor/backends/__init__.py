"""Switches and facts about each platform."""

from jtensor.backends import cuda, cudnn, mps

__all__ = ["cuda", "cudnn", "mps"]
