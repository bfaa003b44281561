"""Settings of the whole process that XLA reads once, when it starts."""

from __future__ import annotations

import os
import types
import warnings

from jtensor._engine import compat, devices, forking

DETERMINISM_FLAG = "--xla_gpu_deterministic_ops=true"

_determinism = types.SimpleNamespace(enabled=False, warn_only=False)


def get_num_threads() -> int:
    """Return the size of XLA's pool of CPU threads."""
    return devices.cpu_threads()


def set_num_threads(threads: int, /) -> None:
    """Size XLA's pool of CPU threads. Once JAX has started that is impossible, and this warns.

    NumPy keeps its own pool. A process that computes on NumPy alone only notes the number.
    """
    if not isinstance(threads, int) or threads < 1:
        raise RuntimeError(f"set_num_threads expects a positive integer, not {threads!r}")
    if not compat.backends_started() or not forking.process.compiles:
        os.environ["PJRT_NPROC"] = os.environ["NPROC"] = str(threads)  # older versions read only the second
    elif threads != get_num_threads():
        message = f"JAX has started, so its {get_num_threads()} threads stay; call set_num_threads before anything else"
        warnings.warn(message, stacklevel=2)


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Insist that runs repeat bit for bit, as they do on the CPU. Raise, or warn, if a GPU's might not."""
    if not isinstance(mode, bool):
        raise TypeError(f"use_deterministic_algorithms(): the mode must be bool, not {type(mode).__name__}")
    real = [kind for kind in ("cuda", "mps") if mode and not devices.is_emulated(kind) and devices.jax_devices(kind)]
    if "mps" in real or (real and DETERMINISM_FLAG not in os.environ.get("XLA_FLAGS", "").split()):
        message = f"results may vary on {real[0]}: " + (
            f"start Python with XLA_FLAGS={DETERMINISM_FLAG}" if real == ["cuda"] else "its plugin has no such setting"
        )
        if not warn_only:
            raise RuntimeError(message)
        warnings.warn(message, stacklevel=2)
    _determinism.enabled, _determinism.warn_only = mode, warn_only


def are_deterministic_algorithms_enabled() -> bool:
    """Return the mode last given to `use_deterministic_algorithms`."""
    return _determinism.enabled


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """Return the `warn_only` last given to `use_deterministic_algorithms`."""
    return _determinism.warn_only
