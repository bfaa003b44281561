"""Names for choosing an attention kernel. jtensor has one kernel, so every choice computes the same."""

import contextlib
import enum
from collections.abc import Iterator


class SDPBackend(enum.Enum):
    """The kernels that PyTorch can pick for `scaled_dot_product_attention`."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


@contextlib.contextmanager
def sdpa_kernel(backends: list[SDPBackend] | SDPBackend, set_priority: bool = False) -> Iterator[dict]:
    """Check a choice of attention kernels, which affects neither results nor speed in jtensor."""
    chosen = backends if isinstance(backends, list) else [backends]
    if not all(isinstance(backend, SDPBackend) for backend in chosen):
        raise AssertionError(f"sdpa_kernel(): expected an SDPBackend or a list of them, got {backends!r}")
    yield {}
