"""Working out, once for each signature, what applying a kernel means."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from types import NoneType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jtensor._core.kernels.bound_kernel import BoundKernel, array_type, contiguous_specs, from_binding
from jtensor._core.kernels.jax_utils import broadcast, convert
from jtensor._core.kernels.kernel import AS_GIVEN, RESULT, SAME, TO_FLOAT, Function, Kernel
from jtensor._core.kernels.result_layouts import Order, as_input
from jtensor._engine.cost import Cost
from jtensor._engine.family import Family, converters, of_fixed_sizes
from jtensor._engine.node import ArrayType
from jtensor._engine.numpy_backend import lowering
from jtensor._engine.state import counters
from jtensor._engine.tracing import trace
from jtensor._types import dtypes, layout, promotion
from jtensor._types.cache import Interned
from jtensor._types.device import CPU
from jtensor._types.device import device as Device
from jtensor._types.dtypes import dtype
from jtensor._types.spec import Spec, strided_spec

Operand = Spec | type  # a tensor's spec, or the type of a number or of None

bound_kernels: Interned[BoundKernel] = Interned(4096)
_recipes: Interned[_Recipe] = Interned(2048)
_families: Interned[Family] = Interned(2048)


def forget_signatures() -> None:
    """Drop what was worked out under a setting that has changed, such as the default dtype."""
    bound_kernels.clear()
    _recipes.clear()
    _families.clear()


class _Slot(NamedTuple):
    is_tensor: bool
    casts: tuple[Any, ...]  # the NumPy dtypes that the operand passes through


class _OnScalars(NamedTuple):
    """An elementwise kernel's trace on scalars, which holds for every shape."""

    dtypes: list[dtype]
    several: bool
    host: Function | None
    cost: Cost
    partial_inputs: list[set[int]]  # for each result that leaves out some operand, those that it is computed from


class _Recipe:
    """A kernel with its options and casts: a function of arrays and then scalars, for operands of any shape."""

    def __init__(self, kernel: Kernel, operands: Sequence[Operand], options: dict[str, Any]) -> None:
        common = _common_dtype(kernel, operands)
        compute = dtypes.widened(common) if kernel.widen or common in dtypes.FLOAT8S else common
        self.options = options
        self.scalar_types: list[np.dtype[Any]] = []
        slots: list[_Slot | None] = []
        for position, operand in enumerate(operands):
            kept = kernel.promotion is AS_GIVEN or position in kernel.keep
            if isinstance(operand, Spec):
                path = () if kept else (common, compute) if operand.shape else (compute,)
                slots.append(_Slot(True, tuple(each._numpy for each in path)))
            elif operand is NoneType:
                slots.append(None)
            else:
                self.scalar_types.append(_scalar_dtype(operand, compute, kept)._numpy)
                slots.append(_Slot(False, () if kept else (compute._numpy,)))
        narrow = (compute._numpy, common._numpy) if compute is not common and kernel.promotion is not AS_GIVEN else None
        function: Function = functools.partial(kernel.function, **options)
        self.jvp = None
        if kernel.jvp is not None:
            jvp = functools.partial(kernel.jvp, **options)
            function = _with_jvp(function, jvp)
            self.jvp = _adapted(jvp, [slots[0], *slots], narrow, kernel.elementwise)
        self.function = _adapted(function, slots, narrow, kernel.elementwise)
        self.on_scalars: _OnScalars | None = None
        if kernel.elementwise:
            inputs = [array_type(each) for each in operands if isinstance(each, Spec)]
            with _as_runtime_error():
                traced, several = trace(self.function, [each._replace(shape=()) for each in inputs], self.scalar_types)
            counters.traces += 1
            if lowering.is_elementwise(traced):
                host, cost = lowering.lower(traced, several, converters(inputs, self.scalar_types))
                results = [dtypes.from_numpy(each.dtype) for each in traced.output_types()]
                partial = [each for each in traced.dependencies() if not each.issuperset(range(len(inputs)))]
                self.on_scalars = _OnScalars(results, several, host, cost, partial)


@contextlib.contextmanager
def _as_runtime_error() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise RuntimeError(str(error)) from error


