"""TorchScript's entry points. Everything is compiled anyway, so they hand back what they are given."""

from __future__ import annotations

from typing import Any, Final

__all__ = [
    "Final",
    "annotate",
    "export",
    "ignore",
    "is_scripting",
    "is_tracing",
    "load",
    "save",
    "script",
    "script_if_tracing",
    "trace",
    "unused",
]


def script(obj: Any, optimize: Any = None, example_inputs: Any = None) -> Any:
    """Return `obj` itself."""
    return obj


def trace(func: Any, example_inputs: Any = None, *options: Any, **named_options: Any) -> Any:
    """Return `func` itself. Its Python runs at every call, so its branches are not frozen."""
    return func


export = unused = script_if_tracing = script


def ignore(drop: Any = False) -> Any:
    """Return the decorated function itself."""
    return drop if callable(drop) else script


def annotate(the_type: Any, the_value: Any) -> Any:
    """Return `the_value`."""
    return the_value


def is_scripting() -> bool:
    """Return False."""
    return False


is_tracing = is_scripting


def save(*args: Any, **kwargs: Any) -> None:
    """Refuse: there is no TorchScript to write or read."""
    raise NotImplementedError("jtensor has no TorchScript files; use save() and load() on the model's state_dict()")


load = save
