"""Defining operators in Python, which are then called through `ops`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn, overload

from jtensor._core.api import pytree
from jtensor._core.dispatch.autocast import autocast
from jtensor._library import checks, operators
from jtensor._library.operators import (
    EXPLICIT,
    IMPLICIT,
    Function,
    OpOverload,
    OpOverloadPacket,
    dispatch_key,
    split_name,
)
from jtensor._library.schema import Schema, infer_schema
from jtensor._tensor import Tensor
from jtensor._types import dtypes

__all__ = [
    "CustomOpDef", "Library", "custom_op", "define", "fallthrough_kernel", "get_ctx", "impl", "impl_abstract",
    "infer_schema", "opcheck", "register_autocast", "register_autograd", "register_fake", "register_kernel",
    "register_vmap",
]  # fmt: skip

DeviceTypes = str | Sequence[str] | None

_DEVICE_TYPES = ("cpu", "cuda", "mps", "meta", "xpu", "xla", "hpu", "mtia")


def fallthrough_kernel() -> NoReturn:
    """Register this under a dispatch key to have calls go on to the next kernel."""
    raise NotImplementedError("fallthrough_kernel() should never be called.")


def get_ctx() -> NoReturn:
    """Raise: a fake kernel runs only on meta tensors, whose sizes cannot be symbolic."""
    raise RuntimeError("get_ctx(): the shape of this operator's result depends on values, which meta tensors lack")


def _keys(device_types: DeviceTypes) -> list[str]:
    names = ["default"] if device_types is None else [device_types] if isinstance(device_types, str) else device_types
    return [EXPLICIT if each == "default" else dispatch_key(each) if each in _DEVICE_TYPES else each for each in names]


def _now_or_as_decorator(register: Callable[[Function], Any], function: Function | None) -> Function:
    def decorate(function: Function) -> Function:
        register(function)
        return function

    return decorate if function is None else decorate(function)


class Library:
    """A handle that defines operators in a namespace ("DEF", "FRAGMENT"), or only gives them kernels ("IMPL")."""

    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        if kind not in ("IMPL", "DEF", "FRAGMENT"):
            raise ValueError(f"Unsupported kind: {kind}")
        self.ns, self.kind, self.dispatch_key = ns, kind, dispatch_key
        self._undo: list[Callable[[], Any]] = []

    def __repr__(self) -> str:
        return f"Library(kind={self.kind}, ns={self.ns}, dispatch_key={self.dispatch_key})>"

    def define(self, schema: str, alias_analysis: str = "", *, tags: Any = ()) -> str:
        """Define an operator by a schema such as "scale(Tensor x, float by) -> Tensor", and return its name."""
        if self.kind == "IMPL":
            raise RuntimeError("Cannot define an operator inside of an IMPL library; use DEF or FRAGMENT")
        operator = operators.define_operator(Schema(schema, self.ns), _as_tags(tags))
        self._undo.append(functools.partial(operators.remove_operator, operator))
        return operator.overloadpacket.__name__

    def impl(
        self,
        op_name: str | OpOverload,
        fn: Function,
        dispatch_key: str = "",
        *,
        with_keyset: bool = False,
        allow_override: bool = True,
    ) -> None:
        """Give an operator its kernel for a dispatch key, such as "CPU", "Meta" or "Autograd"."""
        if not callable(fn):
            raise TypeError(f"Input function is required to be a callable but found type {type(fn)}")
        if with_keyset:
            raise NotImplementedError("Library.impl(): with_keyset is not supported")
        operator = _operator(f"{self.ns}::{op_name}" if isinstance(op_name, str) and "::" not in op_name else op_name)
        key = dispatch_key or self.dispatch_key or IMPLICIT
        if key in operator.kernels and not allow_override:
            raise RuntimeError(f"{operator.name()} already has a kernel for {key}")
        if fn is not fallthrough_kernel:
            operator.kernels[key] = fn
            self._undo.append(lambda: operator.kernels.pop(key, None))

    def _register_fake(self, op_name: str, fn: Function, _stacklevel: int = 1, *, allow_override: bool = True) -> None:
        self.impl(op_name, fn, "Meta", allow_override=allow_override)

    def _destroy(self) -> None:
        while self._undo:
            self._undo.pop()()


@contextlib.contextmanager
def _scoped_library(ns: str, kind: str, dispatch_key: str = "") -> Iterator[Library]:
    library = Library(ns, kind, dispatch_key)
    try:
        yield library
    finally:
        library._destroy()


class CustomOpDef:
    """What `custom_op` returns. Call it, or register more of the operator's behaviour on it."""

    def __init__(self, namespace: str, name: str, schema: str, fn: Function, tags: Any = None) -> None:
        self._qualname, self._schema, self._init_fn = f"{namespace}::{name}", schema, fn
        self._opoverload = operators.define_operator(Schema(name + schema, namespace), _as_tags(tags), replace=True)
        self._opoverload.is_opaque = True

    def __repr__(self) -> str:
        return f"<CustomOpDef({self._qualname})>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._opoverload(*args, **kwargs)

    def register_kernel(self, device_types: DeviceTypes, fn: Function | None = None, /) -> Function:
        """Use `fn` on these types of device."""
        return register_kernel(self, device_types, fn)

    @contextlib.contextmanager
    def set_kernel_enabled(self, device_type: str, enabled: bool = True) -> Iterator[None]:
        """Within a block, use or pass over the kernel for one type of device."""
        kernels, key = self._opoverload.kernels, dispatch_key(device_type)
        source, target = (f"disabled {key}", key) if enabled else (key, f"disabled {key}")
        moves = source in kernels
        if moves:
            kernels[target] = kernels.pop(source)
        try:
            yield
        finally:
            if moves:
                kernels[source] = kernels.pop(target)

    def register_fake(self, fn: Function, /) -> Function:
        """Use `fn` on meta tensors."""
        return register_fake(self, fn)

    def register_autograd(self, backward: Function, /, *, setup_context: Function | None = None) -> None:
        """Give the operator a backward, as that of an `autograd.Function`."""
        register_autograd(self, backward, setup_context=setup_context)

    def register_vmap(self, func: Function | None = None) -> Function:
        """Give the operator a rule for `vmap`, as that of an `autograd.Function`."""
        return register_vmap(self, func)

    def register_autocast(self, device_type: str, cast_inputs: dtypes.dtype) -> None:
        """Under autocast, cast the floating inputs and run the operator without it."""
        register_autocast(self, device_type, cast_inputs)


