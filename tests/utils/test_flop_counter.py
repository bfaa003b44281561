"""`FlopCounterMode` against PyTorch's counts."""

import importlib

import pytest
from oracle import matches_pytorch


def counter_of(torch, **options):
    return importlib.import_module(f"{torch.__name__}.utils.flop_counter").FlopCounterMode(display=False, **options)


def by_name(counts):
    return dict(sorted((str(operator), count) for operator, count in counts.items()))


@matches_pytorch
def test_counts_by_module(torch):
    nn = torch.nn
    net = nn.Sequential(
        nn.Conv1d(2, 4, 3), nn.Sequential(nn.ConvTranspose1d(4, 6, 2, 2), nn.ReLU(), nn.Linear(12, 3, bias=False))
    )
    with counter_of(torch) as counter:
        net(torch.ones(5, 2, 8)).sum().backward()
    counts = counter.get_flop_counts()
    return counter.get_total_flops(), {module: by_name(counts[module]) for module in sorted(counts)}


CALLS = {
    "matmul": lambda torch, x: (x @ x.mT).sum() + (x @ x[0].T).sum() + (x @ x[0, 0]).sum(),
    "added": lambda torch, x: torch.baddbmm(x[0, 0, 0], x, x.mT.detach()).sum() + x[0].mm(x[1].T).sum(),
    "einsum": lambda torch, x: torch.einsum("bij,bkj->bik", x, x).sum() + torch.tensordot(x, x, ([2], [2])).sum(),
    "attention": lambda torch, x: torch.nn.functional.scaled_dot_product_attention(x, x, x).sum(),
    "heads": lambda torch, x: torch.nn.MultiheadAttention(4, 2)(x, x, x)[0].sum(),
    "encoder": lambda torch, x: torch.nn.TransformerEncoderLayer(4, 2, 8, 0)(x).sum(),
    "cell": lambda torch, x: torch.nn.GRUCell(4, 5)(x[0]).sum(),
}


@pytest.mark.parametrize("name", CALLS)
@matches_pytorch
def test_totals(torch, name):
    with counter_of(torch) as counter:
        loss = CALLS[name](torch, torch.ones(2, 3, 4, requires_grad=True))
        forward = counter.get_total_flops()
        loss.backward()
    return forward, counter.get_total_flops()


@matches_pytorch
def test_formula_for_a_custom_op(torch):
    op = torch.library.custom_op("tests::counted", lambda x: x + 1, mutates_args=(), schema="(Tensor x) -> Tensor")
    with counter_of(torch, custom_mapping={torch.ops.tests.counted: lambda x, out_shape: 7 * x[0]}) as counter:
        op(torch.ones(3))
    return counter.get_total_flops()


def test_table(capsys):
    import jtensor
    from jtensor.utils.flop_counter import FlopCounterMode

    with FlopCounterMode():
        jtensor.nn.Linear(40, 30)(jtensor.ones(20, 40))
    assert capsys.readouterr().out.splitlines()[1].split() == ["Global", "48.000K", "100.00%"]
