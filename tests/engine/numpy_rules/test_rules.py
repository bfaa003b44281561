"""Every entry of the table of primitives on NumPy, against XLA itself."""

import functools
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax._src.lax.lax import empty2

from jtensor._engine.ir.node import ArrayType
from jtensor._engine.numpy import loops, lowering
from jtensor._engine.platform import jax_compat
from jtensor._engine.state import quiet
from jtensor._engine.tracing.symint import size_p
from jtensor._engine.tracing.trace import trace

WIDE_FLOATS = ["float32", "float64"]
FLOATS = [*WIDE_FLOATS, "float16", "bfloat16"]
INTEGERS = ["uint8", "int8", "int32", "int64"]
INEXACT = [*FLOATS, "complex64"]
REALS = FLOATS + INTEGERS
NUMBERS = INEXACT + INTEGERS
BITS = ["bool", *INTEGERS]
EVERY = ["bool", *NUMBERS]
ANY_SHAPE = [(), (0, 3), (4, 5)]
MATRICES = [(0, 5), (4, 5)]
LONG = [*MATRICES, (3, 70)]
FULL = [(4, 5)]
ROWS = np.array([[3], [0], [9], [-1], [0]])  # repeated, and out of range on both sides
AT_ROWS = lax.ScatterDimensionNumbers((1,), (0,), (0,))


def sample(dtype, shape, seed):
    """Return values that include, for real floats, NaN, both infinities and both zeros."""
    dtype, random = jnp.dtype(dtype), np.random.default_rng(seed)
    values = random.uniform(-4, 4, shape)
    if dtype.kind == "c":
        return np.asarray(values + 1j * random.uniform(-2, 2, shape)).astype(dtype)
    if dtype.kind in "iub":
        return np.asarray(random.integers(-9, 9, shape) * (random.random(shape) < 0.8)).astype(dtype)
    if np.size(values) > 10:
        values.flat[random.permutation(10)[:6]] = [np.nan, np.inf, -np.inf, 0.0, -0.0, 2.5]
    return np.asarray(values).astype(dtype)


def scattering(scatter):
    return lambda x, y: [scatter(x, ROWS, jnp.concatenate([y, y[:1]]), AT_ROWS, mode=mode) for mode in ("drop", "clip")]


def named(names, dtypes, arity=1, shapes=ANY_SHAPE):
    return {name: (getattr(lax, name), dtypes, arity, shapes) for name in names.split()}


def along_axes(names, dtypes, shapes):
    def both(function):
        return lambda x: [function(x, 0), function(x, 1, reverse=True)]

    return {name: (both(getattr(lax, name)), dtypes, 1, shapes) for name in names.split()}


def reducing(function, dtypes, shapes):
    return lambda x: [function(x, axis) for axis in (0, 1, None)], dtypes, 1, shapes


def convolutions(x, y):
    image, weight = jnp.nan_to_num(x, posinf=1, neginf=1).reshape(2, 2, 5), jnp.nan_to_num(y, posinf=1, neginf=1)[:, :4]
    return [
        lax.conv_general_dilated(image, weight.reshape(4, 2, 2), (2,), [(1, 2)], (2,), (2,)),
        lax.conv_general_dilated(image, weight.reshape(4, 1, 4), (1,), [(0, -1)], feature_group_count=2),
        lax.conv_general_dilated(image, weight.reshape(4, 2, 2), (1,), [(0, 0)], batch_group_count=2),
    ]


def factorizations(x):
    """Signs of vectors are free, so their sizes are compared."""
    matrix = jnp.nan_to_num(x[:, :4], posinf=1, neginf=1)
    positive = matrix @ matrix.conj().T + 4 * jnp.eye(4, dtype=x.dtype)
    lower = lax.linalg.cholesky(positive)
    packed, pivots, order = lax.linalg.lu(positive[::-1])
    free = *lax.linalg.qr(positive), *lax.linalg.eigh(positive), *lax.linalg.svd(positive)
    solved = lax.linalg.triangular_solve(lower, matrix, left_side=True, lower=True)
    return lower, solved, packed, order, lax.linalg.lu_pivots_to_permutation(pivots, 4), list(map(jnp.abs, free))


