"""Nodes, which are immutable arrays, and the steps that compute them lazily."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import jax
import numpy as np

from jtensor._engine.platform import jax_compat
from jtensor._engine.policy.cost import Cost
from jtensor._engine.policy.tuning import ACCELERATOR, PROCESSOR, TINY, Machine
from jtensor._types import dtypes
from jtensor._types.device import CPU, META, device
from jtensor._types.spec import ArrayType as ArrayType

if TYPE_CHECKING:
    from jtensor._engine.family import Family
    from jtensor._engine.runtime.checks import Check

HOST_TYPES = frozenset({np.ndarray, np.longlong, np.ulonglong, *(each._numpy.type for each in dtypes.ALL)})
DEVICE_ARRAY = jax_compat.ArrayImpl

Scalar: TypeAlias = bool | int | float | complex
HostArray: TypeAlias = Any  # a NumPy array or scalar, of `HOST_TYPES`; checkers know no one type with both's methods
Buffer: TypeAlias = np.ndarray | np.generic | jax.Array  # on an accelerator, NumPy's only until it is sent


class OpenScope(Protocol):
    is_open: bool


def machine_of(device: device) -> Machine:
    return PROCESSOR if device is CPU else ACCELERATOR


class Operation(Hashable, Protocol):
    """What a graph needs of a step's `Family`: the step's function, at any sizes."""

    @property
    def scalar_types(self) -> Sequence[np.dtype[Any]]: ...

    @property
    def function_for(self) -> Callable[[Sequence[Any]], Callable[..., Any]]: ...


class Step:
    """One op, for inputs of fixed shapes and dtypes.

    `function` is pure JAX, and takes the input arrays and then the scalars as 0-d arrays. `host` does the same on
    NumPy, with the scalars as Python numbers. A step with several outputs gives a tuple for its `getters` to split.
    """

    __slots__ = (
        "__weakref__", "cost", "cpu_inputs", "device", "exact_host", "family", "function", "getters", "host",
        "host_in_place", "inputs", "load", "may_fold", "outputs", "prefers_host", "scalar_types", "sizes", "time_alone",
        "time_fused", "tiny",
    )  # fmt: skip
    is_block = False

    def __init__(
        self,
        function: Callable[..., Any],
        inputs: Sequence[ArrayType],
        scalar_types: Sequence[np.dtype[Any]],
        outputs: ArrayType | list[ArrayType],
        device: device,
        host: Callable[..., Any] | None,
        cost: Cost,
        family: Family,
        sizes: tuple[int, ...] = (),
    ) -> None:
        self.function = function
        self.family, self.sizes = family, sizes  # `function` is `family.function_for(sizes)`
        self.inputs = tuple(inputs)
        self.scalar_types = tuple(scalar_types)
        self.outputs = outputs
        self.device = device
        self.cost = cost
        self.host_in_place: Callable[..., Any] | None = None  # like `host`, but overwrites its first input
        self.cpu_inputs: tuple[int, ...] = ()  # the inputs that come from the CPU to a step on an accelerator
        is_tiny = host is not None and cost.host_time() <= TINY
        self.getters = None
        if isinstance(outputs, list):
            self.getters = tuple([GetOutput(index, output, device) for index, output in enumerate(outputs)])
        if device is CPU:
            self.host, self.exact_host, self.tiny, self.may_fold = host, None, is_tiny, False
            self.load, self.time_alone, self.time_fused = cost.on(PROCESSOR, host is not None)
            self.prefers_host = host is not None and cost.xla_delay > 0 and cost.prefers_host()
            return
        # Integer results have the same bits on every device, so NumPy may stand in for an accelerator there.
        is_exact = isinstance(outputs, ArrayType) and all(
            dtype.kind in "biu" for dtype in (outputs.dtype, *scalar_types, *(each.dtype for each in inputs))
        )
        self.host, self.exact_host, self.tiny, self.prefers_host = None, host if is_exact else None, False, False
        self.may_fold = (is_exact and is_tiny) or device is META
        self.load, self.time_alone, self.time_fused = cost.on(ACCELERATOR, False)


class GetOutput(Step):
    """Takes one output of a step that has several."""

    __slots__ = ("index",)

    def __init__(self, index: int, output: ArrayType, device: device) -> None:
        # There is one for each result at each new shape, so it does without `Step.__init__`.
        self.index, self.outputs, self.device = index, output, device
        self.family = _getter(index)  # type: ignore[assignment]
        self.inputs = self.scalar_types = self.sizes = self.cpu_inputs = ()
        self.host = self.host_in_place = self.exact_host = self.getters = None
        self.cost, self.may_fold = _FREE, device is META
        self.load = self.time_alone = self.time_fused = 0.0


class _Getter:
    scalar_types = ()

    def __init__(self, index: int) -> None:
        self.function_for = lambda sizes: operator.itemgetter(index)


_getter = functools.cache(_Getter)
_FREE = Cost()


class Transfer(Step):
    """A copy from another accelerator. Its `function` takes a buffer, and is never part of a program."""

    __slots__ = ()


def nbytes(step: Step) -> int:
    outputs = step.outputs if isinstance(step.outputs, list) else [step.outputs]
    return sum(math.prod(shape) * dtype.itemsize for shape, dtype in outputs)


class Padded:
    """A buffer that is longer than its node's `shape`, as a padded program leaves it. The true elements come first."""

    __slots__ = ("array", "shape")

    def __init__(self, array: jax.Array, shape: tuple[int, ...]) -> None:
        self.array, self.shape = array, shape

    def __array__(self, dtype: object = None, copy: bool | None = None) -> np.ndarray:
        return np.array(np.asarray(self.array)[tuple(map(slice, self.shape))], dtype, copy=copy)  # type: ignore[call-overload]


