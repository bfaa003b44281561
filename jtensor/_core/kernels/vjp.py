"""The gradient of a bound kernel: its vector-Jacobian product, as one more bound kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jtensor._core.kernels.bound_kernel import BoundKernel, Mask, array_type, bind_trace, contiguous_specs
from jtensor._core.kernels.kernel import Function
from jtensor._engine.node import ArrayType
from jtensor._engine.tracing import Trace, trace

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
    """The vector-Jacobian product of a bound kernel, for the inputs that want one.

    Its steps take cotangents, then what the product `needs`: those inputs, or for a kernel with a `jvp` its result.
    """

    def __init__(self, bound: BoundKernel, wanted: Mask) -> None:
        # Only what the product uses is copied: the kernel holds this object, and a cycle would outlive the caches.
        self._forward, self._inputs, self._jvp = bound.function, bound.inputs, bound.jvp
        self._scalar_types, self._cpu_inputs = bound.scalar_types, bound.cpu_inputs
        self._specs, self._name, self._saves_leaf = bound.specs, bound.name, bound.saves_leaf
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
        step.saves_leaf = self._saves_leaf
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
