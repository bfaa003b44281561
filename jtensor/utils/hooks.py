"""The handle that registering a hook returns."""

from jtensor._core.publishing import publish as _publish
from jtensor._core.tape import RemovableHandle

__all__ = ["RemovableHandle"]

_publish(globals())
