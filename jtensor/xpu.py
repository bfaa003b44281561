"""Intel's GPUs, which scripts ask about when they pick a device. jtensor does not run on them."""


def is_available() -> bool:
    """Return False."""
    return False


def device_count() -> int:
    """Return 0."""
    return 0
