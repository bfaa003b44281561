"""Backward passes and updates that are recorded at once give the same graphs and results, with less work."""

import gc
import weakref
from unittest import mock

import pytest
from oracle import compiling, in_mode, matches_pytorch

import jtensor as torch
from jtensor._core.autograd.recording import KernelGradFn
from jtensor._engine.runtime.scheduler import Scheduler

pytestmark = pytest.mark.any_device


def training(library, depth=8, data_rows=60):
    nn = library.nn
    layers = [nn.Linear(4, 8) for _ in range(depth)]
    parameters, data = [each for layer in layers for each in layer.parameters()], library.randn(data_rows, 4)
    optimizer = library.optim.AdamW(parameters, 0.01)

    def step(start=0, scale=0.5, zeroes=True, between=lambda: None):
        optimizer.zero_grad(zeroes)
        x = data[start : start + 3]
        for layer in layers:
            a, b = layer(x).chunk(2, -1)
            x = (a * b.sigmoid() * scale + x).t().contiguous().t()
        loss = x[:, start % 4].square().mean()
        between()
        loss.backward()
        norm = nn.utils.clip_grad_norm_(parameters, 0.5)
        optimizer.step()
        return loss.item(), norm.item()

    return step, parameters, data


@pytest.mark.parametrize("zeroes", [True, False])
@matches_pytorch
def test_scalars_and_offsets_may_change_between_passes(torch, zeroes, mode):
    step, parameters, _ = training(torch)
    return [step(3 * index, 0.5 + index / 10, zeroes) for index in range(7)], parameters[0].grad.sum().round(decimals=3)


def test_a_repeated_pass_walks_nothing_and_compiles_nothing_new():
    with in_mode("compile"):
        step, _, _ = training(torch)
        step(), step(3)
        with compiling(0):
            step(6), step(9)
            with (
                mock.patch.object(KernelGradFn, "_propagate") as walking,
                mock.patch.object(Scheduler, "record_several") as updating,
            ):
                step(12)
    assert not walking.called and not updating.called


def test_a_repeated_pass_still_checks_versions_and_runs_hooks():
    step, parameters, data = training(torch)
    for _ in range(4):
        step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        step(between=lambda: data.add_(1))
    seen = []
    parameters[0].register_hook(seen.append)
    step()
    assert len(seen) == 1


@matches_pytorch
def test_tensors_that_were_one_when_a_pass_was_learnt(torch):
    weights, found = [torch.randn(3, requires_grad=True) for _ in range(8)], []
    for step in range(6):
        a = torch.randn(3)
        b = a.clone() if step < 4 else torch.randn(3)
        sum((w * (a, b)[index % 2]).sum() for index, w in enumerate(weights)).backward()
        found.append([w.grad.clone() for w in weights])
    return found


@pytest.mark.cpu_only
def test_a_loop_sets_off_few_collections_and_still_frees_cycles():
    weight = torch.randn(4, requires_grad=True)

    def step():
        y = weight
        for _ in range(200):
            y = y.sin() * weight
        y.sum().backward()
        weight.grad.sum().item()

    with in_mode("compile"):
        for _ in range(3):
            step()
        cycle = torch.ones(1)
        cycle.own, alive = cycle, weakref.ref(cycle)
        del cycle
        before = sum(each["collections"] for each in gc.get_stats())
        for _ in range(30):
            step()
    assert sum(each["collections"] for each in gc.get_stats()) - before <= 15  # 150 with no ballast
    assert alive() is None and gc.isenabled()
