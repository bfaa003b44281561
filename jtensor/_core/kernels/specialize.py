"""Working out, once for each signature, what applying a kernel means."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from jtensor._core.kernels.bound_kernel import BoundKernel, array_type, contiguous_specs, from_binding
from jtensor._core.kernels.kernel import Function, Kernel
from jtensor._core.kernels.recipe import Operand, Recipe
from jtensor._core.kernels.result_layouts import Order, as_input
from jtensor._engine.family import Family, converters
from jtensor._engine.ir.graph import picker
from jtensor._engine.ir.node import ArrayType
from jtensor._engine.numpy import lowering, row_blocks
from jtensor._engine.policy.cost import Cost
from jtensor._engine.tracing import trace_cache
from jtensor._types import dtypes, layout
from jtensor._types.cache import Interned
from jtensor._types.device import CPU
from jtensor._types.device import device as Device
from jtensor._types.dtypes import dtype
from jtensor._types.spec import Spec, strided_spec

bound_kernels: Interned[BoundKernel] = Interned(4096, probation=128, sizes_of=operator.attrgetter("inputs"))
_recipes: Interned[tuple[Recipe, _OnScalars | None]] = Interned(2048)
_forms: Interned[_Form] = Interned(2048)

_is_contiguous, _shape_of = operator.attrgetter("contiguous"), operator.attrgetter("shape")


def forget_signatures(**changed: object) -> None:
    """Drop what was worked out under settings that kernels read, such as the default dtype, given their new values."""
    trace_cache.kernel_settings.update(changed)
    bound_kernels.clear()
    _recipes.clear()
    _forms.clear()


class _OnScalars(NamedTuple):
    """An elementwise kernel's trace on scalars, which holds for every shape."""

    dtypes: list[dtype]
    several: bool
    host: Function | None
    cost: Cost
    partial_inputs: list[set[int]]  # for each result that leaves out some operand, those that it is computed from


def _prepared(kernel: Kernel, operands: Sequence[Operand], options: dict[str, Any]) -> tuple[Recipe, _OnScalars | None]:
    recipe = Recipe(kernel, operands, options)
    if not kernel.elementwise:
        return recipe, None
    inputs = [array_type(each) for each in operands if isinstance(each, Spec)]
    try:
        traced, several = trace_cache.traced(
            recipe.function, [each._replace(shape=()) for each in inputs], recipe.scalar_types
        )
    except (TypeError, ValueError) as error:
        raise RuntimeError(str(error)) from error
    if not lowering.is_elementwise(traced):
        return recipe, None
    host, cost = lowering.lower(traced, several, converters(inputs, recipe.scalar_types))
    results = [dtypes.from_numpy(each.dtype) for each in traced.output_types()]
    partial = [each for each in traced.dependencies() if not each.issuperset(range(len(inputs)))]
    return recipe, _OnScalars(results, several, host, cost, partial)


@functools.cache
def _grad_fn_name(name: str) -> str:
    return name if "Backward" in name else f"{name}Backward0"


def mixed_devices(first: Device, second: Device) -> RuntimeError:
    return RuntimeError(
        f"Expected all tensors to be on the same device, but found at least two devices, {first} and {second}!"
    )


def common_device(specs: Sequence[Spec]) -> Device:
    """Return the operands' device. A 0-d tensor on the CPU goes with any."""
    devices = dict.fromkeys(spec.device for spec in specs if spec.shape or spec.device is not CPU)
    if len(devices) > 1:
        raise mixed_devices(*list(devices)[:2])
    return next(iter(devices), CPU)


class _Form(Family):
    """What applying a kernel means for operands of given dtypes, ranks and devices, whatever their sizes."""

    def __init__(self, kernel: Kernel, operands: Sequence[Operand], options: dict[str, Any], option_key: Any) -> None:
        specs = [each for each in operands if isinstance(each, Spec)]
        if not specs and (len(operands) < 2 or (kernel.elementwise and not kernel.scalars_alone)):
            raise TypeError(f"argument 'input' must be Tensor, not {operands[0].__name__ if operands else 'empty'}")  # type: ignore[union-attr]
        self.device = device = common_device(specs)
        if kernel.by_device:
            options, option_key = options | {"on_cuda": device.type == "cuda"}, (option_key, device.type)
        key = kernel, tuple([(e.dtype, not e.shape) if isinstance(e, Spec) else e for e in operands]), option_key
        recipe, self.on_scalars = _recipes.get(key) or _recipes.build(key, _prepared, kernel, operands, options)
        self.recipe, option = recipe, kernel.shape_option

        def recipe_for(sizes: Sequence[Any]) -> Recipe:
            return recipe if option is None else Recipe(kernel, operands, options | {option: tuple(sizes)})

        def function_for(sizes: Sequence[Any]) -> Function:
            return recipe.function if option is None else lambda *arguments: recipe_for(sizes).function(*arguments)

        def with_residuals_for(sizes: Sequence[Any]) -> Function:
            return lambda *arguments: recipe_for(sizes).with_residuals(*arguments)

        super().__init__(function_for, recipe.scalar_types)
        self.recipe_for = recipe_for if kernel.residuals else None
        has_residuals = kernel.residuals and kernel.residuals.forward
        self.taped = Family(with_residuals_for, recipe.scalar_types) if has_residuals else None
        self.name = _grad_fn_name(kernel.grad_fn if isinstance(kernel.grad_fn, str) else kernel.name)
        self.tensors_among = picker([at for at, each in enumerate(operands) if isinstance(each, Spec)])
        self.op = kernel.name.partition("Backward")[0]
        self.cpu_inputs = tuple([position for position, spec in enumerate(specs) if spec.device is not device])
        # Metal has no float64, so such a scalar from the CPU arrives as float32.
        self.narrowed = [i for i in self.cpu_inputs if device.type == "mps" and specs[i].dtype is dtypes.float64]


