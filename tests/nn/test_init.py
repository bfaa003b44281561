"""The same seed gives PyTorch's starting values."""

import pytest
from oracle import error_of, matches_pytorch

FILLS = [
    ("uniform_", (3, 4), (-1, 2)),
    ("normal_", (3, 4), (1, 2)),
    ("trunc_normal_", (200,), ()),
    ("trunc_normal_", (200,), (0.0, 1.0, 0.4, 3.0)),
    ("trunc_normal_", (200,), (0.5, 2.0, 3.0, 9.0)),
    ("trunc_normal_", (200,), (0.0, 1.0, -0.2, 0.3)),
    ("constant_", (2,), (3,)),
    ("ones_", (2,), ()),
    ("zeros_", (2,), ()),
    ("eye_", (2, 3), ()),
    ("dirac_", (6, 2, 3, 2), (2,)),
    ("xavier_uniform_", (3, 4, 2), (2.0,)),
    ("xavier_normal_", (3, 4), ()),
    ("kaiming_uniform_", (3, 4, 2), (0.2,)),
    ("kaiming_normal_", (3, 4), (0, "fan_out", "relu")),
    ("orthogonal_", (2, 3, 2), (2.0,)),
    ("orthogonal_", (5, 3), ()),
    ("sparse_", (5, 3), (0.3, 1.0)),
    ("xavier_uniform", (3, 4), ()),
]


@pytest.mark.parametrize(("name", "shape", "args"), FILLS, ids=[fill[0] for fill in FILLS])
@matches_pytorch
def test_fill(torch, name, shape, args):
    parameter = torch.nn.Parameter(torch.full(shape, 7.0))
    returned = getattr(torch.nn.init, name)(parameter, *args)
    return parameter, returned is parameter, parameter.is_leaf, torch.rand(1)


@matches_pytorch
def test_own_generator_leaves_the_default_one_alone(torch):
    generator = torch.Generator().manual_seed(3)
    fills = torch.nn.init.kaiming_normal_, torch.nn.init.trunc_normal_, torch.nn.init.orthogonal_
    return [fill(torch.empty(3, 3), generator=generator) for fill in fills], torch.rand(1)


@matches_pytorch
def test_gains_and_refusals(torch):
    init = torch.nn.init
    gains = [init.calculate_gain(name) for name in ("conv2d", "tanh", "relu", "leaky_relu", "selu")]
    refusals = [
        lambda: init.calculate_gain("gelu"),
        lambda: init.xavier_normal_(torch.empty(3)),
        lambda: init.kaiming_normal_(torch.empty(3, 3), mode="fan"),
        lambda: init.dirac_(torch.empty(3, 3, 3), groups=2),
        lambda: init.eye_(torch.empty(3)),
    ]
    return gains, [error_of(action) for action in refusals]
