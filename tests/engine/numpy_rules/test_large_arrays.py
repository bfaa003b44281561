"""The paths that NumPy takes only for large arrays, against PyTorch."""

import math
import threading

import numpy as np
import pytest
import scipy.special
import threadpoolctl
from oracle import agree, in_mode

import jtensor
from jtensor._engine.numpy import convolution, elementwise, matmul, threads


@pytest.fixture(autouse=True)
def on_numpy(monkeypatch):
    monkeypatch.setattr(jtensor._engine.platform.forking.process, "compiles", False)
    with in_mode("auto"):
        yield


@pytest.fixture(params=[False, True], ids=["alone", "beside XLA"])
def beside_xla(request, monkeypatch):
    monkeypatch.setattr(threads.hold, "nanoseconds", math.inf if request.param else 0)
    monkeypatch.setattr(matmul, "MIN_WORK_PER_THREAD", 2**16)
    monkeypatch.setattr(matmul, "CACHE_SIZE", 2**16)
    with threadpoolctl.threadpool_limits(3):
        yield request.param


def test_erf_is_accurate_in_single_precision():
    x = np.concatenate(
        [np.linspace(-6, 6, 300_001), np.logspace(-37, 38, 9_999), [np.inf, -np.inf, np.nan, 0]], dtype="f4"
    )
    np.testing.assert_allclose(elementwise._single_erf(x), scipy.special.erf(x.astype(float)), rtol=4e-7)
    strided = x[:300_000].reshape(30, 100, 100).transpose(2, 0, 1)[::2]
    np.testing.assert_allclose(elementwise._single_erf(strided), scipy.special.erf(strided.astype(float)), rtol=4e-7)
    assert abs(elementwise._single_erf(x)[~np.isnan(x)]).max() == 1


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "int8", "bool", "complex64", "complex128"])
def test_a_selection_keeps_every_bit(dtype):
    def program(torch):
        x, y = (torch.randint(-9, 9, (60, 70)).to(getattr(torch, dtype)) for _ in "xy")
        if x.is_floating_point():
            x[0], x[1], y[2] = math.nan, -0.0, math.inf
        mask = torch.rand(70, 60).T < 0.5
        return [torch.where(mask, *pair) for pair in ((x, y), (x, y[0, 0] * 0), (y[0, 0], x), (x[0], y[:, :1]))]

    agree(program, rtol=0, atol=0)


def test_short_rows_are_reduced():
    def program(torch):
        x = torch.randn(4, 100, 9)
        x[0, 0, 3], x[0, 1], x[0, 2, 1:3] = math.nan, -math.inf, math.inf
        return [(each.amax(-1), each.sum(-1)) for each in (x, x.transpose(1, 2).contiguous().transpose(1, 2))]

    agree(program)


def test_gathers_and_scatters():
    def program(torch):
        x, rows, index = torch.randn(50, 40, 3), torch.randint(50, (300,)), torch.randint(40, (50, 90, 3))
        turned = x.permute(2, 0, 1).contiguous().permute(1, 2, 0)
        added = [base.index_add(0, rows, x[rows]) for base in (x, turned)]
        return (
            added,
            x.gather(1, index),
            x[:, rows % 40],
            turned.scatter_reduce(1, index, x.gather(1, index) * 2, "amax"),
        )

    agree(program, atol=1e-5)


@pytest.mark.parametrize(
    "shapes", [((300, 70), (70, 40)), ((2, 400), (400, 900)), ((5, 60, 50), (5, 50, 70)), ((1, 300, 50), (1, 50, 70))]
)
def test_matmuls(shapes, beside_xla):
    def program(torch):
        a, b = (torch.randint(-3, 4, shape).float() for shape in shapes)
        return a @ b, a @ b.mT.contiguous().mT, a.bfloat16() @ b.bfloat16(), a.half() @ b.half().mT.contiguous().mT

    agree(program, rtol=0, atol=0)


@pytest.mark.parametrize("groups", [1, 2])
def test_a_convolution_takes_its_windows_in_blocks(groups, beside_xla, monkeypatch):
    def program(torch):
        x, weight = (
            torch.randn(shape, dtype=torch.double).requires_grad_()
            for shape in ((3, 4, 21, 19), (6, 4 // groups, 3, 2))
        )
        result = torch.nn.functional.conv2d(x, weight, None, (2, 1), 1, groups=groups)
        return result, torch.autograd.grad(result.sin().sum(), (x, weight))

    monkeypatch.setattr(convolution, "IM2COL_SIZE", 1)
    monkeypatch.setattr(convolution, "MIN_WINDOWS", 7)
    agree(program)


def blas_threads():
    return {each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"}


def test_blas_is_held_to_one_thread_only_while_work_is_shared_out():
    seen = []
    with threadpoolctl.threadpool_limits(3):
        threads.parallel_for(
            lambda part: seen.append((part.start, threading.current_thread().name[:13], blas_threads())), 9, 5
        )
        assert blas_threads() == {3}
    assert sorted(seen) == [
        (0, threading.current_thread().name[:13], {1}),
        (3, "jtensor.numpy", {1}),
        (6, "jtensor.numpy", {1}),
    ]
