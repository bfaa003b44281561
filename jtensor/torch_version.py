"""The PyTorch release that jtensor matches."""

from __future__ import annotations

import operator as _operator
from collections.abc import Callable as _Callable
from typing import Any as _Any

__all__ = ["TorchVersion"]


def _comparison(compare: _Callable[[_Any, _Any], bool]) -> _Callable[[str, _Any], bool]:
    def method(self: str, other: _Any) -> bool:
        from packaging.version import InvalidVersion, Version

        if not isinstance(other, (str, tuple, list, Version)):
            return NotImplemented
        text = ".".join(map(str, other)) if isinstance(other, (tuple, list)) else str(other)
        try:
            return compare(Version(self), Version(text))
        except InvalidVersion:
            return compare(str(self), other)

    return method


class TorchVersion(str):
    """A string that compares as a version, with strings, tuples and `packaging` versions."""

    __slots__ = ()
    __hash__ = str.__hash__
    __eq__, __lt__, __le__, __gt__, __ge__ = map(
        _comparison, (_operator.eq, _operator.lt, _operator.le, _operator.gt, _operator.ge)
    )


__version__ = TorchVersion("2.13.0")
