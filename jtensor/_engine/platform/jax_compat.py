"""The differences between JAX versions, and the parts of JAX that have no public name."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import importlib.util
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import jax
import numpy as np
from jax import Array
from jax._src import api, compiler, config, distributed, xla_bridge
from jax._src import cache_key as _cache_key
from jax._src.array import ArrayImpl
from jax._src.core import Literal, Primitive, jaxpr_as_fun, jaxprs_in_params  # `jax.extend` would import Pallas
from jax._src.interpreters import mlir, partial_eval, pxla
from jax._src.lax import special
from jax._src.lib import xla_client
from jax.experimental import serialize_executable

from jtensor._engine.platform import llvm_flags

if TYPE_CHECKING:
    from jax.extend.core import Jaxpr

__all__ = [
    "ArrayImpl",
    "Literal",
    "Primitive",
    "backends_started",
    "enable_x64",
    "jaxpr_as_fun",
    "jaxprs_in_params",
    "make_cpu_client",
    "sharding_on",
    "xla",
]

Arrays = TypeVar("Arrays")  # a pytree of them

_enable_x64: Any = jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64  # type: ignore[attr-defined]
_single_device: Any = getattr(jax.sharding, "make_single_device_sharding", None) or jax.sharding.SingleDeviceSharding
xla: Any = xla_client._xla  # has the coordinator, its client and Gloo, which `jax.distributed` puts together
make_cpu_client: Any = xla_client.make_cpu_client
backend_lock: Any = xla_bridge._backend_lock  # which `backends_started` takes
_samplers: Any = sys.modules[jax.random.gamma.__module__]  # its private name has changed
KEEPS_BARRIERS = jax.__version_info__ >= (0, 10)  # whether barriers last until the CPU's fusion, given `cpu_options`
# Programs that jax 0.5.0 loads for the CPU corrupt memory, from its own cache too. Versions between are untried.
LOADS_PROGRAMS = jax.__version_info__ >= (0, 10, 2)
# Older coordinators end every process of a job soon after the first has exited.
JOINS_PATIENTLY = "heartbeat_timeout_seconds" in jax.distributed.initialize.__code__.co_varnames


def enable_x64(enabled: bool = True) -> AbstractContextManager[None]:
    """Allow 64-bit types in this thread only."""
    return _enable_x64(enabled)


def without_locations() -> AbstractContextManager[None]:
    """Keep the paths of source files out of what this thread lowers."""
    return config.traceback_in_locations_limit(0)


def sharding_on(device: jax.Device) -> jax.sharding.Sharding:
    return _single_device(device)


def put_numpy(array: np.ndarray, sharding: jax.sharding.Sharding, device: jax.Device) -> Array:
    """`jax.device_put`, without the 100 microseconds in which that works out what it was given."""
    return pxla.batched_device_put(jax.core.ShapedArray(array.shape, array.dtype), sharding, [array], [device])


def backends_started() -> bool:
    return xla_bridge.backends_are_initialized()


def failed_to_start(platform: str, error: RuntimeError) -> bool:
    """Tell a backend that could not start from one that is not installed; JAX raises the same class for both."""
    if platform == "tpu" and importlib.util.find_spec("libtpu") is None:  # JAX tries this one even so
        return False
    return f"initialize backend '{platform}'" in str(error) or f"'{platform}' failed to initialize" in str(error)


def unopened_gpus() -> int:
    """Ask the driver how many GPUs there are, which opens none. Return 0 where only starting JAX can tell."""
    if jax.config.values["jax_platforms"] and "cuda" not in jax.config.values["jax_platforms"].split(","):
        return 0
    for plugin in ("jax_cuda13_plugin", "jax_cuda12_plugin"):
        with contextlib.suppress(ImportError, RuntimeError):
            return importlib.import_module(f"{plugin}._versions").cuda_device_count()
    return 0


class DriverGpu(NamedTuple):
    name: str
    capability: tuple[int, int]
    uuid: str


def driver_gpu(index: int) -> DriverGpu | None:
    """Ask NVIDIA's driver about a GPU, which does not open it. Return None if there is no such driver or GPU."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    gpu, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    name, uuid = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    failed = (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(gpu), index)
        or driver.cuDeviceGetName(name, len(name), gpu)
        or driver.cuDeviceGetAttribute(ctypes.byref(major), 75, gpu)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
        or driver.cuDeviceGetAttribute(ctypes.byref(minor), 76, gpu)
        or driver.cuDeviceGetUuid_v2(uuid, gpu)
    )
    return None if failed else DriverGpu(name.value.decode(), (major.value, minor.value), uuid.raw.hex())


