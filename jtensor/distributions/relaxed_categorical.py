"""The Concrete, or Gumbel-softmax, distribution (Maddison, Mnih and Teh, 2017; Jang, Gu and Poole, 2017)."""

from __future__ import annotations

import math

import jtensor
from jtensor import Tensor
from jtensor.distributions import constraints
from jtensor.distributions._shared import CategoricalVector
from jtensor.distributions.categorical import Categorical
from jtensor.distributions.distribution import Shape
from jtensor.distributions.transformed_distribution import TransformedDistribution
from jtensor.distributions.transforms import (
    ExpTransform,
)
from jtensor.distributions.utils import (
    clamp_probs,
)

__all__ = ["ExpRelaxedCategorical", "RelaxedOneHotCategorical"]


class ExpRelaxedCategorical(CategoricalVector):
    """The logarithm of a RelaxedOneHotCategorical draw."""

    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature, self._categorical = temperature, Categorical(probs, logits, validate_args)
        super().__init__(self._categorical.batch_shape, self.param_shape[-1:], validate_args)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        uniform = jtensor.rand(self._extended_shape(sample_shape), dtype=self.logits.dtype, device=self.logits.device)
        return ((self.logits - (-clamp_probs(uniform).log()).log()) / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        count, scores = self._event_shape[0], self.logits - value * self.temperature
        log_temperature = (self.temperature * scores.new_ones(())).log()
        return scores.log_softmax(-1).sum(-1) + math.lgamma(count) + (count - 1) * log_temperature


class RelaxedOneHotCategorical(TransformedDistribution):
    """A differentiable probability vector, which becomes a one-hot draw as `temperature` falls to zero."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    support = constraints.simplex
    has_rsample = True
    base_dist: ExpRelaxedCategorical

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(
            ExpRelaxedCategorical(temperature, probs, logits, validate_args), ExpTransform(), validate_args
        )

    @property
    def temperature(self) -> Tensor:
        return self.base_dist.temperature

    @property
    def logits(self) -> Tensor:
        return self.base_dist.logits

    @property
    def probs(self) -> Tensor:
        return self.base_dist.probs
