"""Every family of ops, and its gradient, lowers for each platform. Nothing is compiled for them, or run."""

import warnings

import pytest
from dry_run import dry_run
from jax._src.lax import linalg
from samples import SAMPLES

import jtensor as torch
from jtensor._core.kernels.specialize import forget_signatures

ON_THE_CPU = {("tpu", "eig")}


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize(("platform", "device"), [("cuda", "cuda"), ("rocm", "cuda"), ("tpu", "xla")])
def test_a_sample_lowers(platform, device, name, monkeypatch):
    monkeypatch.setattr(linalg, "cuda_versions", None)  # which asks cuSOLVER, and that is not installed
    forget_signatures()  # steps keep their programs, which were for another platform
    with dry_run(platform) as record, torch.device(device), warnings.catch_warnings():
        warnings.simplefilter("error")
        x = torch.ones(6, 6, requires_grad=True)
        if (platform, name) in ON_THE_CPU:
            with pytest.raises(UserWarning, match="runs on the CPU"):
                SAMPLES[name](x).item()
            return
        SAMPLES[name](x).sum().backward()
        assert x.grad.cpu().shape == (6, 6)
    assert record.runs and not any("callback" in each.lowered.as_text() for each in record.programs)
