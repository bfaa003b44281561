"""Making the public functions look for `__torch_function__`, from the moment that a program first has one.

Until then they hold no check at all. Then each gets other code and keeps its identity, since users have imported it
by name, and have made it a key in their tables of overrides.
"""

from __future__ import annotations

import functools
import threading
import types
from collections.abc import Callable, Sequence
from typing import Any

from jtensor._core.api.torch_function import DisableTorchFunctionSubclass, Function, dispatch, in_mode, overriders
from jtensor._engine import forking

# Takes the function's former self, the arguments that override it, and the call's arguments.
Policy = Callable[[Function, list[Any], tuple[Any, ...], dict[str, Any]], Any]

_lock = threading.RLock()
forking.hold_across_fork(_lock)
_waiting: list[tuple[types.FunctionType, Policy]] = []
_known: set[types.FunctionType] = set()
_started = threading.Event()


def copy_of(function: types.FunctionType) -> types.FunctionType:
    """Return another function object that does the same."""
    if "_checked_call" in (function.__kwdefaults__ or ()):
        function = vars(function)["__wrapped__"]
    copy = types.FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__, copy.__annotations__ = function.__kwdefaults__, function.__annotations__
    copy.__doc__, copy.__module__ = function.__doc__, function.__module__
    vars(copy).update(vars(function))
    return copy


def reported_as(func: Function) -> Policy:
    """The usual policy: those who override are told that `func` was called."""
    return lambda plain, asked, args, kwargs: dispatch(func, asked, args, kwargs)


def for_modes_only(func: Function) -> Policy:
    """The policy of a function that takes a subclass for a plain tensor."""

    def policy(plain: Function, asked: list[Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if in_mode():
            return dispatch(func, (), args, kwargs)
        with DisableTorchFunctionSubclass():
            return plain(*args, **kwargs)

    return policy


def overridable(function: Any, policy: Policy | None = None) -> None:
    """Let `__torch_function__` take over calls of a public function."""
    with _lock:
        if function not in _known:
            _known.add(function)
            _waiting.append((function, policy or reported_as(function)))
    if _started.is_set():
        start()


def start() -> None:
    """Have every overridable function look at its arguments from now on."""
    with _lock:
        _started.set()
        while _waiting:
            _intercept(*_waiting.pop())


def starts_for(arguments: Sequence[Any]) -> list[Any]:
    """Start if a failed call's arguments show the program's first override, and return those that have one.

    This is how a class that is no subclass of Tensor comes to notice.
    """
    asked = [] if _started.is_set() else overriders(arguments)
    if asked:
        start()
    return asked


@functools.cache
def _trampoline(cells: int) -> types.CodeType:
    """Return code that passes a call on. Python wants it to name as many free variables as the closure has."""
    names = "".join(f"cell{index}, " for index in range(cells))
    source = f"lambda {names}: lambda *args, _checked_call, **kwargs: _checked_call(args, kwargs) if 1 else ({names})"
    return eval(compile(source, "<__torch_function__>", "eval"))(*range(cells)).__code__


def _intercept(function: types.FunctionType, policy: Policy) -> None:
    plain = copy_of(function)

    def checked_call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        asked = overriders((*args, *kwargs.values()) if kwargs else args)
        return policy(plain, asked, args, kwargs) if asked or in_mode() else plain(*args, **kwargs)

    vars(function)["__wrapped__"] = plain  # for `inspect.signature`
    function.__kwdefaults__ = {**(function.__kwdefaults__ or {}), "_checked_call": checked_call}
    function.__code__ = _trampoline(len(function.__closure__ or ()))
