"""What user code relies on in the Optimizer class: groups, hooks and subclassing."""

import pytest
import torch

import jtensor
from jtensor.optim.optimizer import register_optimizer_step_post_hook, required


def parameter(lib=jtensor):
    param = lib.ones(2, requires_grad=True)
    param.grad = lib.ones(2)
    return param


@pytest.mark.parametrize("lib", [jtensor, torch])
@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda p: p, TypeError),
        (lambda p: [], ValueError),
        (lambda p: [1], TypeError),
        (lambda p: [p * 2], ValueError),
        (lambda p: [{"params": {p}}], TypeError),
        (lambda p: [{"params": p}, {"params": p}], ValueError),
        (lambda p: [("a", p), p.detach()], ValueError),
        (lambda p: [{"params": [("a", p)]}, {"params": p.detach()}], ValueError),
    ],
)
def test_bad_parameters(lib, make, error):
    with pytest.raises(error):
        lib.optim.SGD(make(parameter(lib)))


def test_named_parameters_and_mismatched_checkpoint():
    ours, theirs = (lib.optim.SGD([("a", parameter(lib))]) for lib in (jtensor, torch))
    assert repr(ours.state_dict()) == repr(theirs.state_dict())
    with pytest.raises(ValueError, match="doesn't match"):
        jtensor.optim.SGD([parameter(), parameter()]).load_state_dict(ours.state_dict())


def test_zero_grad():
    param = parameter()
    optimizer = jtensor.optim.SGD([param])
    optimizer.zero_grad(set_to_none=False)
    assert param.grad.tolist() == [0, 0]
    optimizer.zero_grad()
    assert param.grad is None


def test_hooks_run_as_in_pytorch():
    def run(lib):
        optimizer, log = lib.optim.SGD([parameter(lib)]), []
        handle = optimizer.register_step_pre_hook(lambda o, args, kwargs: (args, {"closure": lambda: 5}))
        optimizer.register_step_post_hook(lambda o, args, kwargs: log.append((len(args), list(kwargs))))
        optimizer.register_state_dict_pre_hook(lambda o: log.append("second"))
        optimizer.register_state_dict_pre_hook(lambda o: log.append("first"), prepend=True)
        optimizer.register_state_dict_post_hook(lambda o, saved: {"inner": saved})
        optimizer.register_load_state_dict_pre_hook(lambda o, saved: saved["inner"])
        optimizer.register_load_state_dict_post_hook(lambda o: log.append("loaded"))
        log.append(optimizer.step())
        handle.remove()
        log.append(optimizer.step())
        optimizer.load_state_dict(optimizer.state_dict())
        return log

    assert run(jtensor) == run(torch)


def test_only_the_outermost_step_flushes(monkeypatch):
    log = []
    monkeypatch.setattr("jtensor.optim.optimizer.flush", lambda: log.append("flush"))

    class Logged(jtensor.optim.SGD):
        def step(self):
            super().step()
            log.append("inner")

    class Wrapper(jtensor.optim.Optimizer):
        def __init__(self, inner):
            self.inner = inner

        def step(self):
            self.inner.step()
            log.append("outer")

    inner = Logged([parameter()])
    with pytest.raises(ZeroDivisionError):
        jtensor.optim.SGD([parameter()]).step(lambda: 1 / 0)
    assert log == ["flush", "flush"]  # one for each new optimizer, and none for the failed step
    log.clear()
    with register_optimizer_step_post_hook(lambda optimizer, args, kwargs: log.append(type(optimizer))):
        Wrapper(inner).step()
    assert log == ["inner", Logged, "outer", Wrapper, "flush"]


def test_user_subclass():
    class SignDescent(jtensor.optim.Optimizer):
        def __init__(self, params, lr=required):
            super().__init__(params, {"lr": lr})

        @jtensor.no_grad()
        def step(self):
            for group in self.param_groups:
                for param in group["params"]:
                    self.state[param]["steps"] = self.state[param].get("steps", 0) + 1
                    param.sub_(param.grad.sign(), alpha=group["lr"])

    param = parameter()
    optimizer = SignDescent([param], lr=0.25)
    optimizer.step()
    assert param.tolist() == [0.75, 0.75]
    assert optimizer.state_dict() == {"state": {0: {"steps": 1}}, "param_groups": [{"lr": 0.25, "params": [0]}]}
    with pytest.raises(ValueError, match="required"):
        SignDescent([param])
