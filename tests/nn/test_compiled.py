"""`compile` wraps a module as PyTorch does, and the wrapper stands for the plain module wherever it can."""

import copy
import io
import pickle

import pytest
import torch
from oracle import assert_same, matches_pytorch, plain

import jtensor
from jtensor import nn


def network(library, outer=False, inner=False):
    def wrapped(module, wanted):
        return library.compile(module, backend="eager") if wanted else module

    layers = library.nn
    return wrapped(layers.Sequential(wrapped(layers.Linear(2, 2), inner), layers.BatchNorm1d(2)), outer)


@matches_pytorch
def test_the_wrapper_is_pytorchs(torch):
    model = network(torch, outer=True, inner=True)
    model.note = 3
    model.eval()
    names = [name for name, _ in model.named_modules()]
    state = model._orig_mod.note, model._orig_mod.training, model.training, model._orig_mod[0].in_features
    return repr(model), names, state, len(model), model.state_dict(), dict(model.state_dict()._metadata)


def test_it_forwards_the_protocols_of_containers():
    layers = nn.Sequential(nn.Linear(1, 1), nn.ReLU())
    model = jtensor.compile(mode="default")(layers)
    model[1] = nn.Tanh()
    assert list(model) == list(layers) and model[0] is layers[0] and type(layers[1]) is nn.Tanh
    assert layers[0] in model and "append" in dir(model) and jtensor.compile(layers[0])
    assert jtensor.compile(model) is model
    assert jtensor.compile(layers, disable=True) is jtensor.compiler.disable(layers) is layers
    with pytest.raises(AttributeError, match="absent"):
        _ = model.absent


FORMS = [(False, False), (True, False), (False, True), (True, True)]


@pytest.mark.parametrize("saved", FORMS)
@pytest.mark.parametrize("loaded", FORMS)
def test_keys_load_with_or_without_the_prefix(saved, loaded):
    source, target = network(jtensor, *saved), network(jtensor, *loaded)
    source(jtensor.randn(4, 2))
    state = source.state_dict()
    assert target.load_state_dict(state) == ([], [])
    assert_same(plain(list(state.values())), plain(list(target.state_dict().values())))
    first = next(iter(state))
    state[f"{first}_typo"] = state.pop(first)
    assert target.load_state_dict(state, strict=False) == ([next(iter(target.state_dict()))], [f"{first}_typo"])


def test_a_key_in_both_spellings_is_refused():
    layer = nn.Linear(1, 1, bias=False)
    for model in (layer, jtensor.compile(layer)):
        with pytest.raises(RuntimeError, match="Unexpected key"):
            model.load_state_dict({"weight": layer.weight, "_orig_mod.weight": layer.weight})


@pytest.mark.parametrize("prefix", ["", "_orig_mod."])
def test_functional_call_takes_either_spelling(prefix):
    model, given = jtensor.compile(nn.Linear(1, 1, bias=False)), {f"{prefix}weight": jtensor.full((1, 1), 3.0)}
    assert jtensor.func.functional_call(model, given, jtensor.ones(1), strict=True).item() == 3


def doubled(module, args, output):
    return output * 2


@pytest.mark.parametrize("hooked", [False, True])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copies(duplicate, hooked):
    model, x = network(jtensor, True, True), jtensor.randn(3, 2)
    if hooked:
        model.register_forward_hook(doubled)
    copied = duplicate(model.eval())
    assert copied[0].weight is not model[0].weight and "training" not in vars(copied)
    assert_same(plain([model(x), model.state_dict()]), plain([copied(x), copied.state_dict()]))


def test_a_whole_compiled_model_opens_in_pytorch():
    model, file = network(jtensor, outer=True), io.BytesIO()
    jtensor.save(model, file)
    for library in (torch, jtensor):
        found = library.load(io.BytesIO(file.getvalue()), weights_only=False)
        assert_same(plain(model.state_dict()), plain(found.state_dict()))
