"""A step that gives tensors, and the step that gives its gradient."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jtensor._core.kernels.kernel import INPUTS, Function, Saves
from jtensor._engine import devices
from jtensor._engine.cost import Cost
from jtensor._engine.node import ArrayType, Step
from jtensor._engine.numpy_backend import lowering
from jtensor._engine.tracing import Trace, trace
from jtensor._types import dtypes
from jtensor._types.device import CPU
from jtensor._types.device import device as Device
from jtensor._types.spec import Spec, contiguous_spec

ScalarTypes = Sequence[np.dtype[Any]]
Mask = tuple[bool, ...]


def array_type(spec: Spec) -> ArrayType:
    return ArrayType(spec.shape, spec.dtype._numpy)


def check_allocation(spec: Spec) -> None:
    """Refuse a tensor that its device cannot hold."""
    if spec.device is CPU:
        size = spec.numel * spec.dtype.itemsize
        if size > devices.host_memory():
            raise RuntimeError(f"can't allocate memory: {spec.dtype._name}{list(spec.shape)} would take {size} bytes")
    elif spec.device.type == "mps" and spec.dtype in (dtypes.float64, dtypes.complex128):
        raise TypeError(
            f"Cannot convert a MPS Tensor to {spec.dtype._name} dtype as the MPS framework doesn't support float64. "
            "Please use float32 instead."
        )


class BoundKernel(Step):
    """A step with what tensors need besides: its results' specs, and what the tape keeps of it."""

    __slots__ = ("differentiable", "vjps", "linear", "name", "saves", "jvp", "spec", "specs")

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
    ) -> None:
        self.specs = specs if isinstance(specs, list) else [specs]
        for spec in self.specs:
            check_allocation(spec)
        outputs = list(map(array_type, specs)) if isinstance(specs, list) else array_type(specs)
        super().__init__(function, inputs, scalar_types, outputs, device, host, cost)
        self.spec = self.specs[0]
        self.name = name
        self.differentiable = tuple(index for index, spec in enumerate(self.specs) if spec.dtype in dtypes.INEXACT)
        self.saves: Saves = INPUTS
        self.jvp: Function | None = None  # takes a tangent, the result and the scalars
        self.linear = False  # known to need none of its inputs for its gradient
        self.vjps: dict[Mask, Vjp] = {}


def converters(inputs: Sequence[ArrayType], scalar_types: ScalarTypes) -> list[Function]:
    """NumPy is quickest with scalars among scalars, and with 0-d arrays among arrays."""
    if any(each.shape for each in inputs):
        return [functools.partial(np.array, dtype=each) for each in scalar_types]
    return [each.type for each in scalar_types]


def bind_trace(
    function: Function,
    traced: Trace,
    several: bool,
    inputs: Sequence[ArrayType],
    scalar_types: ScalarTypes,
    specs: list[Spec],
    name: str,
) -> BoundKernel:
    host, cost = lowering.lower(traced, several, converters(inputs, scalar_types))
    bound = BoundKernel(
        function, inputs, scalar_types, specs if several else specs[0], specs[0].device, host, cost, name
    )
    if host is not None and not several and lowering.overwrites_first_input(traced):
        bound.host_in_place = lowering.lower(traced, several, converters(inputs, scalar_types), in_place=True)[0]
        bound.tiny = bound.tiny and specs[0].numel <= 4096  # at its call it would copy all of its first input
    return bound


def contiguous_specs(traced: Trace, device: Device) -> list[Spec]:
    return [contiguous_spec(shape, dtypes.from_numpy(dtype), device) for shape, dtype in traced.output_types()]


# The `grad_fn` that PyTorch shows for an op's gradient under `create_graph`, where it has no op just for that gradient.
_GRADIENT_NAMES = {
    **dict.fromkeys(("Abs", "Cos", "Exp", "LinalgVectorNorm", "Mul", "Pow", "Prod", "Sin"), "MulBackward0"),
    **dict.fromkeys(("Div", "Log", "Sqrt"), "DivBackward0"),
    "Mean": "DivBackward1",
    "Mm": "MmBackward0",
    "Neg": "NegBackward0",
    "Relu": "ThresholdBackwardBackward0",
    "Softmax": "SoftmaxBackwardDataBackward0",
    "Sum": "ExpandBackward0",
}


