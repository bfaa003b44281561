"""Autograd together with mutation, graph lifetime, hooks and modes."""

from oracle import outcome


def case_gradient_through_write_to_view(torch):
    """Writes through a view change the gradient of the base and of views taken earlier."""
    x = torch.arange(1.0, 7.0, requires_grad=True)
    w = torch.tensor([2.0, 3.0], requires_grad=True)
    y = x * 1
    earlier = y[1:5]
    y.view(2, 3).t()[1].add_(w * w)
    y[:1] = 0
    y[2:4].mul_(5)
    ((earlier**2).sum() + y.sum()).backward()
    return x.grad.tolist(), w.grad.tolist()


def case_only_saved_tensors_block_backward(torch):
    """Mutating an input or output fails backward only if that operation saved it."""
    ops = {
        "exp": torch.exp,
        "sin": torch.sin,
        "relu": torch.relu,
        "tanh": torch.tanh,
        "add": lambda t: t + 1,
        "scale": lambda t: t * 2,
        "square": lambda t: t * t,
        "times_constant": lambda t: t * torch.ones(2),
        "softmax": lambda t: t.softmax(0),
    }

    def run(op, mutate_output):
        x = torch.tensor([0.5, 1.5], requires_grad=True)
        h = x.clone()
        y = op(h)
        (y if mutate_output else h)[0].mul_(2)
        y.sum().backward()
        return x.grad.tolist()

    return {name: [outcome(lambda: run(op, flag)) for flag in (False, True)] for name, op in ops.items()}


def case_write_through_data_is_seen_by_backward(torch):
    """Backward reads a saved tensor's new value after a .data write, and raises after a detach write."""

    def run(alias):
        x = torch.tensor([1.0, 2.0], requires_grad=True)
        loss = (x * x).sum()
        alias(x).mul_(10)
        loss.backward()
        return loss.item(), x.grad.tolist()

    return outcome(lambda: run(lambda x: x.data)), outcome(lambda: run(lambda x: x.detach()))


def case_forbidden_inplace_targets(torch):
    """Leaves, their views, multi-output views and views made under no_grad refuse tracked writes."""

    def leaf():
        return torch.ones(4, requires_grad=True)

    def view_from_no_grad():
        y = leaf() * 2
        with torch.no_grad():
            view = y[:2]
        return view.mul_(2).tolist()

    return [
        outcome(lambda: leaf().add_(1).tolist()),
        outcome(lambda: leaf()[:2].add_(1).tolist()),
        outcome(lambda: (leaf() * 2).chunk(2)[0].add_(1).tolist()),
        outcome(lambda: (leaf() * 2).unbind()[0].add_(1).tolist()),
        outcome(view_from_no_grad),
        outcome(lambda: torch.add(leaf(), 1, out=torch.zeros(4)).tolist()),
    ]


def case_second_backward_needs_saved_tensors(torch):
    """A second backward fails only if freed saved tensors are needed."""

    def twice(make, **first):
        x = torch.tensor([1.0, 2.0], requires_grad=True)
        loss = make(x).sum()
        loss.backward(**first)
        loss.backward()
        return x.grad.tolist()

    return [
        outcome(lambda: twice(lambda x: x * x)),
        outcome(lambda: twice(lambda x: x * x, retain_graph=True)),
        outcome(lambda: twice(lambda x: x + 1)),
    ]


def case_unused_parameter_has_no_gradient(torch):
    """An unused parameter keeps grad None and escapes weight decay; a zero gradient does not."""
    used, zeroed, unused = (torch.nn.Parameter(torch.ones(1)) for _ in range(3))
    optimizer = torch.optim.SGD([used, zeroed, unused], lr=0.5, weight_decay=0.5)
    (used * 2 + zeroed * 0 + (unused > 0)).sum().backward()
    optimizer.step()
    return [(p.item(), p.grad is None) for p in (used, zeroed, unused)]


def case_unused_branch_does_not_leak_nan(torch):
    """Computations that do not feed the loss add nothing, even when their derivative is infinite."""
    x = torch.tensor([0.0, 4.0], requires_grad=True)
    side = x.sqrt() + x.log()
    first, _ = (x * 2).unbind()
    side.tolist()
    first.backward()
    return x.grad.tolist()


def case_hooks_run_once_per_backward_with_real_values(torch):
    """Hooks run in reverse order on every step, can branch on values, and can replace the gradient."""
    log = []
    x = torch.tensor([1.0, -2.0], requires_grad=True)
    x.register_hook(lambda g: log.append(("x", g.tolist())))
    for step in range(3):
        h = x * (step + 1)
        h.register_hook(lambda g: g.sign() if g.abs().max() > 5 else None)
        h.register_hook(lambda g: log.append(("h", g.tolist())))
        h.retain_grad()
        ((h * h).sum() + h.sum()).backward()
        log.append(("kept", h.grad.tolist()))
    return log


def case_custom_function_runs_python_each_time(torch):
    """A custom Function's forward and backward each run once per step and may use numpy."""
    import numpy as np

    calls = []

    class Rounded(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, scale):
            calls.append(("forward", torch.is_grad_enabled()))
            ctx.scale = scale
            return torch.from_numpy(np.round(x.detach().numpy()))

        @staticmethod
        def backward(ctx, grad):
            calls.append(("backward", grad.sum().item()))
            return grad * ctx.scale, None

    x = torch.tensor([0.4, 1.6], requires_grad=True)
    for scale in (1.0, 2.0, 3.0):
        (Rounded.apply(x, scale) ** 2).sum().backward()
    return calls, x.grad.tolist()


def case_complex_gradient_is_conjugated(torch):
    """The gradient of a real loss with respect to a complex leaf points uphill."""
    z = torch.tensor([3 + 4j], requires_grad=True)
    (z.abs() ** 2 + (z * (1 + 2j)).real).sum().backward()
    return z.grad.real.tolist(), z.grad.imag.tolist()
