"""The process's settings and counters, and each thread's pending work."""

from __future__ import annotations

import contextvars
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from jtensor._engine.node import Node, Step

MODES = ("auto", "compile", "eager")


class Settings:
    __slots__ = ("budget", "mode", "shortcuts")

    def __init__(self, mode: str) -> None:
        self.set_mode(mode)

    def set_mode(self, mode: str) -> None:
        if mode not in MODES:
            raise ValueError(f"the mode (JTENSOR_MODE) must be one of {', '.join(MODES)}, not {mode!r}")
        self.mode = mode
        self.budget = 0.0 if mode == "eager" else 1.0  # the pending load at which a thread's work is run
        self.shortcuts = mode != "compile"  # whether tiny ops may run on NumPy at their call


@dataclass(slots=True)
class Counters:
    compilations: int = 0
    compile_seconds: float = 0.0
    graphs_compiled: int = 0
    graphs_reused: int = 0
    graphs_op_by_op: int = 0
    ops_at_call: int = 0


class ThreadState:
    __slots__ = (
        "after_backward",
        "anchor",
        "autocast",
        "checks",
        "convolving",
        "grad",
        "holding",
        "inference",
        "load",
        "pending",
        "scope",
        "views_read",
    )

    def __init__(self) -> None:
        self.pending: list[Node] = []  # in recording order, so inputs come before their readers
        self.load = 0.0  # the share of the budget that `pending` has used
        self.anchor: Step | None = None  # the step at which the budget last cut
        self.holding = False  # whether a result is about to be written, so that a cut would be early
        self.convolving = False  # whether a convolution on the tape is pending: a cut would undo its layout
        self.after_backward = False  # whether nothing has been read since the last backward pass
        self.checks: list[tuple[Node, Callable[[], Exception]]] = []
        self.views_read: dict[int, tuple[Any, Node]] = {}  # for backward; emptied before anything is computed
        self.scope: Any = None  # takes the steps of code that is being staged for a JAX transformation
        self.grad = True
        self.inference = False
        self.autocast: dict[str, Any] = {}  # the dtype of each device type that has autocast on


class _Local(threading.local):
    def __init__(self) -> None:
        self.state = ThreadState()


settings = Settings(os.environ.get("JTENSOR_MODE") or "auto")
counters = Counters()
local = _Local()

# NumPy keeps its error state in a context variable; `quiet().run(f)` is far cheaper than entering `np.errstate`.
_quiet = contextvars.Context()
_quiet.run(np.seterr, all="ignore")
quiet = _quiet.copy
