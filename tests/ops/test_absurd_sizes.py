"""A result that no memory could hold is refused before any loop starts to build it."""

import pytest
from oracle import matches_pytorch

import jtensor

HUGE = 10**15
CALLS = {
    "tensor_split": lambda: jtensor.ones(3).tensor_split(HUGE),
    "hsplit": lambda: jtensor.ones(0).hsplit(HUGE),
    "chunk": lambda: jtensor.ones(0).chunk(HUGE),
    "split": lambda: jtensor.ones(1).expand(HUGE).split(1),
    "unbind": lambda: jtensor.ones(HUGE, 0).unbind(),
    "combinations": lambda: jtensor.combinations(jtensor.arange(100), 12),
    "with_replacement": lambda: jtensor.combinations(jtensor.arange(1), HUGE, True),
    "half_of_many": lambda: jtensor.combinations(jtensor.arange(10**6), 500_000),
    "multinomial": lambda: jtensor.multinomial(jtensor.ones(3), HUGE, True),
    "repeat_interleave": lambda: jtensor.repeat_interleave(jtensor.tensor([HUGE])),
    "interpolate": lambda: jtensor.nn.functional.interpolate(jtensor.ones(1, 1, 2), HUGE),
}


@pytest.mark.parametrize("name", CALLS)
def test_refused_at_once(name):
    with pytest.raises(RuntimeError, match="can't allocate memory"):
        CALLS[name]()


@matches_pytorch
def test_large_arguments_with_small_results(torch):
    x = torch.arange(3.0)
    return x.chunk(HUGE), x.diff(HUGE), torch.combinations(x, 4), torch.combinations(x[:0], 2, True)
