"""Turning a JAX function into an XLA executable for one device."""

from __future__ import annotations

import contextlib
import logging
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence

import jax

from jtensor._engine import compat, cost, devices, disk_cache
from jtensor._engine.node import Buffer, Step
from jtensor._engine.state import counters
from jtensor._types.device import device as Device

SECONDS_BEFORE_NOTICE = 2.0

log = logging.getLogger("jtensor.compile")


def compile_function(
    function: Callable[..., object],
    arguments: list[Buffer],
    device: Device,
    donated: int,
    what: str,
    steps: Sequence[Step],
) -> jax.stages.Compiled:
    """Compile `function` for `device`; its first `donated` arguments give up their buffers."""
    sharding = devices.sharding(device)
    types = jax.tree.map(lambda each: jax.ShapeDtypeStruct(each.shape, each.dtype, sharding=sharding), arguments)
    start = time.perf_counter()
    jitted = jax.jit(function, donate_argnums=tuple(range(donated)), out_shardings=sharding, keep_unused=True)
    with compat.enable_x64(), warnings.catch_warnings(), _notice_if_slow(what):
        # Plugins that cannot take donations, Metal's among them, would warn at every compilation.
        warnings.filterwarnings("ignore", "Some donated buffers were not usable")
        traced, options = jitted.trace(*types), None
        if devices.runs_on_cpu(device):
            options = compat.cpu_options(traced.jaxpr.jaxpr, cost.mostly_large_products([each.cost for each in steps]))
        lowered = traced.lower()
        executable = disk_cache.load_or_compile(
            lowered, devices.jax_device(device), options, lambda: lowered.compile(options and {**options})
        )
    seconds = time.perf_counter() - start
    counters.compilations += 1
    counters.compile_seconds += seconds
    if log.isEnabledFor(logging.INFO):
        shapes = ", ".join(f"{each.dtype}{list(each.shape)}" for each in jax.tree.leaves(types))
        log.info("compiled %s for %s in %.0f ms; arguments: %s", what, device, seconds * 1e3, shapes)
    return executable


@contextlib.contextmanager
def _notice_if_slow(what: str) -> Iterator[None]:
    """Tell someone who waits at a terminal that the script has not hung."""
    if os.environ.get("JTENSOR_QUIET") or not os.isatty(2):
        yield
        return
    line = f"jtensor: compiling {what} (JTENSOR_QUIET=1 hides this line)"
    timer = threading.Timer(SECONDS_BEFORE_NOTICE, print, [line], {"file": sys.stderr})
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
