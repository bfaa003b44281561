"""Where downloads are kept. It is PyTorch's folder, so that weights are fetched once for both."""

from __future__ import annotations

import os

_chosen: str | None = None


def _get_torch_home() -> str:
    default = os.path.join(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "torch")
    return os.path.expanduser(os.environ.get("TORCH_HOME", default))


def get_dir() -> str:
    """Return the folder given to `set_dir`, or else `$TORCH_HOME/hub`, which is by default `~/.cache/torch/hub`."""
    return os.path.join(_get_torch_home(), "hub") if _chosen is None else _chosen


def set_dir(d: str | os.PathLike[str]) -> None:
    """Choose the folder for downloads."""
    global _chosen
    _chosen = os.path.expanduser(d)