def join_jax_distributed(address: str, rank: int, size: int, gpu: int, timeout: int) -> Any:
    """Call `jax.distributed.initialize`, and return the coordinator's client.

    The client is never shut down: a process that had failed would wait at the shutdown barrier for all the others.
    """
    if "jax_enable_preemption_service" in jax.config.values:  # which would take over SIGTERM
        jax.config.update("jax_enable_preemption_service", False)
    options: Any = {"cluster_detection_method": "deactivate", "coordinator_bind_address": address}
    options |= {"initialization_timeout": timeout, "heartbeat_timeout_seconds": timeout}
    jax.distributed.initialize(address, size, rank, [gpu], **options)
    state: Any = distributed.global_state
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((state.client, state.service)))
    atexit.register(vars(state).update, client=None, service=None)
    return state.client


def use_cpu_collectives(collectives: Any) -> None:
    """JAX's own choice would listen at whatever address the machine's name has."""
    wrap_cpu_client(lambda make_client, *replaced: make_client(collectives))


def wrap_cpu_client(wrapper: Callable[..., Any]) -> None:
    """Have JAX make its CPU client by calling `wrapper` on the function that would make it, and its arguments."""
    registration = xla_bridge._backend_factories["cpu"]
    registration.factory = functools.partial(wrapper, registration.factory)


def is_cache_lookup(frame: FrameType) -> bool:
    """Return whether JAX is looking up an array's type or a trace here. It compares keys even if their sizes differ."""
    module, code = frame.f_globals.get("__name__"), frame.f_code
    if module == "jax._src.tree_util":
        return code.co_name == "__eq__"
    return module == "jax._src.core" and "_create" in code.co_names


def forget_traces() -> None:
    """Empty the cache in which newer versions keep every trace of every `jax.numpy` function, with no bound."""
    if cached := getattr(partial_eval, "trace_to_jaxpr", None):
        getattr(cached, "cache_clear", lambda: None)()


def abandon_backends() -> None:
    """Keep JAX's clients and MLIR's pool from being destroyed, which in a forked child joins threads that are gone."""
    atexit.unregister(api.clean_up)
    kept = [*xla_bridge._backends.values(), getattr(mlir, "global_thread_pool", None)]
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept))


def divert_xla(instead: Callable[..., Any]) -> None:
    """From now on, have JAX call `instead` where it would compile a program, run one, or copy an array to a device."""
    compiler.compile_or_get_cached = pxla.batched_device_put = instead
    pxla.ExecuteReplicated.__call__ = instead  # type: ignore[method-assign]
    xla.PjitFunctionCache.clear_all()  # these run programs without passing through Python


def with_barrier(arrays: Arrays) -> Arrays:
    """Keep XLA from fusing across these arrays, or their tangents, where barriers have a derivative."""
    return jax.lax.optimization_barrier(arrays) if jax.__version_info__ >= (0, 10) else arrays


def apply_linear(function: Callable[..., Arrays], *tangents: object) -> Arrays:
    """Old versions transpose only a scan that they derived themselves. A linear function is its own derivative."""
    if jax.__version_info__ >= (0, 10):
        return function(*tangents)
    return jax.jvp(function, jax.tree.map(jax.numpy.zeros_like, tangents), tangents)[1]


class ScanCounts(NamedTuple):
    constants: int
    carried: int


def scan_counts(params: dict[str, Any]) -> ScanCounts:
    """Return how many of a `scan` equation's operands are constants, and how many are carried."""
    if "num_consts" in params:
        return ScanCounts(params["num_consts"], params["num_carry"])
    constants, carry, _ = params["ft_in"].unpack()
    return ScanCounts(len(constants), len(carry))


def expand_hi_primitive(*operands: Array, _prim: Any) -> list[Array]:
    """Compute a `call_hi_primitive` equation by ordinary primitives."""
    return jax.tree.leaves(_prim.expand(*jax.tree.unflatten(_prim.in_tree, operands)))


def igamma_grad_a(a: Array, x: Array) -> Array:
    """Compute the primitive of this name by the loops that JAX lowers it to."""
    return special._up_and_broadcast(special.igamma_grad_a_impl)(a, x)


