"""The first override in a process changes every public function, so these tests get processes of their own."""

import subprocess
import sys
from pathlib import Path

import pytest

import jtensor


def test_subclasses_and_modes():
    path = Path(__file__).with_name("with_subclasses.py")
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(("call", "name"), [("F.normalize(Duck())", "normalize"), ("ones(1) - Duck()", "sub")])
def test_a_duck_is_noticed_in_a_program_that_has_no_subclass(call, name):
    program = f"""
from jtensor import cat, ones
import jtensor.nn, jtensor.nn.functional as F, jtensor._core.intercepting as intercepting
class Duck:
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return func.__name__
assert not intercepting._started.is_set()
assert {call} == {name!r} and cat([Duck()]) == "cat"
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_torch_dispatch_is_refused_rather_than_ignored():
    class Logged(jtensor.Tensor):
        __torch_function__ = jtensor._C._disabled_torch_function_impl

        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            return 0

    x, plain = jtensor.Tensor._make_subclass(Logged, jtensor.ones(2), True), jtensor.ones(2)
    assert x.shape == (2,) and x.requires_grad
    for use in (x.sin, x.t, x.tolist, lambda: plain + x, lambda: jtensor.cat([plain, x]), lambda: plain.copy_(x)):
        with pytest.raises(NotImplementedError, match="Logged overrides __torch_dispatch__"):
            use()
