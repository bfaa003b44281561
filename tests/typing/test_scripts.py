"""The scripts that the checkers accept also run."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("script", sorted(Path(__file__).with_name("scripts").glob("*.py")), ids=lambda path: path.stem)
def test_script_runs(script):
    finished = subprocess.run([sys.executable, script], text=True, capture_output=True)
    assert finished.returncode == 0, finished.stderr
