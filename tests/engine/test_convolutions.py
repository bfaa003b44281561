"""Each backend picks among several algorithms by a convolution's geometry. All must give PyTorch's values."""

import random

import jax
import numpy as np
import pytest
import torch as pytorch
from oracle import in_mode

import jtensor
from jtensor._engine.numpy import convolution
from jtensor._engine.xla.passes import convolutions


def geometry(seed):
    draw = random.Random(seed)
    rank, transposed = draw.choice([1, 2, 2]), draw.random() < 0.5
    window, stride, dilation, padding = (
        [draw.choice(choices) for _ in range(rank)] for choices in ([1, 2, 3, 4], [1, 2, 3], [1, 1, 2], [0, 1, 2])
    )
    options = {"stride": stride, "dilation": dilation, "padding": padding}
    reach = [(size - 1) * gap + 1 for size, gap in zip(window, dilation)]
    if transposed:
        options["output_padding"] = [draw.randrange(each) for each in stride]
        least = [-((span - 1 - 2 * pad) // step) + 1 for span, pad, step in zip(reach, padding, stride)]
    else:
        least = [span - 2 * pad for span, pad in zip(reach, padding)]
    plane = [max(each, 1) + draw.choice([0, 1, 6]) for each in least]
    inputs, outputs = draw.choice([1, 3, 12]), draw.choice([1, 3, 12])
    channels = (inputs, outputs) if transposed else (outputs, inputs)
    return f"conv{'_transpose' * transposed}{rank}d", (3, inputs, *plane), (*channels, *window), options


def assert_agrees(tier, name, *shapes, **options):
    def results(torch):
        torch.manual_seed(0)
        operands = [torch.randn(shape, dtype=torch.double).requires_grad_() for shape in shapes]
        result = getattr(torch, name)(*operands, **options)
        return [each.detach().numpy() for each in (result, *torch.autograd.grad(result.sin().sum(), operands))]

    with in_mode(tier):
        found = results(jtensor)
    for ours, theirs in zip(found, results(pytorch), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9, strict=True)


@pytest.mark.parametrize(
    ("tier", "seed"), [("eager", seed) for seed in range(60)] + [("compile", s) for s in range(20)]
)
def test_values_and_gradients(tier, seed):
    name, *shapes, options = geometry(seed)
    assert_agrees(tier, name, *shapes, **options)


LOPSIDED = {
    "text": ("conv2d", (2, 1, 12, 40), (6, 1, 3, 40), {}),
    "text, padded": ("conv2d", (2, 2, 7, 36), (5, 2, 4, 36), {"padding": (3, 0)}),
    "electrodes": ("conv2d", (2, 4, 12, 9), (8, 1, 12, 1), {"groups": 4}),
    "electrodes in pairs": ("conv2d", (2, 4, 12, 9), (6, 2, 12, 1), {"groups": 2}),
    "overlap-add": ("conv_transpose1d", (2, 20, 5), (20, 1, 32), {"stride": 8}),
    "upsampling": ("conv_transpose2d", (2, 5, 3, 2), (5, 5, 8, 8), {"stride": 4, "padding": 2}),
    "long filter": ("conv1d", (2, 1, 90), (1, 1, 64), {"padding": 63}),
    "few outputs": ("conv2d", (2, 16, 9, 9), (2, 16, 3, 3), {"padding": 1}),
    "window beyond the map": ("conv2d", (2, 6, 4, 4), (7, 6, 7, 7), {"padding": 3}),
    "the same, strided": ("conv2d", (2, 6, 3, 4), (7, 6, 7, 7), {"padding": 3, "stride": 2}),
    "valid on a small map": ("conv2d", (2, 9, 4, 4), (9, 9, 3, 3), {}),
    "causal": ("conv1d", (2, 20, 12), (20, 20, 3), {"padding": 32, "dilation": 16}),
    "volume": ("conv3d", (2, 3, 3, 5, 12), (4, 3, 3, 2, 12), {}),
}


@pytest.mark.parametrize("tier", ["eager", "compile"])
@pytest.mark.parametrize("case", LOPSIDED)
def test_windows_about_as_large_as_their_inputs(tier, case):
    name, *shapes, options = LOPSIDED[case]
    assert_agrees(tier, name, *shapes, **options)


DEPTHWISE = {
    "blur": ((2, 3, 14, 13), (11, 11), {"padding": 5}),
    "large, strided and dilated": ((2, 3, 30, 12), (9, 6), {"stride": (2, 3), "dilation": (2, 1), "padding": (1, 2)}),
    "dilated along rows": ((2, 2, 9, 12), (3, 3), {"dilation": (1, 2), "stride": (2, 1)}),
    "many channels": ((1, 130, 5, 5), (3, 3), {"padding": 1}),
    "long": ((2, 3, 70), (52,), {"padding": 3}),
    "longer than a block": ((1, 2, 2**17), (3,), {}),
    "volume": ((1, 2, 6, 6, 7), (4, 4, 4), {"padding": 1}),
}


@pytest.mark.parametrize("tier", ["eager", "compile"])
@pytest.mark.parametrize("case", DEPTHWISE)
def test_depthwise(tier, case):
    shape, window, options = DEPTHWISE[case]
    assert_agrees(tier, f"conv{len(window)}d", shape, (shape[1], 1, *window), groups=shape[1], **options)


@in_mode("eager")
def test_numpy_loops_over_whole_rows_of_few_channels(monkeypatch):
    lengths, einsum = [], np.einsum
    monkeypatch.setattr(np, "einsum", lambda x, *rest, **out: lengths.append(x.shape[-1]) or einsum(x, *rest, **out))
    x, weight = jtensor.ones(1, 3, 40, 40, requires_grad=True), jtensor.ones(3, 1, 5, 5, requires_grad=True)
    jtensor.conv2d(x, weight, padding=2, groups=3).sum().backward()
    assert x.grad.sum() == weight.grad.sum() and lengths == [40 * 3] * 3


@in_mode("eager")
@pytest.mark.parametrize("case", ["text", "electrodes", "overlap-add", "upsampling"])
def test_numpy_multiplies_few_zeros_around_a_short_input(monkeypatch, case):
    products, matmul = [], convolution.large_matmul
    monkeypatch.setattr(convolution, "large_matmul", lambda a, b: products.append(a.size * b.shape[-1]) or matmul(a, b))
    name, *shapes, options = LOPSIDED[case]
    x, weight = (jtensor.ones(shape, requires_grad=True) for shape in shapes)
    result = getattr(jtensor, name)(x, weight, **options)
    assert all(grad.sum() > 0 for grad in jtensor.autograd.grad(result.sum(), (x, weight)))
    needed = (x if "transpose" in name else result).numel() * weight[0].numel()
    assert needed <= sum(products) <= 4 * needed


def test_xla_slides_no_window_over_mostly_padding():
    x, weight = np.ones((8, 100, 48, 1), np.float32), np.ones((1, 100, 3, 300), np.float32)
    pads = [(2, 2), (299, 299)]
    (conv,) = jax.make_jaxpr(lambda: jax.lax.conv_with_general_padding(x, weight, (1, 1), pads, None, None))().eqns
    rewritten = jax.make_jaxpr(lambda *operands: convolutions.rewritten(*operands, **conv.params))(x, weight)
    (left,) = [each for each in rewritten.eqns if each.primitive is conv.primitive]
    assert left.params["padding"] == ((2, 2), (0, 0)) and left.invars[1].aval.shape[:2] == (3, 1)


@in_mode("eager")
def test_a_transposed_convolution_multiplies_no_inserted_zero(monkeypatch):
    products, matmul = [], convolution.large_matmul
    monkeypatch.setattr(convolution, "large_matmul", lambda a, b: products.append(a.size * b.shape[-1]) or matmul(a, b))
    x, weight = jtensor.ones(2, 8, 16, 16, requires_grad=True), jtensor.ones(8, 8, 4, 4, requires_grad=True)
    jtensor.conv_transpose2d(x, weight, stride=2, padding=1).sum().backward()
    assert x.grad.sum() > 0 and weight.grad.sum() > 0 and sum(products) == 3 * 2 * 16 * 16 * weight.numel()


@pytest.mark.parametrize(("side", "is_matmul"), [(2, True), (7, False)])
def test_xla_takes_a_tiny_map_as_one_matmul(side, is_matmul):
    x, weight = np.ones((16, 64, side, side), np.float32), np.ones((64, 64, 3, 3), np.float32)
    (conv,) = jax.make_jaxpr(lambda: jax.lax.conv(x, weight, (1, 1), "SAME"))().eqns
    rewritten = str(jax.make_jaxpr(lambda *operands: convolutions.rewritten(*operands, **conv.params))(x, weight))
    assert rewritten.count("dot_general") == is_matmul and "conv_general" not in rewritten


def test_large_weights_on_tiny_maps_do_not_hurry_a_program():
    layer, x = jtensor.nn.Conv2d(512, 512, 3, padding=1, bias=False), jtensor.ones(2, 512, 1, 1)
    before = jtensor.runtime.stats()["compilations"]
    with jtensor.no_grad():
        assert len({layer(x).sum().item() for _ in range(30)}) == 1
    assert jtensor.runtime.stats()["compilations"] == before
