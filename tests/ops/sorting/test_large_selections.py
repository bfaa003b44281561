"""Sorts and extremes at sizes where NumPy and XLA take other paths than for OpInfo's samples."""

import numpy as np
import pytest
from oracle import agree, compiling, in_mode

import jtensor


def awkward_values(dtype):
    generator = np.random.default_rng(0)
    values = generator.integers(-20, 20, (70, 90)).astype(dtype)
    if values.dtype.kind == "f":
        special = np.array([np.nan, -np.nan, np.inf, -np.inf, -0.0], dtype)
        values.flat[generator.choice(values.size, 60)] = generator.choice(special, 60)
    return values


@pytest.mark.parametrize("mode", ["auto", "compile"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_ties_and_nan_keep_their_order(mode, dtype):
    def program(torch):
        x = torch.tensor(awkward_values(dtype))
        return [
            [x.sort(dim=0, stable=True), x.sort(dim=1, descending=True, stable=True)],
            [x.topk(7, 0).values, x.topk(7, 1, largest=False).values],
            [x.max(), x.amin(0), x.amax(1), x.max(1), x.argmin(0), x.cummax(1)],
            [x.median(), x.nanmedian(), x.median(1).values, x.kthvalue(5).values],
            torch.isin(torch.arange(-30, 30), x[:2]),
        ]

    with in_mode(mode):
        agree(program)


def test_integers_beyond_32_bits_sort_by_all_their_bits():
    agree(lambda torch: (torch.tensor(awkward_values(np.int64)) * 2**31).sort(stable=True))


def test_a_repeated_sort_stays_on_numpy():
    x = jtensor.tensor(np.random.default_rng(0).random((100, 1000), np.float32))
    with in_mode("auto"), compiling(0):
        for _ in range(60):
            x.argsort().numpy()


def test_equal_elements_have_no_variance():
    agree(lambda torch: torch.full((3, 1001), 0.1).std(1), rtol=0, atol=0)
