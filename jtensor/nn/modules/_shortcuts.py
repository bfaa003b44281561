"""Fast attribute access to a module's parameters, buffers and children.

They live in dicts that other code edits directly, so they cannot be cached on the instance, and Python reaches
`__getattr__` only after building an AttributeError. A descriptor on the class reads the dict without that cost.
It has no `__set__`, so an instance attribute still wins, and on a miss Python goes on to `__getattr__`.
"""

from collections.abc import Iterator
from typing import Any

# Containers take their names from data, and a class must not grow with it.
_MOST_CLASS_ATTRIBUTES = 256


class Shortcut:
    """Reads one name from one of a module's three dicts."""

    __slots__ = ("name", "store")

    def __init__(self, store: str, name: str) -> None:
        self.store = store
        self.name = name

    def __get__(self, module: Any, owner: type | None = None) -> Any:
        try:
            return module.__dict__[self.store][self.name]
        except (KeyError, AttributeError):
            raise AttributeError(f"'{getattr(owner, '__name__', None)}' has no attribute '{self.name}'") from None


def _family(cls: type) -> Iterator[type]:
    yield cls
    subclasses: list[type] = cls.__subclasses__()
    for subclass in subclasses:
        yield from _family(subclass)


def _has_own_meaning(cls: type, name: str) -> bool:
    """Tell whether `cls` defines `name` itself, or may do so through a `__getattr__` besides Module's."""
    namespaces = [vars(base) for base in cls.__mro__]
    if sum("__getattr__" in namespace for namespace in namespaces) > 1:
        return True
    return any(name in namespace and not isinstance(namespace[name], Shortcut) for namespace in namespaces)


def add_shortcut(cls: type, store: str, name: str) -> None:
    """Give `cls` a shortcut to `name`, unless that could hide something from it or from a subclass."""
    namespace = vars(cls)
    if name in namespace or not name.isidentifier() or len(namespace) >= _MOST_CLASS_ATTRIBUTES:
        return
    if not any(_has_own_meaning(relative, name) for relative in _family(cls)):
        type.__setattr__(cls, name, Shortcut(store, name))


def drop_shortcuts_that_hide(subclass: type) -> None:
    """Remove the inherited shortcuts that would hide something from a new subclass."""
    for base in subclass.__mro__:
        for name, value in list(vars(base).items()):
            if isinstance(value, Shortcut) and _has_own_meaning(subclass, name):
                type.__delattr__(base, name)


def is_shortcut(cls: type, name: str) -> bool:
    """Tell whether `cls` has the attribute `name` only as a shortcut."""
    return next((isinstance(vars(base)[name], Shortcut) for base in cls.__mro__ if name in vars(base)), False)
