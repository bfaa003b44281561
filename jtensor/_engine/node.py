"""The graph: immutable values, and the steps that compute them."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jtensor._engine.cost import Cost
from jtensor._types import dtypes
from jtensor._types.device import CPU, META, device

HOST_TYPES = frozenset({np.ndarray, np.longlong, np.ulonglong, *(each._numpy.type for each in dtypes.ALL)})


class ArrayType(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Step:
    """One op at one signature.

    `function` is pure JAX, and takes the input arrays and then the scalars as 0-d arrays. `host` does the same on
    NumPy, with the scalars as Python numbers. A step with several outputs gives a tuple for its `getters` to split.
    """

    __slots__ = (
        "__weakref__", "cost", "device", "cpu_inputs", "function", "host", "host_in_place", "inputs", "load", "outputs",
        "getters", "prefers_host", "programs", "scalar_types", "tiny",
    )  # fmt: skip

    def __init__(
        self,
        function: Callable[..., Any],
        inputs: Sequence[ArrayType],
        scalar_types: Sequence[np.dtype[Any]],
        outputs: ArrayType | list[ArrayType],
        device: device,
        host: Callable[..., Any] | None,
        cost: Cost,
    ) -> None:
        self.function = function
        self.inputs = tuple(inputs)
        self.scalar_types = tuple(scalar_types)
        self.outputs = outputs
        self.device = device
        self.host = host if device is CPU else None
        self.cost = cost
        self.load = cost.load()
        self.tiny = self.host is not None and cost.is_tiny()
        self.prefers_host = self.host is not None and cost.prefers_host()
        self.host_in_place: Callable[..., Any] | None = None  # like `host`, but overwrites its first input
        self.cpu_inputs: tuple[int, ...] = ()  # the inputs that come from the CPU to a step on an accelerator
        self.programs: dict[bool, Any] = {}  # this step compiled alone, without and with donation
        several = isinstance(outputs, list)
        self.getters = tuple(GetOutput(index, each, device) for index, each in enumerate(outputs)) if several else None  # type: ignore[arg-type]


class GetOutput(Step):
    """Takes one output of a step that has several."""

    __slots__ = ("index",)

    def __init__(self, index: int, output: ArrayType, device: device) -> None:
        super().__init__(operator.itemgetter(index), (), (), output, device, None, Cost())
        self.index = index
        self.load = 0.0


class Node:
    """A value that never changes. `value` is None until it is computed; then `inputs` is dropped.

    A value on the CPU is a NumPy array or scalar, or a JAX array.
    """

    __slots__ = ("inputs", "pin", "scalars", "step", "value")
    value: Any
    step: Step
    inputs: Sequence[Node]
    scalars: Sequence[Any]
    pin: Any  # a second reference to `value`, which keeps it from being donated or overwritten


class Traced:
    """Stands for the value of a node inside code that is being staged for a JAX transformation."""

    __slots__ = ("scope", "slot")

    def __init__(self, scope: Any, slot: int) -> None:
        self.scope, self.slot = scope, slot

    def unreadable(self) -> RuntimeError:
        if not self.scope.is_open:
            return RuntimeError("this tensor escaped from a traced function, and has no value; return it instead")
        return RuntimeError(
            "the value of a traced tensor was read. Inside as_jax_function, vmap and jvp, tensors that depend on the "
            "arguments have a shape but no value, so item(), `if`, and ops such as nonzero() and indexing by a mask "
            "cannot be used on them; where() and masked_fill() can"
        )

    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        raise self.unreadable()


def constant_node(value: Any) -> Node:
    node = Node()
    node.value = value
    return node


def placeholder() -> Node:
    """Return the node of a tensor on the meta device."""
    return constant_node(META)


# What `map(sys.getrefcount, a_list)` gives for an object that only the list holds.
UNREFERENCED = next(map(sys.getrefcount, [object()]))


value_of = operator.attrgetter("value")


def _count_node(holder: Any) -> int:
    return sys.getrefcount(holder.node)


def _count_value(node: Node) -> int:
    return sys.getrefcount(node.value)


def _count_owner(view: np.ndarray) -> int:
    return sys.getrefcount(view.base)


def _count_base(node: Node) -> int:
    return sys.getrefcount(node.inputs[0])


# Interpreters differ in the references that a call borrows, so the count for one owner is measured.
_ONE_OWNER = _count_value(constant_node(object()))


def own_values(nodes: Sequence[Node]) -> bool:
    """Return whether nothing but each node refers to its array."""
    return {UNREFERENCED}.issuperset(map(sys.getrefcount, map(value_of, nodes)))


def owns_host_buffer(node: Node) -> bool:
    """Return whether `node` holds NumPy memory that nothing else can see."""
    if type(node.value) is not np.ndarray or _count_value(node) != _ONE_OWNER or not node.value.flags.writeable:
        return False
    return node.value.base is None or alone_on_memory(node.value)


def alone_on_memory(view: np.ndarray) -> bool:
    """Return whether a view's memory has no other user. NumPy points every view at the array that owns the memory."""
    return type(view.base) is np.ndarray and view.base.flags.owndata and _count_owner(view) == _ONE_OWNER


def owns_node(holder: Any) -> bool:
    """Return whether nothing but `holder.node` refers to that node."""
    return _count_node(holder) == _ONE_OWNER


def owns_first_input(node: Node) -> bool:
    return _count_base(node) == _ONE_OWNER
