"""`_foreach_*`, `utils._pytree`, `typename` and `nn.grad`."""

import collections
import math

import pytest
from oracle import error_of, matches_pytorch, outcome

FOREACH = [
    "add(a, b, alpha=2)", "add_(a, 1)", "sub(a, [1, 2])", "mul_(a, torch.tensor(3.0))", "div(a, b)", "sqrt_(a)",
    "addcmul_(a, b, b, 0.5)", "addcdiv(a, b, a, value=-1)", "addcmul(a, b, b, [1, 2])", "zero_(a)", "copy_(a, b)",
    "addcdiv_(a, a, b, torch.tensor([1.0, 2.0]))", "lerp_(a, b, 0.25)", "lerp(a, b, a)", "maximum_(a, b)", "max(a)",
    "minimum(a, 0.5)", "pow(2, a)", "pow_(a, [2, 3])", "norm(a)", "norm(a, math.inf)", "add(a, b[:1])", "neg([])",
]  # fmt: skip


@pytest.mark.parametrize("call", FOREACH)
@matches_pytorch
def test_foreach(torch, call):
    a, b = ([torch.rand(2, 3), torch.rand(4)] for _ in range(2))
    result = outcome(lambda: eval(f"torch._foreach_{call}", {"torch": torch, "math": math, "a": a, "b": b}))
    return result, type(result).__name__, a


@matches_pytorch
def test_pytrees(torch):
    class Box:
        def __init__(self, item):
            self.item = item

    pytree, Pair = torch.utils._pytree, collections.namedtuple("Pair", "x y")
    pytree.register_pytree_node(Box, lambda box: ([box.item], None), lambda items, _: Box(*items))
    tree = {"b": [torch.ones(1), None], "a": Pair(1, torch.ones(2).max(0)), "c": collections.defaultdict(list, k=())}
    leaves, spec = pytree.tree_flatten(tree)
    doubled = pytree.tree_map_only(torch.Tensor, lambda x: x * 2, tree)
    return (
        (leaves, spec.num_leaves, spec == pytree.tree_structure(doubled), spec == pytree.tree_structure([1])),
        (doubled, doubled["a"].y.values, doubled["c"]["new"], pytree.tree_unflatten(range(5), spec)["a"].x),
        pytree.tree_map(lambda x, y: [x, y], {"a": 1, "b": 2}, {"b": [3], "a": 4}),
        pytree.tree_map(str, Box(1)).item,
        pytree.tree_leaves([[1], (2,)], is_leaf=lambda node: isinstance(node, tuple)),
        error_of(lambda: pytree.tree_unflatten([1], spec)),
        error_of(lambda: pytree.tree_map(max, [1], [1, 2])),
    )


@matches_pytorch
def test_typename(torch):
    things = torch.ones(1), torch.ones(1).long(), torch.nn.Linear(1, 1), 3, None, int, math.sin, [], outcome
    return list(map(torch.typename, things))


@pytest.mark.parametrize("rank", [1, 2, 3])
@matches_pytorch
def test_gradients_of_convolutions(torch, rank):
    x, weight = torch.randn(2, 4, *[5] * rank), torch.randn(2, 2, *[2] * rank, requires_grad=True)
    grad = torch.randn(2, 2, *[3] * rank)
    of_input = getattr(torch.nn.grad, f"conv{rank}d_input")(x.shape, weight, grad, 2, 1, groups=2)
    of_weight = getattr(torch.nn.grad, f"conv{rank}d_weight")(x, weight.shape, grad, 2, 1, groups=2)
    return of_input, of_weight, of_weight.requires_grad, torch.autograd.grad(of_input.square().sum(), weight)
