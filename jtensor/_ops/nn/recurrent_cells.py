"""One step of each kind of recurrent layer."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax

from jtensor._core.api.op import op
from jtensor._core.dispatch.apply import apply_many
from jtensor._core.dispatch.autocast import autocast_by, autocast_suspended
from jtensor._core.kernels.jax_utils import only_where
from jtensor._core.kernels.kernel import Array, Kernel, Residuals
from jtensor._core.kernels.residuals import in_two_parts
from jtensor._core.tensor_impl import Tensor
from jtensor._core.thread_state import local
from jtensor._engine.tracing.trace import in_memory
from jtensor._ops.nn.linear import affine
from jtensor._types import dtypes
from jtensor._types.layout import Shape

__all__ = ["gru_cell", "lstm_cell", "rnn_relu_cell", "rnn_tanh_cell"]

States = tuple[Array, ...]


class Cell(NamedTuple):
    """A step in two parts, so that a derivative can start from the open gates and need not compute them again."""

    gates: int
    open: Callable[[Array, Array], States]  # takes the projected input and the projected hidden state
    jvp: Callable[[States, Array, Array], States]  # takes the open gates, and the tangents of those two
    combine: Callable[..., States]  # takes the open gates and the states
    adds_inputs: bool = True  # whether only the sum of the two projections matters
    on_cuda: bool = False

    @property
    def kind(self) -> str:
        """The TF32 switch that its matmuls follow. PyTorch runs these layers by cuDNN, and so under that one's."""
        return "rnn" if self.on_cuda else "matmul"


