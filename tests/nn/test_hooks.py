"""Forward, backward, registration and state dict hooks."""

import copy

import pytest
from oracle import error_of, gradients, matches_pytorch

pytestmark = pytest.mark.any_device


@matches_pytorch
def test_forward_hooks_run_in_order_and_replace_values(torch):
    layer, log = torch.nn.Linear(2, 2), []
    every = torch.nn.modules.module
    layer.register_forward_pre_hook(lambda module, args: args[0] * 2)
    layer.register_forward_pre_hook(lambda module, args, kwargs: ((kwargs["x"],), {}), with_kwargs=True, prepend=True)
    handle = layer.register_forward_hook(lambda module, args, output: output + 1)
    layer.register_forward_hook(lambda module, *seen: log.append(seen), with_kwargs=True, prepend=True)
    with (
        every.register_module_forward_pre_hook(lambda module, args: log.append("before")),
        every.register_module_forward_hook(lambda module, args, output: log.append("after")),
    ):
        first = layer(x=torch.ones(2))
    handle.remove()
    return first, layer(x=torch.ones(2)), log


@matches_pytorch
def test_always_call_hooks_survive_a_failed_forward(torch):
    layer, log = torch.nn.Linear(2, 2), []
    layer.register_forward_hook(lambda module, args, output: log.append("skipped"))
    layer.register_forward_hook(lambda module, args, output: log.append(output), always_call=True)
    return error_of(lambda: layer(torch.ones(3))), log


@matches_pytorch
def test_a_copied_handle_removes_the_copied_hook(torch):
    layer = torch.nn.Identity()
    layer.handle = layer.register_forward_hook(lambda module, args, output: output + 1)
    copied = copy.deepcopy(layer)
    copied.handle.remove()
    return layer(0), copied(0)


@pytest.mark.parametrize("input_needs_gradient", [True, False])
@matches_pytorch
def test_full_backward_hooks(torch, input_needs_gradient):
    class Scaled(torch.nn.Linear):
        def forward(self, x, factor, shift, unused):
            return super().forward(x) * factor + shift, "label", x.sum()

    def double_first(module, grad_input, grad_output):
        log.append((grad_input, grad_output))
        return (grad_input[0] * 2, *grad_input[1:]) if input_needs_gradient else None

    layer, log = Scaled(2, 3), []
    layer.register_full_backward_pre_hook(lambda module, grads: (grads[0] * 3, *grads[1:]))
    layer.register_full_backward_hook(double_first)
    x = torch.randn(4, 2, requires_grad=input_needs_gradient)
    output, label, _ = layer(x, 5, torch.ones(3), x * 2)
    output.square().sum().backward()
    return log, label, x.grad, gradients(layer), error_of(lambda: layer.register_backward_hook(print))


@matches_pytorch
def test_global_backward_hooks_see_every_module(torch):
    model, log = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Tanh()), []
    every = torch.nn.modules.module
    with (
        every.register_module_full_backward_pre_hook(lambda module, grads: log.append(type(module).__name__)),
        every.register_module_full_backward_hook(lambda module, *grads: log.append(grads)),
    ):
        model(torch.randn(2, requires_grad=True)).sum().backward()
    return log


@matches_pytorch
def test_old_backward_hook_can_guide_gradients(torch):
    layer, x = torch.nn.ReLU(), torch.randn(8, requires_grad=True)
    layer.register_backward_hook(lambda module, grad_input, grad_output: (grad_input[0].clamp(min=0),))
    (layer(x) * torch.randn(8)).sum().backward()
    return x.grad


@matches_pytorch
def test_registration_hooks(torch):
    every, log = torch.nn.modules.module, []
    with (
        every.register_module_parameter_registration_hook(lambda module, name, value: log.append(name)),
        every.register_module_buffer_registration_hook(lambda module, name, value: value + 1),
        every.register_module_module_registration_hook(lambda module, name, value: torch.nn.Tanh()),
    ):
        model = torch.nn.Sequential(torch.nn.Linear(1, 1))
        model.register_buffer("count", torch.zeros(1))
    return log, repr(model), model.count


@matches_pytorch
def test_state_dict_hooks_rename_keys_both_ways(torch):
    def rename(old, new):
        return lambda module, state, prefix, *rest: state.update({prefix + new: state.pop(prefix + old) * 2})

    model, log = torch.nn.Sequential(torch.nn.Linear(2, 2)), []
    model[0].register_state_dict_pre_hook(lambda module, prefix, keep_vars: log.append((prefix, keep_vars)))
    model[0].register_state_dict_post_hook(rename("weight", "kernel"))
    model[0].register_load_state_dict_pre_hook(rename("kernel", "weight"))
    model.register_load_state_dict_post_hook(lambda module, report: report.missing_keys.clear())
    state = model.state_dict()
    del state["0.bias"]
    return repr(model.load_state_dict(state)), state, model[0].weight, log
