"""Clipping, packing, fusion and reparametrization."""

import copy
import math
import operator
import pickle

import pytest
from oracle import error_of, gradients, matches_pytorch

import jtensor


def trained_layer(torch):
    layer = torch.nn.Linear(3, 2)
    layer(torch.randn(4, 3)).square().sum().backward()
    return layer


@pytest.mark.parametrize(("limit", "order"), [(0.5, 2), (1e3, 2), (0.5, 1), (0.5, math.inf), (0.5, "inf")])
@matches_pytorch
def test_clip_grad_norm(torch, limit, order):
    layer = trained_layer(torch)
    return torch.nn.utils.clip_grad_norm_(layer.parameters(), limit, order), gradients(layer)


@matches_pytorch
def test_clipping_values_and_edge_cases(torch):
    utils, layer = torch.nn.utils, trained_layer(torch)
    utils.clip_grad_value_(layer.weight, 0.3)
    layer.bias.grad[0] = math.nan
    refusal = error_of(lambda: utils.clip_grad_norm_(layer.parameters(), 1, error_if_nonfinite=True))
    return gradients(layer), refusal, utils.clip_grad_norm_([], 1), utils.get_total_norm(layer.parameters())


@matches_pytorch
def test_parameter_vectors_and_skip_init(torch):
    utils, source = torch.nn.utils, torch.nn.Linear(3, 2)
    target = utils.skip_init(torch.nn.Linear, 3, 2)
    utils.vector_to_parameters(utils.parameters_to_vector(source.parameters()) * 2, target.parameters())
    return target.state_dict(), target.weight.requires_grad, torch.rand(1)


@matches_pytorch
def test_fusion(torch):
    nn, x = torch.nn, torch.randn(4, 3, 5)
    conv, linear, norm = nn.Conv1d(3, 3, 2, bias=False).eval(), nn.Linear(5, 3).eval(), nn.BatchNorm1d(3)
    norm(x * 3 + 1)
    fused = nn.utils.fuse_conv_bn_eval(conv, norm.eval()), nn.utils.fuse_linear_bn_eval(linear, norm)
    return [layer.state_dict() for layer in fused]


@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize("lengths", [[4, 2, 2, 1], [2, 4, 1, 2]])
@matches_pytorch
def test_packing_round_trip(torch, batch_first, lengths):
    rnn = torch.nn.utils.rnn
    sequences = [torch.randn(length, 2, requires_grad=True) for length in lengths]
    padded = rnn.pad_sequence(sequences, batch_first, 9.0)
    packed = rnn.pack_padded_sequence(padded, lengths, batch_first, enforce_sorted=lengths[0] == 4)
    restored = rnn.pad_packed_sequence(packed, batch_first, -1.0, total_length=5)
    restored[0].square().sum().backward()
    left = rnn.pad_sequence(sequences, batch_first, padding_side="left")
    return padded, left, packed.double(), restored, rnn.unpack_sequence(packed), [s.grad for s in sequences]


@matches_pytorch
def test_packing_refusals(torch):
    rnn, batch = torch.nn.utils.rnn, torch.ones(3, 2)
    errors = [error_of(lambda n=n: rnn.pack_padded_sequence(batch, n)) for n in ([1, 2], [1, 0], [1])]
    return errors, error_of(lambda: rnn.pad_packed_sequence(rnn.pack_padded_sequence(batch, [3, 1]), total_length=2))


def test_lengths_beyond_the_batch_are_refused():
    with pytest.raises(RuntimeError, match="at most 3"):
        jtensor.nn.utils.rnn.pack_padded_sequence(jtensor.ones(3, 2), [4, 1])


REPARAMETRIZATIONS = [
    (prefix + name, options)
    for prefix in ("", "parametrizations.")
    for name, options in [
        ("weight_norm", {}),
        ("weight_norm", {"dim": None}),
        ("weight_norm", {"dim": 1}),
        ("spectral_norm", {}),
        ("spectral_norm", {"n_power_iterations": 2, "dim": 1}),
    ]
] + [
    ("parametrizations.orthogonal", {"orthogonal_map": name, "use_trivialization": trivialize})
    for name in (None, "cayley")
    for trivialize in (True, False)
]


@pytest.mark.parametrize("sizes", [(2, 4), (4, 2), (3, 3)], ids=str)
@pytest.mark.parametrize(("name", "options"), REPARAMETRIZATIONS, ids=str)
@matches_pytorch
def test_reparametrized_layer(torch, name, options, sizes):
    utils = torch.nn.utils
    layer = operator.attrgetter(name)(utils)(torch.nn.Linear(*sizes).double(), **options)
    x = torch.randn(5, sizes[0]).double()
    (layer(x) * layer(x + 1).sin()).sum().backward()
    state = layer.state_dict()
    seen = repr(layer), copy.deepcopy(state), state._metadata, gradients(layer), layer.eval()(x)
    if "." in name:
        utils.parametrize.remove_parametrizations(layer, "weight")
    else:
        getattr(utils, f"remove_{name}")(layer)
    return seen, repr(layer), layer.state_dict(), layer.state_dict()._metadata, layer(x)


@matches_pytorch
def test_weight_norm_on_a_recurrent_layer_and_its_old_checkpoint(torch):
    nn = torch.nn
    old = nn.utils.weight_norm(nn.GRU(2, 2), "weight_hh_l0")
    new = nn.utils.parametrizations.weight_norm(nn.GRU(2, 2), "weight_hh_l0")
    new.load_state_dict(old.state_dict())
    x = torch.randn(3, 2)
    return old(x), new(x)


@matches_pytorch
def test_custom_parametrizations(torch):
    nn, parametrize, calls = torch.nn, torch.nn.utils.parametrize, []

    class Doubled(nn.Module):
        def forward(self, x):
            calls.append(1)
            return x * 2

        def right_inverse(self, x):
            return x / 2

    layer = nn.Linear(2, 2)
    weight = layer.weight
    for name in ("weight", "weight", "bias"):
        parametrize.register_parametrization(layer, name, Doubled())
    layer.weight = torch.eye(2)
    copied = copy.deepcopy(layer)
    shared = parametrize.transfer_parametrizations_and_params(copied, nn.Linear(2, 2))
    calls.clear()
    with parametrize.cached():
        reads = layer.weight, layer.weight, len(calls)
    refusals = (
        error_of(lambda: pickle.dumps(layer)),
        error_of(lambda: parametrize.register_parametrization(layer, "weight", nn.Flatten(0))),
        error_of(lambda: parametrize.register_parametrization(layer, "absent", Doubled())),
    )
    copies = copied.weight, shared.weight
    parametrize.remove_parametrizations(layer, "weight", leave_parametrized=False)
    return reads, refusals, copies, layer.weight is weight, layer.state_dict(), repr(layer)
