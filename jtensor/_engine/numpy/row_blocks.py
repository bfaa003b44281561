"""Running a kernel on large arrays a block of rows at a time, on several threads.

Consecutive statements that treat each row by itself become one *segment*. Its temporaries are the size of a block, so
they stay in the cache, and its threads let go of the GIL for long enough to run side by side.
"""

from __future__ import annotations

import collections
import concurrent.futures
import itertools
import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from jtensor._engine.numpy import reductions, threads
from jtensor._engine.numpy.rule import Function, NumpyArray, Types, is_half
from jtensor._engine.tracing.symint import hint_of
from jtensor._types.layout import Shape

BLOCK = 3 * 2**17  # elements; with far fewer, threads lose in handing over the GIL what they gain
MIN_ELEMENTS = 2**19
MIN_PASSES = 3  # over the largest array, from which they outweigh copying the blocks' results into place


class Line(NamedTuple):
    """The statement `outputs = function(inputs)`. Variables are given by index, and the function by name."""

    outputs: list[int]
    function: str
    inputs: list[int]
    rows: Shape = ()  # the leading axes of its operands, along which it may be cut
    summed: tuple[int, ...] = ()  # those of them that it sums over; the rest lead its result too
    work: float = 0  # elements that it passes over, weighted by how slow it is


class Segment(NamedTuple):
    lines: list[Line]
    inputs: list[int]
    outputs: list[int]
    axis: int
    summed: list[bool]  # for each output, whether a block gives a term of it and not some of its rows


def rows_of(name: str, inputs: Types, outputs: Types, params: dict[str, Any]) -> tuple[Shape, tuple[int, ...]]:
    """Return a `Line`'s `rows` and `summed`, for a primitive that is not elementwise."""
    if name == "reduce_sum" and not is_half(outputs[0].dtype):
        return inputs[0].shape, tuple(params["axes"])
    count = 0
    if name in reductions.RULES:
        count = min(params["axes"], default=0) if "axes" in params else params["axis"]
    elif name == "dot_general":
        left, right = map(tuple, params["dimension_numbers"][1])
        count = len(left) if left == right == tuple(range(len(left))) else 0
    elif name == "transpose":
        count = len(common_prefix(params["permutation"], range(len(inputs[0].shape))))
    elif name == "squeeze" or (name == "reshape" and params["dimensions"] is None):
        count = len(common_prefix(inputs[0].shape, outputs[0].shape))
    return inputs[0].shape[:count] if count else (), ()


def common_prefix(first: Sequence[Any], second: Sequence[Any]) -> Shape:
    """Return the items with which both start. Their text is compared, since comparing SymInts would add guards."""
    return tuple(a for a, _ in itertools.takewhile(lambda pair: repr(pair[0]) == repr(pair[1]), zip(first, second)))


def _cut_axis(shape: Shape) -> int:
    return next((axis for axis, size in enumerate(shape) if hint_of(size) > 1), 0)


def in_segments(lines: list[Line], results: Collection[int], largest: Shape) -> list[Line | Segment]:
    """Reorder the lines, so that as many as possible join each segment."""
    axis, ready = _cut_axis(largest), collections.defaultdict[int, int](int)
    stages, made_in = collections.defaultdict[int, list[Line]](list), dict[int, int]()
    for line in lines:  # segments have the odd stages, and the lines between them the even ones
        is_sum = axis in line.summed
        is_by_rows = repr(line.rows[axis : axis + 1]) == repr(largest[axis : axis + 1])  # `==` would add a guard
        is_by_rows &= is_sum or min(line.summed, default=axis) >= axis
        stage = max(map(ready.__getitem__, line.inputs), default=0)
        stage += stage % 2 != is_by_rows
        stages[stage].append(line)
        ready.update(dict.fromkeys(line.outputs, stage + (is_by_rows and is_sum)))
        made_in.update(dict.fromkeys(line.outputs, stage))
    read_later = {
        each for stage, own in stages.items() for line in own for each in line.inputs if made_in.get(each) != stage
    }
    ordered: list[Line | Segment] = []
    for stage, own in sorted(stages.items()):
        if stage % 2 == 0 or sum(line.work for line in own) < MIN_PASSES * math.prod(map(hint_of, largest)):
            ordered += own
            continue
        inputs = dict.fromkeys(each for line in own for each in line.inputs if made_in.get(each) != stage)
        outputs = [each for line in own for each in line.outputs if each in read_later or each in results]
        ordered.append(Segment(own, list(inputs), outputs, axis, [ready[each] > stage for each in outputs]))
    return ordered


def by_blocks(function: Function, summed: Sequence[bool], largest: Shape, axis: int, *operands: Any) -> Any:
    """Call a segment's function on blocks. They depend only on sizes, so the bits are the same with any threads."""
    length = largest[axis]
    if length < 2 or math.prod(largest) < MIN_ELEMENTS:
        return function(*operands)
    blocks = threads.even_slices(length, BLOCK * length // math.prod(largest))
    before, terms = (slice(None),) * axis, [()] * len(blocks)
    allocated: concurrent.futures.Future[list[Any]] = concurrent.futures.Future()

    def cut(operand: Any, rows: slice) -> Any:
        if type(operand) is tuple:  # the shape of a result
            return (*operand[:axis], rows.stop - rows.start, *operand[axis + 1 :])
        return operand[*before, rows] if np.shape(operand)[axis : axis + 1] == (length,) else operand

    def work(share: slice) -> None:
        try:
            for index, rows in enumerate(blocks[share], share.start):
                parts = function(*(cut(each, rows) for each in operands))
                if index == 0:
                    allocated.set_result([is_sum or _whole(each, axis, length) for each, is_sum in zip(parts, summed)])
                for whole, part in zip(allocated.result(), parts):
                    if whole is not True:
                        whole[*before, rows] = part
                terms[index] = tuple(itertools.compress(parts, summed))
        finally:
            if share.start == 0:
                allocated.cancel()  # after an error, or the other threads would wait for ever

    threads.parallel_for(work, len(blocks))
    sums = (np.add.reduce(each, 0, each[0].dtype) for each in zip(*terms))
    results = [next(sums) if whole is True else whole for whole in allocated.result()]
    allocated.result().clear()  # a thread may be slow to let go of them
    return results


def _whole(block: NumpyArray, axis: int, length: int) -> NumpyArray:
    """Return an empty array for all the blocks, with its axes in the order in which they lie in this one."""
    order = sorted(range(block.ndim), key=lambda each: (block.shape[each] > 1, -abs(block.strides[each])))
    shape = [length if each == axis else block.shape[each] for each in order]
    return np.empty(shape, block.dtype).transpose(np.argsort(order))


def elementwise(function: Function, shape: Shape, results: int | None) -> Function:
    """Return a function that broadcasts its operands to `shape`, run by blocks. `results` counts those in its tuple."""
    several = function if results else lambda *operands: (function(*operands),)

    def run(*operands: Any) -> Any:
        ranked = (each[(None,) * (len(shape) - each.ndim)] if np.ndim(each) else each for each in operands)
        found = by_blocks(several, [False] * (results or 1), shape, _cut_axis(shape), *ranked)
        return tuple(found) if results else found[0]

    return run
