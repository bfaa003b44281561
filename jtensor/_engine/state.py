"""The process's settings and counters."""

from __future__ import annotations

import contextvars
import os
from dataclasses import dataclass

import numpy as np

MODES = ("auto", "compile", "eager")


class Settings:
    __slots__ = ("budget", "deterministic", "mode", "same_bits", "shortcuts")

    def __init__(self, mode: str) -> None:
        self.set_mode(mode)
        self.deterministic = False  # whether a GPU's programs must give the same bits at every run
        self.same_bits = False  # whether a graph must also keep to the way in which it first ran

    def set_mode(self, mode: str) -> None:
        if mode not in MODES:
            raise ValueError(f"the mode (JTENSOR_MODE) must be one of {', '.join(MODES)}, not {mode!r}")
        self.mode = mode
        self.budget = 0.0 if mode == "eager" else 1.0  # the share of the budget at which pending work is flushed
        self.shortcuts = mode != "compile"  # whether tiny ops may run on NumPy at their call


@dataclass(slots=True)
class Counters:
    compilations: int = 0
    compile_seconds: float = 0.0
    graphs_compiled: int = 0
    graphs_reused: int = 0
    graphs_op_by_op: int = 0
    graphs_padded: int = 0
    graphs_not_padded: int = 0
    ops_at_call: int = 0
    programs_from_disk: int = 0
    traces: int = 0
    uploads: int = 0
    reads: int = 0
    buffers: int = 0
    captures: int = 0
    replays: int = 0


settings = Settings(os.environ.get("JTENSOR_MODE") or "auto")
counters = Counters()

# NumPy keeps its error state in a context variable; `quiet().run(f)` is far cheaper than entering `np.errstate`.
_quiet = contextvars.Context()
_quiet.run(np.seterr, all="ignore")
_quiet.run(np.setbufsize, 1024)  # rows that are shorter than this many elements are copied into a buffer first
quiet = _quiet.copy
