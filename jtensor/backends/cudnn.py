"""Switches for convolutions on CUDA. XLA picks their algorithms, so only `allow_tf32` has an effect."""

from __future__ import annotations

import importlib.metadata as _metadata
import sys as _sys
import types as _types

from jtensor.backends._tf32 import Switch as _Switch
from jtensor.backends.cuda import is_built as is_available

__all__ = ["benchmark", "conv", "deterministic", "enabled", "is_available", "version"]

enabled, benchmark, deterministic = True, False, False


def version() -> int | None:
    """Return the version of the cuDNN that pip installed, as in 90100, or None."""
    for package in ("nvidia-cudnn-cu13", "nvidia-cudnn-cu12"):
        for found in _metadata.distributions(name=package):
            major, minor, patch = map(int, found.version.split(".")[:3])
            return major * 10_000 + minor * 100 + patch
    return None


class _Convolution(_Switch):
    _kind = "convolution"


class _Module(_Convolution, _types.ModuleType):
    pass


conv = _Convolution()
_sys.modules[__name__].__class__ = _Module
