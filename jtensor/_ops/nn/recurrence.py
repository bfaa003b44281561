"""The scan at the heart of a recurrent layer, and a derivative that keeps as little as possible inside the loop.

JAX's own derivative of the scan would run it again to collect residuals, and add to the weights' gradients at every
step. Given all the states, both are single large operations instead.
"""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jtensor._core.kernel import Array
from jtensor._ops.nn.linear import affine
from jtensor._ops.nn.recurrent_cells import Cell, States

Weights = tuple[Array, Any, Any]  # from the hidden state, their bias, and the projection


def _projected(states: States, w_hr: Array | None) -> States:
    return states if w_hr is None else (affine(states[0], w_hr, None), *states[1:])


def _unless_ended(running: Array | None, new: States, old: States) -> States:
    return new if running is None else tuple(jnp.where(running, each, before) for each, before in zip(new, old))


def states_over_time(cell: Cell, reverse: bool, seen: Array, running: Any, weights: Weights, start: States) -> States:
    """Return each state after each step. `seen` is the projected input; `running` marks the steps that count."""
    w_hh, b_hh, w_hr = weights

    def step(states: States, frame: tuple[Array, Any]) -> tuple[States, States]:
        new = _projected(cell.advance(frame[0], affine(states[0], w_hh, b_hh), *states), w_hr)
        return (_unless_ended(frame[1], new, states),) * 2

    return lax.scan(step, start, (seen, running), reverse=reverse)[1]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def with_derivative(
    cell: Cell, reverse: bool, seen: Array, running: Any, weights: Weights, start: States, every: States
) -> States:
    """Return `every`, which `states_over_time` gave for the same arguments, as a function of them."""
    return every


@with_derivative.defjvp
def _(cell: Cell, reverse: bool, operands: Any, tangents: Any) -> tuple[States, States]:
    (seen, running, (w_hh, b_hh, w_hr), start, _), (d_seen, _, (d_w_hh, d_b_hh, d_w_hr), d_start, _) = (
        operands,
        tangents,
    )
    every = with_derivative(cell, reverse, *operands)
    before = [
        lax.dynamic_update_index_in_dim(jnp.roll(each, -1 if reverse else 1, 0), first, reverse * (len(each) - 1), 0)
        for each, first in zip(every, start)
    ]
    # The cell at every step, as a linear function whose coefficients are stacked over time.
    advanced, slopes = jax.vmap(functools.partial(jax.linearize, cell.advance))(
        seen, affine(before[0], w_hh, b_hh), *before
    )
    through_projection = None if w_hr is None else affine(advanced[0], d_w_hr, None)

    def step(d_states: States, frame: Any) -> tuple[States, States]:
        slope, d_input, d_recalled, d_projected, goes_on = frame
        d_new = _projected(slope(d_input, d_recalled + affine(d_states[0], w_hh, None), *d_states), w_hr)
        d_new = d_new if w_hr is None else (d_new[0] + d_projected, *d_new[1:])
        return (_unless_ended(goes_on, d_new, d_states),) * 2

    frames = slopes, d_seen, affine(before[0], d_w_hh, d_b_hh), through_projection, running
    return every, lax.scan(step, d_start, frames, reverse=reverse)[1]
