"""Telling XLA's CPU compiler where not to fuse, with barriers that `compat.cpu_options` has it keep.

XLA copies a cheap formula into each of its readers, even when one of them needs it in memory anyway. Along a residual
stream every layer then adds up all earlier ones again. And a few fusions give wrong answers.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jtensor._engine import compat
from jtensor._engine.host.lowering import TABLE
from jtensor._engine.overwriting import out_of_place
from jtensor._engine.rewrites import Rewrite

WORTH_FENCING = 2**12  # elements
MOST_FUSED_AXES = 6  # with more, a sum of products can crash jaxlib 0.10.2 and 0.11.0
_MOVES = ("broadcast_in_dim", "reshape", "transpose")
_READ_MEMORY = frozenset({"conv_general_dilated", "dot_general", "dynamic_update_slice", "reduce_max", "reduce_sum"})


def _identity(value: Any) -> Any:
    if isinstance(value, jax.core.Tracer) or np.ndim(value):
        return id(value)
    return type(value), np.asarray(value).dtype, np.asarray(value).tobytes()


class Fences(Rewrite):
    """Tracers cannot be hashed, so they go by `id`, and `_made` keeps each one alive."""

    def __init__(self) -> None:
        self._made: dict[Any, tuple[Any, list[Any]]] = {}
        self._origins: dict[int, tuple[str, list[Any]]] = {}
        self._fenced: dict[int, Any] = {}  # what later readers get in a value's place
        self._products: defaultdict[int, list[Any]] = defaultdict(list)  # those that each argument went into

    def apply(self, primitive: Any, inputs: list[Any], params: dict[str, Any]) -> Any:
        name = primitive.name
        if name == "name":  # from `in_memory`
            return inputs[0] if self._maker(inputs[0]) in (None, "broadcast_in_dim") else self._fence(inputs[0])
        if name == "optimization_barrier":  # from `divide`, which does not mean to stop fusion
            return inputs
        if name not in TABLE:
            return primitive.bind(*inputs, **params)
        # A gradient repeats part of its op. Once a barrier stands in one copy, XLA cannot merge the two.
        key = primitive, *map(_identity, inputs), *params.items()
        if key not in self._made:
            result = self._bound(primitive, inputs, params)
            self._made[key], self._origins[id(result)] = (result, inputs), (name, inputs)
            if name == "dynamic_update_slice" and self._distinct(inputs[0]) >= WORTH_FENCING:
                self._fence(result)  # in place it touches a few elements, and fused it would test every one
            for each in inputs if name == "dot_general" else ():
                if self._maker(each) is None and each.size >= WORTH_FENCING:
                    self._products[id(each)].append(result)
        return self._made[key][0]

    def _bound(self, primitive: Any, inputs: list[Any], params: dict[str, Any]) -> Any:
        name = primitive.name
        if name == "dynamic_update_slice" and self._maker(inputs[0]) == "reshape" and inputs[0].size >= WORTH_FENCING:
            self._fence(inputs[0])  # or XLA would copy the whole array
        operands = [self._operand(name, each) for each in inputs]
        # XLA turns a scatter to one place into a write of a slice. See `overwriting` for what can go wrong with those.
        position = 1 if name == "dynamic_update_slice" else 2 if name.startswith("scatter") else None
        if position is not None and np.size(inputs[position]) > 1:
            if compat.KEEPS_BARRIERS:
                operands[position] = self._fence(inputs[position])
            elif name == "dynamic_update_slice":
                return out_of_place(lambda *both: primitive.bind(*both, *operands[2:], **params), *operands[:2])
        return _quotient(*operands) if name == "div" else primitive.bind(*operands, **params)

    def _maker(self, value: Any) -> str | None:
        return self._origins.get(id(value), (None,))[0]

    def _fence(self, value: Any) -> Any:
        if id(value) not in self._fenced:
            self._fenced[id(value)] = lax.optimization_barrier(value)
        return self._fenced[id(value)]

    def _operand(self, reader: str, value: Any) -> Any:
        if TABLE[reader].elementwise and (products := self._products.pop(id(value), None)):
            # XLA copies a weight before updating it in place, unless the update waits for all that read the weight.
            self._fenced[id(value)] = lax.optimization_barrier((value, *products))[0]
        if reader not in (*_MOVES, "dot_general") and self._is_large_product(value):
            return self._fence(value)  # jaxlib 0.10.2 gets a long one wrong when it is fused into a reduction
        if reader in _READ_MEMORY and self._is_large_formula(value) and not self._is_inner_product(reader, value):
            return self._fence(value)
        return self._fenced.get(id(value), value)

    def _is_large_product(self, value: Any) -> bool:
        return self._maker(self._unmoved(value)) == "dot_general" and self._distinct(value) >= WORTH_FENCING

    def _is_large_formula(self, value: Any) -> bool:
        maker = self._maker(value)
        return maker is not None and TABLE[maker].elementwise and value.size >= WORTH_FENCING

    def _is_inner_product(self, reader: str, value: Any) -> bool:
        """XLA has one kernel for a sum of products. It is quick unless a factor repeats along some axes only."""
        maker, factors = self._origins[id(value)]
        is_one = (reader, maker) == ("reduce_sum", "mul") and value.ndim <= MOST_FUSED_AXES
        return is_one and {1, value.size}.issuperset(map(self._distinct, factors))

    def _distinct(self, value: Any) -> int:
        """Return how many elements a value had before it was broadcast."""
        return np.size(self._unmoved(value))

    def _unmoved(self, value: Any) -> Any:
        while self._maker(value) in _MOVES:
            value = self._origins[id(value)][1][0]
        return value


def _quotient(x: Any, y: Any) -> Any:
    """Divide in a form that XLA does not turn into a product with a reciprocal, and that needs no barrier."""
    if np.ndim(y) and jnp.issubdtype(y.dtype, jnp.inexact):
        x, y = jnp.broadcast_arrays(jnp.asarray(x, y.dtype), y)
        y = lax.select(lax.ne(x, x), x, y)
    return lax.div(x, y)
