"""The parts of a sparse tensor."""

from __future__ import annotations

from jtensor._core.tensor_impl import Tensor
from jtensor._ops.sparse.entries import entries_of, is_sparse, pattern_of, stored_values
from jtensor._ops.sparse.pattern import Pattern
from jtensor._types import formats

__all__ = [
    "_coalesced_", "_indices", "_nnz", "_values", "ccol_indices", "col_indices", "crow_indices", "dense_dim", "indices",
    "is_coalesced", "row_indices", "sparse_dim", "values",
]  # fmt: skip


def required_pattern(input: Tensor, name: str, layout: formats.layout | None = None) -> Pattern:
    """Return the pattern of a tensor that must have this layout, or any sparse one."""
    if not is_sparse(input) or layout not in (None, input.layout):
        raise RuntimeError(f"{name} expected {layout or 'sparse'} tensor layout but got {input.layout}")
    return pattern_of(input)


def _require_coalesced(pattern: Pattern, name: str) -> None:
    if pattern.is_coo and not pattern.coalesced:
        raise RuntimeError(f"Cannot get {name} on an uncoalesced tensor, please call .coalesce() first")


def indices(input: Tensor) -> Tensor:
    """Return a column of coordinates for each entry of a coalesced COO tensor."""
    _require_coalesced(required_pattern(input, "indices", formats.sparse_coo), "indices")
    return _indices(input)


def values(input: Tensor) -> Tensor:
    """Return the stored values, with the same memory and with gradients. A COO tensor must be coalesced."""
    _require_coalesced(required_pattern(input, "values"), "values")
    return stored_values(input)


def _indices(input: Tensor) -> Tensor:
    """Like `indices`, whether or not the tensor is coalesced."""
    return required_pattern(input, "_indices", formats.sparse_coo).stored[0].detach()


def _values(input: Tensor) -> Tensor:
    """Like `values`, whether or not the tensor is coalesced, and off the tape."""
    required_pattern(input, "_values")
    return entries_of(input).values.detach()


def _nnz(input: Tensor) -> int:
    """Return the number of stored entries; of a batch, that in each matrix."""
    return required_pattern(input, "_nnz").counts[-1]


def crow_indices(input: Tensor) -> Tensor:
    """Return where each row of a CSR tensor starts among the entries, and where the last ends."""
    return required_pattern(input, "crow_indices", formats.sparse_csr).stored[0].detach()


def col_indices(input: Tensor) -> Tensor:
    """Return the column of each entry of a CSR tensor."""
    return required_pattern(input, "col_indices", formats.sparse_csr).stored[1].detach()


def ccol_indices(input: Tensor) -> Tensor:
    """Return where each column of a CSC tensor starts among the entries, and where the last ends."""
    return required_pattern(input, "ccol_indices", formats.sparse_csc).stored[0].detach()


def row_indices(input: Tensor) -> Tensor:
    """Return the row of each entry of a CSC tensor."""
    return required_pattern(input, "row_indices", formats.sparse_csc).stored[1].detach()


def is_coalesced(input: Tensor) -> bool:
    """Return whether a COO tensor's entries are known to be sorted and distinct."""
    return required_pattern(input, "is_coalesced", formats.sparse_coo).coalesced


def _coalesced_(input: Tensor, coalesced: bool) -> Tensor:
    """Declare whether a COO tensor is coalesced."""
    old = required_pattern(input, "_coalesced_", formats.sparse_coo)
    entries_of(input).pattern = Pattern(old.layout, old.stored, old.sizes, coalesced)
    return input


def sparse_dim(input: Tensor) -> int:
    """Return the number of dimensions along which only some positions are stored."""
    if not is_sparse(input):
        return 0
    return len(pattern_of(input).sizes) if pattern_of(input).is_coo else 2


def dense_dim(input: Tensor) -> int:
    """Return the number of dimensions that each stored value has."""
    return input.dim() - (len(pattern_of(input).sizes) if is_sparse(input) else 0)
