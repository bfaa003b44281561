"""Finite mixtures."""

from __future__ import annotations

from jtensor import Tensor
from jtensor.distributions import constraints
from jtensor.distributions.categorical import Categorical
from jtensor.distributions.distribution import Distribution, Shape

__all__ = ["MixtureSameFamily"]


class MixtureSameFamily(Distribution):
    """A draw from one distribution along the last batch dimension of the components, chosen by a Categorical."""

    arg_constraints: dict[str, constraints.Constraint] = {}

    def __init__(
        self, mixture_distribution: Categorical, component_distribution: Distribution, validate_args: bool | None = None
    ) -> None:
        if not isinstance(mixture_distribution, Categorical):
            raise ValueError("mixture_distribution must be a Categorical")
        if not isinstance(component_distribution, Distribution):
            raise ValueError("component_distribution must be a Distribution")
        weights, components = mixture_distribution.logits.shape, component_distribution.batch_shape
        clash = any(a != b and 1 not in (a, b) for a, b in zip(reversed(weights), reversed(components)))
        if clash or weights[-1:] != components[-1:]:
            raise ValueError(f"mixture weights of shape {weights} do not fit components of batch shape {components}")
        self._mixture_distribution = mixture_distribution
        self._component_distribution = component_distribution
        self._event_ndims = len(component_distribution.event_shape)
        super().__init__(components[:-1], component_distribution.event_shape, validate_args)

    @property
    def mixture_distribution(self) -> Categorical:
        return self._mixture_distribution

    @property
    def component_distribution(self) -> Distribution:
        return self._component_distribution

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        return constraints.MixtureSameFamilyConstraint(self._component_distribution.support)

    def _per_component(self, value: Tensor) -> Tensor:
        return value.unsqueeze(-1 - self._event_ndims)

    def _average(self, values: Tensor) -> Tensor:
        """Average events over the components, by their weights."""
        weights = self._mixture_distribution.probs
        return (weights.reshape((*weights.shape, *[1] * self._event_ndims)) * values).sum(-1 - self._event_ndims)

    @property
    def mean(self) -> Tensor:
        return self._average(self._component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        components = self._component_distribution
        return self._average(components.variance + (components.mean - self._per_component(self.mean)).square())

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        # Each member of the batch makes its own choice, even where the weights are shared.
        choice = self._mixture_distribution.expand(self._batch_shape).sample(sample_shape)
        candidates = self._component_distribution.sample(sample_shape)
        index = choice.reshape((*choice.shape, *[1] * (1 + self._event_ndims))).expand(
            (*choice.shape, 1, *self._event_shape)
        )
        return candidates.gather(choice.dim(), index).squeeze(choice.dim())

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        log_weights = self._mixture_distribution.logits.log_softmax(-1)
        return (self._component_distribution.log_prob(self._per_component(value)) + log_weights).logsumexp(-1)

    def cdf(self, value: Tensor) -> Tensor:
        return (self._component_distribution.cdf(self._per_component(value)) * self._mixture_distribution.probs).sum(-1)

    def __repr__(self) -> str:
        return f"MixtureSameFamily(\n  {self._mixture_distribution},\n  {self._component_distribution})"
