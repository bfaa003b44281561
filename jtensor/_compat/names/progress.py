"""The progress bar that torchvision takes from PyTorch, for those who have not installed tqdm."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from typing import Any, Self


class _Counter:
    def __init__(self, total: int | None = None, disable: bool = False, **style: Any) -> None:
        self.total, self.disable, self.n = total, disable, 0

    def update(self, n: int = 1) -> None:
        self.n += n
        if not self.disable:
            print(f"\r{self.n / self.total:.0%}" if self.total else f"\r{self.n}", end="", file=sys.stderr, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self.disable:
            print(file=sys.stderr)


tqdm = importlib.import_module("tqdm").tqdm if importlib.util.find_spec("tqdm") else _Counter
