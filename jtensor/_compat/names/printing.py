"""The parts of a tensor's printed form, from which subclasses build their own."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

from jtensor._core.api import printing
from jtensor._tensor import Tensor

tensor_str = printing.format_elements


class _CurrentOptions:
    def __getattr__(self, name: str) -> Any:
        return getattr(printing._options, name)

    def __setattr__(self, name: str, value: Any) -> None:
        printing._options = dataclasses.replace(printing._options, **{name: value})


PRINT_OPTS = _CurrentOptions()


@contextlib.contextmanager
def printoptions(**options: Any) -> Iterator[None]:
    outer = printing._options
    printing.set_printoptions(**options)
    try:
        yield
    finally:
        printing._options = outer


def add_suffixes(tensor_str: str, suffixes: list[str], indent: int, force_newline: bool) -> str:
    return printing.with_suffixes(tensor_str, suffixes, indent, force_newline)


def str_intern(inp: Tensor, *, tensor_contents: str | None = None) -> str:
    prefix = "tensor" if type(inp) is Tensor else type(inp).__name__
    return printing.format_tensor(inp, prefix, tensor_contents)
