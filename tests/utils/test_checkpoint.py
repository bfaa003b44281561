"""`checkpoint(use_reentrant=False)` keeps the first run's tape, and none of what that run saved."""

import gc
import importlib
import weakref

import pytest
from oracle import error_of, gradients, matches_pytorch

import jtensor

pytestmark = pytest.mark.usefixtures("mode")


def checkpoint(torch, function, *args, **options):
    module = importlib.import_module(f"{torch.__name__}.utils.checkpoint")
    return module.checkpoint(function, *args, use_reentrant=False, **options)


@matches_pytorch
def test_intermediates_keep_their_hooks_and_gradients(torch):
    x, kept, seen = torch.tensor([1.0, 2.0], requires_grad=True), [], []

    def block(x):
        kept.append(x.sin() * 3)
        kept[-1].retain_grad()
        kept[-1].register_hook(lambda grad: seen.append(grad) or grad * 2)
        return kept[-1].square()

    y = checkpoint(torch, block, x)
    (partial,) = torch.autograd.grad(y.sum(), kept[0], retain_graph=True)
    (y.sum() + kept[0].sum()).backward()
    return x.grad, seen, partial, kept[0].grad, y.grad_fn.name()


@pytest.mark.parametrize("early_stop", [True, False])
@matches_pytorch
def test_side_effects_of_the_second_run(torch, early_stop):
    nn, calls = torch.nn, []
    model = nn.Sequential(nn.Linear(3, 3), nn.Dropout(), nn.ReLU(inplace=True), nn.BatchNorm1d(3))
    for index, layer in enumerate(model):
        layer.register_forward_hook(lambda *_, index=index: calls.append(index))
    (checkpoint(torch, model, torch.randn(6, 3), early_stop=early_stop) * torch.randn(6, 3)).sum().backward()
    return calls, model.state_dict(), model[3].weight.grad, torch.rand(1)


@matches_pytorch
def test_nested_and_differentiated_twice(torch):
    x, calls = torch.tensor([0.3, 0.7], requires_grad=True), []

    def inner(x):
        calls.append("inner")
        return x.sin() * x

    def outer(x):
        calls.append("outer")
        return checkpoint(torch, inner, x.exp()).tanh()

    (derivative,) = torch.autograd.grad(checkpoint(torch, outer, x).sum(), x, create_graph=True)
    first = list(calls)
    derivative.square().sum().backward()
    return derivative, x.grad, first


@matches_pytorch
def test_a_function_that_takes_gradients_itself(torch):
    x = torch.tensor([0.3, 0.7], requires_grad=True)
    force = checkpoint(torch, lambda x: torch.autograd.grad((x.sin() * x).sum(), x, create_graph=True)[0].square(), x)
    force.sum().backward()
    return force, x.grad


@matches_pytorch
def test_custom_functions_autocast_and_outer_hooks(torch):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return 2 * ctx.saved_tensors[0] * grad

    layer, x, packed = torch.nn.Linear(2, 2), torch.ones(1, 2, requires_grad=True), []
    hooks = torch.autograd.graph.saved_tensors_hooks(lambda each: packed.append(each.shape) or each, lambda each: each)
    with hooks, torch.autocast("cpu"):
        y = checkpoint(torch, lambda x: Square.apply(layer(x)), x)
    y.sum().backward()
    return gradients(layer), x.grad, [list(shape) for shape in packed if 0 not in shape]


@matches_pytorch
def test_batched_backward(torch):
    x = torch.tensor([0.3, 0.7], requires_grad=True)
    return torch.autograd.grad(checkpoint(torch, lambda x: x.exp().sin(), x), x, torch.eye(2), is_grads_batched=True)


@matches_pytorch
def test_refusals(torch):
    x, lengths = torch.ones(3, requires_grad=True), [2, 3]
    changing = checkpoint(torch, lambda x: x[: lengths.pop()].sin(), x).sum()
    argument = x * 2
    overwritten = checkpoint(torch, torch.exp, argument).sum()
    argument.add_(1)
    writing = checkpoint(torch, lambda x: x.mul_(2).sin(), x * 2).sum()
    freed = checkpoint(torch, torch.sin, x).sum()
    freed.backward()
    return [error_of(each.backward) for each in (changing, overwritten, writing, freed)]


def test_activations_are_freed_after_each_run():
    x, storages = jtensor.ones(4, requires_grad=True), []

    def block(x):
        for function in (jtensor.exp, jtensor.sin, lambda x: x[jtensor.arange(4)] * x):
            x = function(x)
            storages.append(weakref.ref(x._storage))
        return x + 1, x.cos()

    gc.disable()
    try:
        used, unused = checkpoint(jtensor, block, x)
        jtensor.runtime.flush()
        assert [each() for each in storages] == [None] * 3
        used.sum().backward(retain_graph=True)
        jtensor.runtime.flush()
        assert [each() for each in storages] == [None] * 6
    finally:
        gc.enable()
    assert unused.requires_grad
