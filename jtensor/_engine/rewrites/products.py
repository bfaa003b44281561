"""Matrix products that sum over the rows of both operands, as the gradient of a weight does.

Left alone, XLA transposes the left operand if it has over two axes, however large, and is slow if it is the wider.
"""

from __future__ import annotations

import functools
import math
from typing import Any

from jax import Array, lax

from jtensor._engine.tracing import in_memory, transposed_in_memory

THIN = 32  # columns up to which transposing an operand costs less than reading it across its rows


def over_rows(x: Array, y: Array, *, dimension_numbers: Any, **params: Any) -> Array | None:
    (left, right), (batch, _) = dimension_numbers
    count = len(left)
    if batch or not 0 < count < min(x.ndim, y.ndim) or not tuple(left) == tuple(right) == tuple(range(count)):
        return None
    product = functools.partial(lax.dot_general_p.bind, **params)
    rows, left, right = math.prod(x.shape[:count]), x.shape[count:], y.shape[count:]
    x, y = x.reshape(rows, math.prod(left)), y.reshape(rows, math.prod(right))
    swapped = x.shape[1] >= 2 * y.shape[1] and rows >= 4 * y.shape[1]
    x, y = (y, x) if swapped else (x, y)
    if x.shape[1] <= THIN:
        result = product(transposed_in_memory(x), y, dimension_numbers=(((1,), (0,)), ((), ())))
    elif swapped or count > 1:
        result = product(x, y, dimension_numbers=(((0,), (0,)), ((), ())))
    else:
        return None
    if swapped or x.shape[1] <= THIN:
        result = in_memory(result)  # or XLA would swap the operands to save a transpose that follows
    return (transposed_in_memory(result) if swapped else result).reshape(left + right)
