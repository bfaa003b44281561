"""The methods of Module that list its modules, parameters and buffers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from jtensor import Tensor
from jtensor.nn.parameter import Parameter

if TYPE_CHECKING:
    from jtensor.nn.modules.module import Module


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def named_modules(
    self: Module, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
) -> Iterator[tuple[str, Module]]:
    """Yield this module and all below it, parents first, with their paths."""
    memo = set() if memo is None else memo
    if self in memo:
        return
    if remove_duplicate:
        memo.add(self)
    yield prefix, self
    for name, child in self._modules.items():
        if child is not None:
            yield from child.named_modules(memo, _join(prefix, name), remove_duplicate)


def modules(self: Module, remove_duplicate: bool = True) -> Iterator[Module]:
    """Yield this module and all below it, parents first."""
    for _, module in self.named_modules(remove_duplicate=remove_duplicate):
        yield module


def named_children(self: Module) -> Iterator[tuple[str, Module]]:
    """Yield each direct child once, with its name."""
    seen = {id(None)}
    for name, child in self._modules.items():
        if id(child) not in seen:
            seen.add(id(child))
            yield name, child


def children(self: Module) -> Iterator[Module]:
    """Yield each direct child once."""
    for _, child in self.named_children():
        yield child


def _named_members(
    self: Module,
    get_members_fn: Callable[[Module], Iterable[tuple[str, Any]]],
    prefix: str = "",
    recurse: bool = True,
    remove_duplicate: bool = True,
) -> Iterator[tuple[str, Any]]:
    seen = {id(None)}
    owners = self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate) if recurse else [(prefix, self)]
    for path, owner in owners:
        for name, member in get_members_fn(owner):
            if id(member) not in seen:
                if remove_duplicate:
                    seen.add(id(member))
                yield _join(path, name), member


def named_parameters(
    self: Module, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
) -> Iterator[tuple[str, Parameter]]:
    """Yield the parameters with their paths."""
    return self._named_members(lambda owner: owner._parameters.items(), prefix, recurse, remove_duplicate)


def parameters(self: Module, recurse: bool = True) -> Iterator[Parameter]:
    """Yield each parameter once."""
    if not recurse or type(self).named_parameters is not named_parameters:
        yield from (parameter for _, parameter in self.named_parameters(recurse=recurse))
        return
    # Training loops call this every step, so it builds no names and nests no generators.
    seen = {id(None)}
    pending = [self]
    while pending:
        module = pending.pop()
        if (key := id(module)) in seen:
            continue
        seen.add(key)
        state = module.__dict__
        for parameter in state["_parameters"].values():
            if (key := id(parameter)) not in seen:
                seen.add(key)
                yield parameter
        if children := state["_modules"]:
            pending += reversed(children.values())


def named_buffers(
    self: Module, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
) -> Iterator[tuple[str, Tensor]]:
    """Yield the buffers with their paths."""
    return self._named_members(lambda owner: owner._buffers.items(), prefix, recurse, remove_duplicate)


def buffers(self: Module, recurse: bool = True) -> Iterator[Tensor]:
    """Yield each buffer once."""
    for _, buffer in self.named_buffers(recurse=recurse):
        yield buffer
