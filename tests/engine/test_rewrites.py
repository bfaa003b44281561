"""What is done to CPU programs for speed changes no result."""

import pytest
from oracle import agree, gradients, in_mode

LAYERS = {
    "thin": lambda nn: nn.Conv2d(4, 5, (2, 3), (2, 1), (1, 2), (1, 2)),
    "thin transposed": lambda nn: nn.ConvTranspose2d(4, 2, 2, 2, 1, 1),
    "depthwise": lambda nn: nn.Conv2d(4, 4, (3, 2), (2, 3), (1, 0), (2, 1), groups=4),
    "depthwise transposed": lambda nn: nn.ConvTranspose2d(4, 4, 3, 2, groups=4),
    "doubling": lambda nn: nn.Conv2d(4, 8, 3, groups=4),
    "normalised": lambda nn: nn.Sequential(nn.Conv2d(4, 6, 3), nn.BatchNorm2d(6), nn.GELU(), nn.AvgPool2d(3, 2, 1)),
    "pooled": lambda nn: nn.Sequential(nn.Conv2d(4, 3, 3), nn.MaxPool2d(3, 2, 1, ceil_mode=True), nn.Softmax(2)),
    "sequence": lambda nn: nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 4, 5, groups=4), nn.GroupNorm(2, 4)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_results_and_gradients_are_pytorchs(name):
    def program(torch):
        layer, x = LAYERS[name](torch.nn).double(), torch.randn(3, 4, 9, 8, dtype=torch.float64, requires_grad=True)
        out = layer(x)
        out.sin().amax(0).sum().backward()
        return out, x.grad, gradients(layer)

    with in_mode("compile"):
        agree(program, 1e-9, 1e-10)


def test_vectorised_functions_are_right_under_our_compiler_options():
    names = [
        "atan",
        "asin",
        "acos",
        "tan",
        "sin",
        "cos",
        "sinh",
        "tanh",
        "asinh",
        "exp",
        "expm1",
        "log",
        "log1p",
        "erf",
        "rsqrt",
        "sigmoid",
        "erfinv",
    ]

    def program(torch):
        return [
            getattr(torch.linspace(0.01, 0.99, 5000, dtype=each), name)()
            for name in names
            for each in (torch.float, torch.double)
        ]

    with in_mode("compile"):
        agree(program)
