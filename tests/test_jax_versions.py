"""The tutorials and a short training run, in an interpreter that has no PyTorch and perhaps another JAX."""

import os
import pickle
import subprocess
from pathlib import Path

import pytest
import torch
from oracle import assert_same
from without_pytorch import answers

TESTS = Path(__file__).parent


@pytest.mark.parametrize("mode", ["auto", "compile"])
def test_answers_are_pytorchs(python, mode):
    environment = os.environ | {"JTENSOR_MODE": mode, "PYTHONPATH": str(TESTS.parent)}
    done = subprocess.run([python, TESTS / "without_pytorch.py"], env=environment, stdout=subprocess.PIPE, check=True)
    assert_same(answers(torch), pickle.loads(done.stdout), 1e-4, 1e-6)
