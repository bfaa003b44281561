"""Kernels' traces, kept on disk between runs. Whatever goes wrong here costs a trace and nothing else."""

from __future__ import annotations

import enum
import io
import logging
import pickle
import sys
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jtensor._engine.ir.node import ArrayType
from jtensor._engine.platform import cache_files, memory, startup
from jtensor._engine.state import counters
from jtensor._engine.tracing import fingerprint
from jtensor._engine.tracing.symint import ShapeEnv, SymInt
from jtensor._engine.tracing.trace import Trace, trace

TRACES = cache_files.Store("traces", digits=2, folder_bytes=2**19, folder_entries=128)

kernel_settings: dict[str, object] = {}  # those that kernels read, and that the user has changed
log = logging.getLogger("jtensor.compile")


def traced(
    function: Callable[..., Any],
    inputs: Sequence[ArrayType],
    scalar_types: Sequence[np.dtype[Any]],
    env: ShapeEnv | None = None,
) -> tuple[Trace, bool]:
    """Return what `trace` does, and leave `env` with the guards that it would."""
    startup.prepare()
    memory.keep_freed_memory()
    path = None
    try:
        if (root := cache_files.location()) is not None:
            symbols = env and (env.atoms, list(env.guards))
            call = fingerprint.described((function, inputs, scalar_types, symbols, kernel_settings), {})
            versions = fingerprint.sources(), jax.__version__, np.__version__, sys.version, jax.config.values
            path = TRACES.path_for(root, (call, versions))
        if path is not None and path.exists():
            unpickler = pickle.Unpickler(io.BytesIO(cache_files.read(path)))
            unpickler.persistent_load = lambda _: env  # type: ignore[method-assign]
            found, symbols = unpickler.load()
            if env is not None:
                env.atoms[:], env.guards = symbols
            return found
    except Exception as error:
        log.debug("a trace was not read from disk: %r", error)
    counters.traces += 1
    found = trace(function, inputs, scalar_types)
    try:
        if path is not None:
            _Pickler(file := io.BytesIO()).dump((found, env and (env.atoms, env.guards)))
            TRACES.write(path, file.getvalue())
    except Exception as error:
        log.debug("a trace was not kept on disk: %r", error)
    return found


def _array(data: bytes, dtype: np.dtype[Any], shape: tuple[int, ...]) -> np.ndarray:
    return np.frombuffer(data, dtype).reshape(shape).copy()


class _Pickler(pickle.Pickler):
    """Takes only plain data. A loop's body, for one, refers to primitives, which a copy would not be."""

    def persistent_id(self, value: Any) -> str | None:
        return "env" if type(value) is ShapeEnv else None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.dtype):  # NumPy is quickest with its own instances
            return np.dtype, (value.type,)
        if isinstance(value, np.ndarray):
            return _array, (value.tobytes(), value.dtype, value.shape)
        if isinstance(value, np.generic):
            return type(value), (value.item(),)
        if value is _array or isinstance(value, (type, tuple, enum.Enum, complex, Trace, SymInt)):
            return NotImplemented
        raise TypeError(f"{type(value)} is not kept")
