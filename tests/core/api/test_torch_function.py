"""Subclasses of Tensor, `__torch_function__` and modes."""

import copy
import inspect
import operator
import pickle

import numpy as np
import pytest
import torch as pytorch
from oracle import matches_pytorch, outcome

import jtensor


class TheirTagged(pytorch.Tensor):
    pass


class OurTagged(jtensor.Tensor):
    pass


def subclass(torch, name="Sub", base=None, **members):
    return type(name, (base or torch.Tensor,), members)


def classes(value):
    return [classes(each) for each in value] if isinstance(value, (tuple, list)) else type(value).__name__


def logging_class(torch, log):
    class Logged(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            log.append(func.__name__)
            return super().__torch_function__(func, types, args, kwargs)

    return Logged


CALLS = [
    "x + 1", "1 + x", "2 - x", "p * x", "x / 2", "2 / x", "x ** 2", "x @ p", "p @ x", "-x", "abs(x)", "x == p", "p < x",
    "x % 2", "x // 2", "x[0]", "p[x.long()]", "x[..., None]", "list(x)", "x.T", "x.mT", "x.data", "x.shape", "x.grad",
    "x.sum()", "x.view(-1)", "x.detach()", "x.clone()", "x.double()", "x.to(torch.int32)", "x.max(0)", "x.split(1)",
    "x.new_zeros(2)", "x.new_tensor([1.0])", "x.new(2).zero_()", "x.add_(1)", "p.clone().add_(x)", "x.tolist()",
    "torch.zeros_like(x)", "torch.cat([p, x])", "torch.stack((x, x))", "torch.add(p, other=x)",
    "torch.where(p > 0, x, p)",
    "torch.add(p, p, out=x)", "torch.einsum('ij->j', x)", "torch.linalg.norm(x)", "torch.fft.rfft(x)", "torch.relu_(x)",
    "torch.special.expit(x)", "torch.as_tensor(x)", "torch.tensor(x)", "torch.Tensor(x)", "torch.is_tensor(x)",
    "F.relu(x)", "F.softmax(x, 0)", "F.linear(p, x)", "F.mse_loss(p, x)", "F.pad(x, (1, 1))", "F.layer_norm(x, (2,))",
    "torch.nn.Linear(2, 3)(x)", "len(x)", "float(x[0, 0])", "x.numpy()", "p.type_as(x)", "p.expand_as(x)",
]  # fmt: skip


@pytest.mark.parametrize("call", CALLS)
@matches_pytorch
def test_results_keep_the_subclass_and_each_call_is_seen_once(torch, call):
    log = []
    p = torch.tensor([[1.0, 0.0], [1.0, 1.0]])
    x = p.clone().as_subclass(logging_class(torch, log))
    result = eval(call, {"torch": torch, "F": torch.nn.functional, "x": x, "p": p})
    seen = [] if call.startswith(("torch.tensor", "torch.as_tensor")) else list(log)
    return seen, classes(result), result


@matches_pytorch
def test_a_subclass_trains_and_prints(torch):
    Sub = subclass(torch)
    model = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3), torch.nn.ReLU(inplace=True))
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    x = Sub([[1.0, 2.0], [3.0, 5.0], [0.0, 1.0]]).requires_grad_()
    for _ in range(2):
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
    (grad,) = torch.autograd.grad((x * x).sum(), x)
    return str(x), str(x * 2), str(grad), classes([loss, x.grad, model[0].weight.grad, model[1].running_mean]), loss


@matches_pytorch
def test_a_child_class_wins_and_strangers_do_not_mix(torch):
    Parent, Stranger = subclass(torch, "Parent"), subclass(torch, "Stranger")
    parent, child = Parent([1.0]), subclass(torch, "Child", Parent)([2.0])
    mixed = [lambda: parent + child, lambda: parent + Stranger([1.0]), lambda: torch.add(parent, Stranger([1.0]))]
    return [outcome(lambda mix=mix: classes(mix())) for mix in mixed], outcome(lambda: parent + "a"), parent == None  # noqa: E711