def _common_dtype(kernel: Kernel, operands: Sequence[Operand]) -> dtype:
    promoted = [each for position, each in enumerate(operands) if each is not NoneType and position not in kernel.keep]
    given = [each.dtype for each in promoted if isinstance(each, Spec)]
    if kernel.promotion is AS_GIVEN:
        return next((each for each in given if each in dtypes.INEXACT), dtypes.get_default())
    if kernel.promotion is SAME and given:
        common = given[0]
        if other := next((each for each in given if each is not common), None):
            raise RuntimeError(f"expected tensors of the same dtype, but got {common._label} and {other._label}")
    else:
        common = promotion.common_dtype(promoted)
        common = promotion.at_least_float(common) if kernel.promotion is TO_FLOAT else common
    if common not in kernel.accepts:
        raise NotImplementedError(
            f"\"{kernel.name.partition('Backward')[0].lower()}\" not implemented for '{common._label}'"
        )
    return common


def _scalar_dtype(kind: type, compute: dtype, kept: bool) -> dtype:
    """Return the dtype in which a number enters a program. Integers enter whole, and wrap when they are cast."""
    if not kept and compute in dtypes.INEXACT and (kind is not complex or compute.is_complex):
        return dtypes.widened(compute)
    if kind is float or kind is complex:
        real = dtypes.widened(promotion.at_least_float(compute).to_real())
        return real if kind is float else real.to_complex()
    return promotion.number_dtype(kind)


def _with_jvp(function: Function, jvp: Function) -> Function:
    """Give `function` its declared slope under JAX's own transformations too."""
    with_jvp = jax.custom_jvp(lambda *operands: function(*operands))

    @with_jvp.defjvp
    def _(primals: Any, tangents: Any) -> Any:
        result = with_jvp(*primals)
        return result, jvp(tangents[0], result, *primals[1:])

    return with_jvp


def _adapted(function: Function, slots: Sequence[_Slot | None], narrow: Any, elementwise: bool) -> Function:
    tensor_count = sum(1 for slot in slots if slot and slot.is_tensor)

    def finish(result: Any) -> Any:
        if not isinstance(result, jax.Array):
            result = jnp.asarray(result)
        if narrow and result.dtype == narrow[0]:
            return convert(result, narrow[1])
        # A weak type would make the next kernel of a fused program promote differently.
        return lax.convert_element_type(result, result.dtype) if result.weak_type else result

    def adapted(*arguments: Any) -> Any:
        arrays, scalars = iter(arguments[:tensor_count]), iter(arguments[tensor_count:])
        values = [
            slot and functools.reduce(convert, slot.casts, next(arrays if slot.is_tensor else scalars))
            for slot in slots
        ]
        if elementwise:
            shape = layout.broadcast_shapes(each.shape for each in values if each is not None)
            values = [None if each is None else broadcast(each, shape) for each in values]
        result = function(*values)
        return tuple(map(finish, result)) if isinstance(result, (tuple, list)) else finish(result)

    return adapted


def mixed_devices(first: Device, second: Device) -> RuntimeError:
    return RuntimeError(
        f"Expected all tensors to be on the same device, but found at least two devices, {first} and {second}!"
    )


def common_device(specs: Sequence[Spec]) -> Device:
    """Return the operands' device. A 0-d tensor on the CPU goes with any."""
    places = dict.fromkeys(spec.device for spec in specs if spec.shape or spec.device is not CPU)
    if len(places) > 1:
        raise mixed_devices(*list(places)[:2])
    return next(iter(places), CPU)


def _input_type(spec: Spec, device: Device) -> ArrayType:
    if spec.device is not device and device.type == "mps" and spec.dtype is dtypes.float64:
        return ArrayType((), dtypes.float32._numpy)
    return array_type(spec)