def general_factorizations(x):
    matrix = jnp.nan_to_num(x[:, :4], posinf=1, neginf=1) + 3 * jnp.eye(4, dtype=x.dtype)
    values, vectors = jnp.linalg.eig(matrix)
    many = matrix @ matrix.conj().T + jnp.arange(1, 301)[:, None, None] * jnp.eye(4, dtype=x.dtype)
    rebuilt = vectors * values @ jnp.linalg.inv(vectors)
    return rebuilt, jnp.linalg.qr(matrix, "raw"), jnp.linalg.solve(matrix, matrix.T), lax.linalg.cholesky(many)


def draws(x):
    key = jax.random.fold_in(jax.random.wrap_key_data(x[0, :2].astype(jnp.uint32)), 7)
    keys, rates = jax.random.split(key, 3), np.array([0.3, 4, 50])
    return (
        jax.random.key_data(keys),
        [jax.random.bits(key, (2, 3), each) for each in (jnp.uint8, jnp.uint32, jnp.uint64)],
        jax.vmap(lambda each: jax.random.poisson(each, rates))(keys),
        jax.random.gamma(key, rates),
    )


def positive(x):
    return 1.5 + jnp.nan_to_num(x).clip(0, 3)


def without_starts(x, y):
    """Windows that all start at zero, as `vmap` can leave them."""
    starts = np.zeros((2, 0), int)
    windows = lax.gather(y, starts, lax.GatherDimensionNumbers((1, 2), (), ()), (2, 5))
    return windows, lax.scatter_add(x, starts, windows, lax.ScatterDimensionNumbers((1, 2), (), ()))


def doubled_past_ten(x):
    return lax.while_loop(lambda each: each.sum() < 10, lambda each: each * 2, abs(x) + 1)


# Primitives of other versions of JAX, which test_jax_versions.py meets.
ELSEWHERE = {"call_hi_primitive", "log2", "one_minus_square", "polynomial", "random_gamma_grad", "random_poisson"}
ELSEWHERE |= {"stop_gradient"}  # which a trace drops, and only the passes see

