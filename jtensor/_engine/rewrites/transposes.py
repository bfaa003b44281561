"""Putting off transposes for as long as possible.

Convolutions and pools work with the channels last, and transpose on the way in and out. Carried through the
activations, norms and sums between them, those transposes meet and cancel. XLA finds only some such pairs by itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jax import lax

from jtensor._engine.host.lowering import TABLE
from jtensor._engine.rewrites import Rewrite

# The parameters that have an item for each axis.
_PER_AXIS = {"slice": ("start_indices", "limit_indices", "strides"), "pad": ("padding_config",)}


class _Owed(NamedTuple):
    """Stands for `transpose(array, order)`."""

    array: Any
    order: tuple[int, ...]


def _inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(np.argsort(order).tolist())


def _transposed(value: Any, order: Sequence[int]) -> Any:
    if isinstance(value, _Owed):
        value, order = value.array, [value.order[axis] for axis in order]
    return value if list(order) == sorted(order) else _Owed(value, tuple(order))


class LateTransposes(Rewrite):
    def finish(self, value: Any) -> Any:
        return lax.transpose(*value) if isinstance(value, _Owed) else value

    def apply(self, primitive: Any, inputs: list[Any], params: dict[str, Any]) -> Any:
        name = primitive.name
        if name == "transpose":
            return _transposed(inputs[0], params["permutation"])
        owed = [each for each in inputs if isinstance(each, _Owed)]
        if owed and name in TABLE:
            order = max(owed, key=lambda each: each.array.size).order
            inverse = _inverse(order)
            if TABLE[name].elementwise or name in _PER_AXIS:
                inputs = [
                    self.finish(_transposed(x, inverse)) if isinstance(x, _Owed) or np.ndim(x) else x for x in inputs
                ]
                moved = {key: params[key] and tuple(params[key][a] for a in inverse) for key in _PER_AXIS.get(name, ())}
                return _Owed(primitive.bind(*inputs, **params | moved), order)
            if name.startswith("reduce_"):
                axes = tuple(sorted(order[axis] for axis in params["axes"]))
                kept = [axis for axis in order if axis not in axes]
                return _transposed(primitive.bind(owed[0].array, **params | {"axes": axes}), _inverse(_inverse(kept)))
        return primitive.bind(*map(self.finish, inputs), **params)