def random_gamma_grad(a: Array, x: Array) -> Array:
    """Compute the primitive of this name, which only old versions have, by the loops that JAX lowers it to."""
    return special._up_and_broadcast(special.random_gamma_grad_impl)(a, x)


def random_gamma(key: Array, a: Array, *, log_space: bool, **_: object) -> Array:
    """Compute the primitive of this name by the loops that JAX lowers it to."""
    sample = getattr(_samplers, "_gamma_impl_local", None) or _samplers._gamma_impl
    return sample(key, a, log_space=log_space, use_vmap=True)


def random_poisson(key: Array, rate: Array, *, dtype: jax.typing.DTypeLike, **_: object) -> Array:
    """Compute the primitive of this name, which only new versions have, by the loops that JAX lowers it to."""
    return _samplers._poisson_impl_local(key, rate, dtype=dtype)


def cpu_options(jaxpr: Jaxpr) -> dict[str, str]:
    """Return the options for the CPU's compiler. Their names vary, so each is set only for versions that have it."""
    # `xla_cpu_prefer_vector_width=512` is tempting, and makes `atan` return garbage.
    version, options = jax.__version_info__[:2], {}
    if (0, 10) <= version <= (0, 12):
        # LLVM would unroll a short inner axis and then vectorize the copies: up to five times as long to compile.
        llvm_flags.accept_as_option()
        options[llvm_flags.OPTION] = "xla_cpu_disable_loop_unrolling"
        options["xla_disable_hlo_passes"] = "cse_barrier_expander"  # which removes barriers before fusion
        if _has_barrier_in_loop(jaxpr):  # making one kernel of a small loop is faster, but fails on a barrier
            options["xla_disable_hlo_passes"] += ",small-while-loop-hoisting"
    if version == (0, 10):
        # YNNPACK's convolutions take twice as long as Eigen's.
        fusions = "LIBRARY_FUSION_TYPE_REDUCE,LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
        options["xla_cpu_experimental_ynn_fusion_type"] = fusions
    return options


def gpu_options(deterministic: bool) -> dict[str, Any]:
    llvm_flags.accept_as_option()
    options = {
        # Among several processes XLA would shard its autotuning, and wait for ever unless all compile the same.
        "xla_gpu_shard_autotuning": False,
        "xla_gpu_enable_triton_gemm": False,  # autotuning these is most of a compilation, and cuBLAS is as quick
        "xla_allow_excess_precision": False,  # or a cast to half precision and back neither rounds nor overflows
        llvm_flags.OPTION: "-nvptx-prec-divf32=2",  # or division is approximate, and `x / x` not always 1
    } | ({"xla_gpu_deterministic_ops": True} if deterministic else {})
    return {name: value for name, value in options.items() if f"--{name}" not in os.environ.get("XLA_FLAGS", "")}


def _has_barrier_in_loop(jaxpr: Jaxpr, in_loop: bool = False) -> bool:
    for equation in jaxpr.eqns:
        name = equation.primitive.name
        if name == "call_exported" or (in_loop and name == "optimization_barrier"):  # the first may hide one
            return True
        inside = in_loop or name in ("scan", "while")
        if any(_has_barrier_in_loop(each, inside) for each in jaxprs_in_params(equation.params)):
            return True
    return False


def cache_key(lowered: jax.stages.Lowered, device: jax.Device) -> str:
    """Return JAX's hash of a program's text, jaxlib's version, XLA's flags and the kind of device."""
    options = compiler.get_compile_options(num_replicas=1, num_partitions=1)
    module: Any = lowered.compiler_ir()
    return _cache_key.get(module, np.array([device]), options, device.client)


def serialized(program: jax.stages.Compiled) -> bytes:
    """Raise for a program that depends on something that its text, and so its key, leaves out."""
    own: Any = program
    if getattr(own._params, "const_args", None) or own._executable._unloaded_executable.host_callbacks:
        raise ValueError("the program refers to arrays or functions of this process")
    return serialize_executable.serialize(program)[0]


def deserialized(data: bytes, lowered: jax.stages.Lowered, device: jax.Device) -> jax.stages.Compiled:
    load: Any = serialize_executable.deserialize_and_load
    where = {"execution_devices": [device]} if "execution_devices" in load.__code__.co_varnames else {}
    return load(data, jax.tree.structure(lowered.args_info), lowered.out_tree, device.client, **where)
