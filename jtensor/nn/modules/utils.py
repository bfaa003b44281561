"""Small helpers that layers share."""

from collections.abc import Callable, Iterable, MutableMapping
from typing import Any


def _expand(value: Any, count: int) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, Iterable) else (value,) * count


def _ntuple(n: int, name: str = "parse") -> Callable[[Any], tuple[Any, ...]]:
    def expand(x: Any) -> tuple[Any, ...]:
        return _expand(x, n)

    expand.__name__ = expand.__qualname__ = name
    return expand


_single = _ntuple(1, "_single")
_pair = _ntuple(2, "_pair")
_triple = _ntuple(3, "_triple")
_quadruple = _ntuple(4, "_quadruple")


def _settings(module: object, *names: str) -> str:
    """Spell the named attributes as `name=value`, for a repr."""
    return ", ".join(f"{name}={getattr(module, name)}" for name in names)


def _changed_settings(module: object, **defaults: object) -> str:
    """Spell as `, name=value` the attributes that differ from their defaults."""
    return "".join(f", {_settings(module, name)}" for name in defaults if getattr(module, name) != defaults[name])


def _check_rank(module: object, rank: int, allowed: tuple[int, ...]) -> None:
    if rank not in allowed:
        expected = " or ".join(f"{count}D" for count in allowed)
        raise ValueError(f"{type(module).__name__}: expected {expected} input (got {rank}D input)")


def consume_prefix_in_state_dict_if_present(state_dict: MutableMapping[str, Any], prefix: str) -> None:
    """Strip `prefix` from the keys that have it, in place."""
    for key in [key for key in state_dict if key.startswith(prefix)]:
        state_dict[key.removeprefix(prefix)] = state_dict.pop(key)
    metadata = getattr(state_dict, "_metadata", {})
    for path in [path for path in metadata if path and f"{path}.".startswith(prefix)]:
        metadata[path[len(prefix) :]] = metadata.pop(path)
