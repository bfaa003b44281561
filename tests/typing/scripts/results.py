"""What ops return, where that depends on their arguments."""

from typing import Any, assert_type

import jtensor as torch
from jtensor import Tensor, return_types
from jtensor.nn import functional as F

x = torch.rand(3, 3)
assert_type(x.shape, torch.Size)
assert_type(x.size(), torch.Size)
assert_type(x.size(0), int)
assert_type(x.grad, Tensor | None)
assert_type(x.tolist(), list[Any])
assert_type(x.sum().item(), int | float | bool)
assert_type(x.type(), str)
assert_type(x.type(torch.float64), Tensor)
assert_type(x.type(torch.LongTensor), Tensor)

assert_type(x.max(), Tensor)
assert_type(torch.min(x, x), Tensor)
assert_type(x.max(dim=1, keepdim=True), return_types.max)
assert_type(x.median(0).indices, Tensor)
assert_type(x.sort().values, Tensor)
assert_type(torch.topk(x, 2)[1], Tensor)
assert_type(torch.linalg.svd(x).Vh, Tensor)
q, r = torch.linalg.qr(x)
assert_type(r, Tensor)
assert_type(torch.histogramdd(x, 2).bin_edges, tuple[Tensor, ...])
assert_type(torch.where(x > 0), tuple[Tensor, ...])
assert_type(torch.where(x > 0, x, 0.0), Tensor)
assert_type(x.where(x > 0, x), Tensor)
assert_type(x.nonzero(), Tensor)
assert_type(x.nonzero(as_tuple=True), tuple[Tensor, ...])
assert_type(x.unique(), Tensor)
assert_type(x.unique(return_counts=True), tuple[Tensor, Tensor])
assert_type(torch.atleast_2d(x), Tensor)
assert_type(F.max_pool1d(x, 2), Tensor)
assert_type(F.max_pool1d(x, 2, return_indices=True), tuple[Tensor, Tensor])
assert_type(F.adaptive_max_pool1d(x, 2, True), tuple[Tensor, Tensor])

assert_type(x.add_(1, alpha=2).clamp_(min=0).zero_(), Tensor)
assert_type(torch.relu_(x), Tensor)
assert_type(-(1 - x) @ x / 2**x, Tensor)
assert_type(~(x == 0) & (x != 1), Tensor)
x += 1
assert_type(x, Tensor)
assert_type(torch.special.expit(torch.fft.rfft(x).abs()), Tensor)
