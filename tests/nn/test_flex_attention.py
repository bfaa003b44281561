"""`flex_attention` with its block masks, and `associative_scan`."""

import importlib

import pytest
import torch as pytorch
from oracle import agree, error_of, matches_pytorch

import jtensor

pytestmark = pytest.mark.any_device


def flex_of(torch):
    return importlib.import_module(f"{torch.__name__}.nn.attention.flex_attention")


def causal(b, h, q, kv):
    return q >= kv


@pytest.mark.parametrize("block", [2**21, 16])
@matches_pytorch
def test_scores_masks_and_grouped_heads(torch, block, monkeypatch):
    monkeypatch.setattr(flex_of(jtensor), "block_size", lambda device: block)
    flex, q, k, v = flex_of(torch), torch.randn(2, 4, 7, 8), torch.randn(2, 2, 9, 8), torch.randn(2, 2, 9, 3)
    slopes, document = torch.rand(4), torch.randint(3, (2, 9))
    seen = flex.and_masks(causal, flex.or_masks(lambda b, h, q, kv: document[b, q] == document[b, kv]))
    mask = flex.create_block_mask(flex.and_masks(seen, lambda b, h, q, kv: q != 3), 2, None, 7, 9, q.device, 4)

    def score_mod(score, b, h, q, kv):
        return 5 * torch.tanh(score / 5) + slopes[h] * (kv - q)

    found = flex.flex_attention(q, k, v, score_mod, mask, 0.3, enable_gqa=True)
    return (
        found,
        error_of(lambda: flex.flex_attention(q, k, v)),
        error_of(lambda: flex.flex_attention(q, q, q, None, mask)),
    )


def test_gradients_and_aux():
    """PyTorch has no backward for it on the CPU, so there the formula is written out."""

    def program(torch):
        q, k, v, bias = (torch.randn(shape, requires_grad=True) for shape in [(1, 2, 5, 4)] * 3 + [(2, 5)])
        if torch is pytorch:
            scores = (q @ k.mT / 2 + bias[:, None]).masked_fill(torch.ones(5, 5).triu(1).bool(), -torch.inf)
            out, lse, top = scores.softmax(-1) @ v, scores.logsumexp(-1), scores.amax(-1)
        else:
            flex = flex_of(torch)
            mask, aux = flex.create_block_mask(causal, None, None, 5, 5, q.device), flex.AuxRequest(True, True)
            out, (lse, top) = flex.flex_attention(q, k, v, lambda s, b, h, i, j: s + bias[h, j], mask, return_aux=aux)
        return out, lse, top, torch.autograd.grad(out.square().sum() + lse.sum(), (q, k, v, bias))

    agree(program, atol=1e-5)


def test_bad_index_in_a_mask_raises():
    x, short = jtensor.ones(1, 1, 4, 2), jtensor.ones(3)
    with pytest.raises(IndexError):
        flex_of(jtensor).flex_attention(x, x, x, lambda s, b, h, i, j: s + short[j]).tolist()


def test_blocks_that_are_not_listed_are_hidden():
    flex, x = flex_of(jtensor), jtensor.randn(1, 1, 4, 2)
    tables = jtensor.ones(1, 1, 2, dtype=jtensor.int32), jtensor.tensor([[[[0, 0], [1, 0]]]], dtype=jtensor.int32)
    found = flex.flex_attention(x, x, x, block_mask=flex.BlockMask.from_kv_blocks(*tables, BLOCK_SIZE=2))
    halves = x.view(2, 2, 2)
    jtensor.testing.assert_close(found.view(2, 2, 2), jtensor.nn.functional.scaled_dot_product_attention(*[halves] * 3))


@matches_pytorch
def test_block_mask_tables(torch):
    flex = flex_of(torch)
    mask = flex.create_block_mask(lambda b, h, q, kv: q + 4 * h >= kv, None, 2, 10, 9, "cpu", (4, 2))
    part = mask[:, 1, 1:]
    return (
        mask.as_tuple()[2:10], mask.to_dense(), mask.sparsity(), str(mask), repr(mask), part.to_dense(), part.shape,
        flex.create_mask(causal, 1, None, 2, 3, "cpu"),
    )  # fmt: skip


@pytest.mark.parametrize("reverse", [False, True])
def test_associative_scan(reverse):
    def combine(first, second):
        return first[0] @ second[0], first[1] * 0.5 + second[1] * 0.5 + (first[1] - second[1]).abs() * 0.5

    def program(torch):
        xs = torch.rand(2, 7, 2, requires_grad=True), torch.randn(3, 7, requires_grad=True)
        if torch is pytorch:  # its own scan compiles, which takes many seconds
            items = list(zip(*(each.unbind(1) for each in xs)))[:: -1 if reverse else 1]
            for index in range(1, 7):
                items[index] = combine(items[index - 1], items[index])
            found = [torch.stack(each[:: -1 if reverse else 1], 1) for each in zip(*items)]
        else:
            found = importlib.import_module("jtensor._higher_order_ops").associative_scan(
                combine, xs, 1, reverse, "generic"
            )
        return found, torch.autograd.grad(found[0].sum() + found[1].sum(), xs)

    agree(program)