@matches_pytorch
def test_parameters(torch):
    Mine = subclass(torch, "Mine", torch.nn.Parameter)
    Plain = subclass(torch, "Plain", __torch_function__=torch._C._disabled_torch_function_impl)
    module = torch.nn.Module()
    module.a, module.b = Mine(torch.ones(2)), torch.nn.Parameter(subclass(torch)([1.0, 2.0]))
    results = module.a * 2, module.b * 2, Plain([1.0]) * 2, *module.parameters()
    return classes(results), repr(module.a), repr(module.b), isinstance(module.b, torch.nn.Parameter)


@matches_pytorch
def test_metadata_is_carried_by_an_override(torch):
    class WithUnit(torch.Tensor):
        @staticmethod
        def __new__(cls, data, unit):
            return super().__new__(cls, data)

        def __init__(self, data, unit):
            self.unit = unit

        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            if func is torch.sum:
                return "the function, not the method"
            result = super().__torch_function__(func, types, args, kwargs)
            if isinstance(result, cls):
                result.unit = next(each.unit for each in args if isinstance(each, cls))
            return result

    x = WithUnit([1.0, 2.0], "m")
    return (x * 2)[1:].T.unit, x.sum().unit, torch.sum(x), torch.maximum(torch.ones(2), x).unit


@matches_pytorch
def test_as_subclass_is_a_view(torch):
    base, weight = torch.zeros(2), torch.ones(2, requires_grad=True)
    seen = base.as_subclass(subclass(torch))
    seen.add_(weight * 3)
    base.sum().backward()
    return base, weight.grad, seen._base is base


@matches_pytorch
def test_copies_keep_the_class(torch):
    x = torch.ones(2).as_subclass(OurTagged if torch is jtensor else TheirTagged)
    x.tag = 3
    copies = copy.copy(x), pickle.loads(pickle.dumps(x))
    return [(type(each) is type(x), each.tag, each) for each in copies], np.asarray(x), type(x + np.ones(2)) is type(x)


@matches_pytorch
def test_a_mode_sees_each_call_once(torch):
    log = []

    class Doubling(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            log.append(torch.overrides.resolve_name(func))
            return func(*args, **kwargs or {}) * 2 if func is torch.ones else func(*args, **kwargs or {})

    with Doubling():
        x = torch.nn.functional.softmax(torch.ones(2) + torch.tensor([1.0, 2.0]), 0)
        x.shape  # noqa: B018
        with torch._C.DisableTorchFunction():
            y = torch.ones(1)
    return log, x, y, torch.ones(1)


@matches_pytorch
def test_a_function_of_the_user_can_be_overridden(torch):
    log = []

    @torch.overrides.wrap_torch_function(lambda x: (x,))
    def twice(x):
        return x + x

    x = logging_class(torch, log)([1.0])
    return classes([twice(x), twice(torch.ones(1))]), log, torch.overrides.is_tensor_like(x)


def test_signatures_survive():
    assert list(inspect.signature(jtensor.neg).parameters) == ["input", "out"]
    assert pickle.loads(pickle.dumps(jtensor.Tensor.sum)) is jtensor.Tensor.sum
    assert operator.index(OurTagged([2]).long()) == 2


@pytest.mark.parametrize("call", ["F.normalize(x)", "torch.ones(1) - x", "torch.cat([x])", "torch.numel(x)"])
@matches_pytorch
def test_a_class_that_is_no_tensor_is_asked(torch, call):
    class Duck:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return func.__name__

    return eval(call, {"torch": torch, "F": torch.nn.functional, "x": Duck()})


def test_torch_dispatch_is_refused_rather_than_ignored():
    class Logged(jtensor.Tensor):
        __torch_function__ = jtensor._C._disabled_torch_function_impl

        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            return 0

    x, plain = jtensor.Tensor._make_subclass(Logged, jtensor.ones(2), True), jtensor.ones(2)
    assert x.shape == (2,) and x.requires_grad
    for use in (x.sin, x.t, x.tolist, lambda: plain + x, lambda: jtensor.cat([plain, x]), lambda: plain.copy_(x)):
        with pytest.raises(NotImplementedError, match="Logged overrides __torch_dispatch__"):
            use()