Operator = str | OpOverload | CustomOpDef


def _as_tags(tags: Any) -> Sequence[Any]:
    return () if tags is None else tags if isinstance(tags, (tuple, list)) else (tags,)


def _operator(op: Operator) -> OpOverload:
    found = operators.find_operator(op) if isinstance(op, str) else getattr(op, "_opoverload", op)
    if not isinstance(found, OpOverload):
        raise ValueError(f"expected an operator's name, overload or CustomOpDef, but got {type(op).__name__}")
    if found.namespace == "aten":
        raise NotImplementedError(f"the built-in operator {found.name()} cannot be given other kernels")
    return found


@overload
def custom_op(
    name: str,
    fn: None = None,
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: DeviceTypes = None,
    schema: str | None = None,
    tags: Any = None,
) -> Callable[[Function], CustomOpDef]: ...
@overload
def custom_op(
    name: str,
    fn: Function,
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: DeviceTypes = None,
    schema: str | None = None,
    tags: Any = None,
) -> CustomOpDef: ...
def custom_op(
    name: str,
    fn: Function | None = None,
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: DeviceTypes = None,
    schema: str | None = None,
    tags: Any = None,
) -> Any:
    """Make a function the operator "namespace::name". The tape does not look inside it."""

    def decorate(function: Function) -> CustomOpDef:
        text = schema or infer_schema(function, mutates_args=mutates_args)
        definition = CustomOpDef(*split_name(name), text, function, tags)
        definition.register_kernel(device_types, function)
        return definition

    return decorate if fn is None else decorate(fn)


def define(qualname: str | Library, schema: str, *, lib: Library | None = None, tags: Any = ()) -> Any:
    """Define the operator "namespace::name" by a schema without a name, such as "(Tensor x) -> Tensor"."""
    if isinstance(qualname, Library):  # the older form, which decorates the kernel
        return _now_or_as_decorator(lambda function: qualname.impl(qualname.define(schema), function), None)
    space, name = split_name(qualname)
    if not schema.lstrip().startswith("("):
        raise ValueError(f'define(qualname, schema, ...): expected a schema like "(Tensor x) -> Tensor", got {schema}')
    (lib or Library(space, "FRAGMENT")).define(name + schema, tags=tags)


def impl(qualname: str | Library, types: DeviceTypes, func: Any = None, *, lib: Library | None = None) -> Function:
    """Give an operator its kernel for types of device, or with "default" for all."""
    if isinstance(qualname, Library):  # the older form: a library, the operator's name and a dispatch key
        return _now_or_as_decorator(lambda function: qualname.impl(str(types), function, func or ""), None)
    return register_kernel(qualname, types, func, lib=lib)


