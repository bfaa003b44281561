"""Each schedule gives PyTorch's rates to the last bit, and has its state."""

import copy
import inspect

import pytest
import torch

import jtensor

pytestmark = pytest.mark.filterwarnings("ignore:The epoch parameter")

SIMPLE = [
    ("StepLR", {"step_size": 3, "gamma": 0.7}),
    ("MultiStepLR", {"milestones": [2, 5, 5, 11]}),
    ("ConstantLR", {}),
    ("LinearLR", {"start_factor": 0.9, "end_factor": 0.2, "total_iters": 12}),
    ("ExponentialLR", {"gamma": 0.9}),
    ("PolynomialLR", {"total_iters": 13, "power": 1.5}),
    ("CosineAnnealingLR", {"T_max": 6, "eta_min": 0.001}),
    ("CosineAnnealingWarmRestarts", {"T_0": 4}),
    ("CosineAnnealingWarmRestarts", {"T_0": 3, "T_mult": 2, "eta_min": 0.01}),
    ("LambdaLR", {"lr_lambda": [lambda epoch: 1 / (1 + epoch), lambda epoch: 0.9**epoch]}),
    ("MultiplicativeLR", {"lr_lambda": lambda epoch: 0.9}),
    ("CyclicLR", {"base_lr": 0.01, "max_lr": [0.1, 0.2], "step_size_up": 3, "step_size_down": 4}),
    ("CyclicLR", {"base_lr": 0.01, "max_lr": 0.1, "step_size_up": 3, "mode": "triangular2"}),
    ("CyclicLR", {"base_lr": 0.01, "max_lr": 0.1, "step_size_up": 3, "mode": "exp_range", "gamma": 0.9}),
    (
        "CyclicLR",
        {"base_lr": 0.01, "max_lr": 0.1, "step_size_up": 2, "scale_fn": lambda x: 1 / x, "cycle_momentum": False},
    ),
    ("OneCycleLR", {"max_lr": [0.5, 1.0], "total_steps": 20}),
    ("OneCycleLR", {"max_lr": 1, "epochs": 3, "steps_per_epoch": 7, "three_phase": True, "anneal_strategy": "linear"}),
    ("SWALR", {"swa_lr": [0.01, 0.5]}),
    ("SWALR", {"swa_lr": 0.01, "anneal_strategy": "linear", "anneal_epochs": 4}),
    ("SWALR", {"swa_lr": 0.01, "anneal_epochs": 0}),
]
each_simple = pytest.mark.parametrize(("name", "settings"), SIMPLE, ids=[name for name, _ in SIMPLE])


def scheduler_class(lib, name):
    return getattr(lib.optim.swa_utils if name == "SWALR" else lib.optim.lr_scheduler, name)


def make_optimizer(lib, kind="SGD", lr=0.1):
    return getattr(lib.optim, kind)([{"params": lib.zeros(1)}, {"params": lib.zeros(1), "lr": 0.3}], lr=lr)


def observe(scheduler):
    return copy.deepcopy([scheduler.get_last_lr(), scheduler.optimizer.state_dict(), scheduler.state_dict()])


def trace(scheduler, steps=20):
    seen = [observe(scheduler)]
    for _ in range(steps):
        scheduler.optimizer.step()
        scheduler.step()
        seen.append(observe(scheduler))
    return seen


@each_simple
@pytest.mark.parametrize("kind", ["SGD", "Adam"])
def test_follows_pytorch_for_20_steps(name, settings, kind):
    ours, theirs = (
        trace(scheduler_class(lib, name)(make_optimizer(lib, kind), **settings)) for lib in (jtensor, torch)
    )
    assert ours == theirs


@each_simple
def test_resumes_from_last_epoch_and_jumps(name, settings):
    def run(lib):
        optimizer = make_optimizer(lib)
        trace(scheduler_class(lib, name)(optimizer, **settings), 5)
        scheduler = scheduler_class(lib, name)(optimizer, **settings, last_epoch=4)
        seen = trace(scheduler, 4)
        for epoch in 14, 2, 9:
            scheduler.step(epoch)
            seen.append(observe(scheduler))
        return seen

    assert run(jtensor) == run(torch)


@each_simple
def test_resumes_from_a_pytorch_checkpoint(name, settings):
    ours, theirs = (scheduler_class(lib, name)(make_optimizer(lib), **settings) for lib in (jtensor, torch))
    _, optimizer_state, state = trace(theirs, 7)[-1]
    ours.optimizer.load_state_dict(optimizer_state)
    ours.load_state_dict(state)
    assert trace(ours, 7) == trace(theirs, 7)


@each_simple
@pytest.mark.parametrize("composite", ["SequentialLR", "ChainedScheduler"])
def test_after_a_warm_up(name, settings, composite):
    def build(lib):
        optimizer = make_optimizer(lib)
        parts = [lib.optim.lr_scheduler.LinearLR(optimizer, 0.1), scheduler_class(lib, name)(optimizer, **settings)]
        return scheduler_class(lib, composite)(*((optimizer, parts, [5]) if composite == "SequentialLR" else (parts,)))

    expected = trace(build(torch))
    assert trace(build(jtensor)) == expected
    resumed = build(jtensor)
    resumed.optimizer.load_state_dict(expected[8][1])
    resumed.load_state_dict(expected[8][2])
    assert trace(resumed, 12) == expected[8:]


@pytest.mark.parametrize("mode", ["min", "max"])
@pytest.mark.parametrize("threshold_mode", ["rel", "abs"])
def test_plateau(mode, threshold_mode):
    def run(lib):
        scheduler = lib.optim.lr_scheduler.ReduceLROnPlateau(
            make_optimizer(lib), mode, 0.5, 1, 0.1, threshold_mode, cooldown=2, min_lr=[0.02, 0]
        )
        for epoch in range(20):
            scheduler.step(lib.tensor(5 + (epoch * 7 % 5 - 2) * epoch / 16))
            yield observe(scheduler)

    assert list(run(jtensor)) == list(run(torch))


def test_fractional_warm_restarts():
    def run(lib):
        scheduler = lib.optim.lr_scheduler.CosineAnnealingWarmRestarts(make_optimizer(lib), 2, 3)
        for quarter in range(60):
            scheduler.step(quarter / 4)
            yield observe(scheduler)

    assert list(run(jtensor)) == list(run(torch))


def test_tensor_rate_is_written_in_place():
    rate = jtensor.tensor(1.0)
    scheduler = jtensor.optim.lr_scheduler.LambdaLR(make_optimizer(jtensor, lr=rate), lambda epoch: 0.5**epoch)
    trace(scheduler, 3)
    assert (rate.item(), scheduler.base_lrs[0].item()) == (0.125, 1)


def test_user_subclass_and_warnings():
    class Harmonic(jtensor.optim.lr_scheduler._LRScheduler):
        def get_lr(self):
            return [rate / (1 + self.last_epoch) for rate in self.base_lrs]

    scheduler = Harmonic(make_optimizer(jtensor))
    with pytest.warns(UserWarning, match="before `optimizer.step"):
        scheduler.step()
    assert scheduler.get_last_lr() == [0.05, 0.15]
    with pytest.raises(KeyError, match="initial_lr"):
        Harmonic(make_optimizer(jtensor), last_epoch=3)


@pytest.mark.parametrize("name", [*torch.optim.lr_scheduler.__all__, "SWALR"])
def test_signature(name):
    def describe(lib):
        return [(p.name, p.kind, p.default) for p in inspect.signature(scheduler_class(lib, name)).parameters.values()]

    assert describe(jtensor) == describe(torch)