def _parts(x: Array, count: int) -> Sequence[Array]:
    return lax.split(x, (x.shape[-1] // count,) * count, x.ndim - 1)


def _by_gate(values: Sequence[float], like: Array) -> np.ndarray:
    return np.repeat(np.array(values, like.dtype), like.shape[-1] // len(values))


def _lstm_gates(inputs: Array) -> Array:
    # A sigmoid is a scaled tanh. One pass over all four gates is vectorised by XLA, where four passes are not.
    scale = _by_gate([0.5, 0.5, 1, 0.5], inputs)
    return lax.tanh(inputs * scale) * scale + (1 - scale)


def _lstm_gates_jvp(tangent: Array, gates: Array) -> Array:
    return tangent * ((1 - gates) * (gates + _by_gate([0, 0, 1, 0], tangent)))


def _lstm_states(gates: Array, cell: Array) -> States:
    admit, retain, candidate, emit = _parts(gates, 4)
    cell = retain * cell + admit * candidate
    return emit * lax.tanh(cell), cell


def _open_gru(seen: Array, recalled: Array) -> States:
    new, old = _parts(seen, 3), _parts(recalled, 3)
    reset, update = _parts(lax.logistic((seen + recalled)[..., : 2 * new[0].shape[-1]]), 2)
    return update, lax.tanh(new[2] + reset * old[2]), reset, old[2]


def _gru_jvp(gates: States, d_seen: Array, d_recalled: Array) -> States:
    (update, candidate, reset, old), d_new, d_old = gates, _parts(d_seen, 3), _parts(d_recalled, 3)
    d_reset = (d_new[0] + d_old[0]) * (reset * (1 - reset))
    d_candidate = (d_new[2] + d_reset * old + reset * d_old[2]) * (1 - candidate * candidate)
    return (d_new[1] + d_old[1]) * (update * (1 - update)), d_candidate, d_reset, d_old[2]


LSTM = Cell(
    4,
    lambda seen, recalled: (_lstm_gates(seen + recalled),),
    lambda gates, d_seen, d_recalled: (_lstm_gates_jvp(d_seen + d_recalled, gates[0]),),
    lambda gates, hidden, cell: _lstm_states(gates[0], cell),
)
GRU = Cell(3, _open_gru, _gru_jvp, lambda gates, hidden: (gates[1] + gates[0] * (hidden - gates[1]),), False)
TANH = Cell(
    1,
    lambda seen, recalled: (lax.tanh(seen + recalled),),
    lambda gates, d_seen, d_recalled: ((d_seen + d_recalled) * (1 - gates[0] * gates[0]),),
    lambda gates, hidden: gates,
)
RELU = Cell(
    1,
    lambda seen, recalled: (only_where(~(seen + recalled <= 0), seen + recalled),),
    lambda gates, d_seen, d_recalled: (only_where(~(gates[0] <= 0), d_seen + d_recalled),),
    lambda gates, hidden: gates,
)


def check_states(cell: Cell, batch: Shape, states: Sequence[Array | Tensor], w_hh: Array | Tensor) -> None:
    widths = w_hh.shape[-1], len(w_hh) // cell.gates
    if len(states) != 1 + (cell.gates == LSTM.gates):
        raise RuntimeError(f"expected {1 + (cell.gates == LSTM.gates)} hidden states, but got {len(states)}")
    for position, (state, width) in enumerate(zip(states, widths)):
        if state.shape != (*batch, width):
            raise RuntimeError(f"Expected hidden{position} of size {[*batch, width]}, but got {list(state.shape)}")


def _gates(x: Array, w_ih: Array, w_hh: Array, b_ih: Array, b_hh: Array, *states: Array, cell: Cell) -> States:
    check_states(cell, x.shape[:-1], states, w_hh)
    return cell.open(affine(x, w_ih, b_ih), affine(states[0], w_hh, b_hh))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _as_function_of(cell: Cell, gates: States, seen: Array, recalled: Array) -> States:
    """Return `gates`, which `cell.open` gave for these projections, with their derivative."""
    return gates


@_as_function_of.defjvp
def _(cell: Cell, operands: Any, tangents: Any) -> tuple[States, States]:
    gates = _as_function_of(cell, *operands)
    return gates, cell.jvp(gates, *tangents[1:])


def _next_states(
    gates: States, x: Array, w_ih: Array, w_hh: Array, b_ih: Array, b_hh: Array, *states: Array, cell: Cell
) -> States:
    gates = _as_function_of(cell, lax.stop_gradient(gates), affine(x, w_ih, b_ih), affine(states[0], w_hh, b_hh))
    return cell.combine(gates, *states)


def _step(name: str, grad_fn: str) -> Kernel:
    step = in_two_parts(_gates, _next_states, f"{name}Cell", accepts=dtypes.FLOATS, autocast="lower", grad_fn=grad_fn)
    assert step.residuals is not None
    forward, backward = step.residuals
    # Or XLA would compute a state's gradient again, from the last time step on, for each gate that reads it.
    stored = Residuals(forward, lambda *own, **options: jax.tree.map(in_memory, backward(*own, **options)))
    return dataclasses.replace(step, residuals=stored)


_LSTM_STEP, _GRU_STEP, _TANH_STEP, _RELU_STEP = (
    _step(name, grad_fn)
    for name, grad_fn in (("Lstm", "Mul"), ("Gru", "Add"), ("RnnTanh", "Tanh"), ("RnnRelu", "Relu"))
)


def keeps_float32(state: Tensor) -> bool:
    """Return whether CPU autocast leaves a gated cell in float32. PyTorch lowers only the matmuls, not the state."""
    lowered = local.state.autocast.get("cpu")
    return lowered is not None and state.is_cpu and state._spec.dtype is not lowered


def _gated_step(kernel: Kernel, cell: Cell, *operands: Any) -> tuple[Tensor, ...]:
    if not keeps_float32(operands[-1]):
        return apply_many(kernel, *operands, cell=cell)
    operands = autocast_by("float32", *operands)
    with autocast_suspended():
        return apply_many(kernel, *operands, cell=cell)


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
    return _gated_step(_LSTM_STEP, LSTM, input, w_ih, w_hh, b_ih, b_hh, *hx)


@op
def gru_cell(
    input: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None, b_hh: Tensor | None = None
) -> Tensor:
    """Return the next state of a gated recurrent unit."""
    return _gated_step(_GRU_STEP, GRU, input, w_ih, w_hh, b_ih, b_hh, hx)[0]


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
