"""Exponential families."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jtensor
from jtensor import Tensor
from jtensor.distributions.distribution import Distribution
from jtensor.distributions.utils import (
    _sum_rightmost,
)

__all__ = ["ExponentialFamily"]


class ExponentialFamily(Distribution):
    """A family whose entropy and divergence follow from its log-normalizer, unless it states them directly."""

    _mean_carrier_measure: Any = Distribution._undefined
    _natural_params: Any = Distribution._undefined

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        raise NotImplementedError

    def _tangent_of_log_normalizer(self, target: Sequence[Any]) -> Tensor:
        """Extend the log-normalizer linearly from this distribution's natural parameters to `target`."""
        with jtensor.enable_grad():
            natural = [
                value.clone() if value.requires_grad else value.detach().requires_grad_()
                for value in self._natural_params
            ]
            height = self._log_normalizer(*natural)
            gradients = jtensor.autograd.grad(height.sum(), natural, create_graph=True)
        for start, end, gradient in zip(natural, target, gradients):
            height = height + _sum_rightmost((end - start) * gradient, start.dim() - len(self._batch_shape))
        return height

    def entropy(self) -> Tensor:
        return self._tangent_of_log_normalizer([0] * len(self._natural_params)) - self._mean_carrier_measure
