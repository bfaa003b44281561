"""Each optimizer follows PyTorch step by step, and their checkpoints are interchangeable."""

import copy
import inspect
import pickle

import numpy as np
import pytest
import torch

import jtensor

CASES = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.8, "nesterov": True, "maximize": True, "foreach": True}),
    ("Adam", {}),
    ("Adam", {"betas": (0.4, 0.6), "weight_decay": 0.1, "amsgrad": True, "maximize": True, "eps": 0.1}),
    ("AdamW", {"weight_decay": 0.2}),
    ("RMSprop", {}),
    ("RMSprop", {"centered": True, "weight_decay": 0.1}),
    ("RMSprop", {"momentum": 0.5, "maximize": True}),
    ("RMSprop", {"momentum": 0.5, "centered": True, "alpha": 0.8}),
    ("Adagrad", {"lr_decay": 0.1, "weight_decay": 0.1, "initial_accumulator_value": 0.5, "maximize": True}),
    ("Adadelta", {"rho": 0.8, "weight_decay": 0.1, "maximize": True}),
    ("Adamax", {"weight_decay": 0.1, "maximize": True, "eps": 0.1}),
    ("NAdam", {"weight_decay": 0.1, "maximize": True}),
    ("NAdam", {"weight_decay": 0.1, "decoupled_weight_decay": True, "momentum_decay": 0.1}),
    ("RAdam", {"weight_decay": 0.1, "maximize": True, "eps": 0.1}),
    ("RAdam", {"weight_decay": 0.1, "decoupled_weight_decay": True, "betas": (0.8, 0.9)}),
    ("ASGD", {"t0": 5, "lambd": 0.1, "weight_decay": 0.1, "maximize": True}),
    ("Rprop", {"step_sizes": (0.005, 0.05), "maximize": True}),
]
each_case = pytest.mark.parametrize(("name", "settings"), CASES, ids=[name for name, _ in CASES])
each_name = pytest.mark.parametrize("name", sorted({name for name, _ in CASES}))


def values(seed, shape, dtype):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *shape))
    return np.asarray(real + 1j * imaginary if np.dtype(dtype).kind == "c" else real, dtype)


def build(lib, name, settings, dtype="float32"):
    params = [lib.tensor(values(0, shape, dtype), requires_grad=True) for shape in [(2, 3), ()]]
    return params, getattr(lib.optim, name)([{"params": params[0]}, {"params": params[1:], "lr": 0.03}], **settings)


def take_step(lib, params, optimizer, step, dtype="float32"):
    optimizer.zero_grad()
    for param in params[: 1 if step % 4 == 1 else 2]:
        param.grad = param.detach() + lib.tensor(values(step + 1, param.shape, dtype))
    optimizer.step()
    optimizer.param_groups[0]["lr"] *= 0.95


def converted(value, convert):
    if isinstance(value, dict):
        return {key: converted(item, convert) for key, item in value.items()}
    if isinstance(value, list):
        return [converted(item, convert) for item in value]
    return convert(value.detach().numpy().copy()) if hasattr(value, "detach") else value


def assert_close(ours, theirs, tolerance=1e-5):
    ours, theirs = converted(ours, torch.from_numpy), converted(theirs, torch.from_numpy)
    torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance)


@each_case
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-10), ("complex64", 1e-5)])
def test_follows_pytorch_for_20_steps(name, settings, dtype, tolerance):
    ours, theirs = build(jtensor, name, settings, dtype), build(torch, name, settings, dtype)
    for step in range(20):
        take_step(jtensor, *ours, step, dtype)
        take_step(torch, *theirs, step, dtype)
        assert_close(ours[0], theirs[0], tolerance)
    our_state, their_state = ours[1].state_dict(), theirs[1].state_dict()
    assert_close(our_state["state"], their_state["state"], tolerance)
    assert (
        list(our_state["state"][0]) == list(their_state["state"][0]) if their_state["state"] else not our_state["state"]
    )
    assert repr(our_state["param_groups"]) == repr(their_state["param_groups"])
    assert repr(ours[1]) == repr(theirs[1])


