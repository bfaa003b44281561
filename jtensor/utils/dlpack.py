"""Exchanging memory with other array libraries."""

from jtensor import from_dlpack, to_dlpack

__all__ = ["from_dlpack", "to_dlpack"]
