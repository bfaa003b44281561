"""Ops that change their method at size, so that memory and time go by their inputs and results."""

import math
import subprocess
import sys

import pytest
from oracle import agree, in_mode

import jtensor
from jtensor._ops.linalg import distances
from jtensor._ops.nn import attention, linear, margin_losses

pytestmark = pytest.mark.any_device


@pytest.fixture(params=[40, 700])
def small_blocks(request, monkeypatch):
    for module in (attention, distances, linear, margin_losses):
        monkeypatch.setattr(module, "block_size", lambda _: request.param)


def with_gradients(function, *shapes):
    def program(torch):
        inputs = [torch.randn(shape).requires_grad_() for shape in shapes]
        result = function(torch, torch.nn.functional, *inputs)
        return result, torch.autograd.grad(result, inputs, torch.randn(result.shape))

    return program


HEADS = (3, 4, 23, 8)
IN_BLOCKS = {
    "causal": (lambda torch, F, *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True), HEADS, HEADS, HEADS),
    "biased": (lambda torch, F, *each: F.scaled_dot_product_attention(*each), HEADS, HEADS, HEADS, (4, 1, 23)),
    "shared keys": (lambda torch, F, *qkv: F.scaled_dot_product_attention(*qkv), HEADS, (3, 1, 19, 8), (19, 5)),
    "cdist": (lambda torch, F, x, y: torch.cdist(x, y, 1.5), (3, 1, 17, 6), (2, 11, 6)),
    "pdist": (lambda torch, F, x: F.pdist(x), (29, 7)),
    "bilinear": (lambda torch, F, *each: F.bilinear(*each), (5, 13, 4), (5, 13, 6), (7, 4, 6), (7,)),
    "multilabel": (lambda torch, F, x: F.multilabel_margin_loss(x, torch.randint(-1, 9, (31, 9))), (31, 9)),
}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("name", IN_BLOCKS)
def test_work_in_blocks(name, mode):
    agree(with_gradients(*IN_BLOCKS[name]), 1e-4, 1e-5)


@pytest.mark.parametrize("shapes", [((9, 30), (7, 30, 2)), ((4, 1, 3, 2, 30), (5, 3, 30, 2))])
def test_a_matmul_that_broadcasts_makes_no_copies(shapes, mode):
    agree(with_gradients(lambda torch, F, x, y: x @ y, *shapes), 1e-4, 1e-5)


@pytest.mark.parametrize("geometry", [(37, 1, 0), (64, 3, 20), (21, 2, 10)])
def test_long_windows(geometry, mode):
    def pooled(torch, F, x):
        ties = x.round() + (x - x.detach())
        peaks, indices = F.max_pool1d(ties, *geometry, dilation=2, ceil_mode=True, return_indices=True)
        means = F.avg_pool1d(x, *geometry, ceil_mode=True, count_include_pad=False)
        return torch.cat([peaks, indices.float(), means, F.avg_pool1d(x, *geometry, ceil_mode=True)], 2)

    def unusual(torch):
        x = torch.full((1, 1, 400), -math.inf)
        x[..., 200], x[..., 210] = math.nan, math.nan
        return torch.nn.functional.max_pool1d(x, *geometry, return_indices=True)

    agree(with_gradients(pooled, (2, 3, 400)), 1e-4, 1e-5)
    agree(unusual)


@pytest.mark.parametrize("plane", [(37,), (3, 12), (2, 9, 2)])
def test_a_window_over_the_whole_plane(plane, mode):
    def pooled(torch, F, x):
        ties, pool = x.round() + (x - x.detach()), getattr(F, f"max_pool{len(plane)}d")
        unusual = ties.masked_fill(ties == 2, math.nan).detach()
        indices = [pool(each, plane, return_indices=True)[1].float() for each in (ties, unusual, unusual - math.inf)]
        return torch.cat([pool(ties, plane), pool(ties[0], plane)[None], *indices])

    agree(with_gradients(pooled, (2, 3, *plane)))


@pytest.mark.cpu_only
def test_pooling_over_time_is_not_traced_at_each_length():
    def traces_after(lengths):
        for length in lengths:
            x = jtensor.ones(4, 6, length, requires_grad=True)
            jtensor.max_pool1d(x, length).sum().backward()
        return jtensor.runtime.stats()["traces"]

    with in_mode("eager"):
        assert traces_after(range(20, 30)) == traces_after(range(30, 60))


def test_a_long_list_is_joined(mode):
    def joined(torch, F, x):
        return torch.cat([torch.stack(x.unbind(), 1), *(x[:2, :3].T.split(1, 1) * 50)], 1)

    agree(with_gradients(joined, (300, 3)), 1e-4, 1e-5)


@pytest.mark.parametrize("kind", ["sum", "mean", "max"])
def test_embedding_bags_in_blocks(kind, mode, monkeypatch):
    monkeypatch.setattr("jtensor._ops.nn.embedding_bag.block_size", lambda device: 1)

    def bagged(torch, F, table, sample_weights):
        index, offsets = torch.arange(47) ** 2 % 7, torch.tensor([0, 3, 3, 20, 46])
        weights = sample_weights if kind == "sum" else None
        return (
            F.embedding_bag(index, table, offsets, mode=kind, per_sample_weights=weights, padding_idx=2)
            + sample_weights[:3]
        )

    agree(with_gradients(bagged, (7, 3), (47,)), 1e-4, 1e-5)


MEMORY = """
import jtensor as torch
F = torch.nn.functional
{}
for result in results:
    result().sum().backward()
    torch.runtime.flush()
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
PAIRS_AND_WINDOWS = """
shapes = (700, 256), (1, 1, 40000), (1, 2, 6000, 8)
points, signal, heads = (torch.rand(shape, requires_grad=True) for shape in shapes)
results = (
    lambda: torch.cdist(points, points, 1), lambda: F.pdist(points), lambda: F.max_pool1d(signal, 2000, 1),
    lambda: F.avg_pool1d(signal, 4000, 1), lambda: F.scaled_dot_product_attention(heads, heads, heads),
)
"""
BAGS_AND_GROUPS = """
table, bags = torch.rand(1000, 128, requires_grad=True), torch.randint(1000, (1500, 500))
images = torch.rand(8, 32, 96, 96)
filters = [torch.rand(outputs, 1, size, size, requires_grad=True) for outputs, size in ((32, 7), (64, 5))]
results = (
    lambda: F.embedding_bag(bags, table), lambda: F.embedding_bag(bags, table, mode="max"),
    *(lambda each=each: F.conv2d(images, each, padding=3, groups=32) for each in filters),
)
"""


@pytest.mark.cpu_only
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("ops", [PAIRS_AND_WINDOWS, BAGS_AND_GROUPS], ids=["pairs and windows", "bags and groups"])
def test_memory_goes_by_inputs_and_results(ops):
    peak_kib = int(subprocess.check_output([sys.executable, "-c", MEMORY.format(ops)]))
    assert peak_kib < 600 * 1024  # JAX itself takes about 300 MiB, and any one of these computed whole over 400
