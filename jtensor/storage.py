"""The memory that tensors are views of."""

from jtensor._ops.methods.storages import TypedStorage, UntypedStorage

__all__ = ["TypedStorage", "UntypedStorage"]
