"""`FloatStorage` and its kin, by which checkpoints and older programs name a storage's dtype."""

from __future__ import annotations

import os
from typing import Any

from jtensor._core.tensor_impl import Tensor
from jtensor._ops.methods.storages import TypedStorage, UntypedStorage
from jtensor._types import dtypes

__all__ = ["storage_type"]


class StorageClass(type):
    """Such a class makes typed storages and answers `isinstance`; it has no instances of its own."""

    dtype: dtypes.dtype
    is_cuda: bool

    def __call__(cls, source: Any = 0, /, *, wrap_storage: UntypedStorage | None = None) -> TypedStorage:
        return TypedStorage(source, device="cuda" if cls.is_cuda else "cpu", dtype=cls.dtype, wrap_storage=wrap_storage)

    def __instancecheck__(cls, instance: Any) -> bool:
        wanted = cls.dtype, "cuda" if cls.is_cuda else "cpu"
        return isinstance(instance, TypedStorage) and (instance.dtype, instance.device.type) == wanted

    def from_buffer(cls, buffer: Any, byte_order: str | None = None, count: int = -1, offset: int = 0) -> TypedStorage:
        """Copy elements out of a buffer, whose `byte_order` is "little", "big" or "native"."""
        return cls(wrap_storage=UntypedStorage.from_buffer(buffer, byte_order, count, offset, dtype=cls.dtype))

    def from_file(cls, filename: str | os.PathLike[str], shared: bool = False, size: int = 0) -> TypedStorage:
        """Map the first `size` elements of a file."""
        return cls(wrap_storage=UntypedStorage.from_file(filename, shared, size * cls.dtype.itemsize))


def _storage_class(dtype: dtypes.dtype, is_cuda: bool) -> StorageClass:
    members = {"dtype": dtype, "is_cuda": is_cuda, "__module__": "jtensor.cuda" if is_cuda else "jtensor"}
    return StorageClass(f"{dtype._label}Storage", (), members)


STORAGE_CLASSES = {each: _storage_class(each, False) for each in dtypes.ALL}
CUDA_STORAGE_CLASSES = {each: _storage_class(each, True) for each in dtypes.ALL}


def storage_type(input: Tensor) -> StorageClass:
    """Return the class of the tensor's typed storage, such as `FloatStorage`."""
    return (CUDA_STORAGE_CLASSES if input.is_cuda else STORAGE_CLASSES)[input.dtype]
