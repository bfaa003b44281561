"""`torch.compile` and its helpers. Everything is compiled anyway, so they hand back what they are given."""

from __future__ import annotations

from typing import Any

__all__ = ["allow_in_graph", "compile", "disable", "is_compiling", "is_dynamo_compiling", "is_exporting", "reset"]


def compile(
    model: Any = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: Any = None,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    disable: bool = False,
) -> Any:
    """Return `model` itself. The options steer PyTorch's compiler, and change no result."""
    return allow_in_graph if model is None else model


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """Return `fn` itself."""
    return compile(fn)


def allow_in_graph(fn: Any) -> Any:
    """Return `fn` itself."""
    return fn


def is_compiling() -> bool:
    """Return False: Python code always really runs."""
    return False


is_dynamo_compiling = is_exporting = is_compiling


def reset() -> None:
    """Do nothing: no compiled program depends on Python state."""
