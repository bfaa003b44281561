"""Views as copies, and copies with a view replaced."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from jtensor._core.api.op import op
from jtensor._core.autograd.graph import named
from jtensor._core.dispatch.arguments import Number, wrap_dim
from jtensor._core.storage.numpy_alias import storage_spec_of
from jtensor._core.tensor_impl import Tensor
from jtensor._ops.shape import as_strided, slicing, views
from jtensor._types import formats

__all__ = [
    "alias_copy", "as_strided_copy", "as_strided_scatter", "detach_copy", "diagonal_copy", "diagonal_scatter",
    "expand_copy", "fill", "narrow_copy", "permute_copy", "select_copy", "select_scatter", "slice_copy",
    "slice_scatter", "split_copy", "split_with_sizes_copy", "squeeze_copy", "t_copy", "transpose_copy", "unbind_copy",
    "unfold_copy", "unsqueeze_copy", "view_as_complex_copy", "view_as_real_copy", "view_copy",
]  # fmt: skip

_Seen = TypeVar("_Seen", bound=Tensor | tuple[Tensor, ...])


def _copy_of(view: Tensor) -> Tensor:
    return named(view.clone(memory_format=formats.contiguous_format), f"{type(view.grad_fn).__name__}_copy")


def _view_of_copy(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return views.view(input.contiguous(), *args, **kwargs)


def _copying(view: Callable[..., _Seen], name: str | None = None) -> Callable[..., _Seen]:
    def copy(input: Tensor, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        seen: Any = view(input, *args, **kwargs)
        if isinstance(seen, Tensor):
            return _copy_of(seen)
        return tuple(map(_copy_of, seen))

    copy.__name__ = copy.__qualname__ = f"{name or view.__name__}_copy"
    copy.__doc__ = f"Like `{name or view.__name__}`, giving a contiguous copy in place of a view."
    return op(copy)


def _aliased(input: Tensor) -> Tensor:
    return input[...]


def _detached(input: Tensor) -> Tensor:
    return input.detach()


def _sliced(input: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Tensor:
    if step <= 0:
        raise RuntimeError("slice step must be positive")
    return input[(slice(None),) * wrap_dim(dim, input.dim()) + (slice(start, end, step),)]


alias_copy, detach_copy = _copying(_aliased, "alias"), _copying(_detached, "detach")
as_strided_copy, view_copy = _copying(as_strided.as_strided), _copying(_view_of_copy, "view")
view_as_real_copy, view_as_complex_copy = (
    _copying(as_strided.view_as_real),
    _copying(as_strided.view_as_complex),
)
expand_copy, permute_copy = _copying(views.expand), _copying(views.permute)
squeeze_copy, unsqueeze_copy = _copying(views.squeeze), _copying(views.unsqueeze)
t_copy, transpose_copy = _copying(views.t), _copying(views.transpose)
diagonal_copy, unfold_copy = _copying(slicing.diagonal), _copying(slicing.unfold)
narrow_copy, select_copy, slice_copy = _copying(slicing.narrow), _copying(slicing.select), _copying(_sliced, "slice")
split_copy, split_with_sizes_copy = _copying(slicing.split_method, "split"), _copying(slicing.split_with_sizes)
unbind_copy = _copying(slicing.unbind)


def _into(copy: Tensor, part: Tensor, src: Tensor, name: str) -> Tensor:
    if part._spec.shape != src._spec.shape:
        raise RuntimeError(
            f"expected src to have a size equal to the slice of self. src size = {list(src.shape)}, slice size = "
            f"{list(part.shape)}"
        )
    part.copy_(src)
    return named(copy, name)


@op
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """Return a copy with `src` in place of what `select` would show."""
    copy = input.clone()
    return _into(copy, copy.select(dim, index), src, "SelectScatterBackward0")


@op
def slice_scatter(
    input: Tensor,
    src: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Return a copy with `src` in place of a slice along `dim`."""
    copy = input.clone()
    return _into(copy, _sliced(copy, dim, start, end, step), src, "SliceScatterBackward0")


@op
def diagonal_scatter(input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """Return a copy with `src` in place of what `diagonal` would show."""
    copy = input.clone()
    return _into(copy, copy.diagonal(offset, dim1, dim2), src, "DiagonalScatterBackward0")


@op
def as_strided_scatter(
    input: Tensor, src: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """Return a copy with `src` in place of what `as_strided` would show."""
    spec, storage_spec, name = input._spec, storage_spec_of(input._storage), "AsStridedScatterBackward0"
    memory = input.as_strided(
        (storage_spec.numel * storage_spec.dtype.itemsize // spec.dtype.itemsize,), (1,), 0
    ).clone()
    _into(
        memory, memory.as_strided(size, stride, input._offset if storage_offset is None else storage_offset), src, name
    )
    return named(memory.as_strided(spec.shape, spec.strides, input._offset).clone(), name)


@op
def fill(input: Tensor, value: Tensor | Number) -> Tensor:
    """Return a tensor like `input` that holds `value` throughout."""
    return input.clone().fill_(value)
