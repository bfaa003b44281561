"""Compiling on another thread, and cutting long graphs."""

import os
import subprocess
import sys
import threading
import time

import jax
import pytest
import torch as pytorch
from oracle import in_mode, own_plans

import jtensor as torch
from jtensor._engine.ir import node
from jtensor._engine.policy import tuning
from jtensor._engine.runtime import program

# A loop on an accelerator, whose program is being compiled, slowly, when `{then}` runs.
INTERRUPTED = """
import os, time, jax, jtensor as torch
from jtensor._engine.runtime import plan
from jtensor._engine.xla import background
plan.allowance.machine = plan.allowance.machine._replace(allowance=0)
x, y = torch.rand(400, 401, device="cuda"), torch.rand(9)
turn = lambda: (x * 2 + 1).sin().mul(x).sum().item()
turn()
compile_now = jax.stages.Lowered.compile
jax.stages.Lowered.compile = lambda *arguments: time.sleep(1) or compile_now(*arguments)
while not background._unfinished:
    turn()
{then}
"""


def sums(width, turns=400):
    """Return each turn's result, and the turn at which the program took over."""
    x, found, before = torch.linspace(0, 1, 400 * width).view(400, width), [], torch.runtime.stats()["graphs_compiled"]
    with in_mode("auto"):
        for _ in range(turns):
            found.append(((x * 3 + 1).sin().mul(x).sum().item(), torch.runtime.stats()["graphs_compiled"] - before))
    return found


def test_a_program_takes_over_at_the_same_run_however_long_it_compiles(monkeypatch):
    compile_now, runs = jax.stages.Lowered.compile, []
    for delay in (0, 0.5):
        monkeypatch.setattr(jax.stages.Lowered, "compile", lambda *own, d=delay: time.sleep(d) or compile_now(*own))
        with own_plans():
            runs.append(sums(403))
    assert runs[0] == runs[1] and (runs[0][20][1], runs[0][-1][1]) == (0, 1)


def test_a_graph_that_goes_on_in_ever_new_threads_gets_its_program():
    before = torch.runtime.stats()["graphs_compiled"]
    for _ in range(60):
        thread = threading.Thread(target=sums, args=(405, 20))
        thread.start(), thread.join()
    assert torch.runtime.stats()["graphs_compiled"] == before + 1


@pytest.mark.parametrize(
    "then",
    [
        "",
        "import atexit; atexit.register(lambda: [turn() for _ in range(2000)])",
        "if not os.fork(): raise SystemExit(y.sum().item() <= 0)\nassert not os.wait()[1]",
    ],
    ids=["exit", "work at exit", "fork"],
)
def test_a_compilation_can_be_under_way_at(then):
    command = [sys.executable, "-W", "ignore", "-c", INTERRUPTED.format(then=then)]
    done = subprocess.run(
        command,
        env=os.environ | {"JTENSOR_MODE": "auto", "JTENSOR_EMULATE": "cuda", "JTENSOR_CACHE_DIR": ""},
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert (done.returncode, done.stderr) == (0, "")


def unrolled(library, length):
    library.manual_seed(0)
    cell, state = library.nn.LSTMCell(2, 7).double(), None
    for column in library.randn(length, 3, 2, dtype=library.double):
        state = cell(column, state)
    state[0].square().sum().backward()
    return [state[0].sum().item(), *cell.weight_hh.grad.flatten().tolist()]


@pytest.fixture
def sizes(monkeypatch):
    """The estimated compile time of each program."""
    found, build = [], program.Program.__init__

    def noting(self, call, nodes, tier, estimate, bucket):
        found.append(estimate.compiling)
        build(self, call, nodes, tier, estimate, bucket)

    monkeypatch.setattr(program.Program, "__init__", noting)
    return found


def test_a_block_that_repeats_is_compiled_once(sizes):
    with in_mode("compile"):
        before = torch.runtime.stats()["graphs_reused"]
        assert unrolled(torch, 960) == pytest.approx(unrolled(pytorch, 960), abs=1e-12)
    assert len(sizes) <= 12 and max(sizes) < 1e9 and torch.runtime.stats()["graphs_reused"] - before >= 3 * len(sizes)


def test_a_long_graph_with_no_pattern_is_cut_until_its_parts_are_quick_to_compile(sizes, monkeypatch):
    def chain(library):
        x = library.linspace(0, 1, 400)
        for length in range(399, 389, -1):
            x = library.nn.functional.layer_norm(x.narrow(0, 0, length), (length,)).sin()
        return x.tolist()

    monkeypatch.setattr(node, "PROCESSOR", tuning.PROCESSOR._replace(longest_compile=0.3e9, block_primitives=10))
    with in_mode("compile"):
        assert chain(torch) == pytest.approx(chain(pytorch), abs=1e-3)
    assert sum(sizes) > 0.3e9 >= max(sizes)
