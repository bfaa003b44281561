"""Whether float32 matmuls may use TF32 on the GPUs that have it. Kernels read this when they are traced."""

from __future__ import annotations

from jax import lax

from jtensor._core.kernels.specialize import forget_signatures
from jtensor._engine.runtime.scheduler import flush

levels = {"matmul": "highest", "convolution": "high", "rnn": "high"}  # PyTorch's defaults


def level(kind: str) -> str:
    return levels[kind]


def set_level(kind: str, value: str) -> None:
    if value != levels[kind]:
        flush()
        levels[kind] = value
        forget_signatures(**levels)


def of(kind: str) -> lax.Precision:
    """Return the `precision=` argument for a "matmul", a "convolution" or an "rnn"."""
    return lax.Precision.HIGHEST if levels[kind] == "highest" else lax.Precision.DEFAULT
