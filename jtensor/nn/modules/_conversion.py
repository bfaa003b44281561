"""Changing the dtype or device of a module's tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jtensor
from jtensor import Tensor
from jtensor.nn.parameter import Parameter, is_lazy

Conversion = Callable[[Tensor], Tensor]


def parse_to(*args: Any, **kwargs: Any) -> Conversion:
    """Turn the arguments of `Module.to` into the conversion of one tensor."""
    options = {name: kwargs.pop(name, None) for name in ("device", "dtype", "memory_format", "tensor")}
    kwargs.pop("non_blocking", None)
    if kwargs:
        raise TypeError(f"to() got an unexpected keyword argument '{next(iter(kwargs))}'")
    for position, argument in enumerate(args):
        if isinstance(argument, Tensor):
            options["tensor"] = argument
        elif isinstance(argument, jtensor.dtype) or argument in (float, complex):
            options["dtype"] = argument
        elif position == 0:
            options["device"] = argument
        elif argument is not None and not isinstance(argument, bool):
            raise TypeError(f"to(): argument {position + 1} must be a dtype or non_blocking, not {argument!r}")
    device, dtype, memory_format, example = options.values()
    if example is not None:
        device, dtype = example.device, example.dtype
    device = None if device is None else jtensor.device(device)
    dtype = {float: jtensor.float64, complex: jtensor.complex128}.get(dtype, dtype)
    if dtype is not None and not (dtype.is_floating_point or dtype.is_complex):
        raise TypeError(f"nn.Module.to only accepts floating point or complex dtypes, but got desired dtype={dtype}")

    def convert(tensor: Tensor) -> Tensor:
        if tensor.is_meta and device is not None and device.type != "meta":
            raise NotImplementedError("Cannot copy out of meta tensor; no data! Use to_empty() instead of to()")
        new_dtype = dtype if tensor.is_floating_point() or tensor.is_complex() else None
        if memory_format is not None and tensor.dim() in (4, 5):
            return tensor.to(device=device, dtype=new_dtype, memory_format=memory_format)
        return tensor.to(device=device, dtype=new_dtype)

    return convert


def convert_keeping_identity(tensor: Any, convert: Conversion) -> Any:
    """Convert a parameter or placeholder in place, so that optimizers still hold it.

    As in PyTorch, a move to or from the meta device gives a new object.
    """
    gradient = tensor.grad
    with jtensor.no_grad():
        old_data = tensor.data
        data = convert(old_data)
    if data is old_data:
        return tensor
    if data.is_meta == tensor.is_meta:
        tensor.data = data
    elif is_lazy(tensor):
        tensor = type(tensor)(tensor.requires_grad, data.device, data.dtype)
    else:
        tensor = Parameter(data, tensor.requires_grad)
    if gradient is not None:
        with jtensor.no_grad():
            converted = convert(gradient)
            if converted.is_meta == gradient.is_meta:
                gradient.data, converted = converted, gradient
            tensor.grad = converted
    return tensor
