"""Running a copy of a module on each device in turn. Devices work asynchronously, so they overlap."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jtensor
from jtensor._core.api import pytree
from jtensor._tensor import Tensor
from jtensor._types.device import device as Device
from jtensor.nn.modules.module import Module

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def replica_of(module: Module, substitute: Callable[[Tensor], Tensor]) -> Module:
    """Return a shallow copy with other parameters and buffers. What is shared in `module` is shared in the copy."""
    copies = {id(each): object.__new__(type(each)) for each in module.modules()}
    own = {id(each): each for each in (*module.parameters(), *module.buffers())}
    tensors = {key: substitute(each) for key, each in own.items()}
    for each in module.modules():
        state = vars(copies[id(each)])
        state.update(vars(each))
        for table, duplicates in (("_modules", copies), ("_parameters", tensors), ("_buffers", tensors)):
            state[table] = {name: duplicates.get(id(member)) for name, member in state[table].items()}
    return copies[id(module)]


def _moved(device: Device, leaf: Any) -> Any:
    return leaf.to(device) if isinstance(leaf, Tensor) else leaf


def run_replicas(module: Module, shares: Sequence[Arguments], device_list: Sequence[Device]) -> list[Any]:
    """Return the module's result for each share. The first copy holds the module's own tensors."""
    moves = [functools.partial(_moved, device) for device in device_list[: len(shares)]]
    replicas = [replica_of(module, move) for move in moves]  # before the first copy updates its buffers
    results = []
    for replica, device, (args, kwargs) in zip(replicas, device_list, map(pytree.map_leaves, moves, shares)):
        with jtensor.cuda.device(device):
            results.append(replica(*args, **kwargs))
    return results
