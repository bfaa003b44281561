"""A kernel bound to its operands' specs and its options: the engine's step, as tensors need it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jtensor._core.kernels.kernel import INPUTS, Function, Saves
from jtensor._core.thread_state import local
from jtensor._engine.family import Binding, Family
from jtensor._engine.ir.graph import Picker
from jtensor._engine.ir.node import ArrayType, Step
from jtensor._engine.platform import memory
from jtensor._engine.policy.cost import Cost
from jtensor._engine.tracing.pattern import Sizes
from jtensor._engine.tracing.symint import is_symbolic
from jtensor._types import dtypes
from jtensor._types.device import CPU
from jtensor._types.device import device as Device
from jtensor._types.spec import Spec, contiguous_spec

if TYPE_CHECKING:
    from jtensor._core.kernels.recipe import Recipe
    from jtensor._core.kernels.vjp import Vjp

ScalarTypes = Sequence[np.dtype[Any]]
Mask = tuple[bool, ...]


array_type: Callable[[Spec], ArrayType] = operator.attrgetter("array_type")
MAX_UNCHECKED_ELEMENTS = 2**24  # a CPU tensor up to this size surely fits, and skips `check_allocation`


def check_allocation(spec: Spec) -> None:
    """Refuse a tensor that its device cannot hold."""
    if spec.device is CPU and type(spec.numel) is int:
        size = spec.numel * spec.dtype.itemsize
        if size > memory.host_memory():
            raise RuntimeError(f"can't allocate memory: {spec.dtype._name}{list(spec.shape)} would take {size} bytes")
    elif spec.device.type == "mps" and spec.dtype in (dtypes.float64, dtypes.complex128):
        raise TypeError(
            f"Cannot convert a MPS Tensor to {spec.dtype._name} dtype as the MPS framework doesn't support float64. "
            "Please use float32 instead."
        )


class BoundKernel(Step):
    """A step with what tensors need besides: its results' specs, and what the tape keeps of it."""

    __slots__ = (
        "adder", "differentiable", "has_residuals", "linear", "name", "op", "recipe_for", "results", "saves", "spec",
        "specs", "taped", "taped_family", "tensors_among", "vjps",
    )  # fmt: skip

    def __init__(
        self,
        function: Function,
        inputs: Sequence[ArrayType],
        scalar_types: ScalarTypes,
        specs: Spec | list[Spec],
        device: Device,
        host: Function | None,
        cost: Cost,
        name: str,
        family: Family,
        sizes: Sizes = (),
    ) -> None:
        outputs: ArrayType | list[ArrayType]
        self.differentiable: tuple[int, ...]
        if isinstance(specs, list):
            self.specs, outputs = specs, list(map(array_type, specs))
            self.differentiable = tuple([index for index, spec in enumerate(specs) if spec.dtype in dtypes.INEXACT])
        else:
            self.specs, outputs = [specs], specs.array_type
            self.differentiable = (0,) if specs.dtype in dtypes.INEXACT else ()
        for spec in self.specs:
            if device is not CPU or (type(spec.numel) is int and spec.numel > MAX_UNCHECKED_ELEMENTS):
                check_allocation(spec)
        if local.state.exporting and is_symbolic((inputs, sizes, outputs)):
            host, cost = None, Cost()
        Step.__init__(self, function, inputs, scalar_types, outputs, device, host, cost, family, sizes)
        self.spec = self.specs[0]
        self.results = self.specs  # those that the op returns; residuals come after them
        self.name = name  # of its `grad_fn`
        self.op = ""  # its kernel's name
        self.saves: Saves = INPUTS
        self.recipe_for: Callable[[Sequence[Any]], Recipe] | None = None  # set if the kernel has `Residuals`
        self.has_residuals = False
        self.taped_family: Family | None = None  # of the steps that also give residuals
        self.taped: BoundKernel | None = None  # such a step, once one has gone on the tape
        self.linear = False  # known to need none of its inputs for its gradient
        self.adder: Callable[[], BoundKernel] | None = None  # of a slice: adds its gradient to one of the whole
        self.tensors_among: Picker = tuple  # picks them from the operands of `apply`
        self.vjps: dict[Mask, Vjp] = {}


def from_binding(
    family: Family, sizes: Sizes, inputs: Sequence[ArrayType], binding: Binding, specs: list[Spec], name: str
) -> BoundKernel:
    function, own = family.function_for(sizes), specs if binding.several else specs[0]
    bound = BoundKernel(
        function, inputs, family.scalar_types, own, specs[0].device, binding.host, binding.cost, name, family, sizes
    )
    if binding.host_in_place is not None:
        bound.host_in_place = binding.host_in_place
        bound.tiny = bound.tiny and specs[0].numel <= 4096  # at its call it would copy all of its first input
    return bound


def with_residuals(bound: BoundKernel) -> BoundKernel:
    """Return the step that gives the results of `bound`, and after them the residuals for its backward."""
    family, count = bound.taped_family, len(bound.specs)
    assert family is not None
    binding = family.bind(bound.sizes, bound.inputs)
    specs = [*bound.specs, *contiguous_specs(binding.outputs[count:], bound.device)]
    taped = from_binding(family, bound.sizes, bound.inputs, binding, specs, bound.name)
    taped.results, taped.differentiable, taped.cpu_inputs = bound.specs, bound.differentiable, bound.cpu_inputs
    taped.op, taped.saves, taped.recipe_for = bound.op, bound.saves, bound.recipe_for
    taped.has_residuals = True
    return taped


def contiguous_specs(types: Sequence[ArrayType], device: Device) -> list[Spec]:
    return [contiguous_spec(shape, dtypes.from_numpy(dtype), device) for shape, dtype in types]
