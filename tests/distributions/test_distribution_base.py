"""Validation, and what user subclasses rely on."""

import pytest
import torch

import jtensor
from jtensor.distributions import (
    Distribution,
    ExponentialFamily,
    Normal,
    Poisson,
    constraints,
    kl_divergence,
    register_kl,
)


@pytest.mark.parametrize("lib", [jtensor, torch])
@pytest.mark.parametrize(
    "mistake",
    [
        lambda d, t: d.Normal(0, -1),
        lambda d, t: d.Normal(float("nan"), 1),
        lambda d, t: d.Normal([0], 1),
        lambda d, t: d.Normal(0, 1).log_prob(0.5),
        lambda d, t: d.Normal(t([0.0, 1.0]), 1).log_prob(t([0.0, 1.0, 2.0])),
        lambda d, t: d.Uniform(1, 0),
        lambda d, t: d.Beta(0, 1),
        lambda d, t: d.Geometric(0.0),
        lambda d, t: d.Bernoulli(),
        lambda d, t: d.Bernoulli(0.5, 0.5),
        lambda d, t: d.Bernoulli(0.5).log_prob(t(0.5)),
        lambda d, t: d.Categorical(t([-1.0, 2.0])),
        lambda d, t: d.OneHotCategorical(t([-1.0, 2.0])),
        lambda d, t: d.Categorical(t([1.0, 2.0])).log_prob(t(2)),
        lambda d, t: d.Dirichlet(t([1.0, 2.0])).log_prob(t([0.2, 0.3, 0.5])),
        lambda d, t: d.MultivariateNormal(t([0.0, 0.0]), t([[1.0, 2.0], [2.0, 1.0]])),
        lambda d, t: d.Independent(d.Normal(0, 1), 1),
        lambda d, t: d.MixtureSameFamily(d.Categorical(t([1.0, 2.0])), d.Normal(t([0.0, 1.0, 2.0]), 1)),
    ],
)
def test_mistakes(lib, mistake):
    with pytest.raises(ValueError):
        mistake(lib.distributions, lib.tensor)


def test_validation_can_be_turned_off():
    assert Normal(0, -1, validate_args=False).expand((2,)).log_prob(1.0).isnan().all()
    Distribution.set_default_validate_args(False)
    try:
        assert Normal(0, -1).scale.item() == -1
    finally:
        Distribution.set_default_validate_args(True)


def test_register_kl_prefers_the_closest_classes():
    class Standard(Normal):
        def __init__(self):
            super().__init__(0, 1)

    assert kl_divergence(Standard(), Normal(2, 1)).item() == 2
    register_kl(Standard, Normal)(lambda p, q: "special")
    assert kl_divergence(Standard(), Normal(2, 1)) == "special"
    with pytest.raises(NotImplementedError, match="No KL"):
        kl_divergence(Poisson(1.0), Standard())
    with pytest.raises(NotImplementedError, match="expand"):
        Standard().expand((2,))


def test_exponential_family_derives_entropy_and_divergence():
    class Waiting(ExponentialFamily):
        arg_constraints = {"rate": constraints.positive}
        _mean_carrier_measure = 0

        def __init__(self, rate):
            self.rate = rate
            super().__init__(rate.shape)

        @property
        def _natural_params(self):
            return (-self.rate,)

        def _log_normalizer(self, x):
            return -(-x).log()

    p, q = jtensor.tensor([0.5, 2.0]), jtensor.tensor([1.5, 1.0])
    known = jtensor.distributions.Exponential
    assert jtensor.allclose(Waiting(p).entropy(), known(p).entropy())
    assert jtensor.allclose(kl_divergence(Waiting(p), Waiting(q)), kl_divergence(known(p), known(q)))
