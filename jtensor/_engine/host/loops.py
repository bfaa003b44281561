"""Control-flow primitives on NumPy. Each builder is given `lower`, which lowers the jaxprs inside it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jtensor._engine.cost import Cost
from jtensor._engine.host.rule import Function, Types

Lowered = tuple[Function | None, Cost]
Lower = Callable[[Any], Lowered]

ASSUMED_TURNS = 20  # of a loop whose length depends on values


def _results(values: Sequence[Any]) -> Any:
    return values[0] if len(values) == 1 else values


def _scan(
    lower: Lower, inputs: Types, outputs: Types, *, jaxpr: Any, length: int, reverse: bool, **params: Any
) -> Lowered:
    body, cost = lower(jaxpr)
    if body is None or "num_consts" not in params:
        return None, cost.repeated(length)
    fixed, carried = params["num_consts"], params["num_carry"]

    def scan(*operands: Any) -> Any:
        constants, carry, sequences = operands[:fixed], operands[fixed : fixed + carried], operands[fixed + carried :]
        stacks = [np.empty(*each) for each in outputs[carried:]]
        for turn in reversed(range(length)) if reverse else range(length):
            results = body(*constants, *carry, *(each[turn] for each in sequences))
            carry = results[:carried]
            for stack, result in zip(stacks, results[carried:]):
                stack[turn] = result
        return _results((*carry, *stacks))

    return scan, cost.repeated(length)


def _while(
    lower: Lower,
    inputs: Types,
    outputs: Types,
    *,
    cond_jaxpr: Any,
    body_jaxpr: Any,
    cond_nconsts: int,
    body_nconsts: int,
    **_: Any,
) -> Lowered:
    (goes_on, test_cost), (body, cost) = lower(cond_jaxpr), lower(body_jaxpr)
    cost = (cost + test_cost).repeated(ASSUMED_TURNS)
    if goes_on is None or body is None or cond_jaxpr.out_avals[0].shape:
        return None, cost

    def loop(*operands: Any) -> Any:
        start = cond_nconsts + body_nconsts
        carry = operands[start:]
        while goes_on(*operands[:cond_nconsts], *carry)[0]:
            carry = body(*operands[cond_nconsts:start], *carry)
        return _results(carry)

    return loop, cost


def _cond(lower: Lower, inputs: Types, outputs: Types, *, branches: Sequence[Any], **_: Any) -> Lowered:
    functions, costs = zip(*map(lower, branches))
    cost = sum(costs, Cost())
    if None in functions:
        return None, cost
    return lambda which, *operands: _results(functions[min(max(int(which), 0), len(functions) - 1)](*operands)), cost


BUILDERS: dict[str, Callable[..., Lowered]] = {"scan": _scan, "while": _while, "cond": _cond}
