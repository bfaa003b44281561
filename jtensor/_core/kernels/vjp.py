"""The gradient of a bound kernel: its vector-Jacobian product, as one more bound kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jtensor._core.kernels.bound_kernel import BoundKernel, Mask, array_type, contiguous_specs, from_binding
from jtensor._core.kernels.kernel import Function
from jtensor._engine.family import Binding, Family, with_shapes
from jtensor._engine.node import ArrayType

Positions = tuple[int, ...]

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
    """JAX's cotangent of a complex number is the conjugate of PyTorch's gradient."""
    return jnp.conj(x) if jnp.iscomplexobj(x) else x


class Vjp:
    """The vector-Jacobian product of a bound kernel, for the inputs that want one.

    Its steps take cotangents, then what the product `needs`: those inputs, or for a kernel with a `jvp` its result.
    """

    def __init__(self, bound: BoundKernel, wanted: Mask) -> None:
        # Only what the product uses is copied: the kernel holds this object, and a cycle would outlive the caches.
        self._family, self._sizes, self._inputs, self._jvp = bound.family, bound.sizes, bound.inputs, bound.jvp
        self._cpu_inputs, self._specs, self._name = bound.cpu_inputs, bound.specs, bound.name
        self._saves_leaf = bound.saves_leaf
        self._steps: dict[Positions, BoundKernel] = {}
        self._first: tuple[Positions, Binding] | None = None
        self.wanted = tuple([position for position, wants in enumerate(wanted) if wants])
        self.needs: Positions = ()
        self.needs_scalars = False
        if not bound.linear and bound.jvp is None:
            self._find_needs(bound.differentiable)

    def _find_needs(self, given: Positions) -> None:
        """Offer the product every input, and see which it uses. That trace also serves its step."""
        count = len(given)
        everything = tuple(range(len(self._inputs)))
        family = self._derived(given, everything, optional=range(count, count + len(everything)))
        binding = family.bind(self._sizes, self._types(given, everything))
        self.needs = tuple([position for position in everything if count + position in binding.used])
        self.needs_scalars = max(binding.used, default=0) >= count + len(everything)
        self._first = given, binding

    def step(self, given: Positions) -> BoundKernel:
        """Return the product for cotangents of these outputs. The others get none, as a zero can turn into NaN."""
        step = self._steps.get(given)
        if step is None:
            step = self._steps[given] = self._bound(given)
        return step

    def _bound(self, given: Positions) -> BoundKernel:
        family, inputs, needs = self._derived(given, self.needs), self._types(given, self.needs), self.needs
        absent = [] if self._jvp else [each.shape for i, each in enumerate(self._inputs) if i not in needs]
        sizes = sum(absent, () if self._jvp else self._sizes)
        binding = self._first[1] if self._first and self._first[0] == given else family.bind(sizes, inputs)
        op = self._name.partition("Backward")[0]
        name = _GRADIENT_NAMES.get(op) or f"{op}BackwardBackward0"
        step = from_binding(
            family, sizes, inputs, binding, contiguous_specs(binding.outputs, self._specs[0].device), name
        )
        step.saves_leaf = self._saves_leaf
        step.cpu_inputs = tuple([len(given) + i for i, position in enumerate(needs) if position in self._cpu_inputs])
        return step

    def _types(self, given: Positions, needs: Positions) -> list[ArrayType]:
        cotangents = [array_type(self._specs[index]) for index in given]
        return cotangents + (cotangents if self._jvp else [self._inputs[position] for position in needs])

    def _derived(self, given: Positions, needs: Positions, optional: range = range(0)) -> Family:
        key = self.wanted, given, needs, bool(optional)
        family = self._family.derived.get(key)
        if family is None:
            if self._jvp:
                function_for = functools.partial(_from_result, self._jvp)
            else:
                forward = _Forward(self._family.function_for, len(self._sizes), self._inputs)
                function_for = functools.partial(_from_inputs, forward, self.wanted, given, needs)
            family = self._family.derived[key] = Family(function_for, self._family.scalar_types, optional)
        return family


class _Forward(NamedTuple):
    function_for: Callable[[Sequence[Any]], Function]
    size_count: int
    inputs: Sequence[ArrayType]  # at any sizes: only their ranks and dtypes are used


def _shaped_like(cotangent: Any, output: Any) -> Any:
    """The shapes are equal, but with SymInts may be spelled otherwise, and JAX's rules subtract one from the other."""
    if repr(cotangent.shape) == repr(output.shape):
        return cotangent
    return jax.lax.slice(cotangent, (0,) * output.ndim, output.shape) if cotangent.shape == output.shape else cotangent


def _from_result(jvp: Function, sizes: Sequence[Any]) -> Function:
    def product(cotangent: Any, result: Any, *scalars: Any) -> Any:
        _, pull_back = jax.vjp(lambda tangent: jvp(tangent, result, *scalars), jnp.zeros_like(cotangent))
        return _conjugate(pull_back(_conjugate(cotangent))[0])

    return product


def _from_inputs(
    forward: _Forward, wanted: Positions, given: Positions, needs: Positions, sizes: Sequence[Any]
) -> Function:
    """`sizes` are the forward function's own, and then the shapes of the inputs that the product is not given."""

    def product(*arguments: Any) -> Any:
        function, absent = forward.function_for(sizes[: forward.size_count]), iter(sizes[forward.size_count :])
        cotangents, rest = arguments[: len(given)], arguments[len(given) :]
        known = dict(zip(needs, rest))
        inputs = [
            known[i] if i in known else jnp.zeros(*with_shapes([each], absent)[0])
            for i, each in enumerate(forward.inputs)
        ]

        def outputs_of(*varied: Any) -> list[Any]:
            replaced = dict(zip(wanted, varied))
            outputs = function(*(replaced.get(i, each) for i, each in enumerate(inputs)), *rest[len(needs) :])
            return [outputs[index] for index in given] if isinstance(outputs, tuple) else [outputs]

        outputs, pull_back = jax.vjp(outputs_of, *(inputs[position] for position in wanted))
        cotangents = tuple(map(_shaped_like, cotangents, outputs))
        gradients = tuple(map(_conjugate, pull_back(list(map(_conjugate, cotangents)))))
        return gradients if len(gradients) > 1 else gradients[0]

    return product
