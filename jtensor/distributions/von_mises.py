"""The von Mises distribution."""

from __future__ import annotations

import math

import jtensor
from jtensor import Tensor
from jtensor.distributions import constraints
from jtensor.distributions.distribution import Distribution, Shape
from jtensor.distributions.utils import (
    broadcast_all,
    lazy_property,
)

__all__ = ["VonMises"]


class VonMises(Distribution):
    """An angle near `loc`. Draws lie between -pi and pi, and `variance` is the circular one."""

    arg_constraints = {"loc": constraints.real, "concentration": constraints.positive}
    support = constraints.real

    def __init__(self, loc: Tensor | float, concentration: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.concentration = broadcast_all(loc, concentration)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @lazy_property
    def variance(self) -> Tensor:
        return 1 - jtensor.special.i1e(self.concentration) / jtensor.special.i0e(self.concentration)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        kappa = self.concentration
        return kappa * ((value - self.loc).cos() - 1) - (2 * math.pi * jtensor.special.i0e(kappa)).log()

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        # Best and Fisher's rejection from a wrapped Cauchy (1979). In float32 it never ends for a small concentration.
        device = "cpu" if self.loc.is_mps else self.loc.device
        loc, kappa = (each.detach().to(device).double() for each in (self.loc, self.concentration))
        tau = 1 + (1 + 4 * kappa.square()).sqrt()
        rho = (tau - (2 * tau).sqrt()) / (2 * kappa)
        r = ((1 + rho.square()) / (2 * rho)).where(kappa >= 1e-5, 1 / kappa + kappa)
        angle = loc.new_full(self._extended_shape(sample_shape), math.nan)
        done = ~r.isfinite().expand_as(angle)  # such a parameter would be refused forever
        while not done.all():
            first, second, third = jtensor.rand((3, *angle.shape), dtype=loc.dtype, device=device)
            z = (math.pi * first).cos()
            cosine = (1 + r * z) / (r + z)
            c = kappa * (r - cosine)
            accepted = (c * (2 - c) > second) | ((c / second).log() + 1 >= c)
            angle, done = ((third - 0.5).sign() * cosine.acos()).where(accepted, angle), done | accepted
        return ((angle + math.pi + loc) % (2 * math.pi) - math.pi).to(self.loc)
