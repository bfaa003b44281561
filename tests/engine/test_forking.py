"""A child that is forked after JAX started computes on NumPy."""

import multiprocessing
import subprocess
import sys
import threading

import jax
import jax.numpy as jnp
import pytest

import jtensor as torch
from jtensor.interop import from_jax, to_jax

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the tests fork"),
    pytest.mark.filterwarnings("ignore:os.fork"),
]


def in_child(function):
    jax.devices()
    context = multiprocessing.get_context("fork")
    receive, send = context.Pipe(False)
    with send:
        child = context.Process(target=lambda: send.send(function()))
        child.start()
    try:
        assert receive.poll(30), "the child hangs"
        return receive.recv()
    finally:
        child.kill()
        child.join()


def test_large_work_needs_no_xla(mode):
    def work():
        weight = torch.full((300, 300), 0.5, requires_grad=True)
        for _ in range(5):
            (weight @ weight).relu().sum().backward()
        return weight.grad.unique().tolist()

    assert work() == in_child(work) == [1500]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.bool, torch.complex128, torch.int64])
def test_jax_arrays_and_pending_values_can_be_read_and_written(dtype, mode):
    done = from_jax(to_jax(torch.ones(700, 700, dtype=dtype)))
    pending = done.t().clone()

    def work():
        done[0] = 0
        return [each.count_nonzero().item() for each in (done, pending)]

    assert in_child(work) == [699 * 700, 700 * 700]
    assert done.count_nonzero() == 700 * 700


def test_an_array_that_jax_is_still_computing_can_be_read():
    ones = jnp.ones((1500, 1500))
    unfinished = from_jax(ones @ ones)
    assert in_child(lambda: unfinished[0, 0].item()) == 1500


def test_what_needs_xla_raises():
    def work():
        with pytest.raises(RuntimeError, match="forked after JAX started"):
            to_jax(torch.ones(2))
        return True

    assert in_child(work)


def test_forking_beside_a_thread_that_trains():
    stop = threading.Event()
    weight = torch.zeros(200, 200, requires_grad=True)

    def step(rows):
        (torch.randn(rows, 200) @ weight).tanh().sum().backward()
        return weight.grad.isfinite().all().item()

    def train():
        for rows in range(1, 10**6):
            if stop.is_set():
                return
            step(rows % 20 + 1)

    thread = threading.Thread(target=train)
    thread.start()
    try:
        assert all(in_child(lambda rows=rows: step(rows)) for rows in range(1, 11))
    finally:
        stop.set()
        thread.join()


def test_a_child_can_exit_as_usual():
    script = """
import os, signal, sys, jtensor
jtensor.runtime.set_mode("compile")
x = jtensor.ones(500, 500) @ jtensor.ones(500, 500)
x.sum().item()
if not os.fork():
    signal.alarm(20)
    sys.exit(7 if (x @ x)[0, 0] == 500**3 else 1)
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60).stdout.strip() == b"7"
