"""What PyTorch's operator database leaves out of `nn.functional`: names, layouts, randomness and rare sizes."""

import inspect

import pytest
import torch as pytorch
from oracle import agree, error_of, gradients, matches_pytorch

import jtensor

# Each takes the library, its `nn.functional` and a batch of images of shape (2, 4, 6, 6).
CALLS = {
    "relu": lambda torch, F, x: F.relu(x),
    "gelu": lambda torch, F, x: F.gelu(x),
    "silu": lambda torch, F, x: F.silu(x),
    "prelu": lambda torch, F, x: F.prelu(x, torch.rand(4)),
    "softmax": lambda torch, F, x: F.softmax(x, 1),
    "log_softmax": lambda torch, F, x: F.log_softmax(x, -1),
    "gumbel_softmax": lambda torch, F, x: F.gumbel_softmax(x.flatten(1), 0.5, hard=True),
    "linear": lambda torch, F, x: F.linear(x.flatten(2), torch.rand(3, 36), torch.rand(3)),
    "linear_2d": lambda torch, F, x: F.linear(x.flatten(1), torch.rand(3, 144), torch.rand(3)),
    "conv2d": lambda torch, F, x: F.conv2d(x, torch.rand(2, 2, 3, 3), torch.rand(2), groups=2),
    "conv_transpose2d": lambda torch, F, x: F.conv_transpose2d(x, torch.rand(4, 2, 3, 3), stride=2),
    "max_pool2d": lambda torch, F, x: F.max_pool2d(x.round() + (x - x.detach()), 3, 2, 1),
    "avg_pool2d": lambda torch, F, x: F.avg_pool2d(x, 2),
    "adaptive_avg_pool2d": lambda torch, F, x: F.adaptive_avg_pool2d(x, (4, None)),
    "global_pool": lambda torch, F, x: F.adaptive_avg_pool2d(x, 1).flatten(),
    "long_max_pool": lambda torch, F, x: F.max_pool1d(x.flatten(2), 11, 3, 2, ceil_mode=True),
    "long_avg_pool": lambda torch, F, x: F.avg_pool1d(x.flatten(2), 11, 3, 2, True, False),
    "fractional_max_pool2d": lambda torch, F, x: F.fractional_max_pool2d(x.contiguous(), 2, 4),
    "layer_norm": lambda torch, F, x: F.layer_norm(x, (6,), torch.rand(6)),
    "batch_norm": lambda torch, F, x: F.batch_norm(x, None, None, torch.rand(4), training=True),
    "group_norm": lambda torch, F, x: F.group_norm(x, 2),
    "dropout": lambda torch, F, x: F.dropout(x, 0.3),
    "dropout_in_place": lambda torch, F, x: F.dropout(x * 2, 0.3, inplace=True),
    "dropout2d": lambda torch, F, x: F.dropout2d(x),
    "attention": lambda torch, F, x: F.scaled_dot_product_attention(*[x.contiguous().transpose(1, 2)] * 3),
    "attention_dropout": lambda torch, F, x: F.scaled_dot_product_attention(x, x, x, None, 0.4, True),
    "pad": lambda torch, F, x: F.pad(x, (1, -1, 2, 0), value=2),
    "reflect": lambda torch, F, x: F.pad(x, (1, 2, 2, 0), "reflect"),
    "nearest": lambda torch, F, x: F.interpolate(x, scale_factor=2),
    "bilinear": lambda torch, F, x: F.interpolate(x, 9, mode="bilinear"),
    "pixel_shuffle": lambda torch, F, x: F.pixel_shuffle(x, 2),
    "cross_entropy": lambda torch, F, x: F.cross_entropy(x.flatten(1), torch.tensor([1, 7])),
    "smoothed": lambda torch, F, x: F.cross_entropy(x, torch.randint(4, (2, 6, 6)), label_smoothing=0.1),
    "mse_loss": lambda torch, F, x: F.mse_loss(x, torch.rand(x.shape)),
    "l1_loss": lambda torch, F, x: F.l1_loss(x, torch.rand(x.shape)),
    "with_logits": lambda torch, F, x: F.binary_cross_entropy_with_logits(x, torch.rand(x.shape)),
}


@pytest.mark.parametrize("layout", ["contiguous_format", "channels_last"])
@pytest.mark.parametrize("name", CALLS)
def test_results_keep_pytorchs_layout_name_and_random_draws(name, layout):
    def program(torch):
        x = torch.randn(2, 4, 6, 6).contiguous(memory_format=getattr(torch, layout)).requires_grad_()
        y = CALLS[name](torch, torch.nn.functional, x)
        y.backward(torch.rand(y.shape))
        return y, y.stride(), type(y.grad_fn).__name__, x.grad

    agree(program, atol=1e-5)


@pytest.mark.parametrize("name", CALLS)
@matches_pytorch
def test_dtype_under_autocast(torch, name):
    x = torch.randn(2, 4, 6, 6)
    with torch.autocast("cpu"):
        return [str(CALLS[name](torch, torch.nn.functional, each).dtype) for each in (x, x.bfloat16())]


