"""Which devices exist, and the JAX device behind each."""

from __future__ import annotations

import functools
import math
import multiprocessing
import os
import re
import socket
import threading
from typing import Any

import jax

from jtensor._engine.platform import forking, jax_compat, startup
from jtensor._types.device import CPU, META, defaults, usual_name
from jtensor._types.device import device as Device

_JAX_PLATFORMS = {
    "cpu": ("cpu",),
    "cuda": ("cuda", "rocm"),  # as in PyTorch, AMD's GPUs go by NVIDIA's name
    "mps": ("mps", "mtl", "metal", "METAL", "mlx"),
    "tpu": ("tpu",),
}
ACCELERATORS = ("cuda", "mps", "tpu")
_LAUNCHER_VARIABLES = ("LOCAL_RANK", "MASTER_ADDR", "RANK", "WORLD_SIZE")
INSTALL_HINTS = {
    "cuda": "install JAX's NVIDIA plugin with `pip install 'jax[cuda13]'` ('jax[cuda12]' for drivers before 580)",
    "mps": "on an Apple-silicon Mac, install a Metal plugin for JAX with `pip install jax-mps`",
    "tpu": "on a TPU machine, install JAX's runtime for it with `pip install 'jax[tpu]'`",
}


class _Current(threading.local):
    index = 0
    is_chosen = False  # by `set_device`


class _Rank:
    """What a process knows of the GPUs once it has opened only its own."""

    own: int | None = None
    gpus: int | None = None


current_cuda, _rank = _Current(), _Rank()
_failures: dict[str, str] = {}
_unique: dict[tuple[str, int], Device] = {}
_emulated: dict[str, range] = {}  # which of XLA's CPU devices stand in for each type of accelerator


def emulate(devices: str) -> None:
    """Back accelerators, as in "mps,cuda:2", with separate XLA CPU devices."""
    wanted, taken = {}, 1
    for item in devices.replace(" ", "").split(","):
        match = re.fullmatch(r"(cuda|mps|tpu|xla)(?::([1-9]\d?))?", item)
        if match is None or (match[1] == "mps" and match[2] not in (None, "1")):
            raise ValueError(f"the devices to emulate (JTENSOR_EMULATE) are written as 'mps,cuda:2', not {devices!r}")
        wanted[usual_name(match[1])] = range(taken, taken := taken + int(match[2] or 1))
    if wanted == _emulated:
        return
    if jax_compat.backends_started():
        raise RuntimeError(
            "devices can be emulated only before JAX starts: call emulate() first, or set JTENSOR_EMULATE"
        )
    jax.config.update("jax_num_cpu_devices", taken)
    _emulated.clear()
    _emulated.update(wanted)


def is_emulated(device_type: str) -> bool:
    return device_type in _emulated


def runs_on_cpu(device: Device) -> bool:
    return device is CPU or is_emulated(device.type)


@functools.cache
def jax_devices(device_type: str) -> tuple[Any, ...]:
    """Return this process's JAX devices of a type. The first call starts JAX's backends."""
    startup.prepare()
    if device_type in _emulated:
        return tuple(jax_devices("cpu")[index] for index in _emulated[device_type])
    for platform in _JAX_PLATFORMS.get(device_type, ()):
        try:
            return tuple(jax.local_devices(backend=platform))
        except RuntimeError as error:
            if device_type == "cpu":
                raise
            if jax_compat.failed_to_start(platform, error):
                _failures[device_type] = str(error)
    return ()


def count(device_type: str) -> int:
    """Return the number of devices of a type. A process that may yet join a group counts them unopened."""
    startup.prepare()
    if device_type in _emulated:
        return len(_emulated[device_type])
    if device_type == "cuda" and _rank.gpus is not None:
        return _rank.gpus
    if device_type == "cuda" and not jax_compat.backends_started() and _may_be_a_rank():
        return jax_compat.unopened_gpus() or len(jax_devices("cuda"))
    return len(jax_devices(device_type))


def _may_be_a_rank() -> bool:
    return multiprocessing.parent_process() is not None or any(name in os.environ for name in _LAUNCHER_VARIABLES)


def open_only(gpu: Device) -> None:
    """Note that JAX is about to start with this one GPU. The others keep their indices, and cannot be used."""
    if not is_emulated("cuda"):
        _rank.gpus, _rank.own = count("cuda"), gpu.index


def opened() -> list[Device]:
    """Return the accelerators that this process has started."""
    started = ACCELERATORS if jax_compat.backends_started() else ()
    return [device_of(backing) for kind in started for backing in jax_devices(kind)]


def why_absent(device_type: str) -> str:
    """Return the plugin's own message if it is installed and could not start, or else what to install."""
    return _failures.get(device_type) or INSTALL_HINTS[device_type]


