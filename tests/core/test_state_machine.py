"""Random programs of views, writes, reads and backward passes, run on PyTorch and jtensor side by side.

JTENSOR_EXAMPLES sets how many programs each mode gets.
"""

import os
import warnings

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from oracle import assert_same, plain

import jtensor

VIEWS = {
    "transpose": lambda t: t.transpose(0, -1),
    "row": lambda t: t[-1],
    "column": lambda t: t[..., 0],
    "tail": lambda t: t[1:],
    "stepped": lambda t: t[..., ::2],
    "flat": lambda t: t.view(-1),
    "reshape": lambda t: t.reshape(-1, 2),
    "unsqueeze": lambda t: t.unsqueeze(1),
    "squeeze": lambda t: t.squeeze(),
    "expand": lambda t: t.expand(2, *t.shape)[1],
    "diagonal": lambda t: t.diagonal(),
    "piece": lambda t: t.chunk(2)[-1],
    "detach": lambda t: t.detach(),
    "data": lambda t: t.data,
}
COPIES = {
    "clone": lambda t: t.clone(),
    "scale": lambda t: t * 2,
    "square": lambda t: t * t,
    "tanh": lambda t: t.tanh(),
    "sum": lambda t: t.sum(0),
    "double": lambda t: t.double() if on_cpu() else t.float(),
    "picked": lambda t: t[[0, -1, 0]],
    "masked": lambda t: t[t > 0.3],
    "contiguous": lambda t: t.contiguous(),
}
WRITES = {
    "add": lambda t, other: t.add_(1),
    "multiply": lambda t, other: t.mul_(other.sum().tanh().to(t.dtype)),
    "zero": lambda t, other: t.zero_(),
    "copy": lambda t, other: t.copy_(other.sum()),
    "row": lambda t, other: t.__setitem__(0, other.sum()),
    "listed": lambda t, other: t.__setitem__([-1], 3),
    "masked": lambda t, other: t.__setitem__(t > 0.3, -2),
}
PICK = st.integers(0, 50)


def on_cpu():
    """Only the CPU shares memory with NumPy, and is sure to have float64."""
    return jtensor.get_default_device().type == "cpu"


class Programs(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.pairs, self.arrays = [], []

    def both(self, action, *picks):
        """Return the two results, or None if PyTorch refused and jtensor did too."""
        results = []
        for side in zip(*(self.pairs[-1 - pick % len(self.pairs)] for pick in picks)):
            try:
                results.append(action(*side))
            except (RuntimeError, IndexError, ValueError) as error:
                results.append(error)
        theirs, ours = results
        assert isinstance(theirs, Exception) == isinstance(ours, Exception), results
        return None if isinstance(theirs, Exception) else results

    def keep(self, results):
        if results is not None:
            self.pairs.append(results)

    @initialize()
    def start(self):
        self.create((3, 4), "float64", "computed")

    @rule(
        shape=st.sampled_from([(4,), (2, 3), (4, 4), (2, 1, 3)]),
        dtype=st.sampled_from(["float32", "float64", "int64"]),
        kind=st.sampled_from(["plain", "leaf", "computed", "shared"]),
    )
    def create(self, shape, dtype, kind):
        if not on_cpu():
            kind, dtype = kind.replace("shared", "plain"), dtype.replace("float64", "float32")
        values = (3 * np.sin(np.arange(np.prod(shape)) + len(self.pairs))).reshape(shape).astype(dtype)
        arrays = values, values.copy()
        pair = [lib.from_numpy(a) if kind == "shared" else lib.tensor(a) for lib, a in zip((torch, jtensor), arrays)]
        self.pairs.append(pair)
        if kind == "shared":
            self.arrays.append(arrays)
        elif kind != "plain" and dtype != "int64":
            self.pairs.append(
                [each.requires_grad_() * 1 if kind == "computed" else each.requires_grad_() for each in pair]
            )

    @rule(name=st.sampled_from(sorted(VIEWS)), pick=PICK)
    def view(self, name, pick):
        self.keep(self.both(VIEWS[name], pick))

    @rule(name=st.sampled_from(sorted(COPIES)), pick=PICK)
    def compute(self, name, pick):
        self.keep(self.both(COPIES[name], pick))

    @rule(name=st.sampled_from(sorted(WRITES)), written=PICK, source=PICK, tracked=st.booleans())
    def write(self, name, written, source, tracked):
        with torch.set_grad_enabled(tracked), jtensor.set_grad_enabled(tracked):
            self.both(WRITES[name], written, source)

    @rule(pick=PICK)
    def share_with_numpy(self, pick):
        if on_cpu() and (arrays := self.both(lambda t: t.detach().numpy(), pick)):
            self.arrays.append(arrays)

    @rule(pick=PICK, drop=st.booleans())
    def write_from_numpy(self, pick, drop):
        if self.arrays:
            for array in self.arrays[pick % len(self.arrays)]:
                array[...] = pick % 5
            if drop:
                del self.arrays[pick % len(self.arrays)]

    @rule(pick=PICK)
    def read(self, pick):
        if results := self.both(lambda t: (t.tolist(), t.shape == t.size(), t.is_contiguous()), pick):
            assert_same(*results, 1e-4, 1e-5)

    @rule(pick=PICK, twice=st.booleans())
    def backward(self, pick, twice):
        def differentiate(t):
            library = torch if isinstance(t, torch.Tensor) else jtensor
            leaves = [pair[library is jtensor] for pair in self.pairs if pair[0]._base is None and pair[0].is_leaf]
            leaves = [each for each in leaves if each.requires_grad]
            found = library.autograd.grad(
                (t * t).sum(), leaves, retain_graph=True, create_graph=twice, materialize_grads=True
            )
            if twice:
                total = sum((each * each).sum() for each in found)
                found = library.autograd.grad(total, leaves, retain_graph=True, materialize_grads=True)
            return found

        if results := self.both(differentiate, pick):
            assert_same(*map(plain, results), 1e-3, 1e-4)

    @rule(pick=PICK)
    def forget(self, pick):
        if len(self.pairs) > 1:
            del self.pairs[pick % len(self.pairs)]

    def teardown(self):
        for theirs, ours in self.pairs:
            assert_same(theirs.tolist(), ours.tolist(), 1e-4, 1e-5)
        for theirs, ours in self.arrays:
            assert_same(theirs, ours, 1e-4, 1e-5)


@pytest.mark.any_device
def test_random_programs_agree_with_pytorch(mode, device):
    count = int(os.environ.get("JTENSOR_EXAMPLES", 15 if mode == "compile" or device != "cpu" else 100))
    options = settings(
        max_examples=count, stateful_step_count=30, deadline=None, derandomize=True, database=None,
        suppress_health_check=list(HealthCheck),
    )  # fmt: skip
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        run_state_machine_as_test(Programs, settings=options)
