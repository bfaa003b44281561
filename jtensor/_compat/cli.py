"""The command line, which runs a PyTorch script as Python itself would."""

from __future__ import annotations

import argparse
import builtins
import functools
import importlib.machinery
import os
import runpy
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jtensor._compat.import_hook import alias_as_torch
from jtensor._compat.missing_names import LACKING
from jtensor._devices.report import print_report
from jtensor._engine import devices
from jtensor._tensor import Tensor


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m jtensor",
        usage="%(prog)s [--emulate DEVICES] (script [args ...] | -m module [args ...] | --info)",
        description="Run a program with jtensor standing in for `torch`.",
        allow_abbrev=False,
    )
    parser.add_argument("--emulate", metavar="DEVICES", help="back accelerators with the CPU, as in mps,cuda:2")
    parser.add_argument("--info", action="store_true", help="print versions and devices, and check each device")
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module, with its arguments")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="a file to run, with its arguments")
    return parser


def _run_script(path: str, source: bytes) -> None:
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    script = sys.modules["__main__"] = types.ModuleType("__main__")
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    vars(script).update(__file__=path, __loader__=loader, __builtins__=builtins, __cached__=None)
    exec(compile(source, path, "exec", dont_inherit=True), vars(script))


def _lacks_name(error: BaseException) -> bool:
    if isinstance(error, AttributeError):
        owner = error.obj
        ours = isinstance(owner, types.ModuleType) and owner.__name__.startswith("jtensor")
        return ours or isinstance(owner, Tensor) or owner is Tensor
    return isinstance(error, ImportError) and (error.name or "").partition(".")[0] in ("jtensor", "torch")


def _show(hook: Callable[..., Any], kind: type, error: BaseException, frames: types.TracebackType | None) -> None:
    """Hand an uncaught exception to `hook` without the frames that led to the program."""
    launchers = ("runpy", "jtensor")
    while frames is not None and getattr(frames.tb_frame.f_globals.get("__spec__"), "name", "").startswith(launchers):
        frames = frames.tb_next
    if _lacks_name(error) and LACKING not in str(error):
        error.add_note(LACKING)
    hook(kind, error.with_traceback(frames), frames)


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    if options.emulate is not None:
        try:
            devices.emulate(options.emulate)
        except ValueError as error:
            parser.error(str(error))
        os.environ["JTENSOR_EMULATE"] = options.emulate  # for child processes
    program = (options.module or []) + options.script
    if options.info == bool(program):
        parser.error("give a script, -m and a module, or --info")
    if options.info:
        sys.exit(0 if print_report() else 1)

    run: Callable[[], object]
    if options.module:
        run = functools.partial(runpy.run_module, program[0], run_name="__main__", alter_sys=True)
    else:
        try:
            run = functools.partial(_run_script, os.path.abspath(program[0]), Path(program[0]).read_bytes())
        except OSError as error:
            parser.exit(2, f"{parser.prog}: can't open file {program[0]!r}: {error.strerror}\n")
    alias_as_torch()
    sys.argv[:] = program
    try:
        run()
    except BaseException:
        sys.excepthook = functools.partial(_show, sys.excepthook)
        raise