PROGRAMS = {
    "general_factorizations": (general_factorizations, ["float64", "complex128"], 1, FULL),
    "draws": (draws, ["int32"], 1, FULL),
    "polygamma": (lambda x: lax.polygamma(x.dtype.type(2), positive(x)), WIDE_FLOATS, 1, ANY_SHAPE),
    "igamma_grad_a": (lambda x, y: lax.igamma_grad_a(positive(x), positive(y)), ["float64"], 2, ANY_SHAPE),
    "without_starts": (without_starts, ["int32"], 2, FULL),
    "batched_while": (jax.vmap(doubled_past_ten), ["int32"], 1, FULL),
    "platform": (lambda x: lax.platform_dependent(x, cuda=abs, cpu=lax.neg, default=lax.sign), ["int32"], 1, FULL),
    "device_put": (lambda x: jax.device_put(x), ["int32"], 1, FULL),
    "mixed_dot": (lambda x: lax.dot(x, x.T.astype("int32"), preferred_element_type="int32"), ["int8"], 1, FULL),
    **named("lgamma", FLOATS),
    **{
        name: (
            lambda x, y, name=name: getattr(lax, name)(
                1.5 + jnp.nan_to_num(x).clip(0, 3), 1 + jnp.nan_to_num(y).clip(0, 3)
            ),
            WIDE_FLOATS,
            2,
            ANY_SHAPE,
        )
        for name in ("igamma", "igammac", "zeta")
    },
    "factorizations": (factorizations, ["float64", "complex128"], 1, FULL),
    "empty2": (lambda x: empty2(np.dtype(bool), memory_space=jax.memory.Space.Device) & False, ["bool"], 1, [()]),
    **named("add sub mul div", NUMBERS, 2),
    **named("rem max min lt le gt ge", REALS, 2),
    **named("eq ne", EVERY, 2),
    **named("pow", INEXACT, 2),
    **named("atan2", FLOATS, 2),
    **named("nextafter complex", WIDE_FLOATS, 2),
    **named("bitwise_and bitwise_or bitwise_xor", BITS, 2),
    **named("shift_left shift_right_arithmetic shift_right_logical", INTEGERS, 2),
    **named("bitwise_not", BITS),
    **named("neg sign square", NUMBERS),
    **named("abs", [*INEXACT, "int32"]),
    **named("floor ceil is_finite cbrt erf erfc erf_inv digamma bessel_i0e bessel_i1e", FLOATS),
    **named("sqrt rsqrt exp exp2 expm1 log log1p logistic sin cos tan sinh cosh tanh", INEXACT),
    **named("asin acos atan asinh acosh atanh", INEXACT),
    **named("real imag conj", ["complex64", "complex128"]),
    **named("clamp", REALS, 3),
    "add_any": (lambda x: jax.vjp(lambda y: y + y, x)[1](x), FLOATS, 1, ANY_SHAPE),
    "integer_pow": (lambda x: [lax.integer_pow(x, n) for n in (0, 2, 5, -3)], INEXACT, 1, ANY_SHAPE),
    "round": (lambda x: [lax.round(x, method) for method in lax.RoundingMethod], FLOATS, 1, ANY_SHAPE),
    "total_order": (
        lambda x, y: [each.bind(x, y) for each in (lax.eq_to_p, lax.lt_to_p, lax.le_to_p)],
        WIDE_FLOATS,
        2,
        ANY_SHAPE,
    ),
    "select_n": (lambda x, y: [lax.select(x == y, x, y), lax.select_n(jnp.int32(2), x, x, y)], EVERY, 2, ANY_SHAPE),
    "convert": (lambda x: [lax.convert_element_type(x, each) for each in EVERY], ["bool", *REALS], 1, ANY_SHAPE),
    "reduce_precision": (lambda x: lax.reduce_precision(x, 8, 7), ["float32"], 1, ANY_SHAPE),
    "copy": (lambda x: [jnp.copy(x), lax.stop_gradient(x)], FLOATS, 1, ANY_SHAPE),
    "bitcast": (
        lambda x: [lax.bitcast_convert_type(x, each) for each in ("int32", "uint8")],
        ["int32", "int64"],
        1,
        ANY_SHAPE,
    ),
    "reshape": (
        lambda x: [x.reshape(-1), lax.squeeze(x[None], (0,)), jnp.broadcast_to(x, (2, *x.shape))],
        EVERY,
        1,
        ANY_SHAPE,
    ),
    "reorder": (
        lambda x: [x.T, lax.rev(x, (1,)), lax.slice(x, (0, 1), x.shape, (2, 3)), jnp.tile(x, (2, 2))],
        EVERY,
        1,
        MATRICES,
    ),
    "join": (
        lambda x, y: [jnp.concatenate([x, y], 1), jnp.stack([x, y], 1), *jnp.split(x, [2], 1), *jnp.unstack(x, axis=1)],
        EVERY,
        2,
        MATRICES,
    ),
    "pad": (lambda x: lax.pad(x, np.ones((), x.dtype), [(1, 0, 0), (-1, 2, 1)]), EVERY, 1, MATRICES),
    "iota": (lambda x: lax.broadcasted_iota(x.dtype, x.shape, 1), REALS, 1, MATRICES),
    "dynamic": (
        lambda x, y: [lax.dynamic_slice(x, (1, 9), (2, 2)), lax.dynamic_update_slice(x, y[:2, :2], (9, 1))],
        EVERY,
        2,
        FULL,
    ),
    "gather": (
        lambda x: [
            x.at[ROWS, 1:3].get(mode="fill"),
            x.at[ROWS].get(mode="clip"),
            x[ROWS[:0]],
            jnp.take_along_axis(x, ROWS[:4] % 5, 1),
        ],
        EVERY,
        1,
        FULL,
    ),
    "scatter": (scattering(lax.scatter), EVERY, 2, FULL),
    **{
        name: (scattering(getattr(lax, name)), REALS, 2, FULL)
        for name in ("scatter_add", "scatter_sub", "scatter_mul", "scatter_min", "scatter_max")
    },
    "sum": reducing(jnp.sum, NUMBERS, MATRICES),
    "prod": reducing(jnp.prod, NUMBERS, MATRICES),
    "all": reducing(jnp.all, ["bool"], MATRICES),
    "any": reducing(jnp.any, ["bool"], MATRICES),
    "reduce_xor": reducing(jnp.bitwise_xor.reduce, BITS, MATRICES),
    **{f"reduce_{name}": reducing(getattr(jnp, name), REALS, FULL) for name in ("max", "min", "argmax", "argmin")},
    **along_axes("cumsum cumprod cummax cummin", REALS, MATRICES),
    **along_axes("cumlogsumexp", WIDE_FLOATS, MATRICES),
    "sort": (
        lambda x, y: [lax.sort(x, 0), *lax.sort((x, y), 1, num_keys=1), *lax.sort((x, y), 1, num_keys=2)],
        REALS,
        2,
        LONG,
    ),
    "top_k": (
        lambda x: [*lax.top_k(x, 3), *lax.top_k(x[1:] + jnp.arange(x.shape[1], dtype=x.dtype), 2)],
        REALS,
        1,
        LONG,
    ),
    "dot": (lambda x, y: [x @ y.T, x.T @ y, jnp.einsum("ij,ij->i", x, y)], NUMBERS, 2, MATRICES),
    "convolution": (convolutions, WIDE_FLOATS, 2, FULL),
    "fft": (
        lambda x: [jnp.fft.fft2(x), jnp.fft.ifft(x), jnp.fft.rfft(x.real), jnp.fft.irfft(x, 8)],
        ["complex64"],
        1,
        FULL,
    ),
    "scan": (
        lambda x: lax.scan(lambda total, row: (total + row, total), jnp.zeros(5, x.dtype), x, reverse=True),
        REALS,
        1,
        MATRICES,
    ),
    "while": (
        lambda x: lax.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, s[1] + x), (0, x)),
        REALS,
        1,
        ANY_SHAPE,
    ),
    "cond": (lambda x: lax.cond(jnp.any(x > 1), lambda: x + x, lambda: x), REALS, 1, ANY_SHAPE),
}


