"""In-place operations: ordering against pending reads, overlap, and casting."""

from oracle import outcome


def case_unread_result_uses_value_before_mutation(torch):
    """Results keep the operand values of their own moment, whatever order they are read in."""
    x = torch.tensor([1.0, 2.0, 3.0])
    index = torch.tensor([0, 2])
    x.tolist()
    doubled, picked, copied = x * 2, x[index], x.clone()
    x.add_(10)
    index.fill_(1)
    between = x.sum()
    x.zero_()
    return x.tolist(), between.item(), copied.tolist(), picked.tolist(), doubled.tolist()


def case_partial_overlap_is_refused(torch):
    """Writing from a partly overlapping source raises, while full or no overlap works."""

    def run(write):
        t = torch.arange(6.0)
        return outcome(lambda: (write(t), t.tolist())[1])

    return [
        run(lambda t: t[1:].copy_(t[:-1])),
        run(lambda t: t[1:].add_(t[:-1])),
        run(lambda t: t.mul_(t)),
        run(lambda t: t[:3].add_(t[3:])),
        run(lambda t: t[::2].add_(t[1::2])),
        run(lambda t: t[1:].copy_(t[:-1].clone())),
    ]


def case_inplace_keeps_dtype_shape_and_identity(torch):
    """In-place arithmetic casts back to the target and refuses to change kind or grow."""
    f = torch.ones(2)
    same = f
    f += torch.tensor([1e-9, 0.5], dtype=torch.float64)
    small = torch.tensor([100], dtype=torch.int8)
    small += torch.tensor([100])
    compared = torch.tensor([1.0, 3.0]).gt_(2)
    return (
        f is same,
        f.tolist(),
        str(f.dtype),
        small.tolist(),
        compared.tolist(),
        str(compared.dtype),
        outcome(lambda: torch.ones(2, dtype=torch.int64).mul_(0.5).tolist()),
        outcome(lambda: torch.ones(2, dtype=torch.int64).div_(1).tolist()),
        outcome(lambda: torch.ones(2).add_(torch.ones(1, 2)).tolist()),
    )


def case_out_argument_writes_through_views(torch):
    """out= fills a column view, grows an empty tensor, and may be one of the inputs."""
    m = torch.zeros(2, 3)
    column = m[:, 1]
    returned = torch.add(torch.ones(2), 4, out=column)
    empty = torch.empty(0)
    torch.mul(m, 2, out=empty)
    torch.sub(m, 1, out=m)
    return returned is column, column.tolist(), m.tolist(), empty.tolist()


def case_modules_mutate_their_arguments(torch):
    """In-place activations, embedding renormalisation and batch norm change tensors passed to them."""
    F = torch.nn.functional
    x = torch.tensor([[-1.0, 2.0], [3.0, -4.0]])
    torch.nn.ReLU(inplace=True)(x[0])
    table = torch.tensor([[3.0, 4.0], [6.0, 8.0]])
    F.embedding(torch.tensor([1]), table, max_norm=1.0)
    stats = torch.tensor([[0.0, 0.0], [1.0, 1.0]])
    F.batch_norm(x, stats[0], stats[1], training=True, momentum=0.5)
    return x.tolist(), table.tolist(), stats.tolist()
