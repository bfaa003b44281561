"""Saving and loading in PyTorch's formats. docs/saving.md describes them."""

from jtensor.serialization._allowed import add_safe_globals, clear_safe_globals, get_safe_globals, safe_globals
from jtensor.serialization._errors import CheckpointError
from jtensor.serialization._inspecting import get_unsafe_globals_in_checkpoint
from jtensor.serialization._loading import load
from jtensor.serialization._names import _get_layout as _get_layout
from jtensor.serialization._placing import default_restore_location
from jtensor.serialization._saving import DEFAULT_PROTOCOL, save

__all__ = [
    "DEFAULT_PROTOCOL", "CheckpointError", "add_safe_globals", "clear_safe_globals", "default_restore_location",
    "get_safe_globals", "get_unsafe_globals_in_checkpoint", "load", "safe_globals", "save",
]  # fmt: skip
