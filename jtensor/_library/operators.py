"""The operators under `ops`, and which of its kernels a call runs."""

from __future__ import annotations

import contextlib
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

from jtensor._core.api import pytree
from jtensor._core.api.torch_function import dispatch, in_mode, overriders
from jtensor._core.dispatch.autocast import is_autocast_enabled
from jtensor._library.aten import aten_overloads
from jtensor._library.gradients import call_as_function
from jtensor._library.schema import Schema
from jtensor._ops.defaults import get_default_device
from jtensor._tensor import Tensor

Function = Callable[..., Any]

IMPLICIT, EXPLICIT = "CompositeImplicitAutograd", "CompositeExplicitAutograd"


def dispatch_key(device_type: str) -> str:
    return "Meta" if device_type == "meta" else device_type.upper()


def tensors_in(tree: Any) -> list[Tensor]:
    return [each for each in pytree.leaves(tree) if isinstance(each, Tensor)]


class _Running(threading.local):
    def __init__(self) -> None:
        self.wrappers: list[tuple[OpOverload, str]] = []


_running = _Running()


class OpOverload:
    """One signature of an operator, with its kernels by dispatch key."""

    def __init__(self, packet: OpOverloadPacket, name: str, schema: Schema | None, tags: Any = ()) -> None:
        self.overloadpacket, self._overloadname, self._schema, self.tags = packet, name, schema, list(tags)
        self.namespace = packet._qualified_op_name.partition("::")[0]
        self.__name__ = f"{packet.__name__}.{name}"
        self.kernels: dict[str, Function] = {}
        self.backward: Function | None = None
        self.setup_context: Function | None = None
        self.vmap: Function | None = None
        self.is_opaque = False  # whether the tape stays out of its kernels even though it has no backward

    def name(self) -> str:
        return self.overloadpacket._qualified_op_name + f".{self._overloadname}".removesuffix(".default")

    def __str__(self) -> str:
        return f"{self.namespace}.{self.__name__}"

    def __repr__(self) -> str:
        return f"<OpOverload(op='{self.overloadpacket}', overload='{self._overloadname}')>"

    def __deepcopy__(self, memo: Any) -> OpOverload:
        return self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (asked := overriders((*args, *kwargs.values()))) or in_mode():
            return dispatch(self, asked, args, kwargs)
        if self._schema is None:
            return self.kernels[IMPLICIT](*args, **kwargs)
        args, kwargs = self._schema.bind(args, kwargs)
        device_type = self._device_type(args, kwargs)
        key = dispatch_key(device_type)
        for wrapper in [f"Autocast{key}"] * is_autocast_enabled(device_type) + [f"Autograd{key}", "Autograd"]:
            if wrapper in self.kernels and (self, wrapper) not in _running.wrappers:
                with self._inside(wrapper):
                    return self.kernels[wrapper](*args, **kwargs)
        kernel = self.kernels.get(key) or self.kernels.get(EXPLICIT) or self.kernels.get(IMPLICIT)
        if kernel is None or (self.is_opaque and key == "Meta" and key not in self.kernels):
            if self.is_opaque and key == "Meta" and not self._schema.returns:
                return None
            error = RuntimeError if self.is_opaque and key == "Meta" else NotImplementedError
            raise error(
                f"Could not run '{self.name()}' with arguments from the '{key}' backend: it has kernels for "
                f"{sorted(self.kernels)}. Add one with register_kernel(), or for Meta with register_fake()"
            )
        if self.is_opaque or self.backward or self.vmap:
            return call_as_function(self, kernel, args, kwargs)
        return kernel(*args, **kwargs)

    @contextlib.contextmanager
    def _inside(self, wrapper: str) -> Iterator[None]:
        """A kernel for autocast or autograd calls its operator again, which must then go on to the next kernel."""
        _running.wrappers.append((self, wrapper))
        try:
            yield
        finally:
            _running.wrappers.pop()

    def _device_type(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        assert self._schema is not None
        kinds = [each.device.type for each in tensors_in((args, kwargs))]
        if not kinds:
            named = dict(zip((each.name for each in self._schema.arguments), args)) | kwargs
            return (named.get("device") or get_default_device()).type
        return next((each for each in kinds if each != "cpu"), "cpu")


class OpOverloadPacket:
    """The overloads of one name. A call goes to the first that takes its arguments."""

    def __init__(self, qualified_name: str) -> None:
        self._qualified_op_name, self.__name__ = qualified_name, qualified_name.partition("::")[2]
        self._overloads: dict[str, OpOverload] = {}

    def overloads(self) -> list[str]:
        return list(self._overloads)

    def __getattr__(self, name: str) -> OpOverload:
        if name.startswith("__") or name not in self._overloads:
            raise AttributeError(f"The underlying op of '{self}' has no overload name '{name}'")
        return self._overloads[name]

    def __str__(self) -> str:
        return self._qualified_op_name.replace("::", ".")

    def __repr__(self) -> str:
        return f"<OpOverloadPacket(op='{self}')>"

    def __deepcopy__(self, memo: Any) -> OpOverloadPacket:
        return self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (asked := overriders((*args, *kwargs.values()))) or in_mode():
            return dispatch(self, asked, args, kwargs)
        refusals = []
        for overload in self._overloads.values():
            try:
                if overload._schema is not None:
                    overload._schema.bind(args, kwargs)
            except RuntimeError as refusal:
                refusals.append(str(refusal))
            else:
                return overload(*args, **kwargs)
        raise RuntimeError("\n".join(refusals))


class Namespace(types.ModuleType):
    """The operators of one library, as attributes."""

    def __init__(self, name: str) -> None:
        super().__init__(f"torch.ops.{name}")
        self.name = name

    def __getattr__(self, name: str) -> OpOverloadPacket:
        functions = aten_overloads(name) if self.name == "aten" else {}
        if not functions:
            raise AttributeError(f"'_OpNamespace' '{self.name}' object has no attribute '{name}'")
        packet = vars(self)[name] = OpOverloadPacket(f"aten::{name}")
        for overload, function in functions.items():
            packet._overloads[overload] = OpOverload(packet, overload, None)
            packet._overloads[overload].kernels[IMPLICIT] = function
        return packet


_namespaces: dict[str, Namespace] = {}


def namespace(name: str) -> Namespace:
    return _namespaces.get(name) or _namespaces.setdefault(name, Namespace(name))


def define_operator(schema: Schema, tags: Any = (), replace: bool = False) -> OpOverload:
    space, _, name = schema.name.partition("::")
    packet = vars(namespace(space)).setdefault(name, OpOverloadPacket(schema.name))
    overload = schema.overload_name or "default"
    if overload in packet._overloads and not replace:
        raise RuntimeError(f"Tried to register an operator ({schema}) with the same name and overload name twice")
    packet._overloads[overload] = OpOverload(packet, overload, schema, tags)
    return packet._overloads[overload]


def remove_operator(operator: OpOverload) -> None:
    packet = operator.overloadpacket
    if packet._overloads.get(operator._overloadname) is operator:
        del packet._overloads[operator._overloadname]
        if not packet._overloads:
            delattr(namespace(operator.namespace), packet.__name__)


def split_name(qualname: str) -> tuple[str, str]:
    parts = qualname.split("::")
    if len(parts) != 2:
        raise ValueError(f"Expected `qualname` to be of the form 'namespace::name', but got {qualname}")
    return parts[0], parts[1]


def find_operator(qualname: str) -> OpOverload:
    space, name = split_name(qualname)
    name, _, overload = name.partition(".")
    try:
        return getattr(getattr(namespace(space), name), overload or "default")
    except AttributeError:
        raise RuntimeError(f"operator {qualname} does not exist") from None
