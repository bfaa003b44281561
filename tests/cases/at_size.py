"""Numbers that go wrong only at size, in half precision, on permuted inputs or in a fused program."""

import contextlib

import numpy as np
from oracle import outcome


@contextlib.contextmanager
def compiled(torch):
    """What auto mode does once a loop is hot."""
    if torch.__name__ != "jtensor":
        yield
        return
    before = torch.runtime.get_mode()
    torch.runtime.set_mode("compile")
    try:
        yield
    finally:
        torch.runtime.set_mode(before)


def _ramp(torch, *shape):
    """Fixed, unequal values between -1 and 1."""
    return torch.tensor(np.sin(np.arange(np.prod(shape)) * 1.7 + 0.3).reshape(shape), dtype=torch.float32)


def case_autocast_conv_bias_gradient_once_hot(torch):
    torch.manual_seed(0)
    nn = torch.nn
    model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 3, 3, padding=1))
    x, found = torch.rand(8, 3, 64, 64), []
    for _ in range(5):
        model.zero_grad()
        with torch.autocast("cpu", dtype=torch.bfloat16):
            loss = nn.functional.mse_loss(model(x).float(), x)
        loss.backward()
        found.append(round(model[2].bias.grad[1].item(), 1))
    return found


def case_channel_means_of_a_photo(torch):
    image = np.random.default_rng(0).integers(200, 256, (3000, 4000, 3), np.uint8).astype(np.float32)
    return torch.from_numpy(image).permute(2, 0, 1).flatten(1).mean(1).double().round(decimals=1).tolist()


def case_complex64_long_sums(torch):
    mean = torch.from_numpy(np.full((4_000_000, 2), 0.7, np.complex64)).mean(0)
    return round(mean[0].real.item(), 3), round(torch.full((2_000_000,), 0.7 + 0j).cumsum(0)[-1].real.item(), -2)


def case_eight_bit_arithmetic_before_min_or_max(torch):
    a, b = torch.full((300, 200), 200, dtype=torch.uint8), torch.full((300, 200), 100, dtype=torch.uint8)
    a.sum().item(), b.sum().item()
    with compiled(torch):
        return (a + b).amin(0)[0].item(), (a + b).view(200, 300).amax(0)[0].item(), a.to(torch.int8).amin(0)[0].item()


def case_softmax_of_a_masked_then_scaled_row(torch):
    x = torch.linspace(-1, 1, 1000).view(20, 50)
    x.sum().item()
    with compiled(torch):
        return (x.masked_fill(x < 9, -1e30) * 0.1234).softmax(1)[0, :2].tolist()


def case_nan_spreads_further_in_transposed_convolution(torch):
    x = torch.ones(1, 3, 40, 40)
    x[0, 0, 9, 9] = float("nan")
    with compiled(torch):
        return torch.nn.functional.conv_transpose2d(x, torch.ones(3, 2, 3, 3), stride=2).isnan().sum().item()


def case_autocast_result_dtypes(torch):
    """Composite calls give PyTorch's dtype under CPU autocast."""
    F, a = torch.nn.functional, _ramp(torch, 4, 4)
    low, image = a.bfloat16(), a[None, None]
    calls = {
        "einsum": lambda: torch.einsum("ij,jk", a, a),
        "einsum_elementwise": lambda: torch.einsum("ij,ij->ij", a, a),
        "einsum_outer": lambda: torch.einsum("i,j", a[0], a[0]),
        "einsum_rowwise": lambda: torch.einsum("ij,ij->i", a, a),
        "tensordot": lambda: torch.tensordot(a, a, 1),
        "mv": lambda: torch.mv(a, a[0]),
        "dot": lambda: torch.dot(a[0], a[0]),
        "bilinear": lambda: F.bilinear(a, a, a.expand(2, 4, 4)),
        "cdist": lambda: torch.cdist(low, low),
        "attention": lambda: F.scaled_dot_product_attention(image, image, image),
        "cat": lambda: torch.cat([a, low]),
        "layer_norm": lambda: F.layer_norm(low, (4,), a[0], a[1]),
        "cross_entropy": lambda: F.cross_entropy(low, torch.arange(4)),
        "softmax": lambda: low.softmax(1),
        "interpolate": lambda: F.interpolate(image.bfloat16(), scale_factor=2, mode="bilinear"),
        "gru": lambda: torch.nn.GRU(4, 2)(a)[0],
        "lstm_cell": lambda: torch.nn.LSTMCell(4, 2)(a)[0],
        "multihead": lambda: torch.nn.MultiheadAttention(4, 2)(a, a, a)[1],
        "prelu": lambda: torch.nn.PReLU()(a),
        "fft": lambda: torch.fft.rfft(low),
        "matrix_power": lambda: torch.linalg.matrix_power(a, 2),
        "reflect": lambda: F.pad(low, (1, 1), mode="reflect"),
    }
    with torch.autocast("cpu", torch.bfloat16):
        return {name: outcome(lambda: str(call().dtype)) for name, call in calls.items()}


def case_attention_spreads_nan_like_pytorch(torch):
    """Which output rows are NaN when a query, or a masked key, is."""
    attend, x = torch.nn.functional.scaled_dot_product_attention, _ramp(torch, 1, 1, 16, 8)
    bad, keep = x.clone(), torch.ones(16, 16, dtype=torch.bool).tril()
    bad[..., 15, 0] = torch.nan
    results = attend(bad, x, x), attend(x, bad, x, keep), attend(x, bad, x, is_causal=True)
    return [each.isnan().any(-1).sum().item() for each in results]


def case_nan_times_a_mask_in_a_settled_loop(torch):
    """A masked loss with a NaN in it is NaN at every step, not only at first."""
    found = set()
    for _ in range(40):
        x = torch.full((64, 1024), 0.5)
        x[0, 0] = torch.nan
        y = x.tanh() * 2 + 1
        found.add(((y * (y > 0)).sum().isnan().item(), (y * 0).sum().isnan().item()))
    return sorted(found)


def case_convolution_of_a_permuted_input_is_contiguous(torch):
    """The layout also decides which elements a seeded dropout keeps."""
    return torch.nn.functional.conv1d(torch.ones(2, 5, 4).permute(0, 2, 1), torch.ones(4, 4, 1)).stride()
