"""Each of the engine's heuristics, by a count that changes if it is switched off."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from oracle import compiling, in_mode, own_plans

import jtensor as torch
from jtensor._core.kernels.specialize import bound_kernels
from jtensor._engine.ir.node import Padded
from jtensor._engine.numpy import threads
from jtensor._engine.platform import memory
from jtensor._engine.policy import tuning
from jtensor._engine.runtime import plan
from jtensor._engine.runtime.scheduler import current


@pytest.fixture(autouse=True)
def fresh_engine():
    with in_mode("auto"), own_plans():
        yield


def counted(name, action):
    before = torch.runtime.stats()[name]
    action()
    return torch.runtime.stats()[name] - before


def test_a_write_is_not_flushed_before_it_replaces_the_old_value():
    with in_mode("compile"):
        x = torch.ones(2**23)
        torch.runtime.flush()
        for _ in range(3 * tuning.FUSED_RUN):
            x += 1
            x.mul_(2)
            x[1:].sin_()
        torch.runtime.flush()
    assert {len(each.graph.outputs) for each in plan.plans.entries.values()} == {1}


def test_a_loop_that_reads_nothing_flushes_after_the_same_op_each_time():
    x = torch.ones(30_001)
    for _ in range(2800):  # seven ops, which do not divide the budget
        x = (x.sin().cos().tanh().abs().neg() + 1).sqrt()
    assert sum(len(each.graph.families) > 1000 for each in plan.plans.entries.values()) <= 3  # the rest are parts


def test_data_that_pending_work_keeps_alive_counts_towards_the_budget():
    total, block = torch.ones(30_002) * 2, np.zeros(2**24, np.float32)

    def add_blocks():
        for _ in range(8):
            total.add_(torch.tensor(block)[:30_002])

    assert counted("graphs_op_by_op", add_blocks) >= 1


def test_a_loop_that_only_calls_backward_repeats_its_graph():
    weight = torch.ones(30_003, requires_grad=True)
    assert counted("graphs_op_by_op", lambda: [weight.sum().backward() for _ in range(8)]) == 7


def test_a_heavy_pass_is_one_graph_once_the_thread_trains():
    weights = [torch.full((800, 800), 1e-3, requires_grad=True) for _ in range(4)]

    def one_pass():
        torch.linalg.multi_dot(weights).square().mean().backward()

    one_pass(), torch.runtime.flush()
    assert counted("graphs_op_by_op", one_pass) == 1 and not current.scheduler.nodes


def test_a_loop_keeps_its_graph_when_its_state_comes_from_a_program():
    state, total = torch.ones(2, 50), torch.zeros(())
    for _ in range(400):
        x = (torch.ones(3000, 50) * state[0] + total).sin().exp()
        state, loss = x[:2] / 2, x.mean()
        loss.item()
        total = total * 0.5 + loss
    assert [bool(each._programs) for each in plan.plans.entries.values()] == [True]


def test_blas_keeps_to_one_thread_for_a_while_after_a_program():
    with in_mode("compile"):
        threads.hold.nanoseconds = 0
        torch.ones(17).sum().item()
    assert threads.splits_matmuls()
    threads.hold.count_down(tuning.THREADS_RETURN, is_program=False)
    assert not threads.splits_matmuls()


def test_a_lasting_numpy_input_is_aligned_so_that_xla_copies_it_once():
    x = torch.tensor(np.ones(50_001, np.float32))
    x._storage.node.value = memory.aligned_empty((50_002,), np.dtype(np.float32))[1:]
    with in_mode("compile"):
        (x * 2).sum().item()
    assert x._storage.node.value.ctypes.data % memory.ALIGNMENT == 0


def test_only_a_slice_that_trims_the_edges_has_its_start_in_the_program():
    with in_mode("compile"):
        x = torch.ones(100, 100)
        torch.runtime.flush()
        with compiling(3):
            [x[:, start : start + 98].sum().item() for start in range(3)]
        with compiling(1):
            [x[:, start : start + 50].sum().item() for start in range(3)]


def test_kernels_at_shapes_that_come_once_are_not_kept():
    before = len(bound_kernels._entries)
    for length in range(5000, 6000):
        torch.ones(length).exp2()
    assert len(bound_kernels._entries) - before < 200


def test_a_large_sort_runs_on_numpy_at_its_call():
    x = torch.rand(200_000)
    assert counted("ops_at_call", x.argsort) == 1


def test_a_bucket_that_stays_in_use_gets_a_finer_one():
    lengths = []
    with in_mode("compile"):
        for iteration in range(3000):
            x = torch.ones(66 + iteration % 13, 20_000).sin().cumsum(0)
            torch.runtime.flush()
            lengths += [len(value.array)] if type(value := x._storage.node.value) is Padded else []
            if len(set(lengths)) > 1:
                break
    assert (lengths[0], lengths[-1]) == (128, 80)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it is about glibc's malloc")
def test_numpy_results_reuse_freed_memory():
    script = """
import resource, jtensor as torch
torch.runtime.set_mode("eager")
x = torch.ones(2**19)
faults = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_minflt
for iteration in range(40):
    before = faults() if iteration == 10 else before if iteration else 0
    results = [x + 1 for _ in range(6)]
    del results
print(faults() - before)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert int(done.stdout) < 2000


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it is about glibc's malloc")
def test_a_large_program_reuses_its_memory_and_takes_a_bounded_share():
    script = """
import resource, jtensor as torch
x, usage = torch.ones(3500, 16), []
for iteration in range(30):
    (x @ x.T).softmax(1).amax().item()
    usage.append(resource.getrusage(resource.RUSAGE_SELF))
print(usage[-1].ru_minflt - usage[9].ru_minflt, usage[-1].ru_maxrss - usage[0].ru_maxrss)
"""
    environment = os.environ | {"JTENSOR_MODE": "compile", "JTENSOR_EMULATE": ""}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True, env=environment)
    faults, kibibytes = map(int, done.stdout.split())
    assert faults < 30_000 and kibibytes < 200_000  # each run's scratch has 24,000 pages
