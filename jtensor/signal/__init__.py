"""Signal processing."""

from jtensor.signal import windows

__all__ = ["windows"]
