"""A softmax for many classes of very unequal frequency."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import jtensor
from jtensor import Tensor
from jtensor.nn import functional as F
from jtensor.nn._typing import Device, DType
from jtensor.nn.modules.container import ModuleList, Sequential
from jtensor.nn.modules.linear import Linear
from jtensor.nn.modules.module import Module


class _ASMoutput(NamedTuple):
    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """Scores frequent classes directly, and rare ones through narrower layers, one per cluster."""

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        bounds = [*cutoffs, n_classes]
        if len(bounds) < 2 or any(int(low) != low or not 0 < low < high for low, high in itertools.pairwise(bounds)):
            raise ValueError(f"cutoffs should be increasing integers between 1 and n_classes - 1, got {bounds[:-1]}")
        self.in_features = in_features
        self.n_classes = n_classes
        self.div_value = div_value
        self.head_bias = head_bias
        self.cutoffs = bounds
        self.shortlist_size = bounds[0]
        self.n_clusters = len(bounds) - 1
        self.head_size = self.shortlist_size + self.n_clusters
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for depth, (low, high) in enumerate(itertools.pairwise(bounds), start=1):
            width = int(in_features // div_value**depth)
            self.tail.append(
                Sequential(
                    Linear(in_features, width, False, device, dtype), Linear(width, high - low, False, device, dtype)
                )
            )

    def reset_parameters(self) -> None:
        for layer in (self.head, *itertools.chain.from_iterable(self.tail)):
            layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> _ASMoutput:
        if target_.dim() > 1 or input_.dim() != target_.dim() + 1 or input_.shape[:-1] != target_.shape:
            raise RuntimeError(
                f"expected an input of size (N, features) with a target of size (N,), or both without N, "
                f"but got {list(input_.shape)} and {list(target_.shape)}"
            )
        input, target = (input_, target_) if target_.dim() else (input_.unsqueeze(0), target_.unsqueeze(0))
        if ((target < 0) | (target >= self.n_classes)).any():
            raise RuntimeError(f"Target values should be in [0, {self.n_classes - 1}]")
        head_class = target
        within_cluster = input.new_zeros(target.shape)
        for cluster, (low, high) in enumerate(itertools.pairwise(self.cutoffs)):
            members = (target >= low) & (target < high)
            rows = members.nonzero().squeeze(1)
            if rows.numel():
                head_class = head_class.masked_fill(members, self.shortlist_size + cluster)
                scores = self.tail[cluster](input.index_select(0, rows))
                chosen = _log_probability_of(scores, target.index_select(0, rows) - low)
                within_cluster = within_cluster.index_copy(0, rows, chosen.to(within_cluster.dtype))
        output = within_cluster + _log_probability_of(self.head(input), head_class)
        return _ASMoutput(output.reshape(target_.shape), (-output).mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """Return the log-probability of every class."""
        head = F.log_softmax(self.head(input), dim=1)
        shortlist, clusters = head.split([self.shortlist_size, self.n_clusters], dim=1)
        rare = [F.log_softmax(tail(input), dim=1) + prior for tail, prior in zip(self.tail, clusters.split(1, dim=1))]
        return jtensor.cat([shortlist, *rare], dim=1)

    def predict(self, input: Tensor) -> Tensor:
        """Return the most probable class of each sample."""
        return self.log_prob(input).argmax(dim=1)


def _log_probability_of(scores: Tensor, classes: Tensor) -> Tensor:
    return F.log_softmax(scores, dim=1).gather(1, classes.unsqueeze(1)).squeeze(1)