class Node:
    """An array whose elements never change. `ownership` says what may happen to the memory that holds them.

    A pending node has a step, inputs and scalars, and the `value` None. Computing it drops the inputs.
    """

    __slots__ = (
        "__weakref__",
        "checks",
        "inputs",
        "mirror",
        "outputs",
        "pinned",
        "replaces",
        "scalars",
        "step",
        "value",
    )
    value: Any  # a `Buffer`, `Padded`, or a tuple for a step with several outputs; else None, `Traced` or `META`
    step: Step
    inputs: Sequence[Node]
    scalars: Sequence[Scalar]
    checks: frozenset[Check] | None  # the checks on an accelerator that it is computed from, if they may have failed
    # The rest are unset on most nodes.
    outputs: list[Node]  # of a block
    pinned: Buffer
    mirror: HostArray  # the integers that were sent to an accelerator, which need not be read back
    replaces: int  # the `id` of the node that a write has replaced by this one


class Traced:
    """Stands for the value of a node inside code that is being staged for a JAX transformation."""

    __slots__ = ("scope", "slot")

    def __init__(self, scope: OpenScope, slot: int) -> None:
        self.scope, self.slot = scope, slot

    def unreadable(self) -> RuntimeError:
        if not self.scope.is_open:
            return RuntimeError("this tensor escaped from a traced function, and has no value; return it instead")
        return RuntimeError(
            "the value of a traced tensor was read. Inside as_jax_function and vmap, tensors that depend on the "
            "arguments have a shape but no value, so item(), `if`, and ops such as nonzero() and indexing by a mask "
            "cannot be used on them; where() and masked_fill() can"
        )

    def __array__(self, *args: object, **kwargs: object) -> np.ndarray:
        raise self.unreadable()


def constant_node(value: Buffer | Traced | device | None) -> Node:
    """Return a node that needs no computing."""
    node = Node()
    node.value, node.checks = value, None
    return node


def pending_node(step: Step, inputs: Sequence[Node], scalars: Sequence[Scalar]) -> Node:
    """Return a node that no flush computes until something reads it."""
    node = constant_node(None)
    node.step, node.inputs, node.scalars = step, inputs, scalars
    return node


def meta_node() -> Node:
    """Return the node of a tensor on the meta device."""
    return constant_node(META)


value_of = operator.attrgetter("value")
step_of = operator.attrgetter("step")
