"""After one seed, the CPU gives PyTorch's numbers and leaves the stream where PyTorch does."""

import pytest
from oracle import agree, outcome

DRAWS = {
    "rand": lambda torch: [torch.rand(5, dtype=each) for each in (torch.float32, torch.float64, torch.bfloat16)],
    "randn": lambda torch: [torch.randn(size) for size in (1, 3, 16, 37)] + [torch.randn(20, dtype=torch.float64)],
    "complex": lambda torch: [torch.randn(3, dtype=torch.cfloat), torch.rand(2, 2, dtype=torch.cdouble)],
    "strided": lambda torch: [torch.empty(5, 6).t().normal_(1, 2), torch.empty(4, 6)[:, ::2].t().uniform_(-3, 5)],
    "like": lambda torch: [torch.rand_like(torch.empty(3, 2).t()), torch.randn_like(torch.empty(5, 6).t())],
    "randint": lambda torch: [
        torch.randint(9, (4,)),
        torch.randint(-5, 2**40, (3,)),
        torch.randint(low=2, high=5, size=[2]),
    ],
    "random_": lambda torch: [
        torch.empty(3, dtype=d).random_() for d in (torch.int64, torch.int32, torch.uint8, torch.float32)
    ],
    "random_bounds": lambda torch: [
        torch.empty(3).random_(7),
        torch.empty(3).random_(2, 9),
        torch.empty(3).random_(to=4),
    ],
    "randperm": lambda torch: [torch.randperm(count) for count in (0, 1, 2, 3, 50, 20_000)],
    "bernoulli": lambda torch: [torch.rand(9).bernoulli(), torch.empty(9).bernoulli_(0.3)],
    "normal": lambda torch: [
        torch.normal(torch.ones(3), 2.0),
        torch.normal(1.0, torch.rand(3)),
        torch.normal(2, 3, (2, 2)),
    ],
    "inverse_cdf": lambda torch: [
        torch.empty(4).exponential_(2),
        torch.empty(4).cauchy_(),
        torch.empty(4).geometric_(0.2),
    ],
    "log_normal": lambda torch: torch.empty(20).log_normal_(0, 0.5),
    "multinomial": lambda torch: [torch.rand(3, 6).multinomial(*how) for how in ((1,), (3,), (8, True), (1, True))],
    "poisson": lambda torch: torch.poisson(torch.tensor([0, 0.5, 4, 12, 300] * 20)),
    "binomial": lambda torch: torch.binomial(torch.tensor([0.0, 5, 90, 900] * 20), torch.rand(80)),
    "gamma": lambda torch: torch._standard_gamma(torch.tensor([0.3, 1, 2.5, 40] * 20, dtype=torch.float64)),
}


@pytest.mark.parametrize("name", DRAWS)
def test_draws_follow_pytorch(name):
    agree(lambda torch: [DRAWS[name](torch), torch.rand(2), torch.randn(1)])


def test_state_is_pytorchs_and_fork_rng_restores_it():
    def program(torch):
        torch.randn(3)
        with torch.random.fork_rng():
            inside = torch.randn(3)
        return inside, torch.get_rng_state(), torch.randn(3)

    agree(program)


def test_bad_parameters_are_refused():
    agree(
        lambda torch: [
            outcome(lambda: torch.randint(3, 3, (1,))),
            outcome(lambda: torch.randint(300, (1,), dtype=torch.uint8)),
            outcome(lambda: torch.empty(1).uniform_(2, 1)),
            outcome(lambda: torch.empty(1).normal_(0, -1)),
            outcome(lambda: torch.rand(1, dtype=torch.int64)),
            outcome(lambda: torch.ones(2).multinomial(3)),
            outcome(lambda: torch.tensor([1.0, -1.0]).multinomial(1)),
        ]
    )
