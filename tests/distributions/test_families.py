"""Each family has PyTorch's samples, densities, moments, gradients and divergences."""

import inspect
import itertools
import math

import numpy as np
import pytest
import torch

import jtensor

REAL, POSITIVE, CHANCE = [-0.7, 0.0, 1.9], [0.6, 1.5, 3.2], [0.2, 0.5, 0.9]
ROWS = [[0.3, 1.2, 2.0], [2.5, 1.4, 1.1]]
MATRIX = [[2.0, 0.5, 0.1], [0.5, 1.0, -0.3], [0.1, -0.3, 1.5]]

# Each builder takes the distributions module and a function that makes a parameter.
FAMILIES = {
    "Normal": lambda d, t: d.Normal(t(REAL), t(ROWS)),
    "Normal-numbers": lambda d, t: d.Normal(1, 2),
    "LogNormal": lambda d, t: d.LogNormal(t(REAL), t(CHANCE)),
    "HalfNormal": lambda d, t: d.HalfNormal(t(POSITIVE)),
    "Uniform": lambda d, t: d.Uniform(t(REAL), t(POSITIVE)),
    "Uniform-inner": lambda d, t: d.Uniform(0.1, t(CHANCE)),
    "Laplace": lambda d, t: d.Laplace(t(REAL), t(POSITIVE)),
    "Cauchy": lambda d, t: d.Cauchy(t(REAL), t(POSITIVE)),
    "Gumbel": lambda d, t: d.Gumbel(t(REAL), t(POSITIVE)),
    "StudentT": lambda d, t: d.StudentT(t(POSITIVE), t(REAL), 2.0),
    "Exponential": lambda d, t: d.Exponential(t(POSITIVE)),
    "Gamma": lambda d, t: d.Gamma(t(POSITIVE), t(ROWS[0])),
    "Chi2": lambda d, t: d.Chi2(t(POSITIVE)),
    "Beta": lambda d, t: d.Beta(t(POSITIVE), t(ROWS[1])),
    "Dirichlet": lambda d, t: d.Dirichlet(t([*ROWS, CHANCE])),
    "Bernoulli": lambda d, t: d.Bernoulli(t(CHANCE)),
    "Bernoulli-logits": lambda d, t: d.Bernoulli(logits=t(REAL)),
    "Binomial": lambda d, t: d.Binomial(7, t(CHANCE)),
    "Binomial-logits": lambda d, t: d.Binomial(7, logits=t([-0.7, 0.1, 1.9])),
    "Geometric": lambda d, t: d.Geometric(t(CHANCE)),
    "Geometric-logits": lambda d, t: d.Geometric(logits=t(REAL)),
    "Poisson": lambda d, t: d.Poisson(t(POSITIVE)),
    "Categorical": lambda d, t: d.Categorical(t(ROWS)),
    "Categorical-logits": lambda d, t: d.Categorical(logits=t(REAL)),
    "OneHotCategorical": lambda d, t: d.OneHotCategorical(t(ROWS)),
    "OneHotCategoricalStraightThrough": lambda d, t: d.OneHotCategoricalStraightThrough(logits=t(REAL)),
    "Multinomial": lambda d, t: d.Multinomial(6, t(ROWS)),
    "MultivariateNormal": lambda d, t: d.MultivariateNormal(t(ROWS), t(MATRIX)),
    "MultivariateNormal-precision": lambda d, t: d.MultivariateNormal(t(REAL), precision_matrix=t(MATRIX)),
    "MultivariateNormal-tril": lambda d, t: d.MultivariateNormal(
        t(REAL), scale_tril=t([MATRIX, np.eye(3).tolist()]).tril()
    ),
    "Independent": lambda d, t: d.Independent(d.Normal(t(REAL), t(ROWS)), 1),
    "TransformedDistribution": lambda d, t: d.TransformedDistribution(
        d.Normal(t(0.2), 0.5), [d.TanhTransform(1), d.AffineTransform(t(REAL), -2.0), d.ExpTransform()]
    ),
    "TransformedDistribution-simplex": lambda d, t: d.TransformedDistribution(
        d.Normal(t(ROWS), 0.5), d.StickBreakingTransform()
    ),
    "MixtureSameFamily": lambda d, t: d.MixtureSameFamily(d.Categorical(t(ROWS)), d.Normal(t(REAL), t(ROWS))),
    "MixtureSameFamily-vectors": lambda d, t: d.MixtureSameFamily(
        d.Categorical(t([1.0, 2.0])), d.Independent(d.Normal(t(REAL), t(ROWS)), 1)
    ),
}
each_family = pytest.mark.parametrize("name", FAMILIES)


