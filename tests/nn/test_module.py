"""Module's registration, conversion, state dicts and containers."""

import copy
import gc
import pickle
import weakref
from collections import OrderedDict

import pytest
from oracle import error_of, gradients, matches_pytorch

import jtensor

pytestmark = pytest.mark.any_device


def small_model(nn):
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Sequential(nn.ReLU(), nn.Linear(4, 2, bias=False)))


@matches_pytorch
def test_assignment_sorts_members_by_kind(torch):
    nn, module = torch.nn, torch.nn.Module()
    module.first = 1
    module.first = nn.Parameter(torch.ones(2))
    module.child = nn.Linear(1, 1)
    module.kept = nn.Buffer(torch.zeros(1))
    module.scratch = nn.Buffer(torch.zeros(1), persistent=False)
    module.scratch = torch.ones(3)
    module.plain = torch.ones(1)
    before = module.state_dict(), dict(module.named_buffers()), isinstance(module.kept, nn.Buffer)
    module.child = nn.Parameter(torch.ones(1))
    module.first = None
    del module.kept
    return before, module.state_dict(), hasattr(module, "kept"), repr(module.child), "child" in dir(module)


@matches_pytorch
def test_bad_members_are_refused(torch):
    nn, model = torch.nn, small_model(torch.nn)
    actions = [
        lambda: setattr(model[0], "weight", torch.ones(1)),
        lambda: setattr(model[1], "running_mean", 3),
        lambda: setattr(model, "0", 3),
        lambda: model.register_buffer("a.b", None),
        lambda: model.register_parameter("", None),
        lambda: model.add_module("training", nn.ReLU()),
        lambda: model.add_module(3, nn.ReLU()),
        lambda: setattr(nn.Module.__new__(nn.Module), "child", nn.ReLU()),
        lambda: model.get_parameter("1.running_mean"),
        lambda: model.get_buffer("0.weight"),
        lambda: model.get_submodule("2.5"),
        lambda: model.set_submodule("2.new", nn.ReLU(), strict=True),
        lambda: model.train("yes"),
        lambda: model.to(torch.int64),
        lambda: nn.Module()(1),
        lambda: nn.Module(1),
    ]
    return [error_of(action) for action in actions]


@matches_pytorch
def test_walks_visit_shared_members_once_and_in_order(torch):
    nn = torch.nn
    shared, tied = nn.Linear(2, 2), nn.Linear(2, 2)
    tied.weight = shared.weight
    model = nn.Sequential(nn.Sequential(shared, nn.BatchNorm1d(2)), tied, shared)
    model.add_module("absent", None)
    visited = []
    model.apply(lambda module: visited.append(type(module).__name__))
    walks = model.named_parameters, model.named_buffers, model.named_modules
    names = [[name for name, _ in walk(prefix="p", remove_duplicate=once)] for walk in walks for once in (True, False)]
    return names, list(model.parameters()), list(model.parameters(recurse=False)), visited, repr(model)


@matches_pytorch
def test_attributes_follow_direct_edits_of_the_dicts(torch):
    layer = torch.nn.Linear(2, 2)
    layer._parameters["weight"] = torch.ones(2, 2)
    layer._buffers["bias"] = layer._parameters.pop("bias") * 2
    output = layer(torch.ones(2))
    del layer._parameters["weight"]
    return output, hasattr(layer, "weight"), hasattr(type(layer), "weight"), "weight" in dir(layer)


@pytest.mark.parametrize("subclass_first", [True, False])
@matches_pytorch
def test_members_never_hide_what_a_subclass_defines(torch, subclass_first):
    class Base(torch.nn.Module):
        def __init__(self, with_child):
            super().__init__()
            if with_child:
                self.head = torch.nn.ReLU()

    class Mixin:
        head = "from the mixin"

    if not subclass_first:
        Base(True)

    class Mixed(Base, Mixin):
        pass

    class Intercepting(Base):
        def __getattr__(self, name):
            return "intercepted" if name == "head" else super().__getattr__(name)

    return repr(Base(True).head), Mixed(False).head, Intercepting(True).head


@matches_pytorch
def test_conversion_keeps_parameter_objects_and_integer_buffers(torch):
    model = small_model(torch.nn)
    weight = model[0].weight
    model(torch.randn(5, 3)).square().sum().backward()
    model.to("cpu", torch.float64)
    dtypes = [str(tensor.dtype) for tensor in (*model.state_dict().values(), weight.grad)]
    model.to(torch.ones(1))
    model.zero_grad(set_to_none=False)
    zeroed = gradients(model)
    model.zero_grad()
    return model[0].weight is weight, dtypes, model.state_dict(), zeroed, gradients(model)


