"""Running any pure function of arrays as one differentiable op."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from jtensor._core.autograd.recording import invoke
from jtensor._core.kernels.bound_kernel import BoundKernel, array_type, contiguous_specs, from_binding
from jtensor._core.kernels.specialize import common_device
from jtensor._core.tensor_impl import Tensor
from jtensor._core.thread_state import local
from jtensor._engine.family import of_fixed_sizes
from jtensor._types.cache import Interned
from jtensor._types.spec import Spec

_bound_kernels: Interned[BoundKernel] = Interned(256)


def _build(function: Callable[..., Any], name: str, specs: Sequence[Spec], scalar_types: Sequence[Any]) -> BoundKernel:
    def flat(*arguments: Any) -> tuple[Any, ...]:
        return tuple(function(arguments[: len(specs)], arguments[len(specs) :]))

    inputs, device = list(map(array_type, specs)), common_device(specs)
    family = of_fixed_sizes(flat, scalar_types)
    binding = family.bind((), inputs)
    bound = from_binding(family, (), inputs, binding, contiguous_specs(binding.outputs, device), name)
    bound.cpu_inputs = tuple(position for position, spec in enumerate(specs) if spec.device is not device)
    return bound


def call_pure(
    function: Callable[..., Sequence[Any]],
    key: Hashable,
    name: str,
    tensors: Sequence[Tensor],
    scalars: Sequence[Any] = (),
    scalar_types: Sequence[Any] = (),
) -> tuple[Tensor, ...]:
    """Return `function(arrays, scalars)`. Functions with equal keys must be the same."""
    specs = tuple([each._spec for each in tensors])
    bound = _bound_kernels.get((key, specs)) or _bound_kernels.build(
        (key, specs), _build, function, name, specs, scalar_types
    )
    return invoke(bound, tensors, scalars, local.state)