def as_list(function):
    return lambda *arguments: jax.tree.leaves(function(*arguments))


@functools.cache
def traced(name, dtype, shape):
    function, _, arity, _ = PROGRAMS[name]
    return trace(as_list(function), [ArrayType(shape, jnp.dtype(dtype))] * arity)[0]


@pytest.mark.parametrize("name", PROGRAMS)
def test_numpy_gives_what_xla_gives(name):
    function, dtypes, arity, shapes = PROGRAMS[name]
    cases = [(dtype, shape) for dtype in dtypes for shape in shapes]
    inputs = [[sample(dtype, shape, seed) for seed in range(arity)] for dtype, shape in cases]
    with jax_compat.enable_x64():
        answers = jax.jit(lambda inputs: [as_list(function)(*each) for each in inputs])(inputs)
    for (dtype, shape), arguments, expected in zip(cases, inputs, answers):
        host, _ = lowering.lower(traced(name, dtype, shape), several=True)
        with warnings.catch_warnings(action="error"):
            found = quiet().run(host, *arguments)
        for ours, theirs in zip(map(np.asarray, found), map(np.asarray, expected), strict=True):
            where = f"{dtype}{list(shape)}"
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), where
            if theirs.dtype.kind in "iub":
                np.testing.assert_array_equal(ours, theirs, where)
            else:
                tolerance = (
                    30 * max(jnp.finfo(theirs.dtype).eps, 1e-14)
                    if theirs.itemsize > 2
                    else 4 * jnp.finfo(theirs.dtype).eps
                )
                wide = np.complex128 if theirs.dtype.kind == "c" else np.float64
                np.testing.assert_allclose(
                    ours.astype(wide), theirs.astype(wide), float(tolerance), float(tolerance), err_msg=where
                )


def test_every_entry_is_exercised():
    seen = {
        equation.name
        for name, (_, dtypes, _, shapes) in PROGRAMS.items()
        for equation in traced(name, dtypes[0], shapes[-1]).equations
    }
    assert {*lowering.TABLE, *loops.BUILDERS} - seen <= ELSEWHERE | {size_p.name}  # see test_changing_shapes.py
