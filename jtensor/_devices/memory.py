"""Memory figures: the allocator's, or for a platform that gives none the sizes of the live arrays."""

from __future__ import annotations

from jtensor._engine import devices, scheduler
from jtensor._types.device import device

_seen: dict[device, int] = {}  # the most that was found in use since the last reset
_peak_at_reset: dict[device, int] = {}


def _statistics(place: device) -> dict[str, int]:
    scheduler.synchronize(place)
    found = devices.jax_device(place).memory_stats()
    found = found or {"bytes_in_use": sum(array.nbytes for array in devices.live_arrays(place))}
    _seen[place] = max(_seen.get(place, 0), found["bytes_in_use"])
    return found


def allocated(place: device) -> int:
    return _statistics(place)["bytes_in_use"]


def reserved(place: device) -> int:
    found = _statistics(place)
    return found.get("pool_bytes", found["bytes_in_use"])


def peak_allocated(place: device) -> int:
    """JAX's own peak cannot be reset, so it counts only once it has risen since the last reset."""
    peak = _statistics(place).get("peak_bytes_in_use", 0)
    return peak if peak > _peak_at_reset.get(place, 0) else _seen[place]


def peak_reserved(place: device) -> int:
    return _statistics(place).get("peak_pool_bytes") or peak_allocated(place)


def reset_peak(place: device) -> None:
    found = _statistics(place)
    _seen[place], _peak_at_reset[place] = found["bytes_in_use"], found.get("peak_bytes_in_use", 0)


def limit(place: device) -> int:
    """Return the bytes that JAX may use."""
    return (devices.jax_device(place).memory_stats() or {}).get("bytes_limit") or devices.host_memory()
