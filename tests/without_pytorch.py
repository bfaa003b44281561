"""Run as a script, writes jtensor's `answers` to standard output, pickled."""

import pickle
import runpy
import sys
from pathlib import Path


def losses(torch):
    torch.manual_seed(0)
    nn = torch.nn
    model = nn.Sequential(
        nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(2), nn.Linear(9, 8),
        nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, dropout=0), nn.Flatten(), nn.Dropout(), nn.Linear(32, 3),
    )  # fmt: skip
    optimizer, found = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9), []
    for _ in range(10):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(torch.randn(6, 1, 8, 8)), torch.randint(3, (6,)))
        loss.backward()
        optimizer.step()
        found.append(loss.item())
    return found


def large_enough_to_rewrite(torch):
    torch.manual_seed(0)
    nn, x = torch.nn, torch.rand(4, 3, 40, 40)
    images = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Conv2d(8, 8, 3, groups=8), nn.MaxPool2d(3, 2, 1), nn.Flatten(2))
    readers = nn.LSTM(324, 16), nn.GRU(16, 5)
    readers[1](readers[0](images(x.sin() ** 1.5 / 41))[0])[0].mean().backward()
    return [each.grad.norm().item() for module in (images, *readers) for each in module.parameters()]


def shifted_in_place(torch):
    """XLA would fuse these reads into the write that overwrites them."""
    torch.manual_seed(0)
    column = torch.rand(2500, 2)[:, :1] * 2
    line = column.view(-1) + 1
    line[1:-1] = 0.5 * (line[2:] + line[:-2])
    return line.tolist()


def layers(torch):
    """Layers that OpInfo has no entry for, with their gradients."""
    torch.manual_seed(0)
    nn, found = torch.nn, []
    sequences = nn.utils.rnn.pack_padded_sequence(torch.randn(5, 2, 4), [5, 3])
    for module in nn.LSTM(4, 3, 2, bidirectional=True, proj_size=2), nn.GRU(4, 3), nn.RNN(4, 3):
        module(sequences)[0].data.square().sum().backward()
        found += [each.grad.norm().item() for each in module.parameters()]
    return found


def distributions(torch):
    torch.manual_seed(0)
    found, named = [], torch.distributions
    for family in named.Gamma, named.Beta, named.StudentT, named.Normal, named.Laplace:
        first = torch.tensor([0.7, 2.5, 30.0], dtype=torch.float64, requires_grad=True)
        law = family(first, torch.tensor(0.4, dtype=torch.float64))
        drawn = law.rsample((4,)) if law.has_rsample else law.sample((4,))
        (derivative,) = torch.autograd.grad((law.log_prob(drawn) + drawn).sum(), first)
        found.append(derivative.isfinite().tolist())
    return found, torch.poisson(torch.full((5,), 40.0)).tolist()


def samplers(torch):
    """Ops that OpInfo reaches only through wrappers of its own."""
    torch.manual_seed(0)
    x = torch.empty(20)
    drawn = [fill().tolist() for fill in (x.cauchy_, x.exponential_, x.log_normal_, x.normal_, x.uniform_)]
    matrix = torch.randn(8, 3) @ torch.randn(3, 6)
    values = [factor(matrix, 3)[1].tolist() for factor in (torch.svd_lowrank, torch.pca_lowrank)]
    return drawn, x.geometric_(0.3).tolist(), values


def transformed(torch):
    torch.manual_seed(0)
    func, matrices = torch.func, torch.randn(3, 4, 4, dtype=torch.float64)

    def energy(x):
        return torch.linalg.solve(x, x[0]).erf().sum() + x.cumsum(0).square().sum()

    def noise(x):
        rates = x.abs() + 20
        drawn = torch.randn_like(x), torch.poisson(rates), torch.binomial(rates.round(), x.sigmoid())
        return (
            torch.nn.functional.dropout(x)
            + sum(drawn)
            + torch._standard_gamma(rates)
            + torch.randperm(4)
            + torch.randint(5, (4,))
        )

    return (
        func.vmap(func.grad(energy))(matrices).tolist(),
        func.hessian(energy)(matrices[0]).sum().item(),
        func.vmap(noise, randomness="different")(matrices).isfinite().all().item(),
    )


def answers(torch):
    tutorials = runpy.run_path(str(Path(__file__).parent / "cases" / "tutorials.py"))
    return {name: case(torch) for name, case in tutorials.items() if name.startswith("case_")} | {
        "layers": layers(torch),
        "distributions": distributions(torch),
        "samplers": samplers(torch),
        "transformed": transformed(torch),
        "shifted": shifted_in_place(torch),
        "losses": losses(torch),
        "rewritten": large_enough_to_rewrite(torch),
    }


if __name__ == "__main__":
    sys.modules["torch"] = None
    import jtensor

    sys.stdout.buffer.write(pickle.dumps(answers(jtensor)))
