"""Names for annotations."""

# ruff: noqa: F401
import os as _os
import typing as _typing
from builtins import bool as _bool
from builtins import float as _float
from builtins import int as _int

from jtensor._ops.methods.storages import TypedStorage as _TypedStorage
from jtensor._ops.methods.storages import UntypedStorage as _UntypedStorage
from jtensor._tensor import Tensor
from jtensor._types.device import device as _device
from jtensor._types.dtypes import dtype as _dtype
from jtensor._types.formats import layout as _layout
from jtensor._types.size import Size

Number = int | float | bool
Device = _device | str | int | None
Storage = _TypedStorage | _UntypedStorage
FileLike = str | _os.PathLike[str] | _typing.IO[bytes]
_size = Size | list[int] | tuple[int, ...]
