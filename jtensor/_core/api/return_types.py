"""The named tuples that ops with several results return."""

from __future__ import annotations

import operator
from typing import Any

RESULT_TYPES: dict[str, type[NamedResults]] = {}


class NamedResults(tuple[Any, ...]):
    """Built from one sequence, as PyTorch's are."""

    __slots__ = ()
    __match_args__: tuple[str, ...]

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"'torch.return_types.{type(self).__name__}' object has no attribute '{name}'")

    def __repr__(self) -> str:
        fields = ",\n".join(f"{name}={value!r}" for name, value in zip(self.__match_args__, self))
        return f"torch.return_types.{type(self).__name__}(\n{fields})"


def named_results(name: str, *fields: str) -> type[NamedResults]:
    """Return the class `return_types.<name>`."""
    members: dict[str, Any] = {field: property(operator.itemgetter(index)) for index, field in enumerate(fields)}
    members |= {"__slots__": (), "__match_args__": fields, "__module__": "jtensor.return_types"}
    return RESULT_TYPES.setdefault(name, type(name, (NamedResults,), members))
