"""Running out of memory, the memory of padding, and what the engine leaves of the process."""

import os
import subprocess
import sys
import warnings

import pytest
from oracle import in_mode

import jtensor as torch

START = """
import faulthandler, random, resource, signal, tempfile, time
import jtensor as torch
nn, F = torch.nn, torch.nn.functional
torch.manual_seed(0)
def megabytes(name):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(name)) / 1024
def allow(more):
    most = resource.RLIM_INFINITY if more is None else int((megabytes("VmSize") + more) * 2**20)
    resource.setrlimit(resource.RLIMIT_AS, (most, resource.RLIM_INFINITY))
def step(x):
    try:
        model(x).square().mean().backward()
        optimizer.step()
    except torch.OutOfMemoryError:
        return False
    optimizer.zero_grad()
    return True
"""

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def run(script, **variables):
    environment = os.environ | {"JTENSOR_MODE": "auto"} | variables
    done = subprocess.run([sys.executable, "-c", START + script], capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stderr) == (0, "")


@linux_only
def test_a_step_that_runs_out_of_memory_is_undone_whichever_step_it_is():
    run(
        """
model = nn.Sequential(nn.Conv2d(1, 64, 3), nn.BatchNorm2d(64), nn.ReLU(), nn.Conv2d(64, 1, 1))
optimizer, x = torch.optim.SGD(model.parameters(), 0.001, momentum=0.9), torch.randn(64, 1, 64, 64)
state = lambda: {name: value.tolist() for name, value in model.state_dict().items() if "batches" not in name}
step(x[:2]), optimizer.state.clear()  # XLA's threads take address space too
before = state()
allow(1000)
assert not step(torch.randn(2048, 1, 64, 64)) and state() == before  # the optimizer's first step
assert step(x) and step(x) and step(x)
before = state()
time.sleep(0.5)  # so that the last step's memory has been given back
allow(30)
assert not step(x)  # on a program that has run before, and donates the weights
allow(1000)
assert state() == before
assert step(x[:2]) and state() != before  # though nothing has zeroed the failed steps' gradients
""",
        JTENSOR_MODE="compile",
        GLIBC_TUNABLES="",  # so that no memory is reserved, in which the step would fit
    )


@linux_only
def test_padding_several_short_axes_takes_little_memory():
    run(
        """
draw = random.Random(0).randrange
(torch.ones(9, device="cuda") * 2).sum().item()
before = megabytes("VmHWM")
for _ in range(6):
    torch.randn(draw(2, 6), draw(2, 6), draw(2, 6), 2048).cuda().softmax(-1).square().sum().item()
assert torch.runtime.stats()["graphs_padded"] and megabytes("VmHWM") - before < 250
""",
        JTENSOR_EMULATE="cuda",
    )


@linux_only
def test_a_signal_handler_that_c_installed_outlives_a_flush():
    run("""
file = tempfile.TemporaryFile()
signal.signal(signal.SIGTERM, lambda *_: None)
faulthandler.register(signal.SIGTERM, file, chain=True)
(torch.ones(300, 300) * 2).sum().item()
signal.raise_signal(signal.SIGTERM)
assert file.tell()
""")


def test_a_warning_is_shown_once_however_much_is_compiled():
    with warnings.catch_warnings(record=True) as shown, in_mode("compile"):
        warnings.simplefilter("default")
        for size in range(20, 23):
            warnings.warn("said once", stacklevel=1)
            (torch.ones(size, 3) * 2).sum().item()
    assert len(shown) == 1


def test_an_absurd_number_of_indices_is_refused_before_it_is_scanned():
    many = torch.zeros(1, dtype=torch.long).expand(10**13)
    for action in (lambda: torch.nn.functional.embedding(many, torch.ones(4, 2)), many.nonzero, many.unique):
        with pytest.raises(RuntimeError, match="can't allocate"):
            action()