@each_case
@pytest.mark.parametrize(("source", "target"), [(torch, jtensor), (jtensor, torch)], ids=["import", "export"])
def test_checkpoint_crosses_libraries(name, settings, source, target):
    params, optimizer = build(source, name, settings)
    for step in range(3):
        take_step(source, params, optimizer, step)
    resumed_params, resumed = build(target, name, settings)
    take_step(target, resumed_params, resumed, 0)
    for param, saved in zip(resumed_params, converted(params, target.tensor)):
        param.detach().copy_(saved)
    resumed.load_state_dict(converted(optimizer.state_dict(), target.tensor))
    for step in range(3, 7):
        take_step(source, params, optimizer, step)
        take_step(target, resumed_params, resumed, step)
    assert_close(resumed_params, params)


@each_case
def test_schedule_and_step_count_never_change_the_rule(name, settings, monkeypatch):
    recorded = []

    def record(update, updates):
        recorded.extend((update._kernel, len(tensors), update._signature_end) for tensors in updates)

    monkeypatch.setattr("jtensor._core.dispatch.update.Update.__call__", record)
    params, optimizer = build(jtensor, name, settings)
    for step in range(10):
        take_step(jtensor, params[:1], optimizer, step)
    assert len(recorded) == 10
    assert len(set(recorded)) == 1


@pytest.mark.parametrize("name", [*sorted({name for name, _ in CASES}), "LBFGS"])
def test_signature(name):
    def describe(lib):
        return [(p.name, p.kind, p.default) for p in inspect.signature(getattr(lib.optim, name)).parameters.values()]

    assert describe(jtensor) == describe(torch)


@each_name
def test_refusals(name):
    with pytest.raises(ValueError, match="learning rate"):
        build(jtensor, name, {"lr": -1})
    with pytest.raises(NotImplementedError, match="differentiable"):
        build(jtensor, name, {"differentiable": True})


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copy_goes_its_own_way(clone):
    original = build(jtensor, "NAdam", {})
    take_step(jtensor, *original, 0)
    duplicate = clone(original)
    take_step(jtensor, *duplicate, 2)
    assert original[1].state[original[0][0]]["step"].item() == 1
    take_step(jtensor, *original, 2)
    assert_close(duplicate[0], original[0], 0)


@pytest.mark.parametrize(
    "reset",
    [
        lambda state: state["step"].zero_(),
        lambda state: state.clear(),
        lambda state: state.update(step=state["step"] * 3),
    ],
)
def test_state_can_be_edited(reset):
    def run(lib):
        params, optimizer = build(lib, "Adam", {"lr": lib.tensor(0.1)})
        for step in range(5):
            take_step(lib, params, optimizer, step)
            if step == 2:
                reset(optimizer.state[params[0]])
        return params

    assert_close(run(jtensor), run(torch))


def test_loads_an_old_checkpoint():
    def run(lib):
        params, optimizer = build(lib, "AdamW", {})
        take_step(lib, params, optimizer, 0)
        saved = copy.deepcopy(optimizer.state_dict())
        for state, group in zip(saved["state"].values(), saved["param_groups"]):
            state["step"] = 7
            for key in "maximize", "foreach", "capturable", "differentiable", "fused", "decoupled_weight_decay":
                del group[key]
        optimizer.load_state_dict(saved)
        take_step(lib, params, optimizer, 2)
        return params

    assert_close(run(jtensor), run(torch))


@pytest.mark.parametrize("start", [(-1.2, 1.0, 0.5), (3.0, -2.0, 4.0), (0.1, 0.1, 0.1)])
@pytest.mark.parametrize(
    "settings",
    [
        {"lr": 0.05, "max_iter": 4, "history_size": 3},
        {"line_search_fn": "strong_wolfe", "max_iter": 2, "max_eval": 9},
        {"line_search_fn": "strong_wolfe", "lr": 0.01, "max_iter": 3},
        {"line_search_fn": "strong_wolfe", "lr": 30, "max_iter": 2, "max_eval": 5},
    ],
)
def test_lbfgs_follows_pytorch(settings, start):
    def run(lib):
        x, unused = (lib.tensor(start, dtype=lib.float64, requires_grad=True) for _ in range(2))
        optimizer = lib.optim.LBFGS([x, unused], **settings)

        def closure():
            optimizer.zero_grad()
            loss = (10 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
            loss.backward()
            return loss

        state = optimizer.state[x]
        return [[optimizer.step(closure), x.clone(), state["func_evals"], state["n_iter"]] for _ in range(20)]

    assert_close(run(jtensor), run(torch), 1e-7)
