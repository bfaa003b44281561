"""Stacks of recurrent layers over whole sequences, padded or packed. Each layer and direction is one scan."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jtensor._core.access import from_host, host_array
from jtensor._core.apply import apply_many
from jtensor._core.base import Tensor
from jtensor._core.declare import op
from jtensor._core.kernel import Array, Kernel
from jtensor._ops.joining import cat, stack
from jtensor._ops.nn.arrays import take
from jtensor._ops.nn.dropout import drop
from jtensor._ops.nn.linear import affine
from jtensor._ops.nn.recurrent_cells import GRU, LSTM, RELU, TANH, Cell, States, check_states
from jtensor._types import dtypes

__all__ = ["gru", "lstm", "rnn_relu", "rnn_tanh"]


def _layer(
    x: Array,
    rows: Any,
    places: Any,
    w_ih: Array,
    w_hh: Array,
    b_ih: Any,
    b_hh: Any,
    w_hr: Any,
    *start: Array,
    cell: Cell,
    reverse: bool,
) -> States:
    """Return the outputs and the last states.

    For a packed input, `rows` gives its row for each (time, sequence) or -1, and `places` the flat inverse of that.
    """
    seen = affine(x, w_ih, b_ih)
    seen, running = (seen, None) if rows is None else (take(seen, jnp.maximum(rows, 0), 0), rows[..., None] >= 0)
    if seen.ndim != 3 or not len(seen):
        raise RuntimeError(f"Expected a 3D input with a sequence length larger than 0, but got {list(x.shape)}")
    check_states(cell, seen.shape[1:2], start, w_hh)

    def step(states: States, frame: tuple[Array, Any]) -> tuple[States, Array]:
        new = cell.advance(frame[0], affine(states[0], w_hh, b_hh), *states)
        if w_hr is not None:
            new = affine(new[0], w_hr, None), *new[1:]
        if frame[1] is not None:
            new = tuple(jnp.where(frame[1], each, old) for each, old in zip(new, states))
        return new, new[0]

    last, outputs = lax.scan(step, start, (seen, running), reverse=reverse)
    return outputs if places is None else take(outputs.reshape(-1, outputs.shape[2]), places, 0), *last


_LAYER = Kernel(_layer, "Stack", keep=(1, 2), accepts=dtypes.FLOATS, autocast="lower")
_LSTM_LAYER = dataclasses.replace(_LAYER, name="MkldnnRnnLayer")


class _Stack(NamedTuple):
    """The arguments that follow the input, in PyTorch's order."""

    hx: Any
    params: Sequence[Tensor]
    has_biases: bool
    num_layers: int
    dropout: float
    train: bool
    bidirectional: bool
    batch_first: bool = False


def _packing(batch_sizes: Tensor, data: Tensor) -> tuple[Tensor, Tensor]:
    sizes = host_array(batch_sizes, alone=True)
    if not len(sizes) or sizes.sum() != len(data) or (np.diff(sizes) > 0).any():
        raise RuntimeError(f"batch_sizes must never rise, and must add up to the {len(data)} packed rows")
    running = np.arange(sizes[0]) < sizes[:, None]
    rows = np.where(running, running.cumsum().reshape(running.shape) - 1, -1)
    return from_host(rows, data.device), from_host(np.flatnonzero(running), data.device)


def _weights(layers: _Stack, count: int) -> list[list[Tensor | None]]:
    """Return w_ih, w_hh, b_ih, b_hh and w_hr for each layer and direction."""
    size, rest = divmod(len(layers.params), count)
    if rest or size - 2 * layers.has_biases not in (2, 3):
        raise RuntimeError(f"got an incorrect number of RNN parameters: {len(layers.params)}")
    groups = (layers.params[start : start + size] for start in range(0, size * count, size))
    return [
        [*each[:2], *(each[2:4] if layers.has_biases else (None, None)), each[-1] if size % 2 else None]
        for each in groups
    ]


def _run(cell: Cell, x: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
    # A packed call has the batch sizes before the states, so its parameters come one place later.
    if len(args) > 2 and isinstance(args[2], (tuple, list)):
        kwargs["batch_sizes"], args = args[0], args[1:]
    batch_sizes = kwargs.pop("batch_sizes", None)
    layers = _Stack(*args, **kwargs)
    packing = (None, None) if batch_sizes is None else _packing(batch_sizes, x)
    directions = 1 + layers.bidirectional
    starts = list(zip(*(each.unbind() for each in (layers.hx if cell is LSTM else (layers.hx,)))))
    if len(starts) != layers.num_layers * directions:
        raise RuntimeError(f"Expected {layers.num_layers * directions} hidden states, but got {len(starts)}")
    weights, lasts = _weights(layers, len(starts)), []
    scan = _LSTM_LAYER if cell is LSTM else _LAYER
    x = x.transpose(0, 1) if layers.batch_first else x
    for first in range(0, len(starts), directions):
        x = drop(x, layers.dropout, layers.train, False) if first else x
        results = [
            apply_many(scan, x, *packing, *weights[each], *starts[each], cell=cell, reverse=each > first)
            for each in range(first, first + directions)
        ]
        x = cat([each[0] for each in results], -1) if layers.bidirectional else results[0][0]
        lasts += [each[1:] for each in results]
    return x.transpose(0, 1) if layers.batch_first else x, *map(stack, zip(*lasts))


@op
def lstm(input: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
    """Run long short-term memory layers, and return the outputs and the last hidden and cell states.

    The arguments are `(input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first)`, or for
    a packed sequence `(data, batch_sizes, hx, ...)` without `batch_first`.
    """
    return _run(LSTM, input, *args, **kwargs)


@op
def gru(input: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
    """Run layers of gated recurrent units, given as for `lstm`, and return the outputs and the last states."""
    return _run(GRU, input, *args, **kwargs)


@op
def rnn_tanh(input: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
    """Run Elman layers with tanh, given as for `lstm`, and return the outputs and the last states."""
    return _run(TANH, input, *args, **kwargs)


@op
def rnn_relu(input: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
    """Run Elman layers with ReLU, given as for `lstm`, and return the outputs and the last states."""
    return _run(RELU, input, *args, **kwargs)
