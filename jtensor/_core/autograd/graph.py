"""The tape: a `grad_fn` for each differentiable op, with edges to those of its inputs."""

from __future__ import annotations

import functools
import itertools
import types
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from jtensor._core.tensor_impl import Tensor
from jtensor._engine.ir.node import Node
from jtensor._types.spec import Spec

Grads = Sequence["Tensor | None"]
Hook = Callable[..., Any]
AGradFn = TypeVar("AGradFn", bound="GradFn")

_sequence = itertools.count()
next_sequence = _sequence.__next__


def reserve_sequence(count: int) -> int:
    """Take this many numbers in a row, and return the first."""
    return next(itertools.islice(_sequence, count - 1, None)) - count + 1


class Edge(NamedTuple):
    """Where a tensor's gradient goes: to the `grad_fn` of the op that made it, as that of one of the op's results."""

    grad_fn: GradFn
    output_nr: int


class RemovableHandle:
    """Removes a hook."""

    __module__ = "jtensor.utils.hooks"
    _next_id = itertools.count().__next__

    def __init__(self, hooks_dict: dict[int, Any], *, extra_dict: Any = None) -> None:
        self.id = RemovableHandle._next_id()
        self._dicts = [hooks_dict, *([extra_dict] if isinstance(extra_dict, dict) else extra_dict or ())]

    def remove(self) -> None:
        for hooks in self._dicts:
            hooks.pop(self.id, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def add_hook(
    hooks: dict[int, Hook], hook: Hook, prepend: bool = False, *flags: tuple[dict[int, Any], bool]
) -> RemovableHandle:
    """Put `hook` in `hooks`, and note its id in each table of `flags` whose option is set."""
    flagged = [table for table, is_set in flags if is_set]
    handle = RemovableHandle(hooks, extra_dict=flagged)
    while handle.id in hooks:  # an unpickled table holds ids that another process gave out
        handle = RemovableHandle(hooks, extra_dict=flagged)
    hooks[handle.id] = hook
    if prepend:
        hooks.move_to_end(handle.id, last=False)  # type: ignore[attr-defined]  # such tables are OrderedDicts
    for table in flagged:
        table[handle.id] = True
    return handle


class Hooks:
    def __init__(self) -> None:
        self.on_result: defaultdict[int, dict[int, Hook]] = defaultdict(dict)  # from `Tensor.register_hook`
        self.retained: dict[int, weakref.ref[Tensor]] = {}
        self.before: dict[int, Hook] = {}
        self.after: dict[int, Hook] = {}
        self.after_accumulating: dict[int, Hook] = {}


class GradFn:
    """One differentiable op. Later ones have higher sequence numbers, so backward can run from high to low."""

    __slots__ = ("__weakref__", "_edges", "_hooks", "_sequence", "_specs")
    _runs_without_grads = False  # a user's backward may have effects, or make a gradient out of zeros
    # Two `grad_fn`s of one kind record the same steps, from what they have saved and their scalars.
    _replay_kind: Any = None
    _saved: Any = ()
    _scalars: Sequence[Any] = ()
    _captured_frame: Node | None = None  # the block that has kept a captured call's residuals
    _is_folded = False
    _bound: Any = types.SimpleNamespace(load=0.0, adder=None)

    def __init__(self, edges: Sequence[Edge | None], specs: Sequence[Spec]) -> None:
        self._edges = edges  # one for each input; None where no gradient is wanted
        self._specs = specs  # of its results
        self._sequence = next_sequence()
        self._hooks: Hooks | None = None

    def _propagate(self, grads: Grads, create_graph: bool) -> Grads:
        """Return a gradient or None for each edge, given one for each result."""
        raise NotImplementedError

    def _release(self) -> None:
        """Free what was saved for backward."""

    def _unfold(self) -> Sequence[GradFn]:
        """If this stands for the tape of a captured call, put that tape in its place, and return it."""
        return ()

    def _unfold_sources(self) -> None:
        for edge in filter(None, self._edges):
            edge.grad_fn._unfold()

    def _read_if_constant(self, index: int) -> Node | None:
        """If a saved view gets no gradient, read it now, and save that node in its place."""
        return None

    def _hook_table(self) -> Hooks:
        if self._hooks is None:
            self._unfold_sources()  # or a pass through another result of the same call would miss this one
            self._hooks = Hooks()
        return self._hooks

    def name(self) -> str:
        return type(self).__name__

    @property
    def next_functions(self) -> tuple[tuple[GradFn | None, int], ...]:
        self._unfold_sources()
        return tuple(tuple(edge) if edge and edge is not DEAD_END else (None, 0) for edge in self._edges)  # type: ignore[misc]

    def register_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(grad_inputs, grad_outputs)` after this op's backward; it may return new `grad_inputs`."""
        return add_hook(self._hook_table().after, hook)

    def register_prehook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(grad_outputs)` before this op's backward; it may return new ones."""
        return add_hook(self._hook_table().before, hook)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} object at {id(self):#x}>"


class AccumulateGrad(GradFn):
    """Where a leaf's gradient ends up. It refers to the leaf weakly, since the leaf refers to it."""

    __slots__ = ("_leaf",)
    _replay_kind = "leaf"

    def __init__(self, leaf: Tensor | None) -> None:
        super().__init__((), [] if leaf is None else [leaf._spec])
        self._leaf: Callable[[], Tensor | None] = type(None) if leaf is None else weakref.ref(leaf)

    @property
    def variable(self) -> Tensor | None:
        return self._leaf()

    def name(self) -> str:
        return "torch::autograd::AccumulateGrad"


AccumulateGrad.__name__ = "AccumulateGrad"

# The edge of a view made under no_grad: as in PyTorch, it requires grad, and its gradient goes nowhere.
DEAD_END = Edge(AccumulateGrad(None), 0)


class RuleGradFn(GradFn):
    """A `grad_fn` whose backward is Python code on tensors, and which saves nothing."""

    __slots__ = ("_replay_kind", "_rule")

    def __init__(self, edges: Sequence[Edge | None], specs: Sequence[Spec], rule: Callable[..., Grads]) -> None:
        super().__init__(edges, specs)
        self._rule, self._replay_kind = rule, None
        if rule is passed_on or type(rule) is Joining:
            self._replay_kind = rule, *specs

    def _propagate(self, grads: Grads, create_graph: bool) -> Grads:
        return self._rule(*grads)


class Joining(NamedTuple):
    """The rule of views that together cover a tensor."""

    join: Callable[..., Tensor]
    axis: int
    specs: tuple[Spec, ...]

    def __call__(self, *grads: Tensor | None) -> list[Tensor]:
        like = next(grad for grad in grads if grad is not None)
        parts = [like.new_zeros(spec.shape) if grad is None else grad for grad, spec in zip(grads, self.specs)]
        return [self.join(parts, self.axis)]


def passed_on(grad: Tensor) -> list[Tensor]:
    return [grad]


@functools.cache
def grad_fn_class(base: type[AGradFn], name: str) -> type[AGradFn]:
    """Return `base` under PyTorch's name for an op's `grad_fn`."""
    return type(name, (base,), {"__slots__": ()})


def named(result: Tensor, name: str) -> Tensor:
    """Give the `grad_fn` of a composite op's fresh result PyTorch's name for it, such as "AddmmBackward0"."""
    if result._edge is not None and not isinstance(grad_fn := result._edge.grad_fn, AccumulateGrad):
        grad_fn.__class__ = grad_fn_class(type(grad_fn).__bases__[0], name)
    return result
