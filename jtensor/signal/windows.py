"""Window functions, as SciPy defines them."""

# ruff: noqa: F401
from jtensor._core.api.exports import publish as _publish
from jtensor._ops.spectral.symmetric_windows import (
    bartlett,
    blackman,
    cosine,
    exponential,
    gaussian,
    general_cosine,
    general_hamming,
    hamming,
    hann,
    kaiser,
    nuttall,
)

_publish(globals())