def build(lib, name, dtype="float64", stretch=1.0):
    params = []

    def parameter(values):
        params.append(lib.tensor(np.asarray(np.multiply(values, stretch), dtype), requires_grad=True))
        return params[-1]

    return FAMILIES[name](lib.distributions, parameter), params


def outcome(compute):
    try:
        return compute().detach().numpy()
    except NotImplementedError:
        return None


def assert_close(ours, theirs, label=""):
    assert (ours is None) == (theirs is None), label
    if theirs is not None:
        tolerance = 1e-5 if theirs.dtype == np.float32 else 1e-8
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True, err_msg=label)


def assert_same(program):
    """Compare what `program` yields, as pairs of a label and a function, in both libraries."""
    ours, theirs = ([(label, outcome(compute)) for label, compute in program(lib)] for lib in (jtensor, torch))
    for (label, our_value), (_, their_value) in zip(ours, theirs, strict=True):
        assert_close(our_value, their_value, label)


def gradient(lib, value, params):
    grads = lib.autograd.grad(value.sum(), params, allow_unused=True, retain_graph=True)
    # Only the symmetric part of a symmetric matrix's gradient is determined.
    return lib.cat([(grad + grad.mT if grad.shape == (3, 3) else grad).flatten() for grad in grads if grad is not None])


@each_family
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_seeded_samples(name, dtype):
    def program(lib):
        distribution, _ = build(lib, name, dtype)
        lib.manual_seed(0)
        assert not distribution.sample().requires_grad
        yield "one", distribution.sample
        yield "many", lambda: distribution.sample((4, 2))
        yield "rsample", lambda: distribution.rsample((2,))
        yield "expanded", distribution.expand((2, *distribution.batch_shape)).sample
        yield "next draw", lambda: lib.rand(1)

    assert_same(program)


@each_family
def test_functions_and_moments(name):
    torch.manual_seed(0)
    points = build(torch, name)[0].sample((2,)).numpy()

    def program(lib):
        distribution, params = build(lib, name)
        value = lib.tensor(points)
        for attribute in "mean", "mode", "variance", "stddev", *distribution.arg_constraints:
            yield attribute, lambda attribute=attribute: getattr(distribution, attribute)
        yield "log_prob", lambda: distribution.log_prob(value)
        yield "expanded log_prob", lambda: distribution.expand((4, 2, *distribution.batch_shape)).log_prob(value)
        yield "cdf", lambda: distribution.cdf(value)
        yield "icdf", lambda: distribution.icdf(lib.full_like(value, 0.3))
        # PyTorch takes a Multinomial's log-factorial in float32; ours is checked in float64 below.
        yield "entropy", (lambda: distribution.entropy().float()) if name == "Multinomial" else distribution.entropy
        yield "support", distribution.enumerate_support
        yield "compact support", lambda: distribution.enumerate_support(False)
        if params:
            yield "score", lambda: gradient(lib, distribution.log_prob(value), params)

    assert_same(program)


@pytest.mark.parametrize(
    "name",
    [
        "Normal",
        "LogNormal",
        "Uniform",
        "Laplace",
        "Gumbel",
        "Exponential",
        "MultivariateNormal",
        "OneHotCategoricalStraightThrough",
        "TransformedDistribution",
    ],
)
def test_pathwise_gradient(name):
    def program(lib):
        distribution, params = build(lib, name)
        lib.manual_seed(0)
        yield "gradient", lambda: gradient(lib, distribution.rsample((2,)).square(), params)

    assert_same(program)


