"""Every op, the tutorials and short training runs, in an interpreter that has no PyTorch and perhaps another JAX."""

import functools
import os
import pickle
import re
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import torch
from oracle import assert_same
from recording import recorded
from without_pytorch import answers

TESTS = Path(__file__).parent
SETTINGS = {
    "auto": {"JTENSOR_MODE": "auto"},
    "compile": {"JTENSOR_MODE": "compile"},
    # JAX has no backend to start, so an op that is missing from the NumPy table raises.
    "numpy": {"JTENSOR_MODE": "eager", "JAX_PLATFORMS": "none"},
}


def output_of(python, script, setting, given=None):
    """Another interpreter must import the jtensor that is installed in it, and not this tree."""
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "JTENSOR_EMULATE")}
    environment |= SETTINGS[setting] | ({"PYTHONPATH": str(TESTS.parent)} if python == sys.executable else {})
    return subprocess.run([python, script], input=given, env=environment, stdout=subprocess.PIPE, check=True).stdout


@functools.cache
def samples():
    with warnings.catch_warnings(action="ignore"):
        return recorded()


@pytest.mark.parametrize("setting", SETTINGS)
def test_answers_are_pytorchs(python, setting):
    assert_same(answers(torch), pickle.loads(output_of(python, TESTS / "without_pytorch.py", setting)), 1e-4, 1e-6)


def test_every_op_and_gradient_runs_on_numpy_alone(python):
    assert output_of(python, TESTS / "opinfo" / "replay.py", "numpy", pickle.dumps(samples())).decode() == ""


def test_every_family_of_ops_compiles(python):
    # Compiling is slow, and related entries are neighbours, so every few reach all the families.
    chosen = dict(list(samples().items())[:: 20 if python == sys.executable else 4])
    assert output_of(python, TESTS / "opinfo" / "replay.py", "compile", pickle.dumps(chosen)).decode() == ""


def test_a_second_run_with_donating_programs_on_disk_gives_the_same_bits(python, tmp_path, monkeypatch):
    script = b"""
import jtensor as torch

torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Conv2d(1, 4, 3), torch.nn.Flatten(), torch.nn.Linear(144, 3))
optimizer = torch.optim.Adam(net.parameters())
for _ in range(30):
    loss = net(torch.randn(8, 1, 8, 8)).logsumexp(1).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
"""
    monkeypatch.setenv("JTENSOR_CACHE_DIR", str(tmp_path))
    assert output_of(python, "-", "compile", script) == output_of(python, "-", "compile", script)


def test_entries_have_samples():
    """Only those that OpInfo calls through wrappers of its own have none; `without_pytorch.samplers` has most."""
    wrapped = "cauchy|exponential|geometric|log_normal|in_place|uniform|lowrank|slice|chunked|distance_loss|cudnn"
    assert [name for name, trials in samples().items() if not trials and not re.search(wrapped, name)] == []