def _conjugate(x: Any) -> Any:
    return jnp.conj(x) if jnp.iscomplexobj(x) else x


class Vjp:
    """The vector-Jacobian product of a call, for the inputs that want one.

    Its steps take cotangents, then what the product `needs`: those inputs, or for a call with a slope its result.
    """

    def __init__(self, bound: BoundKernel, wanted: Mask) -> None:
        # Only what the product uses is copied: the call holds this object, and a cycle would outlive the caches.
        self._forward, self._inputs, self._jvp = bound.function, bound.inputs, bound.jvp
        self._scalar_types, self._cpu_inputs, self._specs, self._name = (
            bound.scalar_types,
            bound.cpu_inputs,
            bound.specs,
            bound.name,
        )
        self._steps: dict[tuple[int, ...], BoundKernel] = {}
        self.wanted = [position for position, wants in enumerate(wanted) if wants]
        self.needs: list[int] = []
        self.needs_scalars = False
        if not bound.linear and bound.jvp is None:
            self._find_needs(bound.differentiable)

    def _find_needs(self, given: tuple[int, ...]) -> None:
        everything = range(len(self._inputs))
        traced, several = trace(self._function(given, everything), self._types(given, everything), self._scalar_types)
        self.needs = [position for position in everything if len(given) + position in traced.used]
        scalars = range(len(given) + len(everything), len(traced.inputs))
        self.needs_scalars = not traced.used.isdisjoint(scalars)
        traced.inputs = [*range(len(given)), *(len(given) + position for position in self.needs), *scalars]
        self._steps[given] = self._step(given, traced, several)

    def step(self, given: tuple[int, ...]) -> BoundKernel:
        """Return the product for cotangents of these outputs. The others get none, as a zero can turn into NaN."""
        step = self._steps.get(given)
        if step is None:
            function, inputs = self._function(given, self.needs), self._types(given, self.needs)
            step = self._steps[given] = self._step(given, *trace(function, inputs, self._scalar_types))
        return step

    def _step(self, given: tuple[int, ...], traced: Trace, several: bool) -> BoundKernel:
        function, inputs = self._function(given, self.needs), self._types(given, self.needs)
        specs = contiguous_specs(traced, self._specs[0].device)
        op = self._name.partition("Backward")[0]
        name = _GRADIENT_NAMES.get(op, f"{op}BackwardBackward0")
        step = bind_trace(function, traced, several, inputs, self._scalar_types, specs, name)
        step.cpu_inputs = tuple(len(given) + i for i, position in enumerate(self.needs) if position in self._cpu_inputs)
        return step

    def _types(self, given: Sequence[int], needs: Sequence[int]) -> list[ArrayType]:
        cotangents = [array_type(self._specs[index]) for index in given]
        return cotangents + (cotangents if self._jvp else [self._inputs[position] for position in needs])

    def _function(self, given: Sequence[int], needs: Sequence[int]) -> Function:
        forward, types, jvp, wanted = self._forward, self._inputs, self._jvp, self.wanted

        # JAX's cotangent of a complex number is the conjugate of PyTorch's gradient.
        def from_result(cotangent: Any, result: Any, *scalars: Any) -> Any:
            assert jvp is not None
            _, pull_back = jax.vjp(lambda tangent: jvp(tangent, result, *scalars), jnp.zeros_like(cotangent))
            return _conjugate(pull_back(_conjugate(cotangent))[0])

        def from_inputs(*arguments: Any) -> Any:
            cotangents, rest = arguments[: len(given)], arguments[len(given) :]
            known = dict(zip(needs, rest))
            inputs = [known[i] if i in known else jnp.zeros(*each) for i, each in enumerate(types)]

            def outputs_of(*varied: Any) -> list[Any]:
                replaced = dict(zip(wanted, varied))
                outputs = forward(*(replaced.get(i, each) for i, each in enumerate(inputs)), *rest[len(needs) :])
                return [outputs[index] for index in given] if isinstance(outputs, tuple) else [outputs]

            _, pull_back = jax.vjp(outputs_of, *(inputs[position] for position in wanted))
            gradients = tuple(map(_conjugate, pull_back(list(map(_conjugate, cotangents)))))
            return gradients if len(gradients) > 1 else gradients[0]

        return from_result if jvp else from_inputs
