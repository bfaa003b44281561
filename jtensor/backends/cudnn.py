"""Switches for convolutions on CUDA. XLA picks their algorithms, so only `allow_tf32` has an effect."""

from __future__ import annotations

import sys as _sys
import types as _types

from jtensor.backends._tf32 import Switch as _Switch
from jtensor.backends.cuda import is_built as is_available

__all__ = ["benchmark", "conv", "deterministic", "enabled", "is_available"]

enabled, benchmark, deterministic = True, False, False


class _Convolution(_Switch):
    _kind = "convolution"


class _Module(_Convolution, _types.ModuleType):
    pass


conv = _Convolution()
_sys.modules[__name__].__class__ = _Module
