"""Pruning, and the stateless call."""

import importlib
import pickle

import pytest
from oracle import error_of, gradients, matches_pytorch


def prune_of(lib):
    return importlib.import_module(f"{lib.__name__}.nn.utils.prune")


METHODS = {
    "identity": (),
    "random_unstructured": (0.3,),
    "l1_unstructured": (5,),
    "random_structured": (1, 1),
    "ln_structured": (0.4, 2, 0),
}


@pytest.mark.parametrize("second", METHODS)
@pytest.mark.parametrize("first", METHODS)
@matches_pytorch
def test_methods_compose(lib, first, second):
    prune, layer = prune_of(lib), lib.nn.Linear(4, 5)
    parameter = layer.weight
    for name in first, second:
        getattr(prune, name)(layer, "weight", *METHODS[name])
    layer(lib.ones(4)).square().sum().backward()
    (hook,) = layer._forward_pre_hooks.values()
    seen = [{name: each.clone() for name, each in layer.state_dict().items()}, gradients(layer), len(hook)]
    seen += [prune.is_pruned(layer), pickle.loads(pickle.dumps(layer))(lib.ones(4))]
    prune.remove(layer, "weight")
    return seen, dict(layer.state_dict()), layer.weight is parameter, prune.is_pruned(layer)


@matches_pytorch
def test_global_and_custom_pruning(lib):
    prune, model = prune_of(lib), lib.nn.Sequential(lib.nn.Linear(3, 4), lib.nn.Linear(4, 2))

    class EveryOther(prune.BasePruningMethod):
        PRUNING_TYPE = "unstructured"

        def compute_mask(self, t, default_mask):
            return default_mask * (lib.arange(t.numel()) % 2).view(t.shape)

    EveryOther.apply(model[0], "weight")
    prune.custom_from_mask(model[1], "bias", lib.tensor([True, False]))
    pairs = [(model[0], "weight"), (model[1], "weight")]
    prune.global_unstructured(pairs, prune.L1Unstructured, {pairs[1]: lib.rand(2, 4)}, amount=0.5)
    return dict(model.state_dict()), prune.L1Unstructured(0.5).prune(lib.randn(6))


@matches_pytorch
def test_bad_arguments_leave_the_module_alone(lib):
    prune, layer = prune_of(lib), lib.nn.Linear(2, 2)
    errors = [error_of(lambda a=amount: prune.l1_unstructured(layer, "weight", a)) for amount in (-1, 1.5, 9, "1")]
    errors.append(error_of(lambda: prune.ln_structured(layer, "bias", 1, 2, 0)))
    errors.append(error_of(lambda: prune.random_structured(layer, "weight", 1, 2)))
    return errors, error_of(lambda: prune.remove(layer, "weight")), sorted(layer.state_dict())


@matches_pytorch
def test_stateless_call(lib):
    with pytest.warns(FutureWarning):
        return lib.nn.utils.stateless.functional_call(lib.nn.Linear(2, 1), {"weight": lib.ones(1, 2)}, lib.ones(2))
