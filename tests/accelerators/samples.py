"""A sample of each family of ops. Each takes a 6 x 6 matrix."""

import jtensor as torch
import jtensor.nn.functional as F


def positive(x):
    return x @ x.T + torch.eye(6)


def image(x):
    return x.view(1, 4, 3, 3)


def written(x):
    ids, rows = torch.zeros(6, 6, dtype=torch.long), x.argmax(1)
    ids[rows, rows] = 2**40
    ids.view(-1)[1::5] = 7
    return x * ids.index_add(0, rows, ids).clamp(max=3)


def trained(x):
    layer = torch.nn.Linear(6, 6)
    optimizer = torch.optim.AdamW(layer.parameters())
    layer(x.detach()).sum().backward()
    torch.nn.utils.clip_grad_norm_(layer.parameters(), 1)
    optimizer.step()
    return layer(x)


SAMPLES = {
    "pointwise": lambda x: torch.where(x > 0, x.sin() * x.exp(), x.abs().pow(1.5)).atan2(x) % 3,
    "special": lambda x: x.erf() + x.abs().add(1).lgamma() + torch.special.i0e(x) + x.abs().add(1).digamma(),
    "activations": lambda x: F.gelu(x) + F.silu(x).softmax(1) + F.softplus(x).log_softmax(0),
    "integers": lambda x: x * ((x.long() << 2) // 3 ^ 5),
    "halves": lambda x: (x.bfloat16() @ x.bfloat16()).float() + F.linear(x.half(), x.half(), x[0].half()),
    "complex": lambda x: torch.complex(x, x.T).exp().abs(),
    "reductions": lambda x: x.sum(0) + x.amax(1) + x.prod(1) + x.std(0) + x.logsumexp(1) + x.argmin(0),
    "scans": lambda x: x.cumsum(1) + x.cumprod(0) + x.cummax(1).values,
    "logcumsumexp": lambda x: x.logcumsumexp(1),
    "sorting": lambda x: x.sort().values + x.topk(2).values.sum() + x.median() + torch.searchsorted(x.sort().values, x),
    "counting": lambda x: x * torch.histc(x.detach(), 6, -2, 2) * torch.bincount(x.argmax(1), minlength=6),
    "shapes": lambda x: torch.cat([x.T, x.flip(0), x.roll(1, 1)]).repeat(1, 2)[1::2].tril().diagonal(),
    "gathers": lambda x: x[x.argmax(1)] + x.gather(1, x.argsort()) + F.embedding(x.argmin(1), x),
    "scatters": lambda x: x.scatter_add(1, x.argsort(), x).scatter_reduce(0, x.argsort(), x, "amax"),
    "writes of indices": written,
    "masks": lambda x: x[x > 0].sum() + x.masked_fill(x < 0, 1) + x.nonzero().sum(),
    "products": lambda x: torch.einsum("ij,jk->ik", x, x) + torch.bmm(x[None], x[None]) + torch.cdist(x, x + 1),
    "integer products": lambda x: x * (x.mul(1e5).long() @ x.mul(1e5).long() % 7),
    "solving": lambda x: torch.linalg.solve(positive(x), x) + torch.linalg.cholesky(positive(x)) + x.det(),
    "qr": lambda x: torch.linalg.qr(x).R.abs(),
    "svd and eigh": lambda x: torch.linalg.svdvals(x) + torch.linalg.eigvalsh(positive(x)),
    "eig": lambda x: torch.linalg.eigvals(x).abs().sum(),
    "fft": lambda x: torch.fft.irfft(torch.fft.rfft(x) * 2) + torch.fft.fft2(x).real,
    "convolutions": lambda x: F.conv_transpose2d(
        F.conv2d(image(x), x.view(2, 2, 3, 3), None, 2, 1, 1, 2), x.view(2, 2, 3, 3)
    ),
    "grouped volumes": lambda x: F.conv3d(x.view(1, 2, 2, 3, 3), x.view(2, 1, 2, 3, 3), padding=1, groups=2),
    "pools": lambda x: F.max_pool2d(image(x), 2, 1) + F.avg_pool2d(image(x), 2, 1) + F.adaptive_avg_pool2d(image(x), 2),
    "resampling": lambda x: F.interpolate(image(x), 5, mode="bilinear") + F.pad(image(x), [1] * 4, "reflect"),
    "grids": lambda x: F.grid_sample(image(x), x.view(1, 3, 6, 2), align_corners=False),
    "norms": lambda x: F.layer_norm(x, (6,)) + F.batch_norm(x, None, None, training=True) + F.group_norm(x, 2),
    "attention": lambda x: F.scaled_dot_product_attention(image(x), image(x), image(x), is_causal=True),
    "recurrence": lambda x: torch.nn.LSTM(6, 4)(x)[0] + torch.nn.GRU(6, 4)(x)[0],
    "losses": lambda x: F.cross_entropy(x, x.argmin(1)) + F.smooth_l1_loss(x, x.T) + F.logsigmoid(x).mean(),
    "ctc": lambda x: F.ctc_loss(x[:, None].log_softmax(2), torch.tensor([[1, 2]]), [6], [2]),
    "bags": lambda x: F.embedding_bag(x.argmax(1), x, torch.tensor([0, 2])),
    "random": lambda x: F.dropout(x) + torch.randn(6) + torch.randperm(6) + torch.multinomial(x.abs(), 6),
    "optimizers": trained,
}
