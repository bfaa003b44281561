"""The private parts of `utils._pytree`, with which libraries register their own containers."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

from jtensor._core.api import pytree


@dataclasses.dataclass(frozen=True)
class SequenceKey:
    idx: int

    def get(self, sequence: Any) -> Any:
        return sequence[self.idx]


@dataclasses.dataclass(frozen=True)
class MappingKey:
    key: Any

    def get(self, mapping: Any) -> Any:
        return mapping[self.key]


def LeafSpec() -> pytree.TreeSpec:
    return pytree.tree_structure(0)


def get_node_type(tree: Any) -> Any:
    return pytree._kind_of(tree) or type(tree)


def dict_flatten(d: dict[Any, Any]) -> tuple[list[Any], list[Any]]:
    return list(d.values()), list(d.keys())


def dict_flatten_with_keys(d: dict[Any, Any]) -> tuple[list[tuple[MappingKey, Any]], list[Any]]:
    return [(MappingKey(key), value) for key, value in d.items()], list(d.keys())


def dict_unflatten(values: Iterable[Any], context: list[Any]) -> dict[Any, Any]:
    return dict(zip(context, values))
