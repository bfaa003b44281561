"""Layers that add a border."""

from __future__ import annotations

from typing import ClassVar

from jtensor import Tensor
from jtensor.nn import functional as F
from jtensor.nn._typing import Sizes
from jtensor.nn.modules.module import Module
from jtensor.nn.modules.utils import _check_rank, _expand, _settings


class _PadNd(Module):
    _dims: ClassVar[int]
    _mode: ClassVar[str]

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        self.padding = _expand(padding, 2 * self._dims)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ReflectionPadNd(_PadNd):
    _mode = "reflect"


class _ReplicationPadNd(_PadNd):
    _mode = "replicate"


class _CircularPadNd(_PadNd):
    _mode = "circular"

    def forward(self, input: Tensor) -> Tensor:
        _check_rank(self, input.dim(), (self._dims + 1, self._dims + 2))
        return super().forward(input)


class _ConstantPadNd(_PadNd):
    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, "constant", self.value)

    def extra_repr(self) -> str:
        return _settings(self, "padding", "value")


class _ZeroPadNd(_ConstantPadNd):
    def __init__(self, padding: Sizes) -> None:
        super().__init__(padding, 0.0)

    def extra_repr(self) -> str:
        return str(self.padding)


class ReflectionPad1d(_ReflectionPadNd):
    """Extends a sequence with its mirror image."""

    _dims = 1


class ReflectionPad2d(_ReflectionPadNd):
    """Extends an image with its mirror image."""

    _dims = 2


class ReflectionPad3d(_ReflectionPadNd):
    """Extends a volume with its mirror image."""

    _dims = 3


class ReplicationPad1d(_ReplicationPadNd):
    """Extends a sequence by repeating its edges."""

    _dims = 1


class ReplicationPad2d(_ReplicationPadNd):
    """Extends an image by repeating its edges."""

    _dims = 2


class ReplicationPad3d(_ReplicationPadNd):
    """Extends a volume by repeating its edges."""

    _dims = 3


class CircularPad1d(_CircularPadNd):
    """Extends a sequence by wrapping it around."""

    _dims = 1


class CircularPad2d(_CircularPadNd):
    """Extends an image by wrapping it around."""

    _dims = 2


class CircularPad3d(_CircularPadNd):
    """Extends a volume by wrapping it around."""

    _dims = 3


class ConstantPad1d(_ConstantPadNd):
    """Extends a sequence with one value."""

    _dims = 1


class ConstantPad2d(_ConstantPadNd):
    """Extends an image with one value."""

    _dims = 2


class ConstantPad3d(_ConstantPadNd):
    """Extends a volume with one value."""

    _dims = 3


class ZeroPad1d(_ZeroPadNd, ConstantPad1d):
    """Extends a sequence with zeros."""


class ZeroPad2d(_ZeroPadNd, ConstantPad2d):
    """Extends an image with zeros."""


class ZeroPad3d(_ZeroPadNd, ConstantPad3d):
    """Extends a volume with zeros."""
