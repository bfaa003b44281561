"""Facts about Apple's GPU."""

from jtensor._devices import of_type as _of_type
from jtensor._engine import devices as _devices
from jtensor.mps import is_available

__all__ = ["get_name", "is_available", "is_built"]

is_built = is_available


def get_name() -> str:
    """Return the GPU's name, which says so if it is emulated."""
    return _devices.name_of(_of_type("mps"))
