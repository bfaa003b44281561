"""The older spelling of `jtensor.amp.GradScaler`, for CUDA."""

from typing import Any

from jtensor import amp as _amp


class GradScaler(_amp.GradScaler):
    """`jtensor.amp.GradScaler("cuda", ...)`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cuda", *args, **kwargs)
