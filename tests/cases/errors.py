"""Errors: what raises, with which class, and at which statement."""

from oracle import outcome


def _raised(fn):
    """Return the class name raised by the call itself, without reading its result."""
    return outcome(lambda: (fn(), "no error")[1])


def _bad_index_calls(torch, index):
    """Return calls that use index on a dimension of size three."""
    F = torch.nn.functional
    return {
        "getitem": lambda: torch.zeros(3)[index],
        "index_put": lambda: torch.zeros(3).index_put_((index,), torch.ones(1)),
        "gather": lambda: torch.zeros(3).gather(0, index),
        "scatter": lambda: torch.zeros(3).scatter(0, index, 1.0),
        "index_select": lambda: torch.zeros(3).index_select(0, index),
        "embedding": lambda: F.embedding(index, torch.zeros(3, 2)),
        "cross_entropy": lambda: F.cross_entropy(torch.zeros(1, 3), index),
        "one_hot": lambda: F.one_hot(index, 3),
    }


def case_bad_index_raises_by_the_time_it_is_read(torch):
    """A computed index that is too large or negative raises no later than reading the result."""
    return [
        {name: outcome(lambda: call().tolist()) for name, call in _bad_index_calls(torch, index).items()}
        for index in (torch.tensor([1]) * 3, torch.tensor([1]) - 2, torch.tensor([1]) << 32)
    ]


def case_bad_index_raises_at_the_call(torch):
    """An out-of-range index raises at the call even if the result is thrown away."""
    given, computed = torch.tensor([3]), torch.arange(4.0).argmax().view(1)
    return [{name: _raised(call) for name, call in _bad_index_calls(torch, i).items()} for i in (given, computed)]


def case_shape_and_dtype_errors_raise_at_the_call(torch):
    """Mistakes visible from shapes and dtypes raise at once with the usual class."""
    m = torch.ones(2, 3) * 2
    return [
        _raised(call)
        for call in (
            lambda: m + torch.ones(2),
            lambda: m @ m,
            lambda: m @ m.t().double(),
            lambda: m.view(4),
            lambda: m.sum(2),
            lambda: m[2],
            lambda: m[0, 0, 0],
            lambda: m[torch.tensor([0.0])],
            lambda: m[torch.tensor([True])],
            lambda: torch.stack([m, m.t()]),
            lambda: m.item(),
            lambda: bool(m),
            lambda: len(m.sum()),
            lambda: (m > 0) - (m > 0),
            lambda: m.topk(4),
            lambda: torch.where(m, m, m),
            lambda: m.long().requires_grad_(),
        )
    ]


def case_integer_division_by_zero(torch):
    """Integer floor division and remainder by zero raise, while true division gives infinities."""
    n, zero = torch.tensor([5, 0, -5]), torch.ones(3, dtype=torch.int64) - 1
    return [
        outcome(lambda: call().tolist())
        for call in (
            lambda: n // zero,
            lambda: n % zero,
            lambda: n // 0,
            lambda: n.fmod(zero),
            lambda: n / zero,
            lambda: n.float() // 0.0,
            lambda: n.float() % 0.0,
            lambda: n**-1,
        )
    ]


def case_bad_values_raise_instead_of_giving_nan(torch):
    """Singular matrices and invalid probabilities raise, so a fallback path can run."""
    singular = torch.ones(2, 2)
    return [
        outcome(lambda: call().tolist())
        for call in (
            lambda: torch.linalg.inv(singular),
            lambda: torch.linalg.cholesky(-singular),
            lambda: torch.multinomial(torch.zeros(3), 1),
            lambda: torch.bernoulli(singular * 2),
            lambda: torch.nn.functional.binary_cross_entropy(singular * 2, singular),
        )
    ]
