"""The handle that registering a hook returns."""

from jtensor._core.tape import RemovableHandle

__all__ = ["RemovableHandle"]
