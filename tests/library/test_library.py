"""Operators defined in Python, `ops.aten`, and autocast's state."""

from collections.abc import Sequence

import numpy as np
import pytest
import torch as pytorch
from oracle import error_of, matches_pytorch

import jtensor
from jtensor._library import aten


@matches_pytorch
def test_schema_is_inferred(torch):
    def prototype(
        x: torch.Tensor,
        sizes: Sequence[int],
        bias: torch.Tensor | None = None,
        scale: float = 1.0,
        *,
        mode: str = "a",
        dtype: torch.dtype = torch.float32,
        fill: int | float | bool = 1,
    ) -> tuple[torch.Tensor, int]: ...

    def untyped(x) -> None: ...

    infer = torch.library.infer_schema
    return [infer(prototype, mutates_args=each) for each in ((), ["bias"], "unknown")], error_of(
        lambda: infer(untyped, mutates_args=())
    )


@matches_pytorch
def test_custom_op_on_numpy_with_a_fake_and_a_backward(torch):
    @torch.library.custom_op("tests::sines", mutates_args=())
    def sines(xs: list[torch.Tensor], scale: float = 2, *, shift: int = 0) -> list[torch.Tensor]:
        return [torch.from_numpy(np.sin(x.numpy()) * scale + shift) for x in xs]

    def setup_context(ctx, inputs, keyword_only_inputs, output):
        ctx.save_for_backward(*inputs[0])
        ctx.scale = inputs[1]

    def backward(ctx, grads):
        return [grad * x.cos() * ctx.scale for grad, x in zip(grads, ctx.saved_tensors)], None

    a, b, meta = torch.rand(2, requires_grad=True), torch.rand(3, requires_grad=True), torch.ones(2, device="meta")
    errors = [error_of(lambda: sines([a])[0].sum().backward()), error_of(lambda: sines([meta]))]
    sines.register_autograd(backward, setup_context=setup_context)
    sines.register_fake(lambda xs, scale=2, *, shift=0: [torch.empty_like(x) for x in xs])
    results = torch.ops.tests.sines.default([a, b], 3, shift=1)
    torch.cat(results).square().sum().backward()
    errors += [error_of(lambda: sines(a)), error_of(sines), error_of(lambda: sines([a], other=1))]
    return results, a.grad, b.grad, errors, sines([meta])[0].is_meta, repr(torch.ops.tests.sines.default)


@matches_pytorch
def test_custom_op_that_writes_or_aliases(torch):
    @torch.library.custom_op("tests::bump", mutates_args=["x"])
    def bump(x: torch.Tensor) -> None:
        x.add_(1)

    same = torch.library.custom_op("tests::same", lambda x: x, mutates_args=(), schema="(Tensor x) -> Tensor")
    x = torch.zeros(2)
    return bump(x), x, error_of(lambda: bump.register_autograd(print)), error_of(lambda: same(x))


@matches_pytorch
def test_library_with_overloads_and_kernels(torch):
    with torch.library._scoped_library("tests_scoped", "DEF") as library:
        names = library.define("scale(Tensor x, int[2] by=2) -> Tensor"), library.define("scale.text(str s) -> int")
        x = torch.ones(2, requires_grad=True)
        errors = error_of(lambda: torch.ops.tests_scoped.scale(x)), error_of(lambda: library.define("scale() -> ()"))
        library.impl("scale", lambda x, by=(2, 2): x * sum(by), "CompositeImplicitAutograd")
        torch.library.impl("tests_scoped::scale.text", "default", len, lib=library)
        scale = torch.ops.tests_scoped.scale
        scale(x, [3, 4]).sum().backward()
        found = scale(x), scale("four"), scale.overloads(), x.grad
    return names, errors, found, hasattr(torch.ops.tests_scoped, "scale")


