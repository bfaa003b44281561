"""The bounded cache that interns signatures."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class Interned(Generic[Value]):
    """Keeps the newest entries alive, and finds older ones for as long as something else does.

    Programs are keyed by the identity of these values, so one still in use must never be built twice.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._recent: dict[Hashable, Value] = {}
        self._alive: weakref.WeakValueDictionary[Hashable, Any] = weakref.WeakValueDictionary()
        self.get = self._recent.get

    def build(self, key: Hashable, make: Callable[..., Value], *arguments: Any) -> Value:
        """Return the value for a key that `get` missed."""
        value = self._alive.get(key)
        if value is None:
            value = self._alive.setdefault(key, make(*arguments))
        if len(self._recent) >= self._limit:
            for old in list(itertools.islice(self._recent, self._limit // 4)):
                self._recent.pop(old, None)
        self._recent[key] = value
        return value

    def clear(self) -> None:
        self._recent.clear()
        self._alive.clear()
