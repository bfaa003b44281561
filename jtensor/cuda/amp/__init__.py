"""The older spellings of `jtensor.amp`, for CUDA."""

import functools as _functools

from jtensor import amp as _amp
from jtensor._types import dtypes as _dtypes
from jtensor.cuda.amp.grad_scaler import GradScaler

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd"]


class autocast(_amp.autocast):
    """`jtensor.autocast("cuda", ...)`."""

    def __init__(
        self, enabled: bool = True, dtype: _dtypes.dtype = _dtypes.float16, cache_enabled: bool = True
    ) -> None:
        super().__init__("cuda", dtype, enabled, cache_enabled)


custom_fwd = _functools.partial(_amp.custom_fwd, device_type="cuda")
custom_bwd = _functools.partial(_amp.custom_bwd, device_type="cuda")
