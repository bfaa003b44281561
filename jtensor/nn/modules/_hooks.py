"""Tables of hooks, and the call of a module that has some."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jtensor
from jtensor import Tensor
from jtensor._core.autograd.graph import RemovableHandle, add_hook
from jtensor.nn.modules._backward_hooks import BackwardHooks, attach_to_last_op

if TYPE_CHECKING:
    from jtensor.nn.modules.module import Module

Hook = Callable[..., Any]
Table = OrderedDict[int, Any]

global_forward_pre_hooks: Table = OrderedDict()
global_forward_hooks: Table = OrderedDict()
global_forward_hooks_with_kwargs: Table = OrderedDict()
global_forward_hooks_always_called: Table = OrderedDict()
global_backward_pre_hooks: Table = OrderedDict()
global_backward_hooks: Table = OrderedDict()
global_full_backward_hooks: Table = OrderedDict()
global_registration_hooks: dict[str, Table] = {
    store: OrderedDict() for store in ("_parameters", "_buffers", "_modules")
}


def register_module_forward_pre_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, args)` before every module's forward."""
    return add_hook(global_forward_pre_hooks, hook)


def register_module_forward_hook(
    hook: Hook, *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """Call `hook(module, args, output)` after every module's forward."""
    flags = (global_forward_hooks_with_kwargs, with_kwargs), (global_forward_hooks_always_called, always_call)
    return add_hook(global_forward_hooks, hook, False, *flags)


def register_module_full_backward_pre_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, grad_output)` before gradients pass back through any module."""
    return add_hook(global_backward_pre_hooks, hook)


def register_module_full_backward_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, grad_input, grad_output)` after gradients pass back through any module."""
    if len(global_backward_hooks) > len(global_full_backward_hooks):
        raise RuntimeError("Cannot use both regular backward hooks and full backward hooks as global hooks")
    return add_hook(global_backward_hooks, hook, False, (global_full_backward_hooks, True))


def register_module_backward_hook(hook: Hook) -> RemovableHandle:
    """Call `hook` with the gradients of each module's last operation; the full hook is the better choice."""
    if global_full_backward_hooks:
        raise RuntimeError("Cannot use both regular backward hooks and full backward hooks as global hooks")
    return add_hook(global_backward_hooks, hook)


def register_module_parameter_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, parameter)` whenever a parameter is registered; it may return a replacement."""
    return add_hook(global_registration_hooks["_parameters"], hook)


def register_module_buffer_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, buffer)` whenever a buffer is registered; it may return a replacement."""
    return add_hook(global_registration_hooks["_buffers"], hook)


def register_module_module_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, child)` whenever a child is registered; it may return a replacement."""
    return add_hook(global_registration_hooks["_modules"], hook)


class HookedCall:
    """One call of a module, with its hooks run around `forward`."""

    def __init__(self, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.module = module
        self.args = args
        self.kwargs = kwargs
        self.output: Any = None
        self.started_hooks: set[int] = set()

    def run(self) -> Any:
        try:
            return self._run()
        except Exception:
            self._run_hooks_owed_after_failure()
            raise

    def _run(self) -> Any:
        module = self.module
        before = [*global_backward_pre_hooks.values(), *module._backward_pre_hooks.values()]
        full: list[Hook] = []
        on_last_op: list[Hook] = []
        (full if global_full_backward_hooks else on_last_op).extend(global_backward_hooks.values())
        (full if module._is_full_backward_hook else on_last_op).extend(module._backward_hooks.values())

        for hook_id, hook in [*global_forward_pre_hooks.items(), *module._forward_pre_hooks.items()]:
            self._run_pre_hook(hook_id, hook)
        backward = BackwardHooks(module, before, full) if (before or full) and jtensor.is_grad_enabled() else None
        if backward:
            self.args = backward.watch_inputs(self.args)
        self.output = module.forward(*self.args, **self.kwargs)
        for hook_id, hook in self._forward_hooks():
            self._run_forward_hook(hook_id, hook)

        output = self.output
        if backward and isinstance(output, Tensor | tuple):
            output = backward.watch_output(output)
        elif backward:
            warnings.warn(f"Backward hooks need a Tensor or a tuple as output, not {type(output)}", stacklevel=4)
        if on_last_op:
            attach_to_last_op(module, on_last_op, output)
        return output

    def _forward_hooks(self) -> list[tuple[int, Hook]]:
        return [*global_forward_hooks.items(), *self.module._forward_hooks.items()]

    def _run_pre_hook(self, hook_id: int, hook: Hook) -> None:
        if hook_id not in self.module._forward_pre_hooks_with_kwargs:
            args = hook(self.module, self.args)
            if args is not None:
                self.args = args if isinstance(args, tuple) else (args,)
        elif (replacement := hook(self.module, self.args, self.kwargs)) is not None:
            if not isinstance(replacement, tuple) or len(replacement) != 2:
                raise RuntimeError(f"A forward pre-hook must return None or (args, kwargs), but got {replacement}")
            self.args, self.kwargs = replacement

    def _run_forward_hook(self, hook_id: int, hook: Hook) -> None:
        self.started_hooks.add(hook_id)
        if hook_id in self.module._forward_hooks_with_kwargs or hook_id in global_forward_hooks_with_kwargs:
            replacement = hook(self.module, self.args, self.kwargs, self.output)
        else:
            replacement = hook(self.module, self.args, self.output)
        if replacement is not None:
            self.output = replacement

    def _run_hooks_owed_after_failure(self) -> None:
        always = {*global_forward_hooks_always_called, *self.module._forward_hooks_always_called}
        for hook_id, hook in self._forward_hooks():
            if hook_id in always and hook_id not in self.started_hooks:
                try:
                    self._run_forward_hook(hook_id, hook)
                except Exception as error:
                    warnings.warn(f"An always_call hook failed while another error was raised: {error}", stacklevel=4)
