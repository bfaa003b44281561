"""Resetting gradients, for modules and optimizers."""

from __future__ import annotations

from collections.abc import Iterable

from jtensor._core.api.torch_function import PLAIN_TYPES, entered_modes
from jtensor._tensor import Tensor


def zero_grad(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    """Drop each gradient, or detach it and fill it with zeros."""
    for parameter in parameters:
        if set_to_none and type(parameter) in PLAIN_TYPES and not entered_modes:  # nothing can override the property
            parameter._grad = None
        elif set_to_none:
            parameter.grad = None
        elif (grad := parameter.grad) is not None:
            (grad.requires_grad_(False) if grad.grad_fn is None else grad.detach_()).zero_()
