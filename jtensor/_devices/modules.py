"""From a device to its public module."""

from __future__ import annotations

from typing import Any

import jtensor
from jtensor._types.device import device as Device


def get_device_module(device: Device | str | None = None) -> Any:
    """Return `cuda`, `mps` or `cpu`: the module of this device, or else of the accelerator that is present."""
    kind = Device(device or jtensor.accelerator.current_accelerator() or "cpu").type
    if kind not in ("cpu", "cuda", "mps", "xpu"):
        raise RuntimeError(f"Device '{kind}' does not have a corresponding module")
    return getattr(jtensor, kind)
