"""Text forms of tensors."""


def case_repr_chooses_notation_and_suffixes(torch):
    """repr picks notation from the values and shows only non-default dtypes."""
    return [
        repr(t)
        for t in (
            torch.tensor([1.0, 20.0]),
            torch.tensor([1e-5, 1.0]),
            torch.tensor([0.5, float("nan"), -float("inf")]),
            torch.tensor(-0.0),
            torch.tensor([1], dtype=torch.int32),
            torch.tensor([0.1], dtype=torch.bfloat16),
            torch.zeros(0, 3),
            torch.zeros(0, dtype=torch.int64),
            torch.tensor([True, False]),
            torch.arange(2000.0).view(40, 50).t(),
            torch.ones(2, 1, 2).shape,
            torch.tensor([[1, 5]]).max(1),
        )
    ]


def case_repr_shows_autograd_state(torch):
    """repr names the last operation, and a write through a view changes that name."""
    x = torch.ones(2, requires_grad=True)
    y = x * 2
    view = y[:1]
    before = [repr(t) for t in (x, y, view, y.sum(), torch.nn.Parameter(torch.zeros(1)))]
    view.add_(1)
    return before, repr(y), repr(view)
