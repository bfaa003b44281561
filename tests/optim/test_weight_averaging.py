"""Averaged models agree with PyTorch's."""

import numpy as np
import pytest
import torch

import jtensor


@pytest.mark.parametrize(
    "settings",
    [
        lambda swa: {},
        lambda swa: {"use_buffers": True, "avg_fn": swa.get_ema_avg_fn(0.7)},
        lambda swa: {"use_buffers": True, "multi_avg_fn": swa.get_ema_multi_avg_fn(0.7)},
        lambda swa: {"multi_avg_fn": swa.get_swa_multi_avg_fn()},
    ],
)
def test_average_and_update_bn(settings):
    def run(lib):
        lib.manual_seed(0)
        swa = lib.optim.swa_utils
        model = lib.nn.Sequential(lib.nn.Linear(3, 2), lib.nn.BatchNorm1d(2))
        averaged, optimizer = swa.AveragedModel(model, **settings(swa)), lib.optim.SGD(model.parameters(), 0.01)
        batches = lib.rand(4, 5, 3).unbind()
        for batch in batches:
            model(batch).exp().sum().backward()
            optimizer.step()
            averaged.update_parameters(model)
        yield from [(key, value.numpy().copy()) for key, value in averaged.state_dict().items()]
        swa.update_bn([(batch, 0) for batch in batches], averaged.eval())
        assert (averaged.training, averaged.module[1].momentum) == (False, 0.1)
        yield "output", averaged(batches[0]).detach().numpy()

    for (our_key, ours), (their_key, theirs) in zip(list(run(jtensor)), list(run(torch)), strict=True):
        assert our_key == their_key
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, err_msg=our_key)
