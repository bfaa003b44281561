import os
import subprocess
import sys
from pathlib import Path

import pytest

import jtensor as torch


def test_on_two_emulated_devices():
    here = Path(__file__)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:xdist", here.with_name("on_two_devices.py")]
    environment = os.environ | {"JTENSOR_EMULATE": "cuda:2"}
    done = subprocess.run(command, env=environment, cwd=here.parents[2], capture_output=True, text=True)
    assert not done.returncode, done.stdout + done.stderr


@pytest.mark.skipif(torch.cuda.is_available(), reason="about machines without a GPU")
def test_without_a_gpu_it_is_a_plain_call():
    layer, x = torch.nn.Linear(2, 2), torch.ones(3, 2)
    wrapped = torch.nn.DataParallel(layer, device_ids=[0, 1])
    assert wrapped.module is layer and wrapped.device_ids == [] and repr(wrapped(x)) == repr(layer(x))
