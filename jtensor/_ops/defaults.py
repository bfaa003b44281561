"""Defaults that apply to every op, and the rules between dtypes."""

from __future__ import annotations

from typing import Any

from jtensor._core.dispatch.arguments import Number, as_scalar
from jtensor._core.kernels.precision import level, set_level
from jtensor._core.kernels.specialize import forget_signatures
from jtensor._core.tensor_impl import Tensor
from jtensor._engine.platform import devices
from jtensor._types import dtypes, promotion
from jtensor._types.device import defaults
from jtensor._types.device import device as Device

__all__ = [
    "get_default_device", "get_default_dtype", "get_float32_matmul_precision", "result_type", "set_default_device",
    "set_default_dtype", "set_float32_matmul_precision",
]  # fmt: skip


def get_default_dtype() -> dtypes.dtype:
    """Return the dtype that Python floats become."""
    return dtypes.get_default()


def set_default_dtype(d: dtypes.dtype) -> None:
    """Set the dtype that Python floats become."""
    dtypes.set_default(d)
    forget_signatures(default_dtype=d)


def get_default_device() -> Device:
    """Return where this thread's new tensors are made."""
    return devices.resolve(None)


def set_default_device(device: Any) -> None:
    """Set where this thread's new tensors are made; None means the CPU."""
    defaults.device = None if device is None else Device(device)


def get_float32_matmul_precision() -> str:
    """Return "highest", "high" or "medium"."""
    return level("matmul")


def set_float32_matmul_precision(precision: str) -> None:
    """With "high" or "medium", let float32 matmuls use TF32 on the GPUs that have it."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"the precision must be 'highest', 'high' or 'medium', not {precision!r}")
    set_level("matmul", precision)


def result_type(tensor1: Tensor | Number, tensor2: Tensor | Number) -> dtypes.dtype:
    """Return the dtype that arithmetic on the two would have."""
    return promotion.common_dtype(
        each._spec if isinstance(each, Tensor) else type(as_scalar(each)) for each in (tensor1, tensor2)
    )