@matches_pytorch
def test_meta_modules_take_values_by_assignment(torch):
    source, empty = small_model(torch.nn), small_model(torch.nn).to("meta").requires_grad_(False)
    refusal = error_of(lambda: empty.to("cpu"))
    report = empty.load_state_dict(source.state_dict(), assign=True)
    with torch.no_grad():
        source[0].weight.add_(1)
    return refusal, repr(report), empty.state_dict(), [p.requires_grad for p in empty.parameters()]


@matches_pytorch
def test_load_state_dict_reports_every_problem(torch):
    model = small_model(torch.nn)
    state = small_model(torch.nn).state_dict()
    del state["0.bias"], state["1.num_batches_tracked"]
    state.update({"extra": torch.ones(1), "2.1.bias": torch.ones(2), "2.7.weight": torch.ones(1)})
    report = model.load_state_dict(state, strict=False)
    without_metadata = model.load_state_dict(dict(state), strict=False)
    state.update({"0.weight": torch.ones(7), "1.bias": 3})
    with pytest.raises(RuntimeError) as failure:
        model.load_state_dict(state)
    return repr(report), repr(without_metadata), model.state_dict(), str(failure.value)


@matches_pytorch
def test_extra_state_and_prefixes(torch):
    class Counter(torch.nn.Module):
        count = 0

        def get_extra_state(self):
            return self.count

        def set_extra_state(self, state):
            self.count = state + 1

    state = torch.nn.ModuleDict({"module": torch.nn.Sequential(Counter())}).state_dict()
    torch.nn.modules.utils.consume_prefix_in_state_dict_if_present(state, "module.")
    model = torch.nn.Sequential(Counter())
    model.load_state_dict(state)
    return state, state._metadata, model[0].count, model.load_state_dict({}, strict=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
@matches_pytorch
def test_copies_are_independent(torch, duplicate):
    model = torch.nn.Sequential(torch.nn.LazyLinear(3), small_model(torch.nn))
    copied = duplicate(model)
    output = copied(torch.randn(4, 5))
    return (
        output,
        repr(model),
        repr(copied),
        copied[1].state_dict(),
        model[1].state_dict(),
        type(copied[0].weight).__name__,
    )


def test_modules_are_freed_without_the_collector():
    gc.disable()
    try:
        for build in (lambda: small_model(jtensor.nn), lambda: jtensor.nn.LazyLinear(2), lambda: jtensor.nn.LSTM(1, 1)):
            reference = weakref.ref(build())
            assert reference() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("kind", ["Sequential", "ModuleList"])
@matches_pytorch
def test_module_sequences_edit_like_lists(torch, kind):
    nn = torch.nn
    layers = [nn.ReLU(), nn.ReLU(), nn.Tanh(), nn.Sequential(nn.ELU()), nn.Sequential(nn.ELU())]
    sequence = nn.Sequential(*layers) if kind == "Sequential" else nn.ModuleList(layers)
    seen = [repr(sequence), repr(sequence[1:4]), repr(sequence + sequence), error_of(lambda: sequence[9])]
    sequence.insert(1, nn.GELU())
    sequence[-1] = nn.SiLU()
    del sequence[2:4]
    sequence.append(nn.Mish()).extend([nn.SELU()])
    return seen, repr(sequence.pop(0)), repr(sequence), len(sequence), repr(type(sequence)())


@matches_pytorch
def test_named_sequential(torch):
    nn = torch.nn
    model = nn.Sequential(OrderedDict(inner=nn.Linear(2, 2), squash=nn.Tanh()))
    return (
        repr(model[1:]),
        repr(2 * model),
        (model * 2)(torch.ones(2)),
        error_of(lambda: model * 0),
        error_of(lambda: model + 1),
    )


@pytest.mark.cpu_only  # the text of a list names any other device
@matches_pytorch
def test_dicts_and_parameter_lists(torch):
    nn = torch.nn
    modules = nn.ModuleDict({"b": nn.ReLU(), "a": nn.Linear(1, 1)})
    modules.update([("c", nn.Tanh())])
    modules.pop("b")
    listed = nn.ParameterList([torch.randn(2, 3), 4]).append(nn.Parameter(torch.ones(1)))
    named = nn.ParameterDict({"z": torch.randn(2), "y": torch.ones(1).double(), "x": "text"})
    named |= nn.ParameterDict([("b", torch.ones(1)), ("a", torch.ones(2))])
    popped = named.popitem()
    containers = modules, listed, listed[1:], named, named.copy()
    return [(repr(c), c.state_dict(), len(c)) for c in containers], popped, named.get("q", 1), error_of(listed)


@matches_pytorch
def test_making_a_module_leaves_its_class_alone(torch):
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)
            self.register_buffer("count", torch.zeros(()))

    before = set(vars(Net))
    return "layer" in dir(Net()), sorted(set(vars(Net)) - before), "bias" in dir(torch.nn.Linear)
