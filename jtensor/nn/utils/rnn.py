"""Batches of sequences of unequal length, padded or packed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

import jtensor
from jtensor import Tensor


class _PackedFields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_PackedFields):
    """Sequences stored step by step, longest first, with no padding."""

    __slots__ = ()

    def __new__(
        cls,
        data: Any,
        batch_sizes: Tensor | None = None,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> Self:
        if batch_sizes is None:
            # Code that maps over containers rebuilds a tuple from one sequence of its items.
            if not isinstance(data, tuple | list) or len(data) < 2:
                raise AssertionError("PackedSequence needs batch_sizes; build one with pack_sequence()")
            return cls(*data)
        if batch_sizes.device.type != "cpu":
            raise ValueError("batch_sizes should always be on CPU")
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def _with_data(self, data: Tensor) -> Self:
        if data is self.data:
            return self
        orders = (
            None if order is None else order.to(data.device) for order in (self.sorted_indices, self.unsorted_indices)
        )
        return type(self)(data, self.batch_sizes, *orders)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Convert the data as `Tensor.to` does; the indices follow its device."""
        return self._with_data(self.data.to(*args, **kwargs))

    def cuda(self, *args: Any, **kwargs: Any) -> Self:
        return self._with_data(self.data.cuda(*args, **kwargs))

    def cpu(self, *args: Any, **kwargs: Any) -> Self:
        return self._with_data(self.data.cpu(*args, **kwargs))

    def pin_memory(self) -> Self:
        return self._with_data(self.data.pin_memory())

    def is_pinned(self) -> bool:
        return self.data.is_pinned()

    @property
    def is_cuda(self) -> bool:
        return self.data.is_cuda

    def double(self) -> Self:
        return self.to(jtensor.float64)

    def float(self) -> Self:
        return self.to(jtensor.float32)

    def half(self) -> Self:
        return self.to(jtensor.float16)

    def long(self) -> Self:
        return self.to(jtensor.int64)

    def int(self) -> Self:
        return self.to(jtensor.int32)

    def short(self) -> Self:
        return self.to(jtensor.int16)

    def char(self) -> Self:
        return self.to(jtensor.int8)

    def byte(self) -> Self:
        return self.to(jtensor.uint8)


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """Return the permutation that undoes `permutation`."""
    return None if permutation is None else permutation.argsort()


def _exceeds(counts: np.ndarray) -> np.ndarray:
    """Return a table with a column per count, true in that many leading rows.

    Row sums turn sorted lengths into batch sizes, and batch sizes back into lengths.
    """
    return np.arange(counts[0])[:, None] < counts


def pack_padded_sequence(
    input: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Pack a padded batch, given the length of each sequence."""
    lengths = jtensor.as_tensor(lengths, jtensor.int64, getattr(lengths, "device", "cpu"))
    if lengths.dim() != 1 or lengths.device.type != "cpu":
        raise RuntimeError(
            f"'lengths' should be a 1D CPU int64 tensor, but got a {lengths.dim()}D {lengths.device} tensor"
        )
    if input.numel() == 0:
        raise RuntimeError("Cannot pack empty tensors.")
    if batch_first:
        input = input.transpose(0, 1)
    if len(lengths) != input.size(1):
        raise RuntimeError(
            f"Expected `len(lengths)` to be equal to batch_size, but got {len(lengths)} (batch_size={input.size(1)})"
        )
    order = None
    if not enforce_sorted:
        lengths, order = lengths.sort(descending=True)
        order = order.to(input.device)
        input = input.index_select(1, order)
    counts = np.array(lengths.tolist())
    if counts.min() <= 0 or counts.max() > input.size(0):
        raise RuntimeError(f"Length of all samples has to be greater than 0 and at most {input.size(0)}, got {counts}")
    if (counts[:-1] < counts[1:]).any():
        raise RuntimeError("`lengths` array must be sorted in decreasing order; pass `enforce_sorted=False` otherwise")
    present = _exceeds(counts)
    rows = jtensor.tensor(np.flatnonzero(present), device=input.device)
    batch_sizes = jtensor.tensor(present.sum(axis=1), device="cpu")
    return PackedSequence(input.flatten(0, 1).index_select(0, rows), batch_sizes, order)


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """Return a packed batch as a padded one in its original order, with the length of each sequence."""
    data = sequence.data
    present = _exceeds(np.array(sequence.batch_sizes.tolist())).T
    longest, batch = present.shape
    steps = longest if total_length is None else total_length
    if steps < longest:
        raise ValueError(f"Expected total_length to be at least the longest length, {longest}, but got {steps}")
    rows = jtensor.tensor(np.flatnonzero(present), device=data.device)
    padded = data.new_full((steps * batch, *data.shape[1:]), padding_value).index_copy(0, rows, data)
    padded = padded.unflatten(0, (steps, batch))
    if batch_first:
        padded = padded.transpose(0, 1)
    lengths = jtensor.tensor(present.sum(axis=0), device="cpu")
    if (order := sequence.unsorted_indices) is None:
        return padded, lengths
    return padded.index_select(0 if batch_first else 1, order), lengths[order.cpu()]


def pad_sequence(
    sequences: Tensor | Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack sequences, padding each to the length of the longest."""
    listed = list(sequences)
    if not listed:
        raise RuntimeError("received an empty list of sequences")
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"Expected padding_side to be one of left or right, but got {padding_side}.")
    first, longest = listed[0], max(sequence.size(0) for sequence in listed)
    leading = (len(listed), longest) if batch_first else (longest, len(listed))
    padded = first.new_full((*leading, *first.shape[1:]), padding_value)
    for row, sequence in enumerate(listed):
        length = sequence.size(0)
        steps = slice(length) if padding_side == "right" else slice(longest - length, longest)
        padded[(row, steps) if batch_first else (steps, row)] = sequence
    return padded


def unpad_sequence(padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False) -> list[Tensor]:
    """Split a padded batch into copies of its sequences."""
    sequences = padded_sequences.unbind(0 if batch_first else 1)
    return [sequence[: int(length)].clone() for sequence, length in zip(sequences, lengths, strict=True)]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of sequences."""
    lengths = [sequence.size(0) for sequence in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Return a packed batch as a list of sequences."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
