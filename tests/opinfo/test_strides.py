"""Results and gradients have PyTorch's strides, however the arguments are laid out."""

import numpy as np
import pytest
import torch
from expected_failures import OTHER_STRIDES
from oracle import in_mode
from recording import checks_of, telling
from running import Data, flat, gradients
from scoring import ENTRIES, samples_of, some
from strides import differences

import jtensor

pytestmark = pytest.mark.filterwarnings("ignore")


def breadth(sample):
    """The most dimensions that a tensor of the sample has to permute."""
    tensors = [each for each in flat([sample[0], list(sample[1].values())]) if isinstance(each, Data)]
    return max((sum(size > 1 for size in each.array.shape) for each in tensors), default=0)


@pytest.fixture(autouse=True)
def without_compiling():
    with in_mode("eager"):
        yield


@pytest.mark.parametrize("op", ENTRIES, ids=lambda op: op.full_name)
def test_entry(op):
    samples = telling(samples_of(op, next(checks_of(op, ()))[2]))
    broadest = max(map(breadth, samples), default=0)
    known = op.full_name in OTHER_STRIDES
    chosen = samples if known else some([each for each in samples if breadth(each) == broadest], 2, seed=0)
    found = [line for sample in chosen for line in differences(jtensor, op.name, sample)]
    assert bool(found) == known, found


def data(*shape, grad=False):
    return Data("torch.float32", np.random.default_rng(0).random(shape, np.float32), grad)


def indices(*shape):
    return Data("torch.int64", np.zeros(shape, np.int64), False)


IMAGES, VOLUMES, SEQUENCES = data(2, 4, 6, 6), data(2, 4, 6, 6, 6), data(2, 4, 6)
EVERY = slice(None)
COMMON = [
    *(("einsum", [[IMAGES, IMAGES], each]) for each in ("bhqk,bhkd->bqhd", "bhqd,bhkd->bhkq", "abij,abjk->kaib")),
    ("einsum", [[SEQUENCES, data(6, 5)], "bli,io->obl"]),
    ("einsum", [[SEQUENCES, data(6)], "bli,i->lbi"]),
    *(("matmul", [IMAGES, other]) for other in (IMAGES, data(6, 5), data(6))),
    *(("matmul", [first, SEQUENCES]) for first in (data(5, 4), data(4))),
    ("nn.functional.linear", [SEQUENCES, data(5, 6), data(5)]),
    *((f"nn.functional.{name}1d", [SEQUENCES, data(4, 4, 3)]) for name in ("conv", "conv_transpose")),
    *((f"nn.functional.{name}2d", [IMAGES, data(4, 4, 3, 3)]) for name in ("conv", "conv_transpose")),
    *((f"nn.functional.{name}3d", [VOLUMES, data(4, 4, 3, 3, 3)]) for name in ("conv", "conv_transpose")),
    ("nn.functional.conv2d", [IMAGES, data(5, 4, 1, 1)]),
    ("nn.functional.conv2d", [data(2, 1, 6, 6), data(5, 1, 3, 3)]),
    *(
        (f"nn.functional.{name}_pool{rank}d", [input, size])
        for name in ("max", "avg", "adaptive_max", "adaptive_avg")
        for rank, input in [(1, SEQUENCES), (2, SEQUENCES), (2, IMAGES), (3, IMAGES), (3, VOLUMES)]
        for size in (1, 2)
    ),
    *(
        ("nn.functional.pad", [input, (1, 1) * rank, mode])
        for mode in ("constant", "reflect", "replicate", "circular")
        for rank, input in [(1, SEQUENCES), (2, SEQUENCES), (2, IMAGES), (3, VOLUMES)]
    ),
    *(("nn.functional.batch_norm", [each, None, None, None, None, True]) for each in (data(5, 4), SEQUENCES, VOLUMES)),
    *((f"nn.functional.{name}", [IMAGES, (6,)]) for name in ("layer_norm", "rms_norm")),
    *((f"nn.functional.{name}", [IMAGES, 2]) for name in ("group_norm", "pixel_shuffle", "pixel_unshuffle")),
    *((f"nn.functional.{name}", [IMAGES]) for name in ("dropout", "dropout2d", "normalize", "instance_norm")),
    ("nn.functional.scaled_dot_product_attention", [IMAGES, IMAGES, IMAGES]),
    *((name, [[IMAGES, IMAGES], dim]) for name in ("cat", "stack") for dim in (0, 1, 2, -1)),
    *((name, [IMAGES, 1]) for name in ("softmax", "cumsum", "sum", "amax", "roll", "topk", "tril", "logsumexp")),
    *(("__getitem__", [IMAGES, at]) for at in (indices(3), (EVERY, indices(3, 2)), (indices(3), EVERY, indices(3)))),
]  # fmt: skip


@pytest.mark.parametrize(("name", "args"), COMMON, ids=[name for name, _ in COMMON])
def test_shapes_that_models_use(name, args):
    assert list(differences(jtensor, name, (args, {}))) == []


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("mul", [data(2, 4, 6, grad=True), data(4, 6, grad=True)]),
        ("matmul", [data(2, 4, 6, grad=True), data(6, 5, grad=True)]),
        ("nn.functional.conv2d", [data(2, 4, 6, 6, grad=True), data(4, 4, 3, 3, grad=True)]),
        ("sum", [data(2, 4, 6, grad=True)]),
    ],
)
def test_gradient_is_laid_out_as_its_leaf(name, args):
    assert list(differences(jtensor, name, (args, {}), gradients)) == []


def test_gradients_with_gaps_retained_or_on_the_tape():
    def gradient_strides(lib):
        gapped, dense = lib.ones(4, 6).t()[::2].requires_grad_(), lib.ones(4, 6).t().requires_grad_()
        doubled = gapped * 2
        doubled.retain_grad()
        doubled.sum().backward()
        (dense.contiguous() ** 2).sum().backward(create_graph=True)
        return gapped.grad.stride(), doubled.grad.stride(), dense.grad.stride()

    assert gradient_strides(jtensor) == gradient_strides(torch)


def test_seeded_dropout_after_a_convolution_keeps_the_same_elements():
    def kept(lib):
        lib.manual_seed(0)
        result = lib.nn.functional.conv1d(lib.ones(2, 5, 4).permute(0, 2, 1), lib.ones(4, 4, 1))
        return lib.nn.functional.dropout(result).tolist()

    assert kept(jtensor) == kept(torch)