def register_kernel(
    op: Operator, device_types: DeviceTypes, func: Function | None = None, /, *, lib: Library | None = None
) -> Function:
    """Give an operator its kernel for types of device, or with None for all."""

    def register(function: Function) -> None:
        operator = _operator(op)
        for key in _keys(device_types):
            (lib or Library(operator.namespace, "FRAGMENT")).impl(operator, function, key)

    return _now_or_as_decorator(register, func)


def register_fake(
    op: Operator,
    func: Function | None = None,
    /,
    *,
    lib: Library | None = None,
    _stacklevel: int = 1,
    allow_override: bool = True,
) -> Function:
    """Give an operator the kernel that makes its results from meta tensors."""

    def register(function: Function) -> None:
        operator = _operator(op)
        (lib or Library(operator.namespace, "FRAGMENT")).impl(operator, function, "Meta", allow_override=allow_override)

    return _now_or_as_decorator(register, func)


def impl_abstract(qualname: str, func: Function | None = None, *, lib: Library | None = None) -> Function:
    """The older name of `register_fake`."""
    return register_fake(qualname, func, lib=lib)


def register_autograd(
    op: Operator, backward: Function, /, *, setup_context: Function | None = None, lib: Library | None = None
) -> None:
    """Give an operator `backward(ctx, *grads)`, for which `setup_context(ctx, inputs, output)` saves what it needs."""
    operator = _operator(op)
    assert operator._schema is not None
    if operator._schema.is_mutable:
        raise RuntimeError(f"Cannot register autograd formula for non-functional operator {operator._schema}")
    if any(each.kwarg_only and each.type.startswith("Tensor") for each in operator._schema.arguments):
        raise NotImplementedError(f"register_autograd with kwarg-only Tensor args, as in {operator._schema}")
    operator.backward, operator.setup_context = backward, setup_context


def register_vmap(op: Operator, func: Function | None = None, /, *, lib: Library | None = None) -> Function:
    """Give an operator `func(info, in_dims, *args)`, which returns a batch's results and their mapped dimensions."""
    return _now_or_as_decorator(lambda function: setattr(_operator(op), "vmap", function), func)


def register_autocast(
    op: Operator, device_type: str, cast_inputs: dtypes.dtype, /, *, lib: Library | None = None
) -> None:
    """Under autocast for a type of device, cast an operator's floating inputs and run it without autocast."""
    operator = _operator(op)

    def cast(value: Any) -> Any:
        is_eligible = isinstance(value, Tensor) and value.device.type == device_type and value.is_floating_point()
        return value.to(cast_inputs) if is_eligible and value.dtype is not dtypes.float64 else value

    def kernel(*args: Any, **kwargs: Any) -> Any:
        with autocast(device_type, enabled=False):
            return operator(*pytree.map_leaves(cast, args), **pytree.map_leaves(cast, kwargs))

    register_kernel(operator, f"Autocast{dispatch_key(device_type)}", kernel, lib=lib)


def opcheck(
    op: Operator | OpOverloadPacket,
    args: tuple[Any, ...],
    kwargs: dict[str, Any] | None = None,
    *,
    test_utils: str | Sequence[str] = (
        "test_schema", "test_autograd_registration", "test_faketensor", "test_aot_dispatch_dynamic",
    ),
    raise_exception: bool = True,
    atol: float | None = None,
    rtol: float | None = None,
) -> dict[str, Any]:  # fmt: skip
    """Check an operator's schema, fake and backward on these arguments. Return "SUCCESS" or the error, by test."""
    operator = _operator(op.default if isinstance(op, OpOverloadPacket) else op)
    names = [test_utils] if isinstance(test_utils, str) else test_utils
    if unknown := set(names) - checks.TESTS.keys():
        raise ValueError(f"opcheck(op, ...): test_utils must be among {list(checks.TESTS)}, but got {unknown}")
    outcomes: dict[str, Any] = dict.fromkeys(names, "SUCCESS")
    for name in names:
        try:
            checks.TESTS[name](operator, (tuple(args), kwargs or {}), {"atol": atol, "rtol": rtol})
        except Exception as error:
            if raise_exception:
                raise checks.OpCheckError(f"opcheck({operator}, ...): {name} failed: {error}") from error
            outcomes[name] = error
    return outcomes
