"""Attention by cuDNN's fused kernel, which never holds the scores."""

from __future__ import annotations

import contextlib
import functools
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jtensor._core.kernels.kernel import Array
from jtensor._engine.ir.node import ArrayType
from jtensor._engine.platform import devices, jax_compat
from jtensor._engine.tracing.symint import as_value, is_symbolic
from jtensor._engine.xla import lower
from jtensor._engine.xla.padding import evaluation
from jtensor._engine.xla.padding.arrays import Equation, Padding, Unsupported
from jtensor._types import dtypes
from jtensor._types.device import device as Device
from jtensor._types.spec import Spec

HEAD_DIM_LIMITS = 128, 256  # on every GPU that has the kernel, and on Hopper

log = logging.getLogger("jtensor.compile")

enabled = True  # as `backends.cuda.enable_cudnn_sdp` sets it


@contextlib.contextmanager
def allowed(is_allowed: bool) -> Iterator[None]:
    global enabled
    outer, enabled = enabled, bool(is_allowed)
    try:
        yield
    finally:
        enabled = outer


def takes(query: Spec, key: Spec, value: Spec, mask: Spec | None, causal: bool, grouped: bool) -> bool:
    """Return whether cuDNN has a kernel for operands that are laid out (batch, heads, length, width).

    An additive mask is left out: a huge bias, as `finfo.min` is, rounds the sum away in cuDNN's one logsumexp.
    """
    if query.device.type != "cuda" or query.dtype not in dtypes.HALF_DTYPES or not query.numel * key.numel:
        return False
    if not enabled or len(query.shape) != 4 or len(key.shape) != 4 or key.shape != value.shape:
        return False
    (batch, heads, length, width), (key_batch, key_heads, key_length, key_width) = query.shape, key.shape
    if mask is not None:
        pairs = zip(reversed(mask.shape), (key_length, length, heads, batch))
        if causal or mask.dtype is not dtypes.bool_ or len(mask.shape) > 4 or any(a not in (1, b) for a, b in pairs):
            return False
    fits = (batch, width) == (key_batch, key_width) and (heads % key_heads == 0 if grouped else heads == key_heads)
    fits = fits and min(length, key_length) > 1 and (length == key_length or not causal) and width % 8 == 0
    limit = next((each for each in HEAD_DIM_LIMITS if width <= each), None)
    return fits and limit is not None and works_on(query.device, limit, mask is not None)


def attend(query: Array, key: Array, value: Array, mask: Array | None, **options: Any) -> Array:
    def call(lengths: Any, mask: Any, *operands: Array) -> list[Array]:
        return _swapped(_fused(*_swapped(*operands), mask, lengths, **options))

    mask, has_keys = _without_empty_rows(mask, query, key)
    return _zeroed(_launch(call, [_type_of(query)], mask, query, key, value)[0], has_keys)


def forward(query: Array, key: Array, value: Array, mask: Array | None, **options: Any) -> tuple[Array, Array]:
    """Return the result, and the logsumexp of each query's scores."""

    def call(lengths: Any, mask: Any, *operands: Array) -> list[Array]:
        result, leaves, _ = _differentiated(operands, mask, lengths, options)
        return [*_swapped(result), leaves[_last_like(leaves, operands[0].shape[:3], np.float32)]]

    mask, has_keys = _without_empty_rows(mask, query, key)
    types = [_type_of(query), ArrayType(query.shape[:3], np.dtype(np.float32))]
    result, logsumexp = _launch(call, types, mask, query, key, value)
    return _zeroed(result, has_keys), logsumexp


def backward(cotangent: Array, result: Array, logsumexp: Array, *operands: Any, **options: Any) -> list[Array]:
    """Return the gradients of the query, the key and the value. The last operand is the mask."""

    def call(lengths: Any, mask: Any, query: Array, key: Array, value: Array, *rest: Array) -> list[Array]:
        # With its two outputs replaced, the forward that is traced here is dead code.
        _, leaves, tree = _differentiated((query, key, value), mask, lengths, options)
        for known in (*_swapped(rest[1]), rest[2]):
            leaves[_last_like(leaves, known.shape, known.dtype)] = known
        return _swapped(*jax.tree.unflatten(tree, leaves)(*_swapped(rest[0])))

    mask, has_keys = _without_empty_rows(operands[3], *operands[:2])
    types = list(map(_type_of, operands[:3]))
    return _launch(call, types, mask, *operands[:3], _zeroed(cotangent, has_keys), result, logsumexp)


def _without_empty_rows(mask: Array | None, query: Array, key: Array) -> tuple[Any, Any]:
    """Return the mask at full length with its empty rows filled, which cuDNN needs, and which rows were not empty."""
    if mask is None:
        return None, None
    mask = lax.expand_dims(mask, range(4 - mask.ndim))
    has_keys = mask.any(3, keepdims=True)
    return jnp.broadcast_to(mask | ~has_keys, (*mask.shape[:2], query.shape[2], key.shape[2])), has_keys


def _zeroed(x: Array, has_keys: Array | None) -> Array:
    return x if has_keys is None else jnp.where(has_keys, x, 0)


def _type_of(x: Array) -> ArrayType:
    return ArrayType(x.shape, x.dtype)


def _swapped(*arrays: Array) -> list[Array]:
    return [jnp.swapaxes(each, 1, 2) for each in arrays]


