"""Memory figures: the allocator's, or for a platform that gives none the sizes of the live arrays."""

from __future__ import annotations

from jtensor._engine.platform import devices, memory
from jtensor._engine.runtime import transfers
from jtensor._types.device import device as Device

_seen: dict[Device, int] = {}  # the most that was found in use since the last reset
_peak_at_reset: dict[Device, int] = {}


def _statistics(device: Device) -> dict[str, int]:
    transfers.synchronize(device)
    found = devices.jax_device(device).memory_stats()
    found = found or {"bytes_in_use": sum(array.nbytes for array in devices.live_arrays(device))}
    _seen[device] = max(_seen.get(device, 0), found["bytes_in_use"])
    return found


def allocated(device: Device) -> int:
    return _statistics(device)["bytes_in_use"]


def reserved(device: Device) -> int:
    found = _statistics(device)
    return found.get("pool_bytes", found["bytes_in_use"])


def peak_allocated(device: Device) -> int:
    """JAX's own peak cannot be reset, so it counts only once it has risen since the last reset."""
    peak = _statistics(device).get("peak_bytes_in_use", 0)
    return peak if peak > _peak_at_reset.get(device, 0) else _seen[device]


def peak_reserved(device: Device) -> int:
    return _statistics(device).get("peak_pool_bytes") or peak_allocated(device)


def reset_peak(device: Device) -> None:
    found = _statistics(device)
    _seen[device], _peak_at_reset[device] = found["bytes_in_use"], found.get("peak_bytes_in_use", 0)


def limit(device: Device) -> int:
    """Return the bytes that JAX may use."""
    return (devices.jax_device(device).memory_stats() or {}).get("bytes_limit") or memory.host_memory()
