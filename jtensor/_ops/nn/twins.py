"""Top-level functions that share a name with one in `nn.functional`, but not its signature."""

from __future__ import annotations

from jtensor._core.base import Tensor
from jtensor._core.declare import op
from jtensor._ops.nn import activations

__all__ = ["relu"]


@op
def relu(input: Tensor) -> Tensor:
    """Return each element, or zero in place of a negative one."""
    return activations.relu(input)
