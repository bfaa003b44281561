"""PyTorch's sharing strategies, which scripts switch when they run out of file descriptors."""

from __future__ import annotations

import contextlib
import sys
import types

_chosen = types.SimpleNamespace(strategy="file_descriptor")


def get_all_sharing_strategies() -> set[str]:
    """Return the names that `set_sharing_strategy` takes."""
    return {"file_descriptor", "file_system"}


def get_sharing_strategy() -> str:
    """Return the name last given to `set_sharing_strategy`."""
    return _chosen.strategy


def set_sharing_strategy(new_strategy: str) -> None:
    """With "file_system", let more tensors be shared, by raising this process's limit on open files to its ceiling.

    Memory is shared through descriptors either way, so that no file is left behind.
    """
    if new_strategy not in get_all_sharing_strategies():
        raise AssertionError(f"the sharing strategy must be 'file_descriptor' or 'file_system', not {new_strategy!r}")
    _chosen.strategy = new_strategy
    if new_strategy == "file_system" and sys.platform != "win32":
        import resource

        ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        with contextlib.suppress(ValueError):  # macOS reports no ceiling, and refuses that as a limit
            resource.setrlimit(resource.RLIMIT_NOFILE, (ceiling, ceiling))
