"""PyTorch's oneDNN backend, which libraries ask about. jtensor has no such tensors or kernels."""

__all__ = ["enabled", "is_available"]

enabled = False


def is_available() -> bool:
    """Return False."""
    return False
