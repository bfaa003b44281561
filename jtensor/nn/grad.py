"""The gradients of convolutions, as functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from jtensor import Tensor
from jtensor._core.dispatch.arguments import Sizes
from jtensor.func import vjp
from jtensor.nn import functional as F

__all__ = ["conv1d_input", "conv1d_weight", "conv2d_input", "conv2d_weight", "conv3d_input", "conv3d_weight"]


def _gradients_of(conv: Callable[..., Tensor]) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    # A convolution is linear in each operand, so any value will do for it; and as nothing reads the forward result,
    # that is never computed.
    def pulled_back(forward: Callable[[Tensor], Tensor], size: Sequence[int], grad_output: Tensor) -> Any:
        return vjp(forward, grad_output.new_zeros(size))[1](grad_output)[0]

    def of_input(
        input_size: Sequence[int],
        weight: Tensor,
        grad_output: Tensor,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        """Return the gradient of the convolution's input, given that of its result."""
        return pulled_back(lambda x: conv(x, weight, None, stride, padding, dilation, groups), input_size, grad_output)

    def of_weight(
        input: Tensor,
        weight_size: Sequence[int],
        grad_output: Tensor,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        """Return the gradient of the convolution's weight, given that of its result."""
        return pulled_back(lambda w: conv(input, w, None, stride, padding, dilation, groups), weight_size, grad_output)

    return of_input, of_weight


conv1d_input, conv1d_weight = _gradients_of(F.conv1d)
conv2d_input, conv2d_weight = _gradients_of(F.conv2d)
conv3d_input, conv3d_weight = _gradients_of(F.conv3d)