def resolve(name: Any, fallback: Device | None = None) -> Device:
    """Return the one object for the device that a `device=` argument names; None means `fallback` or the default."""
    if name is None:
        if fallback is not None:
            return fallback
        name = defaults.device
    if name is None or name is CPU or name == "cpu":
        return CPU
    if type(name) is Device and _unique.get((name.type, name.index)) is name:  # type: ignore[arg-type]
        return name
    named = Device(name)
    if named.type in ("cpu", "meta"):
        return CPU if named.type == "cpu" else META
    named.type = usual_name(named.type)
    if named.type not in _JAX_PLATFORMS:
        raise RuntimeError(f"jtensor has no '{named.type}' devices; it runs on cpu, cuda, mps and tpu")
    present = count(named.type)
    if not present:
        # These are the classes that PyTorch raises, which scripts catch to fall back to the CPU.
        error = AssertionError if named.type == "cuda" else RuntimeError
        raise error(f"no {named.type} device is available: {why_absent(named.type)}")
    index = named.index if named.index is not None else current_cuda.index if named.type == "cuda" else 0
    if index >= present:
        raise RuntimeError(f"invalid device ordinal: {named.type}:{index} was asked for, but there are {present}")
    return _unique.setdefault((named.type, index), Device(named.type, index))


def jax_device(device: Device) -> Any:
    present = jax_devices(device.type)
    if not present:
        raise RuntimeError(f"no {device.type} device is available: {why_absent(device.type)}")
    if device.type != "cuda" or _rank.own is None:
        return present[device.index or 0]
    if device.index != _rank.own:
        raise RuntimeError(
            f"this process joined its 'nccl' group with cuda:{_rank.own}, and cannot use {device}; "
            "call torch.cuda.set_device() before init_process_group()"
        )
    return present[0]


def is_nvidia(device: Device) -> bool:
    return device.type == "cuda" and "cuda" in jax_device(device).client.platform_version.lower()


def _unopened(device: Device) -> jax_compat.DriverGpu | None:
    """Ask the driver about a GPU that starting JAX would open too early, or that is another rank's."""
    is_closed = _rank.own not in (None, device.index) or (not jax_compat.backends_started() and _may_be_a_rank())
    return jax_compat.driver_gpu(device.index or 0) if device.type == "cuda" and is_closed else None


def uuid_of(gpu: Device) -> str:
    """Return what tells whether two processes have the same GPU, whatever index each knows it by."""
    if is_emulated("cuda"):  # a process that sees only one has it to itself, as under a scheduler
        return f"{socket.gethostname()} {os.getpid() if count('cuda') == 1 else gpu}"
    found = jax_compat.driver_gpu(gpu.index or 0)
    return found.uuid if found else f"{socket.gethostname()} {os.environ.get('CUDA_VISIBLE_DEVICES')} {gpu}"


def capability(device: Device) -> tuple[int, int]:
    """Return a GPU's compute capability, as "8.0" or AMD's "gfx90a" gives it. An emulated one has an A100's."""
    if is_emulated(device.type):
        return 8, 0
    if found := _unopened(device):
        return found.capability
    name = getattr(jax_device(device), "compute_capability", "8.0").partition(":")[0]
    major, minor = (name[3:-2], name[-2]) if name.startswith("gfx") else name.split(".")
    return int(major), int(minor)


def device_of(backing: Any) -> Device:
    """Return the device that a JAX device is behind. Any other of XLA's CPU devices counts as the CPU."""
    for kind in ACCELERATORS:
        if backing in jax_devices(kind):
            is_own_gpu = kind == "cuda" and _rank.own is not None
            return resolve(Device(kind, _rank.own if is_own_gpu else jax_devices(kind).index(backing)))
    if backing.platform != "cpu":
        raise RuntimeError(f"jtensor has no device for JAX's {backing}; it runs on cpu, cuda, mps and tpu")
    return CPU


def require_readable(array: jax.Array) -> None:
    """Raise unless the array is on the CPU, where reading it needs no XLA, or this process may use its device."""
    for device in set(map(device_of, array.devices())) - {CPU}:
        forking.require_xla(device)


def name_of(device: Device) -> str:
    if device.type in _emulated:
        return f"{device} emulated on the CPU"
    return found.name if (found := _unopened(device)) else jax_device(device).device_kind


def live_arrays(device: Device) -> list[jax.Array]:
    backing = jax_device(device)
    return [array for array in jax.live_arrays(backing.platform) if backing in array.devices()]


def free_memory(device: Device) -> float:
    """Return the bytes that JAX could still allocate; infinity if the platform does not say."""
    found = jax_device(device).memory_stats() or {}
    return found["bytes_limit"] - found["bytes_in_use"] if found.get("bytes_limit") else math.inf


def sharding(device: Device) -> jax.sharding.Sharding:
    """Return where XLA is to put an array on `device`. Raise if this process may not put one there."""
    forking.require_xla(device)
    return _sharding(device)


@functools.cache
def _sharding(device: Device) -> jax.sharding.Sharding:
    return jax_compat.sharding_on(jax_device(device))


if os.environ.get("JTENSOR_EMULATE"):
    emulate(os.environ["JTENSOR_EMULATE"])