@pytest.mark.parametrize("name", ["gelu", "softmax", "layer_norm", "batch_norm", "conv2d", "cross_entropy"])
def test_second_derivatives(name):
    def program(torch):
        x = torch.randn(2, 4, 6, 6, requires_grad=True)
        y = CALLS[name](torch, torch.nn.functional, x)
        (derivative,) = torch.autograd.grad((y.square() * torch.rand(y.shape)).sum(), x, create_graph=True)
        return torch.autograd.grad((derivative * torch.rand(x.shape)).sum(), x)

    agree(program, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("size", [{"size": (90, 70)}, {"size": (7, 10)}, {"scale_factor": (1.02, 2.01)}], ids=str)
@pytest.mark.parametrize(
    "mode", ["nearest", "nearest-exact", "bilinear", "bicubic", "bilinear+", "bicubic+", "lanczos+"]
)
def test_resizing_floats_and_bytes(mode, size):
    def program(torch):
        image, options = torch.randint(256, (1, 3, 41, 33)), {"mode": mode.rstrip("+"), "antialias": "+" in mode}
        return [torch.nn.functional.interpolate(each, **size, **options) for each in (image.double(), image.byte())]

    agree(program)


@pytest.mark.parametrize("zero_infinity", [False, True])
@matches_pytorch
def test_ctc_with_joined_empty_and_impossible_targets(torch, zero_infinity):
    log_p = torch.randn(5, 4, 3).double().log_softmax(2).requires_grad_()
    targets, frames, lengths = torch.tensor([1, 1, 2, 2, 2, 2, 1]), (5, 3, 4, 2), (3, 3, 0, 1)
    losses = torch.nn.functional.ctc_loss(log_p, targets, frames, lengths, 0, "none", zero_infinity)
    losses.sum().backward()
    return losses, log_p.grad


@matches_pytorch
def test_max_pool_of_nan_and_minus_infinity(torch):
    x = torch.tensor([[1, torch.nan, torch.nan, 2, -torch.inf, -torch.inf, -torch.inf]], requires_grad=True)
    pool = torch.nn.functional.max_pool1d
    pool(x, 3, 2, 1).sum().backward()
    return pool(x, 3, 2, 1), pool(x, 3, 2, 1, return_indices=True), x.grad


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
@matches_pytorch
def test_dropout_between_recurrent_layers(torch, kind):
    layer = getattr(torch.nn, kind)(2, 3, 2, dropout=0.4, batch_first=True)
    output, final = layer(torch.randn(2, 5, 2))
    output.sum().backward()
    return output, output.stride(), final, gradients(layer)


@matches_pytorch
def test_top_level_aten_signatures(torch):
    x, scale, signs = torch.randn(2, 3, 4), torch.rand(3), torch.randn(2, 3, 4).sign()
    statistics = torch.zeros(3), torch.ones(3)
    return (
        torch.batch_norm(x, scale, None, *statistics, True, 0.2, 1e-3, False),
        torch.instance_norm(x, scale, None, *statistics, True, 0.2, 1e-3, False),
        statistics,
        torch.layer_norm(x, [4]),
        torch.embedding(x[0], torch.tensor([2, 0])),
        torch.dropout(x, 0.5, True),
        torch.feature_alpha_dropout_(x.clone(), 0.5, True),
        torch.adaptive_max_pool1d(x, 3),
        torch.kl_div(x, x.exp() / 2),
        torch.margin_ranking_loss(x, -x, signs, 0.5, 2),
        torch.conv_tbc(x, torch.rand(2, 4, 3), scale, 1),
        torch.convolution(x, torch.rand(3, 1, 2), None, [2], [0], [1], True, [1], 1),
        torch.relu_(x.clone()),
    )


@matches_pytorch
def test_bad_arguments(torch):
    F, x, index = torch.nn.functional, torch.ones(2, 3, 4), torch.tensor([0, 1])
    actions = [
        lambda: F.linear(x, torch.ones(2, 3)),
        lambda: F.linear(x.double(), torch.ones(2, 4)),
        lambda: F.conv1d(x, torch.ones(1, 2, 1)),
        lambda: F.softmax(index, 0),
        lambda: F.layer_norm(x, (3,)),
        lambda: F.layer_norm(x.double(), (4,), torch.ones(4)),
        lambda: F.batch_norm(x, torch.ones(2), torch.ones(2)),
        lambda: F.cross_entropy(x[0], index),
        lambda: F.cross_entropy(x[:, 0], index.float()),
        lambda: F.cross_entropy(x[:, 0], index.int()),
        lambda: F.cross_entropy(x[:, 0], index[:, None]),
        lambda: F.cross_entropy(x[:, 0], index - 1),
        lambda: F.mse_loss(x, x, reduction="median"),
        lambda: F.binary_cross_entropy(x, x[0]),
        lambda: F.embedding(index.float(), x[0]),
        lambda: F.embedding(index - 1, x[0]),
        lambda: F.embedding_bag(index + 2, x[0], index),
        lambda: F.max_unpool1d(x, torch.full(x.shape, 99), 2),
        lambda: F.pad(x, (4, 0), "reflect"),
        lambda: F.interpolate(x, 3, mode="bilinear"),
        lambda: F.dropout(x, 1.5),
        lambda: F.scaled_dot_product_attention(x, x, x, torch.ones(5, 5)),
    ]
    return [error_of(action) for action in actions]


def test_signatures_match():
    def arguments(function):
        return [(each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()]

    for name in jtensor.nn.functional.__all__:
        theirs = getattr(pytorch.nn.functional, name)
        if inspect.isfunction(theirs) and "args" not in inspect.signature(theirs).parameters:
            assert arguments(getattr(jtensor.nn.functional, name)) == arguments(theirs), name
