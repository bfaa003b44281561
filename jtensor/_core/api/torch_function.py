"""The `__torch_function__` protocol: who overrides a call, and in which order they are asked."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jtensor._core.tensor_impl import Tensor, results

Function = Callable[..., Any]


class _Switches(threading.local):
    def __init__(self) -> None:
        self.classes = True  # whether the arguments' classes are asked
        self.anything = True  # whether modes are, too
        self.modes: list[Any] = []  # innermost last


switches = _Switches()


class DisableTorchFunctionSubclass:
    """Run a block as if no argument had a `__torch_function__`."""

    _switch = "classes"

    def __enter__(self) -> None:
        self._outer = getattr(switches, self._switch)
        setattr(switches, self._switch, False)

    def __exit__(self, *exception: object) -> None:
        setattr(switches, self._switch, self._outer)


class DisableTorchFunction(DisableTorchFunctionSubclass):
    """Run a block without any `__torch_function__`, that of a mode included."""

    _switch = "anything"


def no_override(func: Function, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
    """The `__torch_function__` of a subclass whose results are plain tensors."""
    with DisableTorchFunctionSubclass():
        return func(*args, **kwargs or {})


def overrides(kind: type) -> bool:
    return kind is not results.tensor_class and getattr(kind, "__torch_function__", no_override) is not no_override


_NEVER_OVERRIDE = frozenset({int, float, bool, str, slice, type(None), type(...)})


def overriders(arguments: Iterable[Any]) -> list[Any]:
    """Return one argument of each overriding class, from left to right, but a subclass before its parent."""
    found: list[Any] = []
    for argument in arguments:
        if type(argument) is results.tensor_class or type(argument) in _NEVER_OVERRIDE:
            continue
        for each in (argument, *argument) if isinstance(argument, (tuple, list)) else (argument,):
            kind = type(each)
            if kind not in _NEVER_OVERRIDE and overrides(kind) and kind not in map(type, found):
                parents = (place for place, other in enumerate(found) if issubclass(kind, type(other)))
                found.insert(next(parents, len(found)), each)
    return found if found and switches.classes and switches.anything else []


def in_mode() -> bool:
    return bool(switches.modes) and switches.anything


def dispatch(func: Function, asked: Sequence[Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Return the first answer to a call, from the innermost mode or else from one of the `asked` arguments."""
    types = tuple(map(type, asked))
    if in_mode():
        mode = switches.modes.pop()
        try:
            result = mode.__torch_function__(func, types, args, kwargs)
        finally:
            switches.modes.append(mode)
        if result is not NotImplemented:
            return result
    for each in asked:
        result = each.__torch_function__(func, types, args, kwargs)
        if result is not NotImplemented:
            return result
    raise TypeError(
        f"no implementation found for '{func.__name__}' on types that implement __torch_function__: {list(types)}"
    )


def as_class(result: Any, cls: type) -> Any:
    """Return a result with its tensors, however nested, as `cls`."""
    if isinstance(result, Tensor):
        return result if isinstance(result, cls) else result.as_subclass(cls)
    if isinstance(result, (tuple, list)):
        items = [as_class(each, cls) for each in result]
        if any(new is not old for new, old in zip(items, result)):
            return type(result)(*items) if hasattr(result, "_fields") else type(result)(items)
    return result
