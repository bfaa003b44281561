"""Special functions over a wider range than OpInfo draws from."""

import numpy as np
import pytest
import scipy.special
from oracle import agree, in_mode

import jtensor

POSITIVE = np.concatenate([np.geomspace(1e-6, 80, 200), [1.4999, 1.5, 1.9999, 2.0]])
ANY_SIGN = np.concatenate([-POSITIVE, [0.0], POSITIVE])

# SciPy is the reference here, since PyTorch's own double-precision Bessel and Airy functions are off by up to 1e-6.
REFERENCES = {
    "bessel_j0": (scipy.special.j0, ANY_SIGN),
    "bessel_j1": (scipy.special.j1, ANY_SIGN),
    "bessel_y0": (scipy.special.y0, POSITIVE),
    "bessel_y1": (scipy.special.y1, POSITIVE),
    "modified_bessel_k0": (scipy.special.k0, POSITIVE),
    "modified_bessel_k1": (scipy.special.k1, POSITIVE),
    "scaled_modified_bessel_k0": (scipy.special.k0e, POSITIVE),
    "scaled_modified_bessel_k1": (scipy.special.k1e, POSITIVE),
    "airy_ai": (lambda x: scipy.special.airy(x)[0], ANY_SIGN[abs(ANY_SIGN) < 20]),
    "erfcx": (scipy.special.erfcx, ANY_SIGN[ANY_SIGN > -9]),
    "log_ndtr": (scipy.special.log_ndtr, ANY_SIGN),
}


@pytest.mark.parametrize("name", REFERENCES)
@pytest.mark.parametrize(("dtype", "rtol", "atol"), [(np.float64, 1e-11, 1e-13), (np.float32, 2e-5, 5e-6)])
def test_accuracy_on_both_sides_of_each_switch(name, dtype, rtol, atol):
    reference, points = REFERENCES[name]
    points = points.astype(dtype)
    found = getattr(jtensor.special, name)(jtensor.tensor(points)).numpy()
    np.testing.assert_allclose(found, reference(points.astype(np.float64)), rtol, atol)


@pytest.mark.parametrize("mode", ["auto", "compile"])
def test_whole_powers_and_logarithms_are_exact(mode):
    def program(torch):
        whole = torch.arange(-100.0, 100)
        return whole.exp2(), whole.exp2().log2(), torch.tensor([10.0**k for k in range(10)]).log10()

    with in_mode(mode):
        agree(program, rtol=0, atol=0)


@pytest.mark.parametrize("mode", ["auto", "compile"])
def test_poles_and_infinities(mode):
    def program(torch):
        x = torch.tensor([0.0, -0.0, 1, -1, -2, 0.5, np.inf, -np.inf, np.nan])
        names = [
            "digamma",
            "gammaln",
            "logit",
            "entr",
            "erfcx",
            "ndtri",
            "log_ndtr",
            "bessel_y0",
            "bessel_y1",
            "modified_bessel_k1",
        ]
        return {name: getattr(torch.special, name)(x) for name in names}, torch.logaddexp(x[:, None], x)

    with in_mode(mode):
        agree(program)


@pytest.mark.parametrize("mode", ["auto", "compile"])
def test_zeta_and_polygamma_below_zero(mode):
    def program(torch):
        q = torch.tensor([-30.7, -8.6, -3.0, -0.2, 0.0, 0.3, 12.0], dtype=torch.float64)
        return torch.special.zeta(torch.tensor([[-2], [0.5], [1], [2], [2.5], [3]]).double(), q), q.polygamma(2)

    with in_mode(mode):
        agree(program)
