"""Names for annotations."""

import os as _os
import typing as _typing

from jtensor._ops.methods.storages import TypedStorage as _TypedStorage
from jtensor._ops.methods.storages import UntypedStorage as _UntypedStorage
from jtensor._tensor import Tensor as Tensor
from jtensor._types.device import device as _device
from jtensor._types.size import Size as Size

Number = int | float | bool
Device = _device | str | int | None
Storage = _TypedStorage | _UntypedStorage
FileLike = str | _os.PathLike[str] | _typing.IO[bytes]
_size = Size | list[int] | tuple[int, ...]
