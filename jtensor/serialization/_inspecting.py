"""Listing what a checkpoint names, without running it."""

from __future__ import annotations

import contextlib
import os
import pickletools
from collections.abc import Iterator
from typing import IO, Any

from jtensor.serialization import _allowed, _archive
from jtensor.serialization._errors import corrupt
from jtensor.serialization._unpickling import python3_name


def _globals(pickled: bytes) -> Iterator[tuple[str, str]]:
    # From protocol 4 a global's two names are the last values pushed, as text or from the memo.
    pushed: list[Any] = []
    memo: dict[Any, Any] = {}
    for opcode, argument, _ in pickletools.genops(pickled):
        if opcode.name in ("GLOBAL", "INST"):
            module, _, name = str(argument).partition(" ")
            yield module, name
        elif opcode.name == "STACK_GLOBAL":
            if not isinstance(pushed[-2], str) or not isinstance(pushed[-1], str):
                raise ValueError("the name of a global is computed")
            yield pushed[-2], pushed[-1]
        if opcode.name == "MEMOIZE" or opcode.name.endswith("PUT"):
            memo[len(memo) if argument is None else argument] = pushed[-1]
        elif opcode.name.endswith("GET"):
            pushed = [*pushed[-1:], memo[argument]]
        elif opcode.name not in ("FRAME", "PROTO"):
            pushed = [*pushed[-1:], argument if "UNICODE" in opcode.name else None]


def get_unsafe_globals_in_checkpoint(f: str | os.PathLike[str] | IO[bytes]) -> list[str]:
    """Return the classes and functions that a checkpoint names, and that a weights-only load would refuse."""
    with open(f, "rb") if isinstance(f, (str, os.PathLike)) else contextlib.nullcontext(f) as file:
        start = file.tell()
        if file.read(len(_archive.MAGIC)) != _archive.MAGIC:
            raise ValueError("Expected input to be a checkpoint returned by torch.save, in the zip format")
        pickled = _archive._Entries(file, file.seek(0, os.SEEK_END) - start).read("data.pkl")
        file.seek(start)
    try:
        named = {python3_name(*each) for each in _globals(pickled)}
    except (ValueError, LookupError) as error:
        raise corrupt(f"its pickle cannot be read ({error})") from error
    safe = {*_allowed.added_by_user(), *_allowed.CALLABLE, *_allowed.INERT, ("jtensor.nn.parameter", "Parameter")}
    return sorted(".".join(each) for each in named if _allowed.dotted(*each) not in safe)
