"""What XLA reads when JAX starts: the GPU memory fraction, and which threads run the CPU's programs."""

from __future__ import annotations

import functools
import os
import types
from collections.abc import Callable
from typing import Any

import jax

from jtensor._engine.platform import jax_compat

pool = types.SimpleNamespace(size=None)  # fixed by `set_num_threads`, or when JAX starts
_ASYNC = "jax_cpu_enable_async_dispatch"
_THREAD_VARIABLES = ("PJRT_NPROC", "NPROC")  # older versions of XLA read only the second


def _threads_by(*names: str) -> int:
    for name in names:
        value = os.environ.get(name, "").partition(",")[0].strip()  # OpenMP takes a count for each level of nesting
        if value.isdecimal() and int(value):
            return int(value)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cpu_threads() -> int:
    """Return the size that XLA's pool of CPU threads has, or will have."""
    prepare()
    return pool.size or _threads_by(*_THREAD_VARIABLES, "OMP_NUM_THREADS")


def _with_threads(make_client: Callable[..., Any], *args: Any) -> Any:
    """XLA takes the count only from the environment, which child processes must not inherit changed."""
    outer = {name: os.environ[name] for name in _THREAD_VARIABLES if name in os.environ}
    pool.size = cpu_threads()
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(pool.size)))
    # A program on the CPU is waited for anyway. Run by the calling thread, it gets the memory that `memory` reserves.
    is_async = jax.config.values[_ASYNC]
    if jax.config.values["jax_num_cpu_devices"] <= 1 and _ASYNC.upper() not in os.environ:
        jax.config.update(_ASYNC, False)
    try:
        return make_client(*args)
    finally:
        jax.config.update(_ASYNC, is_async)
        for name in _THREAD_VARIABLES:
            del os.environ[name]
        os.environ.update(outer)


@functools.cache
def prepare() -> None:
    """Call this before anything that may start JAX."""
    if jax_compat.backends_started():
        pool.size = _threads_by(*_THREAD_VARIABLES)
        return
    jax_compat.wrap_cpu_client(_with_threads)
    # JAX takes 75% of a GPU at once, and never more. Have it take what it needs, unless the user sets a fraction.
    has_fraction = {"XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION"} & set(os.environ)
    if not has_fraction and os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false") in ("false", "False", "0"):
        os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "1.0"
