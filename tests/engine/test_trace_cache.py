"""Kernels' traces on disk. Forgetting the kernels' signatures stands in for a new process."""

import functools

import jax.numpy as jnp
import numpy as np
import pytest
from oracle import agree, in_mode

import jtensor
from jtensor._core.kernels.specialize import forget_signatures
from jtensor._engine.ir.node import ArrayType
from jtensor._engine.tracing import fingerprint, trace_cache
from jtensor._ops.nn import softmax


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JTENSOR_CACHE_DIR", str(tmp_path))
    with in_mode("eager"):
        yield tmp_path
    forget_signatures()


def traces_in(program):
    forget_signatures()
    before = jtensor.runtime.stats()["traces"]
    agree(program, rtol=1e-4, atol=1e-5)
    return jtensor.runtime.stats()["traces"] - before


def layers(torch, lengths=range(4, 12)):
    found = []
    for length in lengths:  # from the third, by a symbolic trace
        x, weight = (torch.randn(shape, requires_grad=True) for shape in ((3, 2, length), (2, 2, 3)))
        y = torch.nn.functional.layer_norm(torch.conv1d(x, weight, None, 2), ((length - 1) // 2,), eps=0.1)
        loss = torch.nn.functional.cross_entropy(y.bfloat16().float().flatten(1), torch.tensor([0, 1, 1]))
        found += [loss, *torch.autograd.grad(y.sin().sum(), (x, weight))]
    return found


def test_a_second_run_traces_nothing_and_keeps_to_the_guards():
    assert traces_in(layers) > 20
    assert traces_in(layers) == 0
    assert traces_in(functools.partial(layers, lengths=[*range(4, 12), 3, 40, 41])) > 0


def test_options_and_the_default_dtype_are_part_of_the_key():
    def program(torch):
        x = torch.arange(6).view(2, 3)
        found = [x.sum(0), x.sum(1), x.sin(), torch.logsumexp(x, 0)]
        torch.set_default_dtype(torch.float64)
        try:
            return [*found, x.sin(), torch.logsumexp(x, 0)]
        finally:
            torch.set_default_dtype(torch.float32)

    traces_in(program), traces_in(program)
    assert traces_in(program) == 0


def test_other_sources_or_a_damaged_entry_are_traced_again(cache, monkeypatch):
    def program(torch):
        return torch.tensor([1.0, 2.0]).softmax(0)

    first = traces_in(program)
    for entry in cache.glob("traces/*/*"):
        entry.write_bytes(entry.read_bytes()[:-3])
    assert [traces_in(program), traces_in(program)] == [first, 0] and first
    monkeypatch.setattr(fingerprint, "sources", lambda: "edited")
    assert traces_in(program) == first


def test_only_jtensors_own_functions_are_kept(cache):
    inputs = [ArrayType((3,), np.dtype(np.float32))]
    trace_cache.traced(lambda x: jnp.sin(x), inputs, ())
    trace_cache.traced(functools.partial(softmax.probabilities, axis=type("Axis", (int,), {})(0)), inputs, ())
    assert not list(cache.glob("traces/*/*"))
    trace_cache.traced(functools.partial(softmax.probabilities, axis=0), inputs, ())
    assert len(list(cache.glob("traces/*/*"))) == 1
