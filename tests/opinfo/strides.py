"""Comparing the strides of results, and of `.grad`, when OpInfo's samples are laid out in other orders."""

import functools

import numpy as np
import torch
from running import Data, carried, flat, gradients, mapped, values


def reversed_order(rank, position):
    return tuple(reversed(range(rank)))


def channels_last(rank, position):
    return (0, *range(2, rank), 1) if rank > 2 else tuple(range(rank))


def rotated(rank, position):
    return tuple(np.roll(range(rank), 1).tolist())


def contiguous(rank, position):
    return tuple(range(rank))


# Each gives, for the rank and position of a tensor argument, its dimensions from outermost to innermost.
ORDERS = {
    "contiguous": contiguous,
    "reversed": reversed_order,
    "channels last": channels_last,
    "first rotated": lambda rank, position: (contiguous if position else rotated)(rank, position),
    "others channels last": lambda rank, position: (channels_last if position else contiguous)(rank, position),
    "others reversed": lambda rank, position: (reversed_order if position else contiguous)(rank, position),
}


def arranged(lib, sample, order, grad):
    tensors = []

    def leaf(value):
        own = carried(lib, value, grad=False)
        if not isinstance(value, Data):
            return own
        axes = order(own.ndim, len(tensors))
        tensors.append(own.permute(axes).contiguous().permute(np.argsort(axes).tolist()) if own.ndim > 1 else own)
        return tensors[-1].detach().requires_grad_(grad and value.requires_grad)

    return mapped(leaf, sample), tuple(each.stride() for each in tensors)


def strides(lib, results):
    """The stride of a dimension of size one moves to no element, and so is left out, as are empty tensors'."""
    tensors = [each for each in flat(results) if isinstance(each, lib.Tensor) and each.numel()]
    return [tuple(stride if size > 1 else None for size, stride in zip(each.shape, each.stride())) for each in tensors]


def differences(lib, name, sample, action=values):
    """Yield a line for each order of the arguments in which `lib` lays out a result otherwise than PyTorch."""
    tried = set()
    for label, order in ORDERS.items():
        prepare = functools.partial(arranged, sample=sample, order=order, grad=action is gradients)
        (args, kwargs), given = prepare(torch)
        if given in tried:
            continue
        tried.add(given)
        try:
            want = strides(torch, action(torch, name, args, kwargs))
        except Exception:
            continue
        got = strides(lib, action(lib, name, *prepare(lib)[0]))
        if got != want:
            shapes = mapped(lambda each: each.array.shape if isinstance(each, Data) else each, sample)
            yield f"{label} {shapes}: wanted {want}, got {got}"
