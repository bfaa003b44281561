"""Compiled programs kept on disk between runs. Whatever goes wrong here costs a compilation and nothing else."""

from __future__ import annotations

import functools
import logging
import platform
import sys
from collections.abc import Callable
from pathlib import Path

import jax

from jtensor._engine.platform import cache_files, jax_compat, startup
from jtensor._engine.state import counters

PROGRAMS = cache_files.Store("programs", digits=1, folder_bytes=2**26, folder_entries=512)

_PROCESSOR_FIELDS = ("model name", "flags", "CPU part", "Features")  # of /proc/cpuinfo, on x86 and on Arm

log = logging.getLogger("jtensor.compile")


def load_or_compile(
    lowered: jax.stages.Lowered, device: jax.Device, options: object, build: Callable[[], jax.stages.Compiled]
) -> jax.stages.Compiled:
    """Return the program from the cache, or else from `build`, which compiles `lowered` with these options."""
    path = None
    try:
        path = _path_for(lowered, device, options)
        if path is not None and path.exists():
            program = jax_compat.deserialized(cache_files.read(path), lowered, device)
            counters.programs_from_disk += 1
            return program
    except Exception as error:
        log.info("could not read the disk cache: %r", error)
    program = build()
    if path is not None:
        try:
            PROGRAMS.write(path, jax_compat.serialized(program))
        except Exception as error:
            log.info("could not keep a program on disk: %r", error)
    return program


def _path_for(lowered: jax.stages.Lowered, device: jax.Device, options: object) -> Path | None:
    root = cache_files.location() if jax_compat.LOADS_PROGRAMS else None
    # A user who has turned JAX's own cache on keeps to it. What that loads may not survive being serialised again.
    if root is None or jax.config.values["jax_compilation_cache_dir"]:
        return None
    # XLA splits loops among as many threads as it has, which decides the order of sums.
    machine = device.id, _processor(), startup.cpu_threads()
    parts = jax_compat.cache_key(lowered, device), jax.__version__, sys.version, options, machine
    return PROGRAMS.path_for(root, parts)


@functools.cache
def _processor() -> list[str]:
    """Home folders are shared between machines, and XLA uses every instruction of the one that it runs on."""
    if sys.platform != "linux":
        return list(platform.uname())
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return sorted({line for line in lines if line.startswith(_PROCESSOR_FIELDS)})
