"""Discrete Fourier transforms."""

# ruff: noqa: F401
from jtensor._core.api.exports import publish as _publish
from jtensor._ops.spectral.frequencies import fftfreq, fftshift, ifftshift, rfftfreq
from jtensor._ops.spectral.transforms import (
    fft,
    fft2,
    fftn,
    hfft,
    hfft2,
    hfftn,
    ifft,
    ifft2,
    ifftn,
    ihfft,
    ihfft2,
    ihfftn,
    irfft,
    irfft2,
    irfftn,
    rfft,
    rfft2,
    rfftn,
)

_publish(globals())