@pytest.mark.parametrize("name", ["Gamma", "Beta"])
def test_pathwise_gradient_is_unbiased(name):
    distribution, params = build(jtensor, name)
    jtensor.manual_seed(0)
    estimate = gradient(jtensor, distribution.rsample((4000,)).mean(0), params)
    np.testing.assert_allclose(estimate.numpy(), gradient(jtensor, distribution.mean, params).numpy(), rtol=0.1)


@each_family
def test_description(name):
    def describe(lib):
        distribution, _ = build(lib, name)
        signature = inspect.signature(type(distribution))
        support = distribution.support
        return (
            repr(distribution).replace("jtensor", "torch"),
            tuple(distribution.batch_shape),
            tuple(distribution.event_shape),
            distribution.has_rsample,
            distribution.has_enumerate_support,
            type(support).__name__,
            support.event_dim,
            support.is_discrete,
            [(p.name, p.default) for p in signature.parameters.values()],
        )

    assert describe(jtensor) == describe(torch)


@each_family
def test_divergence_to_every_family(name):
    ours, theirs = build(jtensor, name)[0], build(torch, name)[0]
    for other in FAMILIES:
        target = build(torch, other, stretch=1.05)[0]
        if type(target) is type(theirs) and target.event_shape != theirs.event_shape:
            continue
        expected = outcome(lambda target=target: torch.distributions.kl_divergence(theirs, target))
        if expected is not None:
            result = jtensor.distributions.kl_divergence(ours, build(jtensor, other, stretch=1.05)[0]).detach().numpy()
            np.testing.assert_allclose(*np.broadcast_arrays(result, expected), rtol=1e-6, atol=1e-6, err_msg=other)


def test_impossible_outcomes():
    def program(lib):
        d = lib.distributions
        masked = d.Categorical(logits=lib.tensor([0.0, -math.inf, 1.0]))
        full = d.Categorical(lib.ones(3))
        certain = d.Bernoulli(lib.tensor([0.0, 1.0]))
        yield "entropy", masked.entropy
        for p, q in itertools.product([masked, full], repeat=2):
            yield "kl", lambda p=p, q=q: d.kl_divergence(p, q)
        yield "bernoulli kl", lambda: d.kl_divergence(d.Bernoulli(0.5), certain)
        yield "bernoulli", lambda: certain.log_prob(lib.ones(2))
        yield "geometric", lambda: d.Geometric(1.0).log_prob(lib.tensor(0.0))
        yield "multinomial", lambda: d.Multinomial(2, logits=masked.logits).log_prob(lib.tensor([1.0, 0.0, 1.0]))
        yield "uniform", lambda: d.Uniform(0, 1, validate_args=False).log_prob(lib.tensor([-1.0, 0.0, 1.0]))
        lib.manual_seed(0)
        yield "sparse dirichlet", lambda: d.Dirichlet(lib.full((8, 3), 0.005)).sample()

    assert_same(program)


def test_multinomial_entropy_is_the_sum_over_all_outcomes():
    distribution, _ = build(jtensor, "Multinomial")
    outcomes = [[counts] for counts in itertools.product(range(7), repeat=3) if sum(counts) == 6]
    log_probs = distribution.log_prob(jtensor.tensor(outcomes, dtype=jtensor.float64))
    assert_close(outcome(distribution.entropy), outcome(lambda: -(log_probs.exp() * log_probs).sum(0)))


def test_mixture_with_shared_weights_samples_each_member_independently():
    """PyTorch raises an error here."""
    d = jtensor.distributions
    jtensor.manual_seed(0)
    components = d.Bernoulli(jtensor.tensor([[0.0, 1.0], [0.0, 1.0]]))
    draws = d.MixtureSameFamily(d.Categorical(jtensor.tensor([1.0, 3.0])), components).sample((2000,)).numpy()
    np.testing.assert_allclose([*draws.mean(0), draws.prod(1).mean()], [0.75, 0.75, 0.75**2], atol=0.04)