@matches_pytorch
def test_kernel_for_autograd(torch):
    class Doubled(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            with torch._C._AutoDispatchBelowAutograd():
                return torch.ops.tests_keys.doubled(x)

        backward = staticmethod(lambda ctx, grad: grad * 7)

    with torch.library._scoped_library("tests_keys", "DEF") as library:
        library.define("doubled(Tensor x) -> Tensor", tags=[torch.Tag.pointwise])
        library.impl("doubled", lambda x: x * 2, "CPU")
        library.impl("doubled", Doubled.apply, "Autograd")
        x, doubled = torch.ones(1, requires_grad=True), torch.ops.tests_keys.doubled.default
        return doubled(x), torch.autograd.grad(doubled(x), x), torch.Tag.pointwise in doubled.tags


@pytest.mark.parametrize(
    ("kernel", "fake", "failing"),
    [
        (lambda x: x + 1, jtensor.empty_like, []),
        (lambda x: x + 1, lambda x: x.new_empty(3), ["test_faketensor"]),
        (lambda x: x.add_(1) + 1, jtensor.empty_like, ["test_schema"]),
        (jtensor.rand_like, jtensor.empty_like, ["test_aot_dispatch_dynamic"]),
    ],
)
def test_opcheck_finds_what_was_declared_wrongly(kernel, fake, failing):
    op = jtensor.library.custom_op("tests::checked", kernel, mutates_args=(), schema="(Tensor x) -> Tensor")
    op.register_fake(fake)
    op.register_autograd(lambda ctx, grad: grad)
    outcomes = jtensor.library.opcheck(op, (jtensor.ones(2, requires_grad=True),), raise_exception=False)
    assert [name for name, outcome in outcomes.items() if outcome != "SUCCESS"] == failing


@matches_pytorch
def test_autocast_rule(torch):
    double = torch.library.custom_op("tests::double", lambda x: x * 2, mutates_args=(), schema="(Tensor x) -> Tensor")
    double.register_autocast("cpu", torch.float16)
    with torch.autocast("cpu"):
        inside = double(torch.ones(1))
    return inside, double(torch.ones(1))


@matches_pytorch
def test_aten_operators(torch):
    aten, x = torch.ops.aten, torch.rand(3, 4)
    return [
        aten.add.Tensor(x, x, alpha=2), aten.mm(x, x.T), aten.sum.dim_IntList(x, [1], True), aten.view(x, [4, 3]),
        aten.slice.Tensor(x, -1, 1, 3), aten._softmax(x, 1, False), aten.index.Tensor(x, [None, torch.tensor([1])]),
        aten._to_copy(x, dtype=torch.float64), aten.mul_.Scalar(x.clone(), 3), aten.gelu(x), hasattr(aten, "nothing"),
        aten.embedding(x, torch.tensor([2])), aten.convolution(x[None], x[None], None, [1], [0], [1], False, [0], 1),
        aten.convolution_backward(x[None, :1, :1], x[None], x[None], [1], [1], [0], [1], False, [0], 1, [True] * 3),
        aten.native_layer_norm(x, [4], x[0], None, 1e-5),
    ]  # fmt: skip


@pytest.mark.parametrize("table", [aten._OVERLOADS, aten._OWN, aten._ONLY_IN_PLACE])
def test_aten_has_only_the_overloads_of_pytorch(table):
    for name in table:
        assert set(getattr(jtensor.ops.aten, name).overloads()) <= set(getattr(pytorch.ops.aten, name).overloads())


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@matches_pytorch
def test_autocast_state(torch):
    def state():
        product = torch.ones(1, 1) @ torch.ones(1, 1)
        dtypes = product.dtype, torch.get_autocast_cpu_dtype(), torch.get_autocast_gpu_dtype()
        return torch.is_autocast_cpu_enabled(), torch.is_autocast_cache_enabled(), str(dtypes)

    with torch.autocast("cpu", enabled=False, cache_enabled=False):
        seen = [state()]
        torch.set_autocast_cpu_dtype(torch.float16)
        torch.set_autocast_enabled("cpu", True)
        seen += state(), torch.autocast_increment_nesting(), torch.autocast_decrement_nesting()
    return seen, state()