def _fused(*operands: Any, scale: float | None, causal: bool, how: Any = "cudnn") -> Array:
    """The operands are laid out (batch, length, heads, width). `lengths` are the true ones, if they are padded."""
    query, key, value, mask, lengths = operands
    queries, keys = (None, None) if lengths is None else (jnp.full(len(query), each, np.int32) for each in lengths)
    scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    return jax.nn.dot_product_attention(
        *(query, key, value, None, mask),
        scale=scale,
        is_causal=causal,
        query_seq_lengths=queries,
        key_value_seq_lengths=keys,
        implementation=how,
    )


def _differentiated(operands: Sequence[Array], mask: Any, lengths: Any, options: Any) -> tuple[Array, list[Any], Any]:
    """Return the result, the leaves of JAX's pullback, and its tree.

    The leaves are the only public way to the float32 logsumexp, and to a backward that does not run forward first.
    """
    result, pull_back = jax.vjp(lambda *own: _fused(*own, mask, lengths, **options), *_swapped(*operands))
    return result, *jax.tree.flatten(pull_back)


def _last_like(leaves: Sequence[Any], shape: Sequence[int], dtype: Any) -> int:
    return max(index for index, leaf in enumerate(leaves) if np.shape(leaf) == tuple(shape) and leaf.dtype == dtype)


Call = Callable[..., list[Array]]  # of the lengths, the mask, the query, the key and more, all with lengths on axis 2

# JAX's wrapper of cuDNN needs integer sizes, so at symbolic ones the call waits in this until its bucket is known.
_deferred_p = jax_compat.Primitive("cudnn_attention")
_deferred_p.multiple_results = True
_deferred_p.def_abstract_eval(lambda *_, call, types, heads: [jax.core.ShapedArray(*each) for each in types])


def _launch(call: Call, types: Sequence[ArrayType], mask: Array | None, *arrays: Array) -> list[Array]:
    lengths, masks = (arrays[0].shape[2], arrays[1].shape[2]), [] if mask is None else [mask]

    def on_padded(queries: Any, keys: Any, *own: Array) -> list[Array]:
        # JAX's wrapper differentiates only at even lengths, with a mask or without.
        return call((queries, keys), _even(_even(own[0]), 3) if masks else None, *map(_even, own[len(masks) :]))

    if is_symbolic([each.shape for each in arrays]):
        params = {"call": on_padded, "types": tuple(types), "heads": (arrays[0].shape[1::2], arrays[1].shape[1])}
        return _deferred_p.bind(*map(as_value, lengths), *masks, *arrays, **params)
    if len(types) > 1 and (lengths[0] % 2 or lengths[1] % 2):  # a lone result is never differentiated
        return [x[:, :, : each.shape[2]] for x, each in zip(on_padded(*lengths, *masks, *arrays), types)]
    return call(None, mask, *arrays)


def _even(x: Array, axis: int = 2) -> Array:
    return jnp.pad(x, [(0, size % 2 * (each == axis)) for each, size in enumerate(x.shape)])


def _in_a_bucket(padding: Padding, equation: Equation) -> list[Array]:
    """cuDNN works in tiles, and may multiply padding by zero. So that must be finite."""
    if is_symbolic(equation.params["heads"]):
        raise Unsupported("the number of heads changes, or their width")
    return equation.params["call"](*(padding.masked(x, range(len(x.shape)), 0) for x in equation.operands))


evaluation.RULES[_deferred_p.name] = _in_a_bucket


@functools.cache
def works_on(device: Device, width: int, masked: bool) -> bool:
    """Try a kernel once. It needs a recent GPU and a cuDNN that suits JAX, and a mismatch can fail in many ways."""
    if not devices.is_nvidia(device) or devices.capability(device) < (8, 0):
        return False
    length = 127 if masked else 128  # an odd one is padded
    sample = np.sin(np.arange(3 * 2 * length * width)).reshape(3, 1, 2, length, width).astype(jnp.bfloat16)
    seen = np.tri(length, dtype=bool)
    options: dict[str, Any] = {"scale": 8 / width, "causal": not masked}

    def by_cudnn(passes: Any, x: Array) -> list[Array]:
        operands: Any = *x, jnp.asarray(seen) if masked else None
        result, logsumexp = forward(*operands, **options)
        return [result, logsumexp, *backward(x[0], result, logsumexp, *operands, **options)]

    try:
        program, compiler_options = lower.lower(by_cudnn, [ArrayType(sample.shape, sample.dtype)], device)
        with jax.ensure_compile_time_eval():
            results = program.compile(compiler_options)(jax.device_put(sample, devices.sharding(device)))
        for found, expected in zip(results, _by_numpy(sample.astype(np.float32), seen, options["scale"])):
            np.testing.assert_allclose(np.asarray(found, np.float32), expected, atol=0.05 * abs(expected).max())
    except Exception as error:
        log.info("attention does without cuDNN on %s: %.300r", device, error)
        return False
    return True


def _by_numpy(operands: np.ndarray, seen: np.ndarray, scale: float) -> list[np.ndarray]:
    """Return the result, the logsumexp, and the gradients for a cotangent that equals the query."""
    query, key, value = operands
    weights = np.exp(query @ key.swapaxes(2, 3) * scale) * seen
    totals = weights.sum(3, keepdims=True)
    result = (weights := weights / totals) @ value
    d_scores = scale * weights * (query @ value.swapaxes(2, 3) - (query * result).sum(3, keepdims=True))
    gradients = d_scores @ key, d_scores.swapaxes(2, 3) @ query, weights.swapaxes(2, 3) @ query
    return [result, np.log(totals[..., 0]), *gradients]
