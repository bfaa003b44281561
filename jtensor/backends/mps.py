"""Facts about Apple's GPU."""

from jtensor.mps import is_available

__all__ = ["is_available", "is_built"]

is_built = is_available
