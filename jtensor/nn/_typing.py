"""Annotations that many signatures in `nn` share."""

from collections.abc import Sequence
from typing import TypeAlias

import jtensor

Device: TypeAlias = "jtensor.device | str | int | None"
DType: TypeAlias = "jtensor.dtype | None"
Sizes: TypeAlias = int | Sequence[int]
