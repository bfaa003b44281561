"""Nested tuples, lists and dicts. Unlike JAX's pytrees, a dict keeps its order."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from jtensor._core.api.return_types import NamedResults


def map_leaves(function: Callable[..., Any], tree: Any, *prefixes: Any) -> Any:
    """Apply `function` to each leaf, and to what each of `prefixes` has at or above that leaf."""
    if not (type(tree) in (tuple, list) or isinstance(tree, (dict, NamedResults)) or hasattr(tree, "_fields")):
        return function(tree, *prefixes)
    nested = [isinstance(each, (tuple, list, dict)) for each in prefixes]
    if any(is_nested and len(each) != len(tree) for each, is_nested in zip(prefixes, nested)):
        raise ValueError(f"{prefixes[0]!r:.80} does not match a structure of {len(tree)} items")
    keys = list(tree) if isinstance(tree, dict) else range(len(tree))
    items = [map_leaves(function, tree[key], *(p[key] if n else p for p, n in zip(prefixes, nested))) for key in keys]
    if isinstance(tree, dict):
        return type(tree)(zip(keys, items))
    return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, tree)
    return found


def with_leaves(tree: Any, replacements: Iterable[Any]) -> Any:
    remaining = iter(replacements)
    return map_leaves(lambda _: next(remaining), tree)
