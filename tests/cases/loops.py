"""Loops that make a deferred graph recompile, grow without bound or recurse deeply."""


def _regression(torch):
    """Return a fixed small layer, inputs and targets."""
    layer = torch.nn.Linear(3, 1)
    with torch.no_grad():
        layer.weight.fill_(0.25)
        layer.bias.zero_()
    x = torch.arange(24.0).view(8, 3).sin()
    return layer, x, x.sum(1, keepdim=True) + 1


def case_adam_with_learning_rate_changing_every_step(torch):
    """Step counts and a scheduled learning rate take a new value on each of 100 steps."""
    layer, x, y = _regression(torch)
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.05)
    losses = []
    for step in range(100):
        optimizer.param_groups[0]["lr"] = 0.05 * min(step / 10, (100 - step) / 90)
        optimizer.zero_grad()
        loss = ((layer(x) - y) ** 2).mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses[::20]


def case_scalars_that_coincide_then_differ(torch):
    """Scalars passing through zero, one and each other's value are each used as given."""
    x = torch.tensor([1.0, 2.0])
    pairs = [(2.0, 2.0), (2.0, 3.0), (0.0, 1.0), (1.0, 0.0), (3.0, 2.0), (0.5, 0.5), (2.0, 2.0)]
    return [(torch.add(x * a, x, alpha=b).clamp(max=a + 5) ** b).tolist() for a, b in pairs]


def case_slices_at_the_loop_index(torch):
    """Batches are read and a log is written at a new offset on each of 200 steps."""
    data = torch.arange(799.0)
    log = torch.zeros(200)
    total = 0.0
    for i in range(200):
        log[i] = data[4 * i : 4 * i + 4].sum()
        total += log[i].item()
    return total, log[-3:].tolist()


def case_sequence_grows_by_one_each_step(torch):
    """Greedy decoding concatenates onto a sequence whose shape never repeats."""
    table = (torch.arange(49.0).view(7, 7) * 5) % 11
    tokens = torch.tensor([1])
    for _ in range(60):
        scores = table[tokens].sum(0) % 13 + torch.arange(7) / 10
        tokens = torch.cat([tokens, torch.tensor([scores.argmax().item()])])
    return tokens.tolist()


def case_shape_depends_on_values_each_step(torch):
    """Filtering by a mask shrinks a tensor until a value-dependent loop ends."""
    left, primes = torch.arange(2, 200), []
    while len(left):
        primes.append(int(left[0]))
        left = left[left % left[0] != 0]
    return primes


def case_long_chain_without_any_read(torch):
    """Twenty thousand dependent operations finish and are freed without deep recursion."""
    x = torch.zeros(4, dtype=torch.int64)
    for i in range(10000):
        x = (x + i) % 1009
    return x.tolist()


def case_deep_backward_with_diamonds(torch):
    """Backward through 1500 reconverging steps takes linear time and no recursion."""
    x = torch.ones(2, requires_grad=True)
    y = x
    for _ in range(1500):
        y = y * 0.25 + y * 0.75
    y.sum().backward()
    return y.tolist(), x.grad.tolist()


def case_state_that_is_updated_but_never_read(torch):
    """Running statistics and averages updated for 300 steps are right when first read at the end."""
    norm = torch.nn.BatchNorm1d(2)
    average, history = torch.zeros(2), []
    for step in range(300):
        x = torch.tensor([[0.0, 1.0], [2.0, 5.0]]) + step % 7
        with torch.no_grad():
            norm(x).sum().item()
        average.mul_(0.5).add_(x[0], alpha=0.5)
        history.append(x.max())
    return (
        norm.running_mean.tolist(),
        norm.num_batches_tracked.item(),
        average.tolist(),
        torch.stack(history).sum().item(),
    )


def case_elementwise_table_filling(torch):
    """A dynamic programme reads, compares and writes single elements hundreds of times."""
    a, b = "abcabbacbcab", "cbabacabcbba"
    table = torch.zeros(13, 13, dtype=torch.int64)
    for i in range(12):
        for j in range(12):
            table[i + 1, j + 1] = table[i, j] + 1 if a[i] == b[j] else max(table[i, j + 1], table[i + 1, j])
    return table[-1].tolist()
