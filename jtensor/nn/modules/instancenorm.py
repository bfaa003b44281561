"""Normalisation of each channel within each sample."""

from __future__ import annotations

import warnings

from jtensor import Tensor
from jtensor.nn import functional as F
from jtensor.nn._typing import Device, DType
from jtensor.nn.modules.batchnorm import _LazyNormBase, _NormBase


class _InstanceNorm(_NormBase):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def _channels_of(self, input: Tensor) -> int:
        return input.size(-self._input_ranks[0])

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        if (channels := self._channels_of(input)) != self.num_features:
            message = f"expected an input with num_features ({self.num_features}) channels, but got {channels}"
            if self.affine:
                raise ValueError(message)
            warnings.warn(message, stacklevel=3)
        batched = input.dim() == self._input_ranks[1]
        use_input = self.training or not self.track_running_stats
        tensors = self.running_mean, self.running_var, self.weight, self.bias
        output = F.instance_norm(
            input if batched else input.unsqueeze(0), *tensors, use_input, self.momentum or 0.0, self.eps
        )
        return output if batched else output.squeeze(0)


class InstanceNorm1d(_InstanceNorm):
    """Standardises each channel of a sequence by its own statistics."""

    _input_ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Standardises each channel of an image by its own statistics."""

    _input_ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Standardises each channel of a volume by its own statistics."""

    _input_ranks = (4, 5)


class _LazyInstanceNorm(_LazyNormBase, _InstanceNorm):
    def _channels_of(self, input: Tensor) -> int:
        return _InstanceNorm._channels_of(self, input)


class LazyInstanceNorm1d(_LazyInstanceNorm):
    """An InstanceNorm1d that takes `num_features` from its first input."""

    cls_to_become = InstanceNorm1d
    _input_ranks = InstanceNorm1d._input_ranks


class LazyInstanceNorm2d(_LazyInstanceNorm):
    """An InstanceNorm2d that takes `num_features` from its first input."""

    cls_to_become = InstanceNorm2d
    _input_ranks = InstanceNorm2d._input_ranks


class LazyInstanceNorm3d(_LazyInstanceNorm):
    """An InstanceNorm3d that takes `num_features` from its first input."""

    cls_to_become = InstanceNorm3d
    _input_ranks = InstanceNorm3d._input_ranks
