"""Each marked line must be an error: both checkers report a mark that is not needed."""

import jtensor as torch
from jtensor import nn


def never_called(x: torch.Tensor) -> None:
    torch.zerso(3)  # type: ignore[attr-defined]
    torch.linalg.svdd(x)  # type: ignore[attr-defined]
    torch.nn.functional.rellu(x)  # type: ignore[attr-defined]
    torch.optim.Adamw([x])  # type: ignore[attr-defined]
    torch.utils.data.Dataloader([x])  # type: ignore[attr-defined]
    nn.Linaer(1, 2)  # type: ignore[attr-defined]
    x.reshpe(3)  # type: ignore[attr-defined]
    x.max(0).indexes.sum()  # type: ignore[attr-defined]
    x.sum(dims=0)  # type: ignore[call-arg]
    x.add_(1, alfa=2)  # type: ignore[call-arg]
    x.grad.zero_()  # type: ignore[union-attr]
    x.size("rows")  # type: ignore[call-overload]
    u, s = torch.linalg.svd(x)  # type: ignore[misc]
