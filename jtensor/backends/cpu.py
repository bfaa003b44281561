"""Facts about the CPU."""

import functools as _functools

import numpy as _np

__all__ = ["get_cpu_capability"]


@_functools.cache
def get_cpu_capability() -> str:
    """Return the CPU's widest vector instructions: "AVX512", "AVX2" or "DEFAULT"."""
    extensions = _np.show_config(mode="dicts")["SIMD Extensions"]
    present = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    if present & {"AVX512_SKX", "X86_V4"}:  # NumPy 2.4 names levels, where earlier versions name extensions
        return "AVX512"
    return "AVX2" if present & {"AVX2", "X86_V3"} else "DEFAULT"
