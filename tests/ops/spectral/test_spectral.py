"""The short-time transform's inverse, windows and frequencies, which PyTorch's operator database leaves out."""

import pytest
from oracle import agree, outcome


@pytest.mark.parametrize(
    "options",
    [{}, {"hop_length": 3, "win_length": 11, "normalized": True}, {"center": False}, {"onesided": False}],
    ids=str,
)
@pytest.mark.parametrize("length", [None, 50])
def test_stft_and_back(options, length):
    def program(torch):
        x = torch.randn(2, 64, dtype=torch.float64, requires_grad=True)
        window = torch.hamming_window(options.get("win_length", 16), dtype=torch.float64, requires_grad=True)
        spectrum = torch.stft(x, 16, window=window, return_complex=True, **options)
        signal = torch.istft(spectrum * spectrum.abs(), 16, window=window, length=length, **options)
        return spectrum, signal, torch.autograd.grad(signal.square().sum(), [x, window])

    agree(program)


@pytest.mark.parametrize(
    "options",
    [{"pad_mode": "replicate"}, {"pad_mode": "circular"}, {"center": False, "align_to_window": True}],
    ids=str,
)
def test_stft_margins(options):
    agree(lambda torch: torch.stft(torch.randn(40), 14, 4, 8, return_complex=False, **options), atol=1e-5)


def test_istft_of_complex_signals_and_of_gaps():
    def program(torch):
        spectrum = torch.fft.fft(torch.randn(8, 5), dim=0) * 1j
        gaps = outcome(lambda: torch.istft(spectrum, 8, 8, window=torch.hann_window(8)))
        return torch.istft(spectrum, 8, return_complex=True, length=20), gaps

    agree(program)


@pytest.mark.parametrize("name", ["bartlett", "blackman", "hamming", "hann", "kaiser"])
def test_windows(name):
    def program(torch):
        window = getattr(torch, f"{name}_window")
        return [window(length, periodic) for length in (0, 1, 2, 7, 8) for periodic in (True, False)]

    agree(program)


def test_frequencies():
    agree(lambda torch: [form(n, 0.1) for form in (torch.fft.fftfreq, torch.fft.rfftfreq) for n in (1, 4, 5)])


def test_transforms_over_more_than_three_dimensions():
    def program(torch):
        x = torch.randn(2, 3, 2, 3, 4, dtype=torch.float64)
        return [getattr(torch.fft, name)(x) for name in ("fftn", "ifftn", "rfftn", "irfftn", "hfftn", "ihfftn")]

    agree(program)
