"""Which precision each op runs in under autocast."""

import pytest
import torch
from oracle import matches_pytorch
from torch._subclasses.fake_tensor import FakeTensorMode

import jtensor

# `x` is a square matrix in the dtype under test, `wide` one in float32, and `index` has its shape.
ON_ANY_DEVICE = [
    "x.exp()", "x.log2()", "x.pow(2)", "x ** x", "x.rsqrt()", "x.sinh()", "x.sin()", "x.erfinv()", "x.logsumexp(0)",
    "x.sum()", "x.sum(dtype=x.dtype)", "x.mean()", "x.prod()", "x.cumsum(0)", "x.softmax(0)", "x.softmax(0, x.dtype)",
    "x.norm()", "x.renorm(2, 0, 1)", "F.normalize(x)", "F.cosine_similarity(x, x)", "F.poisson_nll_loss(x, x)",
    "F.gaussian_nll_loss(x, x, 1.0)", "F.rms_norm(x, [2])", "F.interpolate(x.view(1, 2, 2), 3)",
    "F.pad(x, (1, 1), 'reflect')", "F.adaptive_avg_pool3d(x.view(1, 1, 2, 2), 1)", "lib.addmv(x.diag(), x, x.diag())",
    "lib.addr(x, x.diag(), x.diag())", "x.inner(x)", "lib.tensordot(x, x)", "x.clone().exp_()",
    "x.diag().dot(x.diag())", "x.mv(x.diag())", "x.diag() @ x.diag()", "x @ x.diag()",
    "F.max_pool3d(x.view(1, 1, 2, 2), 1)",
]  # fmt: skip
ON_THE_CPU = [
    "x.trace()", "x.inverse()", "lib.linalg.svdvals(x)", "lib.linalg.lstsq(x, x).solution", "lib.polar(x, x)",
    "x.index_copy(0, index[0], wide)", "wide.clone().addmm_(wide, wide)", "lib.mm(wide, wide, out=wide.clone())",
]  # fmt: skip
ON_CUDA = ["x.scatter_add(0, index, wide)", "lib.tensordot(x, wide)"]


def evaluate(lib, expression, x, index):
    return eval(expression, {"lib": lib, "F": lib.nn.functional, "x": x, "wide": x.float(), "index": index})


@pytest.mark.parametrize("expression", ON_ANY_DEVICE + ON_THE_CPU)
@matches_pytorch
def test_on_the_cpu(lib, expression):
    x, index = lib.tensor([[0.7, 0.1], [0.2, 0.9]]), lib.tensor([[0, 1], [1, 0]])
    with lib.autocast("cpu"):
        results = [evaluate(lib, expression, each, index) for each in (x, x.bfloat16())]
    return [str(each.dtype) if each.dtype is lib.bfloat16 else each for each in results]


def dtypes_on_cuda(lib, expression):
    index = lib.zeros(2, 2, dtype=lib.int64, device="cuda")
    inputs = (lib.ones(2, 2, dtype=dtype, device="cuda") for dtype in (lib.float32, lib.float16))
    return [str(evaluate(lib, expression, x, index).dtype) for x in inputs]


@pytest.mark.any_device
@pytest.mark.parametrize("expression", ON_ANY_DEVICE + ON_CUDA)
def test_on_cuda(expression):
    """PyTorch's fake tensors go through its CUDA autocast without a GPU."""
    if not jtensor.cuda.is_available():
        pytest.skip("needs a CUDA device, which may be emulated")
    torch.set_autocast_enabled("cuda", True)
    try:
        with FakeTensorMode():
            expected = dtypes_on_cuda(torch, expression)
    finally:
        torch.set_autocast_enabled("cuda", False)
    with jtensor.autocast("cuda"):
        assert dtypes_on_cuda(jtensor, expression) == expected
