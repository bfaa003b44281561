"""Devices that are emulated, absent, or hold no values."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import pytest
from oracle import in_mode

import jtensor as torch

EMULATED = "mps,cuda:2"
ROOT = Path(__file__).parents[2]


def run(*arguments, emulate=EMULATED):
    environment = os.environ | {"JTENSOR_EMULATE": emulate, "PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, *arguments], env=environment, cwd=ROOT, capture_output=True, text=True)
    assert not done.returncode, done.stdout + done.stderr
    return done.stdout


def test_rules_on_emulated_devices():
    assert " passed" in run("-m", "pytest", "-q", "-p", "no:xdist", Path(__file__).with_name("on_emulated_devices.py"))


def test_info_and_the_example_say_that_devices_are_emulated():
    assert run("-m", "jtensor", "--info").count("emulated on the CPU: ok") == 3
    assert run("examples/devices.py").count("emulated") == 3


@pytest.mark.skipif(torch.accelerator.is_available(), reason="about machines without an accelerator")
def test_an_absent_device_says_what_to_install():
    with pytest.raises(AssertionError, match="pip install"):
        torch.ones(1, device="cuda")
    with pytest.raises(RuntimeError, match="jax-mps"):
        torch.ones(1).to("mps")
    assert (torch.cuda.device_count(), torch.cuda.memory_allocated(), torch.version.cuda) == (0, 0, None)


def test_emulating_after_jax_has_started_is_refused():
    jax.devices()
    with pytest.raises(RuntimeError, match="before JAX starts"):
        torch.runtime.emulate("cuda:7")
    with pytest.raises(ValueError, match="mps,cuda:2"):
        torch.runtime.emulate("gpu")


def test_meta_tensors_have_shapes_and_no_values():
    with torch.device("meta"), in_mode("auto"):
        out = torch.nn.Linear(10**5, 10**6)(torch.randn(7, 10**5))
    assert repr(out) == "tensor(..., device='meta', size=(7, 1000000), grad_fn=<AddmmBackward0>)"
    with pytest.raises(NotImplementedError, match="no data"):
        out.cpu()
