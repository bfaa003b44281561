"""The tape's entries."""

from jtensor._core.tape import Entry as Node

__all__ = ["Node"]