def specialize(kernel: Kernel, operands: Sequence[Operand], options: dict[str, Any], option_key: Any) -> BoundKernel:
    specs, kinds = [], []
    for operand in operands:
        if isinstance(operand, Spec):
            specs.append(operand)
        kinds.append(operand.kind if isinstance(operand, Spec) else operand)
    sizes = options[kernel.shape_option] if kernel.shape_option else ()
    if sizes:
        option_key = tuple((options | {kernel.shape_option: len(sizes)}).items())
    key = kernel, option_key, *kinds
    form = _forms.get(key) or _forms.build(key, _Form, kernel, operands, options, option_key)
    inputs = list(map(array_type, specs))
    for position in form.narrowed:
        inputs[position] = ArrayType((), dtypes.float32._numpy)
    bound = _bind_elementwise(kernel, form, options, specs, inputs) if kernel.elementwise else None
    bound = bound or _bind_by_tracing(kernel, form, options, sizes, specs, inputs)
    bound.cpu_inputs, bound.op, bound.saves = form.cpu_inputs, form.op, kernel.saves
    bound.tensors_among = form.tensors_among
    bound.recipe_for, bound.taped_family = form.recipe_for, form.taped
    if callable(kernel.grad_fn):
        bound.name = _grad_fn_name(kernel.grad_fn(*specs))
    if kernel.differentiable is not True:
        bound.differentiable = tuple(
            [index for index in bound.differentiable if index in (kernel.differentiable or ())]
        )
    return bound


def _bind_by_tracing(
    kernel: Kernel,
    form: _Form,
    options: dict[str, Any],
    sizes: layout.Shape,
    specs: list[Spec],
    inputs: list[ArrayType],
) -> BoundKernel:
    try:
        binding = form.bind(sizes, inputs)
    except (TypeError, ValueError) as error:
        raise RuntimeError(str(error)) from error
    results = contiguous_specs(binding.outputs, form.device)
    if rules := (as_input if kernel.like_input else kernel.layout):
        each_rule = rules if isinstance(rules, tuple) else itertools.repeat(rules)
        results = [_in_order(each, rule(each.shape, specs, **options)) for each, rule in zip(results, each_rule)]
    elif kernel.elementwise:
        results = [_ordered_like(result, specs) for result in results]
    return from_binding(form, sizes, inputs, binding, results, form.name)


def _in_order(result: Spec, order: Order) -> Spec:
    return result if order is None else result.with_layout(result.shape, layout.strides_in_order(result.shape, order))


def _ordered_like(result: Spec, operands: Sequence[Spec]) -> Spec:
    return result.with_layout(result.shape, _elementwise_strides(result.shape, operands))


def _elementwise_strides(shape: layout.Shape, operands: Sequence[Spec]) -> layout.Shape:
    if all(map(_is_contiguous, operands)):
        return layout.contiguous_strides(shape)
    return layout.inherited_strides(
        shape, [layout.broadcast_strides(each.shape, each.strides, shape) for each in operands]
    )


def _bind_elementwise(
    kernel: Kernel, form: _Form, options: dict[str, Any], specs: list[Spec], inputs: list[ArrayType]
) -> BoundKernel | None:
    """Bind the trace on scalars, if there is one and every result has the shape of all operands together."""
    recipe, device = form.recipe, form.device
    shape, traced = layout.broadcast_shapes(map(_shape_of, specs)), form.on_scalars
    if traced is None:
        return None
    for used in traced.partial_inputs:
        if layout.broadcast_shapes([specs[i].shape for i in used if i < len(specs)]) != shape:
            return None
    if callable(kernel.layout):
        strides = layout.strides_in_order(shape, kernel.layout(shape, specs, **options) or range(len(shape)))
    else:
        strides = _elementwise_strides(shape, specs)
    own: Spec | list[Spec]
    if traced.several:
        own = [strided_spec(shape, strides, each, device) for each in traced.dtypes]
    else:
        own = strided_spec(shape, strides, traced.dtypes[0], device)
    host, count = traced.host, math.prod(shape)
    is_large = type(count) is int and count >= row_blocks.MIN_ELEMENTS
    if host and is_large and traced.cost.host_elements >= row_blocks.MIN_PASSES:
        host = row_blocks.elementwise(host, shape, len(traced.dtypes) if traced.several else None)
    cost = traced.cost.scaled(count)
    return BoundKernel(recipe.function, inputs, recipe.scalar_types, own, device, host, cost, form.name, form)
