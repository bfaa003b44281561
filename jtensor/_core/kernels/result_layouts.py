"""How PyTorch lays out an op's results, which decides what `view` accepts and where a seeded dropout falls.

A rule is given a result's shape, the specs of the tensor operands and the kernel's options. It returns the result's
dimensions from outermost to innermost, or None for a contiguous result.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from jtensor._types import layout
from jtensor._types.layout import Shape
from jtensor._types.spec import Spec

Order = Sequence[int] | None
LayoutRule = Callable[..., Order]


def contiguous(shape: Shape, operands: Sequence[Spec], /, **_: Any) -> Order:
    return None


def column_major(shape: Shape, operands: Sequence[Spec], /, **_: Any) -> Order:
    """As LAPACK leaves a matrix."""
    rank = len(shape)
    return (*range(rank - 2), rank - 1, rank - 2) if rank > 1 else None


def as_input(shape: Shape, operands: Sequence[Spec], /, **_: Any) -> Order:
    first = operands[0]
    if first.contiguous or len(first.shape) != len(shape):
        return None
    return layout.memory_order(first.shape, first.packed.strides)


def as_elementwise(shape: Shape, operands: Sequence[Spec], /, **_: Any) -> Order:
    """As an elementwise op on those of the operands that broadcast to the result."""
    fitting = [each for each in operands if _broadcasts(each.shape, shape)]
    if all(each.contiguous for each in fitting):
        return None
    return following(shape, [layout.broadcast_strides(each.shape, each.strides, shape) for each in fitting])


def led_by(position: int) -> LayoutRule:
    """Return a rule like `as_elementwise`, for a formula that PyTorch starts with another operand than the first."""
    return lambda shape, operands, /, **_: as_elementwise(shape, [*operands[position : position + 1], *operands])


def _broadcasts(shape: Shape, target: Shape) -> bool:
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in zip(shape[::-1], target[::-1]))


def following(shape: Shape, operand_strides: Sequence[Shape]) -> Shape:
    """Return the order of an elementwise result whose operands have these strides."""
    return layout.memory_order(shape, layout.inherited_strides(shape, operand_strides))


def channels_last_order(rank: int) -> Shape:
    return (0, *range(2, rank), 1)


def looks_channels_last(shape: Shape, strides: Shape) -> bool:
    """Return whether a batch of images or volumes has its channels innermost, perhaps with gaps, as after a crop."""
    if len(shape) not in (4, 5) or 0 in shape or not strides[1]:
        return False
    covered = 0
    for axis in reversed(channels_last_order(len(shape))):
        # Where all but the batch is a single element, either format fits, and the usual one is taken.
        if strides[axis] < covered or (axis == 0 and covered == strides[1]):
            return False
        covered = strides[axis] * shape[axis]
    return True


def as_batch(spec: Spec, rank: int) -> tuple[Shape, Shape]:
    """Return the shape and strides in which PyTorch sees a batch over `rank` spatial axes: a sequence is one row."""
    shape, strides = spec.shape, spec.strides
    if rank == 1 and len(shape) == 3:
        return (*shape[:2], 1, shape[2]), (*strides[:2], shape[2] * strides[2], strides[2])
    return shape, strides


def as_image(shape: Shape, operands: Sequence[Spec], /, **_: Any) -> Order:
    """Channels-last if the first operand is, and contiguous for any other order."""
    first = operands[0]
    fits = len(shape) == len(first.shape) and looks_channels_last(first.shape, first.strides)
    return channels_last_order(len(shape)) if fits else None


def as_batch_of(rank: int) -> LayoutRule:
    """Return a rule like `as_image` for an op over `rank` spatial axes, which takes inputs with no batch too."""

    def rule(shape: Shape, operands: Sequence[Spec], /, **_: Any) -> Order:
        fits = len(shape) == rank + 2 and looks_channels_last(*as_batch(operands[0], rank))
        return channels_last_order(len(shape)) if fits else None

    return rule


def as_all_images(shape: Shape, operands: Sequence[Spec], /, **_: Any) -> Order:
    """Channels-last only if every operand is."""
    fits = all(looks_channels_last(each.shape, each.strides) for each in operands)
    return channels_last_order(len(shape)) if fits else None
