"""The differences between JAX versions, and the parts of JAX that have no public name."""

from __future__ import annotations

import atexit
import ctypes
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import jax
from jax._src import api, compiler, xla_bridge
from jax._src.interpreters import pxla
from jax._src.lib import xla_client
from jax.extend.core import Literal, jaxpr_as_fun

__all__ = ["Literal", "backends_started", "enable_x64", "jaxpr_as_fun", "make_cpu_client", "sharding_on", "xla"]

_enable_x64: Any = jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64  # type: ignore[attr-defined]
_single_device: Any = getattr(jax.sharding, "make_single_device_sharding", None) or jax.sharding.SingleDeviceSharding
xla: Any = xla_client._xla  # has the coordinator, its client and Gloo, which `jax.distributed` puts together
make_cpu_client: Any = xla_client.make_cpu_client
backend_lock: Any = xla_bridge._backend_lock  # which `backends_started` takes
KEEPS_BARRIERS = jax.__version_info__ >= (0, 10)  # until fusion, on the CPU; 0.10 needs `cpu_options` for it


def enable_x64(enabled: bool = True) -> AbstractContextManager[None]:
    """Allow 64-bit types in this thread only."""
    return _enable_x64(enabled)


def sharding_on(device: Any) -> jax.sharding.Sharding:
    return _single_device(device)


def backends_started() -> bool:
    return xla_bridge.backends_are_initialized()


def abandon_backends() -> None:
    """Keep JAX's clients from ever being destroyed, which in a forked child joins threads that are not there."""
    atexit.unregister(api.clean_up)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(list(xla_bridge._backends.values())))


def divert_xla(instead: Callable[..., Any]) -> None:
    """From now on, have JAX call `instead` where it would compile a program, run one, or copy an array to a device."""
    compiler.compile_or_get_cached = pxla.batched_device_put = instead
    pxla.ExecuteReplicated.__call__ = instead  # type: ignore[method-assign]
    xla.PjitFunctionCache.clear_all()  # these run programs without passing through Python


def fenced(arrays: Any) -> Any:
    """Keep XLA from fusing across these arrays, or their tangents, where barriers have a derivative."""
    return jax.lax.optimization_barrier(arrays) if jax.__version_info__ >= (0, 10) else arrays


def apply_linear(function: Callable[..., Any], *tangents: Any) -> Any:
    """Old versions transpose only a scan that they derived themselves. A linear function is its own derivative."""
    if jax.__version_info__ >= (0, 10):
        return function(*tangents)
    return jax.jvp(function, jax.tree.map(jax.numpy.zeros_like, tangents), tangents)[1]


def cpu_options(large_products: bool) -> dict[str, Any]:
    """Return the options for the CPU's compiler. Their names vary, so each is given where it was tried."""
    # `xla_cpu_prefer_vector_width=512` is tempting, and makes `atan` return garbage.
    version, options = jax.__version_info__[:2], {}
    if (0, 10) <= version <= (0, 12):
        options["xla_disable_hlo_passes"] = "cse_barrier_expander"  # which removes barriers before fusion
    if version == (0, 10):
        # YNNPACK's convolutions take twice as long as Eigen's, and its large matrix products a tenth longer.
        fusions = "LIBRARY_FUSION_TYPE_REDUCE" + ("" if large_products else ",LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT")
        options["xla_cpu_experimental_ynn_fusion_type"] = fusions
    return options
