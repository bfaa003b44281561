"""One step of each kind of recurrent layer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jax import lax

from jtensor._core.apply import apply_many
from jtensor._core.base import Tensor
from jtensor._core.declare import op
from jtensor._core.kernel import Array, Kernel, only_where
from jtensor._ops.nn.linear import affine
from jtensor._types import dtypes
from jtensor._types.layout import Shape

__all__ = ["gru_cell", "lstm_cell", "rnn_relu_cell", "rnn_tanh_cell"]

States = tuple[Array, ...]


class Cell(NamedTuple):
    gates: int
    advance: Callable[..., States]  # takes the projected input, the projected hidden state, and the states


def _gates(x: Array, count: int) -> Sequence[Array]:
    return lax.split(x, (x.shape[-1] // count,) * count, x.ndim - 1)


def _lstm(seen: Array, recalled: Array, hidden: Array, cell: Array) -> States:
    # A sigmoid is a scaled tanh. One pass over all four gates is vectorised by XLA, where four passes are not.
    scale = np.repeat(np.array([0.5, 0.5, 1, 0.5], seen.dtype), cell.shape[-1])
    admit, retain, candidate, emit = _gates(lax.tanh((seen + recalled) * scale) * scale + (1 - scale), 4)
    cell = retain * cell + admit * candidate
    return emit * lax.tanh(cell), cell


def _gru(seen: Array, recalled: Array, hidden: Array) -> States:
    new, old = _gates(seen, 3), _gates(recalled, 3)
    reset, update = _gates(lax.logistic((seen + recalled)[..., : 2 * hidden.shape[-1]]), 2)
    candidate = lax.tanh(new[2] + reset * old[2])
    return (candidate + update * (hidden - candidate),)


LSTM, GRU = Cell(4, _lstm), Cell(3, _gru)
TANH = Cell(1, lambda seen, recalled, hidden: (lax.tanh(seen + recalled),))
RELU = Cell(1, lambda seen, recalled, hidden: (only_where(~(seen + recalled <= 0), seen + recalled),))


def check_states(cell: Cell, batch: Shape, states: Sequence[Array], w_hh: Array) -> None:
    widths = w_hh.shape[-1], len(w_hh) // cell.gates
    if len(states) != 1 + (cell is LSTM):
        raise RuntimeError(f"expected {1 + (cell is LSTM)} hidden states, but got {len(states)}")
    for position, (state, width) in enumerate(zip(states, widths)):
        if state.shape != (*batch, width):
            raise RuntimeError(f"Expected hidden{position} of size {[*batch, width]}, but got {list(state.shape)}")


def _step(x: Array, w_ih: Array, w_hh: Array, b_ih: Array, b_hh: Array, *states: Array, cell: Cell) -> States:
    check_states(cell, x.shape[:-1], states, w_hh)
    return cell.advance(affine(x, w_ih, b_ih), affine(states[0], w_hh, b_hh), *states)


_LSTM_STEP, _GRU_STEP, _TANH_STEP, _RELU_STEP = (
    Kernel(_step, name, accepts=dtypes.FLOATS, autocast="lower") for name in ("Mul", "Add", "Tanh", "Relu")
)


@op
def lstm_cell(
    input: Tensor,
    hx: Sequence[Tensor],
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> tuple[Tensor, ...]:
    """Return the next hidden and cell states of a long short-term memory."""
    return apply_many(_LSTM_STEP, input, w_ih, w_hh, b_ih, b_hh, *hx, cell=LSTM)


@op
def gru_cell(
    input: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None, b_hh: Tensor | None = None
) -> Tensor:
    """Return the next state of a gated recurrent unit."""
    return apply_many(_GRU_STEP, input, w_ih, w_hh, b_ih, b_hh, hx, cell=GRU)[0]


@op
def rnn_tanh_cell(
    input: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None, b_hh: Tensor | None = None
) -> Tensor:
    """Return the next state of an Elman layer with tanh."""
    return apply_many(_TANH_STEP, input, w_ih, w_hh, b_ih, b_hh, hx, cell=TANH)[0]


@op
def rnn_relu_cell(
    input: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None, b_hh: Tensor | None = None
) -> Tensor:
    """Return the next state of an Elman layer with ReLU."""
    return apply_many(_RELU_STEP, input, w_ih, w_hh, b_ih, b_hh, hx, cell=RELU)[0]
