"""One function at all its sizes, traced once for each symbolic shape.

The first few shapes are traced as they are. Once three differ in the same positions, those sizes become symbols,
and one more trace serves all later shapes that pass its guards. Any other shape is again traced as it is, which is
always right, and is also how a user's error comes to be raised.
"""

from __future__ import annotations

import collections
import functools
import itertools
import logging
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jtensor._engine.ir.node import ArrayType
from jtensor._engine.numpy import lowering
from jtensor._engine.numpy.rule import Function
from jtensor._engine.policy.cost import Cost
from jtensor._engine.policy.tuning import MAX_SHAPES, MAX_VARIANTS, REPEATS
from jtensor._engine.tracing import trace_cache
from jtensor._engine.tracing.pattern import Pattern, Sizes
from jtensor._engine.tracing.symint import ShapeEnv, Size, SymInt
from jtensor._engine.tracing.trace import trace

log = logging.getLogger("jtensor.compile")

ScalarTypes = Sequence[np.dtype[Any]]


class Binding(NamedTuple):
    """What a trace says of a function at given sizes."""

    outputs: list[ArrayType]
    several: bool  # whether the function returns a tuple
    cost: Cost
    host: Function | None
    host_in_place: Function | None
    used: frozenset[int]  # the arguments, inputs and then scalars, that the results depend on


def converters(inputs: Sequence[ArrayType], scalar_types: ScalarTypes) -> list[Function]:
    """NumPy is quickest with scalars among scalars, and with 0-d arrays among arrays."""
    if any(each.shape for each in inputs):
        return [functools.partial(np.array, dtype=each) for each in scalar_types]
    return [each.type for each in scalar_types]


def with_shapes(types: Iterable[ArrayType], sizes: Iterable[Any]) -> list[ArrayType]:
    """Return types of the same ranks and dtypes, with their shapes taken in order from `sizes`."""
    remaining = iter(sizes)
    return [ArrayType(tuple(itertools.islice(remaining, len(each.shape))), each.dtype) for each in types]


class _Lowered:
    """A trace and its NumPy functions. With `env` its sizes are symbols, and without it there are no symbols."""

    def __init__(self, family: Family, sizes: Sequence[Size], inputs: list[ArrayType], env: ShapeEnv | None) -> None:
        traced, self._several = trace_cache.traced(family.function_for(sizes), inputs, family.scalar_types, env)
        self._used = frozenset(traced.used.intersection(traced.inputs))
        traced.inputs = [each for each in traced.inputs if each in self._used or each not in family.optional_inputs]
        lower = functools.partial(
            lowering.Template, traced, self._several, converters(inputs, family.scalar_types), env
        )
        self._host = lower()
        overwrites = self._host.is_supported and not self._several and lowering.overwrites_first_input(traced)
        self._in_place = lower(in_place=True) if overwrites else None
        outputs = traced.output_types()
        self._outputs = (lambda: outputs) if env is None else env.function(outputs)

    def bind(self, symbols: Sizes = ()) -> Binding:
        outputs, (host, cost) = self._outputs(*symbols), self._host.bind(symbols)
        in_place = self._in_place and self._in_place.bind(symbols)[0]
        return tuple.__new__(Binding, (outputs, self._several, cost, host, in_place, self._used))


class _ShapeClass(NamedTuple):
    pattern: Pattern
    lowered: _Lowered | None  # None if the function cannot be traced with these sizes as symbols


class Family:
    """The steps that differ only in sizes: they have one kernel, options, dtypes, ranks and device.

    `function_for` takes the sizes that the function does not get from its inputs, such as those of a view, and returns
    the function. It is given SymInts as well as integers.
    """

    __slots__ = ("__weakref__", "_classes", "_recent", "derived", "function_for", "optional_inputs", "scalar_types")

    def __init__(
        self,
        function_for: Callable[[Sequence[Any]], Function],
        scalar_types: ScalarTypes,
        optional_inputs: range = range(0),
    ) -> None:
        self.function_for, self.scalar_types = function_for, scalar_types
        self.optional_inputs = optional_inputs  # those that a NumPy function takes only if they are used
        self.derived: dict[object, Family] = {}  # such as those of its gradients
        self._classes: list[_ShapeClass] = []
        # These also serve operands that differ only in their strides.
        self._recent: collections.OrderedDict[Sizes, Binding] = collections.OrderedDict()

    def bind(self, sizes: Sizes, inputs: Sequence[ArrayType]) -> Binding:
        all_sizes = sum([each.shape for each in inputs], sizes)
        binding = self._recent.get(all_sizes)
        if binding is None:
            if SymInt in map(type, all_sizes):  # the step is being exported, and will never run as it is
                traced, several = trace(self.function_for(sizes), inputs, self.scalar_types)
                used = frozenset(traced.used.intersection(traced.inputs))
                return Binding(traced.output_types(), several, Cost(), None, None, used)
            for shape_class in self._classes if len(self._recent) >= MAX_VARIANTS else ():
                # Binding again is cheaper than keeping the result, which would be cold memory by the time it is freed.
                if shape_class.lowered and (symbols := shape_class.pattern.match(all_sizes)) is not None:
                    return shape_class.lowered.bind(symbols)
            binding = self._recent[all_sizes] = self._bound(all_sizes, sizes, inputs)
            if len(self._recent) > MAX_SHAPES:
                self._recent.popitem(last=False)
        return binding

    def _bound(self, all_sizes: Sizes, sizes: Sizes, inputs: Sequence[ArrayType]) -> Binding:
        for shape_class in self._classes:
            if (symbols := shape_class.pattern.match(all_sizes)) is not None:
                break
        else:
            shape_class, symbols = self._new_class(all_sizes, len(sizes), inputs)
        if symbols is None or shape_class.lowered is None:
            return _Lowered(self, sizes, list(inputs), None).bind()
        return shape_class.lowered.bind(symbols)

    def _new_class(self, all_sizes: Sizes, count: int, inputs: Sequence[ArrayType]) -> tuple[Any, Sizes | None]:
        examples = self._examples_like(all_sizes)
        if not examples:
            return None, None
        pattern = Pattern(examples)
        if not pattern.env.symbols:
            return None, None
        try:
            with pattern.env.opened():
                lowered = _Lowered(self, pattern.sizes[:count], with_shapes(inputs, pattern.sizes[count:]), pattern.env)
        except Exception:  # the function needs a true integer, or refuses these shapes and will say so again
            log.debug("an op is traced again at each shape", exc_info=True)
            lowered = None
        self._classes = [shape_class := _ShapeClass(pattern, lowered), *self._classes[: MAX_SHAPES - 1]]
        return shape_class, pattern.match(all_sizes)

    def _examples_like(self, sizes: Sizes) -> list[Sizes]:
        """Return these sizes and earlier ones that differ from them in the same few positions, if there are enough."""
        by_positions = collections.defaultdict(list)
        for other in reversed(list(self._recent)):
            by_positions[tuple(map(operator.ne, sizes, other))].append(other)
        enough = [[sizes, *others] for others in by_positions.values() if len(others) >= REPEATS - 1]
        return min(
            enough, key=lambda examples: len({each for each in zip(*examples) if len(set(each)) > 1}), default=[]
        )


def of_fixed_sizes(function: Function, scalar_types: ScalarTypes) -> Family:
    """Return the family of a function that takes all its sizes from its inputs."""
    return Family(lambda sizes: function, scalar_types)
