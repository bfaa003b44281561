"""Kernels that run on NumPy a block of rows at a time."""

import tracemalloc

import numpy as np
import pytest
import threadpoolctl
from oracle import agree, in_mode, own_plans

import jtensor
from jtensor._core.kernels.specialize import forget_signatures
from jtensor._engine.numpy import convolution, movement, row_blocks, threads

# Each takes the library, a 4-d tensor, and a vector for its second axis.
PROGRAMS = {
    "batch_norm": lambda torch, x, w: torch.nn.functional.batch_norm(x, None, None, w, w, training=True),
    "group_norm": lambda torch, x, w: torch.nn.functional.group_norm(x, 2, w, w),
    "layer_norm": lambda torch, x, w: torch.nn.functional.layer_norm(x.movedim(1, -1), w.shape, w, w),
    "attention": lambda torch, x, w: torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True) * w[0],
    "cross_entropy": lambda torch, x, w: torch.nn.functional.cross_entropy(x * w[0], x.argmin(1), label_smoothing=0.1),
    "softmax_of_columns": lambda torch, x, w: (x * w[0]).softmax(0),
    "broadcast": lambda torch, x, w: torch.atan2(x[:, :1], w[:, None, None]),
    "depthwise": lambda torch, x, w: torch.conv2d(x, w.expand(3, 2, 1, -1).permute(3, 2, 1, 0), None, 2, 1, 1, len(w)),
    "transposed": lambda torch, x, w: torch.conv_transpose2d(x, w[:, None, None, None].expand(-1, 9, 4, 4), None, 2, 1),
}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(jtensor._engine.platform.forking.process, "compiles", False)
    monkeypatch.setattr(row_blocks, "BLOCK", 100)
    monkeypatch.setattr(convolution, "IM2COL_SIZE", 200)
    monkeypatch.setattr(convolution, "MIN_WINDOWS", 3)
    for module in (row_blocks, movement):
        monkeypatch.setattr(module, "MIN_ELEMENTS", 50)
    forget_signatures()
    with in_mode("auto"), own_plans():
        yield
    forget_signatures()


def with_gradients(torch, name, batch, channels=4):
    x, w = (torch.randn(shape, dtype=torch.double).requires_grad_() for shape in ((batch, channels, 5, 6), (channels,)))
    result = PROGRAMS[name](torch, x, w)
    return result, *torch.autograd.grad(result.sin().sum(), (x, w))


@pytest.mark.parametrize("name", PROGRAMS)
def test_blocks_agree_with_pytorch_at_exact_and_at_symbolic_sizes(name, small_blocks, monkeypatch):
    shared_out, parallel_for = [], threads.parallel_for
    monkeypatch.setattr(threads, "parallel_for", lambda *own: shared_out.append(own[1]) or parallel_for(*own))
    with threadpoolctl.threadpool_limits(3):
        agree(lambda torch: [with_gradients(torch, name, *sizes) for sizes in ((1,), (4,), (7,), (9,), (2,), (6, 6))])
    assert max(shared_out) > 3


def test_the_bits_do_not_depend_on_the_threads(small_blocks):
    found = []
    for count in (1, 3):
        jtensor.manual_seed(0)
        with threadpoolctl.threadpool_limits(count):
            found.append([each.tolist() for each in with_gradients(jtensor, "batch_norm", 11)])
    assert found[0] == found[1]


@pytest.mark.parametrize("failing", [0, 8])
def test_an_error_in_one_block_reaches_the_caller(failing, small_blocks):
    def function(x):
        if failing in x:
            raise MemoryError
        return (x,)

    with threadpoolctl.threadpool_limits(3), pytest.raises(MemoryError):
        row_blocks.by_blocks(function, [False], (9, 100), 0, np.arange(9))


@pytest.mark.parametrize("function", [lambda x: x.log_softmax(1), jtensor.nn.functional.gelu])
def test_temporaries_are_the_size_of_a_block(function):
    with in_mode("eager"):
        x = jtensor.rand(2048, 4096)
        function(x)
        tracemalloc.start()
        function(x)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert x.nbytes <= peak < 1.25 * x.nbytes + threads.count() * 16 * row_blocks.BLOCK