def specialize(kernel: Kernel, operands: Sequence[Operand], options: dict[str, Any], option_key: Any) -> BoundKernel:
    specs = [each for each in operands if isinstance(each, Spec)]
    if not specs and (len(operands) < 2 or (kernel.elementwise and not kernel.numbers_alone)):
        raise TypeError(f"argument 'input' must be Tensor, not {operands[0].__name__ if operands else 'empty'}")  # type: ignore[union-attr]
    device = common_device(specs)
    key = (kernel, tuple([(each.dtype, not each.shape) if isinstance(each, Spec) else each for each in operands]))
    recipe = _recipes.get((key, option_key)) or _recipes.build((key, option_key), _Recipe, kernel, operands, options)
    sizes = options[kernel.shape_option] if kernel.shape_option else ()
    if sizes:
        option_key = tuple((options | {kernel.shape_option: len(sizes)}).items())
    family_key = key, option_key, tuple([(len(spec.shape), id(spec.device)) for spec in specs])
    family = _families.get(family_key) or _families.build(family_key, _family, kernel, operands, recipe)
    inputs = [_input_type(spec, device) for spec in specs]
    bound = _bind_elementwise(kernel, recipe, family, specs, inputs, device) if kernel.elementwise else None
    bound = bound or _bind_by_tracing(kernel, recipe, family, sizes, specs, inputs, device)
    bound.cpu_inputs = tuple([position for position, spec in enumerate(specs) if spec.device is not device])
    bound.jvp, bound.saves = recipe.jvp, RESULT if recipe.jvp else kernel.saves
    bound.saves_leaf = kernel.saves_leaf
    if kernel.differentiable is not True:
        bound.differentiable = tuple(index for index in bound.differentiable if index in (kernel.differentiable or ()))
    return bound


def _grad_name(kernel: Kernel) -> str:
    return kernel.name if "Backward" in kernel.name else f"{kernel.name}Backward0"


def _family(kernel: Kernel, operands: Sequence[Operand], recipe: _Recipe) -> Family:
    name, options = kernel.shape_option, recipe.options
    if name is None:
        return of_fixed_sizes(recipe.function, recipe.scalar_types)
    return Family(lambda sizes: _Recipe(kernel, operands, options | {name: tuple(sizes)}).function, recipe.scalar_types)


def _bind_by_tracing(
    kernel: Kernel,
    recipe: _Recipe,
    family: Family,
    sizes: layout.Shape,
    specs: list[Spec],
    inputs: list[ArrayType],
    device: Device,
) -> BoundKernel:
    with _as_runtime_error():
        binding = family.bind(sizes, inputs)
    results = contiguous_specs(binding.outputs, device)
    if rules := (as_input if kernel.like_input else kernel.layout):
        each_rule = rules if isinstance(rules, tuple) else itertools.repeat(rules)
        results = [_in_order(each, rule(each.shape, specs, **recipe.options)) for each, rule in zip(results, each_rule)]
    elif kernel.elementwise:
        results = [_ordered_like(result, specs) for result in results]
    return from_binding(family, sizes, inputs, binding, results, _grad_name(kernel))


def _in_order(result: Spec, order: Order) -> Spec:
    return result if order is None else result.with_layout(result.shape, layout.strides_in_order(result.shape, order))


def _ordered_like(result: Spec, operands: Sequence[Spec]) -> Spec:
    return result.with_layout(result.shape, _elementwise_strides(result.shape, operands))


def _elementwise_strides(shape: layout.Shape, operands: Sequence[Spec]) -> layout.Shape:
    if all(each.contiguous for each in operands):
        return layout.contiguous_strides(shape)
    return layout.inherited_strides(
        shape, [layout.broadcast_strides(each.shape, each.strides, shape) for each in operands]
    )


def _bind_elementwise(
    kernel: Kernel, recipe: _Recipe, family: Family, specs: list[Spec], inputs: list[ArrayType], device: Device
) -> BoundKernel | None:
    """Bind the trace on scalars, if there is one and every result has the shape of all operands together."""
    shape, traced = layout.broadcast_shapes([spec.shape for spec in specs]), recipe.on_scalars
    if traced is None:
        return None
    for used in traced.partial_inputs:
        if layout.broadcast_shapes([specs[i].shape for i in used if i < len(specs)]) != shape:
            return None
    if callable(kernel.layout):
        strides = layout.strides_in_order(shape, kernel.layout(shape, specs, **recipe.options) or range(len(shape)))
    else:
        strides = _elementwise_strides(shape, specs)
    results = [strided_spec(shape, strides, each, device) for each in traced.dtypes]
    own, cost = results if traced.several else results[0], traced.cost.scaled(math.prod(shape))
    return BoundKernel(
        recipe.function, inputs, recipe.scalar_types, own, device, traced.host, cost, _grad_name(kernel), family
    )
