"""The operators of `ops.aten`: public functions and methods of the same signature, and a few that have none."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jtensor
from jtensor._tensor import Tensor

_BY_TENSOR_OR_SCALAR = (
    "add sub rsub mul div true_divide remainder fmod eq ne lt le gt ge bitwise_and bitwise_or bitwise_xor masked_fill"
)
_PLAIN = (
    "abs acos acosh addcdiv addcmul addmm addmv amax amin argmax argmin as_strided asin asinh atan atan2 atanh baddbmm "
    "bitwise_not bmm broadcast_to cat ceil chunk clamp clamp_max clamp_min clone conj contiguous conv1d conv2d conv3d "
    "cos cosh cumprod cumsum detach diagonal dot dropout einsum empty_like equal erf erfc exp exp2 expand expand_as "
    "expm1 eye flip floor floor_divide full full_like gather hardsigmoid hardswish hardtanh index_add index_put "
    "index_select isinf isnan layer_norm leaky_relu linear log log10 log1p log2 logical_and logical_not logical_or "
    "logical_xor logsumexp masked_select matmul maximum minimum mish mm mv narrow neg new_empty new_full new_ones "
    "new_zeros nonzero numel ones ones_like outer permute rand rand_like randn randn_like reciprocal relu repeat "
    "reshape roll round rsqrt scaled_dot_product_attention scatter_add sigmoid sign silu sin sinh softplus "
    "split_with_sizes sqrt square stack t tan tanh topk tril triu trunc type_as unsqueeze view view_as view_as_complex "
    "view_as_real zeros zeros_like gelu elu"
)
_OVERLOADS = {
    **dict.fromkeys(_BY_TENSOR_OR_SCALAR.split(), "Tensor Scalar"),
    **dict.fromkeys(_PLAIN.split(), "default"),
    **dict.fromkeys(("softmax", "log_softmax", "select", "transpose", "unbind", "size"), "int"),
    **dict.fromkeys(("all", "any", "squeeze"), "default dim dims"),
    **dict.fromkeys(("max", "min"), "default dim other"),
    **dict.fromkeys(("var", "std"), "default dim correction"),
    "arange": "default start start_step",
    "div": "Tensor Scalar Tensor_mode Scalar_mode",
    "flatten": "using_ints",
    "lerp": "Tensor Scalar",
    "mean": "default dim",
    "pow": "Tensor_Tensor Tensor_Scalar Scalar",
    "prod": "default dim_int",
    "scatter": "src value",
    "sort": "default stable",
    "split": "Tensor",
    "sum": "default dim_IntList",
    "where": "self ScalarSelf ScalarOther",
}
_ONLY_IN_PLACE = {"copy_": "default", "fill_": "Scalar Tensor", "zero_": "default"}


def _slice(input: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Tensor:
    return input[(slice(None),) * range(input.ndim)[dim] + (slice(start, end, step),)]


def _index(input: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    return input[tuple(slice(None) if each is None else each for each in indices)]


def _to_copy(input: Tensor, *, layout: Any = None, **options: Any) -> Tensor:
    if layout not in (None, input.layout):
        raise RuntimeError(f"to(options) doesn't support converting to a different layout, but got {layout}")
    return input.to(copy=True, **{name: value for name, value in options.items() if value is not None})


def _softmax(input: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return input.softmax(dim, dtype=jtensor.float32 if half_to_float else None)


def _log_softmax(input: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return input.log_softmax(dim, dtype=jtensor.float32 if half_to_float else None)


def _sparse_mm_reduce(*args: Any) -> NoReturn:
    """Refuse. PyTorch Geometric names this operator as it is imported."""
    raise NotImplementedError("jtensor lacks aten._sparse_mm_reduce_impl; use sparse.mm")


def _convolution_backward(
    grad_output: Tensor, input: Tensor, weight: Tensor, bias_sizes: Any, *options: Any
) -> tuple[Tensor | None, ...]:
    *geometry, wanted = options
    _, pull_back = jtensor.func.vjp(lambda x, w: jtensor.convolution(x, w, None, *geometry), input, weight)
    grads = *pull_back(grad_output), grad_output.sum([0, *range(2, grad_output.ndim)])
    return tuple(grad if wants else None for grad, wants in zip(grads, wanted))


def _native_layer_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    variance, mean = jtensor.var_mean(
        input.detach(), list(range(-len(normalized_shape), 0)), correction=0, keepdim=True
    )
    return jtensor.nn.functional.layer_norm(input, normalized_shape, weight, bias, eps), mean, (variance + eps).rsqrt()


_OWN: dict[str, dict[str, Callable[..., Any]]] = {
    "_log_softmax": {"default": _log_softmax},
    "_pin_memory": {"default": Tensor.pin_memory},
    "_softmax": {"default": _softmax},
    "_sparse_addmm": {"default": lambda *args, **kwargs: jtensor.addmm(*args, **kwargs)},
    "_sparse_mm_reduce_impl": {"default": _sparse_mm_reduce},
    "_to_copy": {"default": _to_copy},
    "_unsafe_view": {"default": Tensor.view},
    "alias": {"default": lambda input: input.view_as(input)},
    "convolution": {"default": lambda *args, **kwargs: jtensor.convolution(*args, **kwargs)},
    "convolution_backward": {"default": _convolution_backward},
    "embedding": {"default": lambda *args, **kwargs: jtensor.embedding(*args, **kwargs)},
    "index": {"Tensor": _index},
    "native_layer_norm": {"default": _native_layer_norm},
    "slice": {"Tensor": _slice},
}


def aten_overloads(name: str) -> dict[str, Callable[..., Any]]:
    """Return an operator's functions by the names of its overloads; none if there is no such operator."""
    if name in _OWN:
        return _OWN[name]
    overloads = _ONLY_IN_PLACE.get(name) or _OVERLOADS.get(name.removesuffix("_"), "")
    homes = (Tensor,) if name.endswith("_") else (jtensor, jtensor.nn.functional, Tensor)
    function = next((getattr(home, name) for home in homes if overloads and hasattr(home, name)), None)
    return {} if function is None else dict.fromkeys(overloads.split(), function)
