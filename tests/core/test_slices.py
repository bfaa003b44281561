"""Loops over the slices of a large tensor, and indices that address whole slices."""

import tracemalloc
from unittest import mock

import jax
import numpy as np
import pytest
from oracle import MODES, agree, in_mode

import jtensor
from jtensor._core.storage import strided
from jtensor.interop import as_jax_function

VIEWS = {
    "time step": lambda x: x[:, 7],
    "element": lambda x: x[3, 5, 7],
    "stepped": lambda x: x[1::5, ::7, 3:50:2].transpose(0, 2),
    "across rows": lambda x: x.view(-1)[2500:9000:3],
    "merged axes": lambda x: x.view(-1, 64)[35:85, 5:9],
    "diagonal": lambda x: x[2].diagonal(3),
    "expanded": lambda x: x[:, 39, None, 63].expand(12, 5),
    "windows": lambda x: x[11, 39].unfold(0, 4, 2),
    "other dtype": lambda x: x.view(x.long().int().dtype)[:, 7],
}


@in_mode("eager")
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1), (1, 0, 2), (2, 1, 0)])
def test_a_view_is_found_in_an_array_of_any_order(view, axes):
    x = jtensor.arange(12 * 40 * 64.0).view(12, 40, 64)
    seen = view(x)
    array = np.ascontiguousarray(x.cpu().clone().numpy().transpose(axes)).transpose(np.argsort(axes))
    found = strided.window_of(x._spec, seen._spec).read(array, seen.storage_offset())
    np.testing.assert_array_equal(found, seen.cpu().numpy(), strict=True)


def test_slices_of_a_transposed_array_do_not_lay_it_out():
    x, array = jtensor.empty(12, 40, 64), np.ones((64, 12, 40), np.float32).transpose(1, 2, 0)
    window = strided.window_of(x._spec, x[:, 7]._spec)
    tracemalloc.start()
    window.read(array, 7 * 64)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes / 10


@pytest.mark.parametrize("tier", ["eager", "compile"])
@pytest.mark.parametrize(("dim", "count"), [(0, 7), (1, 7), (2, 1), (0, 0)])
def test_an_expanded_index(tier, dim, count):
    def program(torch):
        shape = [count if axis == dim else size for axis, size in enumerate((4, 3, 5))]
        x, source = torch.randn(4, 3, 5, requires_grad=True), torch.randn(shape, requires_grad=True)
        index = torch.randint(3, (count,)).view([count if axis == dim else 1 for axis in range(3)]).expand(shape)
        results = [x.gather(dim, index), x.scatter(dim, index, 2.0), x.scatter_add(dim, index, source)]
        for how, include_self in ("mean", False), ("amax", False), ("amin", True), ("prod", True):
            results.append(x.scatter_reduce(dim, index, source, how, include_self=include_self))
        narrower = index.narrow((dim + 1) % 3, 0, 2)
        results += [x.gather(dim, narrower), x.scatter_add(dim, narrower, source.detach())]
        sparse = torch.autograd.grad(torch.gather(x, dim, index, sparse_grad=True).sum(), x)[0]
        return results, torch.autograd.grad(sum(each.sin().sum() for each in results), (x, source)), sparse.to_dense()

    with in_mode(tier):
        agree(program)


def test_an_expanded_index_moves_whole_rows():
    def gathered(x, rows):
        return x.gather(0, rows[:, None].expand(-1, 16))

    jaxpr = jax.make_jaxpr(as_jax_function(gathered))(np.ones((9, 16), np.float32), np.arange(5))
    assert "slice_sizes=(1, 16)" in str(jaxpr)


def scan(torch, x):
    state = torch.zeros(4, 256, dtype=x.dtype)
    for step in range(x.shape[1]):
        state = (state * x[:, step] + x[:, step // 2]).tanh()
    repeated, overlapping = x[0, 0].expand(3, 256), x[1, 1].unfold(0, 4, 2)
    return state.sum() + repeated.sin().sum() + overlapping.sin().sum() + x[:, 3:5, ::3].mT.sin().sum()


@pytest.mark.parametrize("tier", MODES)
def test_gradients_of_a_loop_over_slices(tier):
    def program(torch):
        weight, found = torch.randn(16, 4, 256, dtype=torch.double, requires_grad=True), []
        for _ in range(4):  # the later passes are replayed
            x = weight.sin().transpose(0, 1)
            seed, loss = torch.ones_like(x), scan(torch, x)
            torch.autograd.backward([loss, x], [None, seed])
            found += [weight.grad.clone(), seed]  # which is the first gradient of `x`, and must stay as it is
        (first,) = torch.autograd.grad(scan(torch, weight.transpose(0, 1)), weight, create_graph=True)
        return found, torch.autograd.grad(first.square().sum(), weight)

    with in_mode(tier):
        agree(program)


def test_the_gradients_of_slices_are_not_each_padded_and_summed():
    x = jtensor.ones(4, 16, 256, requires_grad=True)
    loss, sums, add = scan(jtensor, x), [], jtensor.Tensor.__add__
    with mock.patch.object(jtensor.Tensor, "__add__", lambda a, b: sums.append(a.shape) or add(a, b)):
        loss.backward()
        assert sums.count(x.shape) == 0
        (x[:, :8].sum() + x[:, 8:].sum()).backward()
        assert sums.count(x.shape) == 1
