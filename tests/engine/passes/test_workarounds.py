"""Programs that XLA's CPU compiler gets wrong, or fails at, when they reach it as they are written."""

import jax
import numpy as np
import pytest
import torch as pytorch
from oracle import agree, in_mode

from jtensor._engine.platform import jax_compat
from jtensor.interop import as_jax_function

SHIFTS = {
    "rows": lambda a: a[1:].copy_(a[:-1].clone()),
    "flipped rows": lambda a: a[1:].copy_(a[:-1].flip(1)),
    "column along rows": lambda a: a[1:].copy_(a[:-1, :1] * 2),
    "column to row": lambda a: a[1].copy_(a[: a.shape[1], 0] * 2),
    "stencil": lambda a: a[1:-1].copy_(0.5 * (a[2:] + a[:-2])),
}


@pytest.fixture(autouse=True)
def compiled():
    with in_mode("compile"):
        yield


@pytest.mark.parametrize("name", SHIFTS)
def test_a_write_in_a_users_jit_does_not_see_itself(name):
    def shifted(x):
        a = x + 1
        SHIFTS[name](a)
        return a, a.view(-1)

    start = np.random.default_rng(0).random((9, 7), np.float32)
    found, _ = jax.jit(as_jax_function(shifted))(start)
    np.testing.assert_allclose(found, shifted(pytorch.tensor(start))[0].numpy(), 1e-6)


def test_a_stencil_on_a_reshaped_result_does_not_see_itself():
    def program(torch):
        line = torch.nn.functional.pad(torch.rand(5000)[::2], (0, -1)) * 0.5
        line[1:-1] = 0.5 * (line[2:] + line[:-2])
        line[0] = line[1]
        return line

    agree(program)


def test_a_large_matmul_that_is_reduced():
    def program(torch):
        def squared_lengths(points):
            return points.mul(points).sum(0)

        return squared_lengths(torch.nn.functional.linear(torch.rand(3, 3), torch.rand(40_000, 3)))

    agree(program)


def test_a_sum_of_products_with_many_axes():
    shape = (3, 1, 2, 2, 8, 8, 8)
    agree(lambda torch: (torch.rand(shape) * torch.rand(shape)).sum(3))


def test_the_size_of_a_square_that_wrapped_round():
    agree(lambda torch: ((x := torch.tensor([12, 7, 20, -128], dtype=torch.int8)) * x).abs())


def test_a_batch_of_transposed_bfloat16_matrices():
    def program(torch):
        left, right = (torch.randint(2, (3, 1, 100, width)).bfloat16() for width in (17, 257))
        return left.mT @ right

    agree(program)


@pytest.mark.any_device
@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp", "by hand"])
def test_a_scaled_row_less_its_maximum_is_zero_there(name):
    def program(torch):
        x = torch.linspace(-1, 1, 1000).view(20, 50)
        x.tolist()
        x = x.masked_fill(x < 0, -1e30) * 0.1234
        return (x - x.amax(1, keepdim=True)).exp() if name == "by hand" else getattr(x, name)(1)

    agree(program)


@pytest.mark.any_device
def test_nan_survives_a_product_with_a_mask():
    def program(torch):
        x = torch.tensor([1.0, torch.nan, -torch.inf])
        return x * (x > 0), (x > 0).double() * x, x * (x > 0)[:, None], x.half() * (x > 0)

    agree(program)


@pytest.mark.any_device
def test_quotients_of_broadcasts_are_exact():
    def program(torch):
        shapes = (), (70,), (70, 1), (70, 70)
        operands = [torch.tensor(np.full(shape, 41, np.float32)).expand(70, 70) for shape in shapes]
        return [a / b for a in operands for b in operands], torch.tensor([1.0] * 41).mean()

    agree(program, 0, 0)


def many(torch, *values):
    return (torch.tensor(np.full(5000, each, np.float32)) for each in values)


@pytest.mark.any_device
def test_ops_are_not_merged_into_others_with_another_range():
    def program(torch):
        small, smaller, large = many(torch, 1e-25, 1e-30, 200)
        return smaller / small / small, smaller / 1e-25 / 1e-25, smaller[0] / small[0] / small[0], large.exp().log()

    agree(program, atol=0)


@pytest.mark.any_device
def test_equal_products_cancel():
    def program(torch):
        a, b, square = many(torch, 0.1, 0.1, np.float32(0.1) ** 2)
        return a * a - b * b, a**2 + -b.square(), square - a * b, a * 0.7 + b * -0.7, (a * 0 * -1 - b * 0).signbit()

    agree(program, 0, 0)


@pytest.mark.any_device
def test_a_subnormal_epsilon_still_guards():
    def program(torch):
        (p,) = many(torch, 0)
        return p * (p + 1e-38).log(), p * p.clamp(min=1e-45).log(), p / (p.sum() + 1e-40), (p + 0.0).log()

    agree(program, 0, 0)


@pytest.mark.any_device
@pytest.mark.parametrize("name", ["plain", "scaled", "reshaped", "some axes"])
def test_the_sum_of_a_broadcast_is_the_same_every_time(name):
    def program(torch):
        ones = torch.tensor(np.ones((1024, 1), np.float32)).expand(4, 1024, 1024)
        means = {
            "plain": ones.mean,
            "scaled": lambda: (ones * 2).mean(),
            "reshaped": lambda: ones.reshape(4096, -1).mean(),
            "some axes": lambda: ones.mean((0, 1)).max(),
        }
        return sorted({means[name]().item() for _ in range(30)})

    agree(program, 0, 0)


def test_the_gradient_of_a_broadcast_half_is_summed_in_float32_under_jax_grad():
    def total(bias):
        return bias.expand(5000, 3).float().sum()

    assert jax.grad(as_jax_function(total))(np.zeros(3, np.float16)).tolist() == [5000] * 3


def test_llvm_does_not_unroll_a_short_inner_axis(tmp_path):
    traced = jax.jit(lambda x, y: x / jax.numpy.sqrt(y + x[:, :1])).trace(*np.ones((2, 6000, 16), np.float32))
    options = jax_compat.cpu_options(traced.jaxpr.jaxpr) | {"xla_dump_to": str(tmp_path)}
    traced.lower().compile(options)
    before, after = (sum(each.stat().st_size for each in tmp_path.glob(f"*ir-{how}-opt.ll")) for how in ("no", "with"))
    assert 0 < after < 4 * before


def test_barrier_in_a_small_loop_compiles_without_a_warning(capfd):
    def body(carry, _):
        return jax.lax.optimization_barrier(carry * 2) + 1, None

    start = np.ones(2, np.float32)
    traced = jax.jit(lambda x: jax.lax.scan(body, x, length=3)[0]).trace(start)
    options = jax_compat.cpu_options(traced.jaxpr.jaxpr)
    assert traced.lower().compile(options)(start).tolist() == [15, 15]
    assert capfd.readouterr().err == ""
