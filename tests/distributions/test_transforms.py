"""Transforms and constraints agree with PyTorch's."""

import numpy as np
import pytest
import torch

import jtensor

INPUT = np.random.default_rng(0).uniform(0.1, 1.5, (2, 3, 3))

TRANSFORMS = [
    *(
        lambda d, t, name=name: getattr(d, f"{name}Transform")()
        for name in [
            "Abs",
            "Exp",
            "Sigmoid",
            "Softplus",
            "Tanh",
            "Softmax",
            "StickBreaking",
            "LowerCholesky",
            "PositiveDefinite",
        ]
    ),
    lambda d, t: d.PowerTransform(t([-2.0, 0.5, 3.0])),
    lambda d, t: d.AffineTransform(1.0, -2.0, event_dim=1),
    lambda d, t: d.AffineTransform(t([1.0, 2.0, 3.0]), t([-2.0, 0.5, 3.0]), event_dim=1),
    lambda d, t: d.CumulativeDistributionTransform(d.Normal(t(0.0), 2)),
    lambda d, t: d.ReshapeTransform((3, 3), (9,)),
    lambda d, t: d.IndependentTransform(d.ExpTransform(), 2),
    lambda d, t: d.ComposeTransform(
        [d.ExpTransform().inv, d.ReshapeTransform((3, 3), (9,)), d.StickBreakingTransform()]
    ),
    lambda d, t: d.CatTransform([d.ExpTransform(), d.TanhTransform()], -1, [1, 2]),
    lambda d, t: d.CatTransform([d.AffineTransform(0, 2, 1), d.AffineTransform(0, 3, 1)], -1, [1, 2]),
    lambda d, t: d.StackTransform([d.ExpTransform(), d.identity_transform]),
    lambda d, t: d.biject_to(d.constraints.simplex),
    lambda d, t: d.biject_to(d.constraints.real_vector),
    lambda d, t: d.biject_to(d.constraints.interval(-1, 4)),
    lambda d, t: d.transform_to(d.constraints.less_than(2)),
    lambda d, t: d.transform_to(d.constraints.positive),
]


def attempt(compute):
    try:
        return compute().numpy()
    except NotImplementedError:
        return np.nan


@pytest.mark.parametrize("make", TRANSFORMS)
def test_transform(make):
    def run(lib):
        transform = make(lib.distributions, lambda value: lib.tensor(value, dtype=lib.float64))
        x = lib.tensor(INPUT)
        y = transform(x)
        assert transform.inv.inv == transform
        assert transform.codomain.check(y).all()
        facts = (
            repr(transform),
            repr(transform.domain),
            repr(transform.codomain),
            transform.bijective,
            tuple(transform.forward_shape(x.shape)),
            tuple(transform.inverse_shape(y.shape)),
        )
        return facts, [
            y.numpy(),
            transform.inv(y).numpy(),
            attempt(lambda: transform.log_abs_det_jacobian(x, y)),
            attempt(lambda: transform.inv.log_abs_det_jacobian(y, x)),
        ]

    ours, theirs = run(jtensor), run(torch)
    assert ours[0] == theirs[0]
    for our_value, their_value in zip(ours[1], theirs[1]):
        np.testing.assert_allclose(our_value, their_value, atol=1e-9, strict=True)


def test_cache_inverts_a_saturated_output():
    transform, x = jtensor.distributions.TanhTransform().with_cache(), jtensor.tensor(30.0)
    assert transform.inv(transform(x)) is x


@pytest.mark.parametrize("name", torch.distributions.constraints.__all__)
def test_constraint(name):
    def run(lib):
        constraints = lib.distributions.constraints
        parts = [constraints.positive, constraints.boolean]
        arguments = {
            "cat": (parts, -1),
            "stack": (parts, -1),
            "independent": (constraints.positive, 2),
            "MixtureSameFamilyConstraint": (constraints.positive,),
        }
        arguments |= dict.fromkeys(["greater_than", "greater_than_eq", "less_than", "multinomial"], (1,))
        arguments |= dict.fromkeys(["interval", "half_open_interval", "integer_interval"], (0, 1))
        constraint = getattr(constraints, name)
        if name in arguments:
            constraint = constraint(*arguments[name])
        elif callable(constraint):
            return constraints.is_dependent(constraint)
        matrices = lib.tensor([[[1, 0], [0, 1]], [[2, 0.5], [0.5, 0.5]], [[1, 2], [2, 1]], [[1, 0], [-0.6, 0.8]]])
        return (
            repr(constraint),
            constraint.is_discrete,
            constraint.event_dim,
            constraint.check(matrices).tolist(),
            constraint.check(matrices[:3]).tolist(),
        )

    assert run(jtensor) == run(torch)


def test_affine_jacobian_counts_a_broadcast_scale_for_every_element():
    """PyTorch counts each stored element of the scale once, which is not the determinant."""
    transform = jtensor.distributions.AffineTransform(0, jtensor.tensor([2.0, 3.0]), event_dim=2)
    x = jtensor.ones(4, 2)
    assert transform.log_abs_det_jacobian(x, transform(x)).item() == pytest.approx(4 * np.log(6))
