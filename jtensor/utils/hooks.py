"""The handle that registering a hook returns."""

from jtensor._core.api.exports import publish as _publish
from jtensor._core.autograd.graph import RemovableHandle

__all__ = ["RemovableHandle"]

_publish(globals())
