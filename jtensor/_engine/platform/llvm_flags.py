"""Giving LLVM a flag for one program.

XLA has a field for it, but JAX's compiler options cannot fill it. `XLA_FLAGS` can, but reaches the user's own JAX code,
and every platform's LLVM, which ends the process at a flag that it does not know.
"""

from __future__ import annotations

import functools
from typing import Any

from jax._src import compiler

OPTION = "jtensor_llvm_flag"

# Field numbers, from the inside out: `DebugOptions.xla_backend_extra_options`,
# `ExecutableBuildOptionsProto.debug_options` and `CompileOptionsProto.executable_build_options`.
_PATH = (500, 3, 3)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + _varint(number // 128)


def _field(payload: bytes, number: int) -> bytes:
    return _varint(number * 8 + 2) + _varint(len(payload)) + payload


def _as_compile_options(flag: str) -> bytes:
    name, _, value = flag.encode().partition(b"=")
    return functools.reduce(_field, _PATH, _field(name, 1) + _field(value, 2))


@functools.cache
def accept_as_option() -> None:
    """Have JAX take `OPTION` among a program's compiler options. A program without it compiles as before."""
    original: Any = compiler.get_compile_options

    def with_flag(*arguments: Any, **keywords: Any) -> Any:
        overrides = dict(keywords.get("env_options_overrides") or {})
        if (flag := overrides.pop(OPTION, None)) is None:
            return original(*arguments, **keywords)
        options = original(*arguments, **keywords | {"env_options_overrides": overrides})
        if "nvptx" in flag and "cuda" not in keywords["backend"].platform_version.lower():  # AMD's LLVM lacks these
            return options
        # Protocol buffers that are concatenated merge. The later entry wins, so the user's `XLA_FLAGS` do.
        return options.ParseFromString(_as_compile_options(flag) + options.SerializeAsString())

    compiler.get_compile_options = with_flag
