"""Loss scaling grows, backs off and skips steps when PyTorch's does."""

import math

import numpy as np
import pytest
import torch

import jtensor


@pytest.mark.parametrize("enabled", [True, False])
def test_follows_pytorch(enabled):
    def run(lib):
        param = lib.tensor([1.0, -2.0], requires_grad=True)
        optimizer = lib.optim.SGD([param], 0.1, momentum=0.5)
        scaler = lib.amp.GradScaler("cpu", 100.1, 1.7, 0.3, growth_interval=3, enabled=enabled)
        for step in range(20):
            optimizer.zero_grad()
            scaler.scale(param.square().sum() * {4: math.inf, 12: math.nan}.get(step if enabled else 0, 1)).backward()
            if step % 2:
                scaler.unscale_(optimizer)
            scaler.step(optimizer)
            scaler.update(8.0 if step == 15 else None)
            scaler.load_state_dict(scaler.state_dict())
            yield (scaler.get_scale(), scaler.state_dict()), param.tolist()

    for ours, theirs in zip(run(jtensor), run(torch)):
        assert ours[0] == theirs[0]
        np.testing.assert_allclose(ours[1], theirs[1], atol=1e-6)


@pytest.mark.parametrize("lib", [jtensor, torch])
def test_misuse(lib):
    param = lib.ones(1, requires_grad=True)
    optimizer, scaler = lib.optim.SGD([param]), lib.amp.GradScaler("cpu")
    with pytest.raises(AssertionError):
        scaler.step(optimizer)
    assert scaler.scale([lib.tensor(4.0, dtype=lib.float16)])[0].item() == 4 * 2**16
    scaler.scale(param.sum()).backward()
    scaler.unscale_(optimizer)
    with pytest.raises(RuntimeError, match="already been called"):
        scaler.unscale_(optimizer)
    scaler.step(optimizer)
    with pytest.raises(RuntimeError, match="already been called"):
        scaler.step(optimizer)
    half = lib.ones(1, dtype=lib.float16, requires_grad=True)
    half.grad = lib.ones_like(half)
    with pytest.raises(ValueError, match="FP16"):
        scaler.step(lib.optim.SGD([half]))
