"""A layer that mixes groups of channels."""

from __future__ import annotations

from jtensor import Tensor
from jtensor.nn import functional as F
from jtensor.nn.modules.module import Module
from jtensor.nn.modules.utils import _settings


class ChannelShuffle(Module):
    """Interleaves the channels of equal groups."""

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = groups

    def forward(self, input: Tensor) -> Tensor:
        return F.channel_shuffle(input, self.groups)

    def extra_repr(self) -> str:
        return _settings(self, "groups")
