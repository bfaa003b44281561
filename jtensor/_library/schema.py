"""An operator's schema, such as `(Tensor(a!) x, float scale=1.0) -> ()`: reading one, and writing one from types."""

from __future__ import annotations

import ast
import collections.abc
import inspect
import numbers
import re
import types
import typing
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from jtensor._tensor import Tensor
from jtensor._types import dtypes, formats
from jtensor._types.device import device

_REQUIRED = inspect.Parameter.empty
_SCHEMA = re.compile(r"\s*(?:(\w+)::)?(\w*)(?:\.(\w+))?\s*\((.*?)\)\s*->\s*(.+?)\s*", re.DOTALL)
_ARGUMENT = re.compile(r"(\w+)(\([^)]*\))?((?:\?|\[\d*\])*)(\([^)]*\))?\s*(\w*)\s*(?:=\s*(.+))?", re.DOTALL)
_ITEM = re.compile(r"""(?:"[^"]*"|'[^']*'|\([^)]*\)|\[[^\]]*\]|[^,])+""")  # up to a comma that nothing encloses
_CONSTANTS = {each._name: each for each in dtypes.ALL} | vars(formats) | {"long": dtypes.int64, "float": dtypes.float32}
_CLASSES: dict[str, Any] = {
    "Tensor": Tensor, "int": numbers.Integral, "SymInt": numbers.Integral, "float": numbers.Real, "str": str,
    "Scalar": numbers.Number, "ScalarType": dtypes.dtype, "Device": (device, str),
}  # fmt: skip
_TYPE_NAMES = {
    Tensor: "Tensor", int: "SymInt", float: "float", bool: "bool", str: "str", dtypes.dtype: "ScalarType",
    device: "Device",
}  # fmt: skip


class Argument(NamedTuple):
    name: str
    type: str
    default_value: Any
    kwarg_only: bool
    is_write: bool


class Schema:
    def __init__(self, text: str, namespace: str) -> None:
        match = _SCHEMA.fullmatch(text)
        if match is None or not match[2]:
            raise RuntimeError(f"expected a schema such as 'name(Tensor x) -> Tensor', but got {text!r}")
        if match[1] not in (None, namespace):
            raise RuntimeError(f"the schema {text!r} names another namespace than its library's, {namespace!r}")
        self.name, self.overload_name = f"{namespace}::{match[2]}", match[3] or ""
        self.arguments = _arguments(match[4])
        self.returns = _arguments(match[5][1:-1] if match[5].startswith("(") else match[5])
        self.is_mutable = any(each.is_write for each in self.arguments)
        self._text = f"{self.name}{'.' * bool(self.overload_name)}{self.overload_name}({match[4]}) -> {match[5]}"

    def __repr__(self) -> str:
        return self._text

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Return a call's positional and keyword-only arguments, checked and with the defaults filled in."""
        positional = [each.name for each in self.arguments if not each.kwarg_only]
        given = dict(zip(positional, args))
        if len(args) > len(positional):
            raise self._refusal(f"takes {len(positional)} positional argument(s) but {len(args)} was/were given")
        if extra := kwargs.keys() - ({each.name for each in self.arguments} - given.keys()):
            raise self._refusal(f"got the unknown or repeated keyword argument '{min(extra)}'")
        given |= kwargs
        for name, kind, default, _, _ in self.arguments:
            value = given.get(name, default)
            if value is _REQUIRED:
                raise self._refusal(f"is missing value for argument '{name}'")
            try:
                given[name] = _converted(value, kind)
            except TypeError:
                raise self._refusal(
                    f"Expected a value of type '{kind}' for argument '{name}' but found type '{type(value).__name__}'"
                ) from None
        return tuple(map(given.pop, positional)), given

    def _refusal(self, reason: str) -> RuntimeError:
        return RuntimeError(f"{self.name}() {reason}. Declaration: {self}")


def _arguments(text: str) -> list[Argument]:
    found, kwarg_only = [], False
    for item in filter(None, map(str.strip, _ITEM.findall(text))):
        if item == "*":
            kwarg_only = True
            continue
        match = _ARGUMENT.fullmatch(item)
        if match is None:
            raise RuntimeError(f"cannot read {item!r} as an argument of a schema")
        default = _REQUIRED if match[6] is None else _CONSTANTS.get(match[6]) or ast.literal_eval(match[6])
        found.append(Argument(match[5], match[1] + match[3], default, kwarg_only, "!" in f"{match[2]}{match[4]}"))
    return found


def _converted(value: Any, kind: str) -> Any:
    """Return an argument as a kernel gets it, or raise TypeError."""
    if kind.endswith("?"):
        return None if value is None else _converted(value, kind[:-1])
    if kind.endswith("]"):
        element, _, length = kind[:-1].rpartition("[")
        if length and isinstance(value, numbers.Number):
            value = [value] * int(length)
        if not isinstance(value, (tuple, list)):
            raise TypeError
        return [_converted(each, element) for each in value]
    if kind in ("int", "SymInt", "float", "bool", "Scalar") and isinstance(value, Tensor) and value.numel() == 1:
        value = value.item()
    if not isinstance(value, _CLASSES.get(kind, object)):
        raise TypeError
    convert = {"float": float, "int": int, "SymInt": int, "bool": bool, "Device": device}.get(kind)
    return value if convert is None else convert(value)


def _type_name(annotation: Any) -> str:
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        kinds = set(parts) - {types.NoneType}
        if len(kinds) == 1 or kinds == {int, float, bool}:
            return ("Scalar" if len(kinds) > 1 else _type_name(*kinds)) + "?" * (types.NoneType in parts)
    elif origin in (list, collections.abc.Sequence) and parts:
        return f"{_type_name(parts[0])}[]"
    elif annotation in _TYPE_NAMES:
        return _TYPE_NAMES[annotation]
    raise ValueError(f"infer_schema(func): unsupported type {annotation}")


def _default_text(value: Any) -> str:
    if isinstance(value, (str, device)):
        return f'"{value}"'
    if value is None or isinstance(value, (int, float, dtypes.dtype)):
        return str(value).removeprefix("torch.")
    raise ValueError(f"infer_schema(func): a default value cannot be of type {type(value).__name__}")


def infer_schema(
    prototype_function: Callable[..., Any], /, *, mutates_args: str | Iterable[str], op_name: str | None = None
) -> str:
    """Return the schema of a function whose arguments and result have type annotations."""
    signature = inspect.signature(prototype_function)
    hints = typing.get_type_hints(prototype_function)
    if isinstance(mutates_args, str) and mutates_args != "unknown":
        raise ValueError("infer_schema(func): mutates_args must be a sequence of names, or 'unknown'")
    written = set() if isinstance(mutates_args, str) else set(mutates_args)
    if missing := written - signature.parameters.keys():
        raise ValueError(f"infer_schema(func): {missing} in mutates_args were not found in the signature")
    items: list[str] = []
    for index, (name, parameter) in enumerate(signature.parameters.items()):
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise ValueError("infer_schema(func): positional-only arguments, *args and **kwargs are not supported")
        if name not in hints:
            raise ValueError(f"infer_schema(func): Parameter {name} must have a type annotation")
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in items:
            items.append("*")
        kind = _type_name(hints[name])
        if name in written and not kind.startswith("Tensor"):
            raise ValueError(f"infer_schema(func): Parameter {name} is in mutates_args, but is not a Tensor")
        if name in written or mutates_args == "unknown":
            kind = kind.replace("Tensor", f"Tensor(a{index}!)")
        default = "" if parameter.default is _REQUIRED else f"={_default_text(parameter.default)}"
        items.append(f"{kind} {name}{default}")
    if "return" not in hints:
        raise ValueError("infer_schema(func): No return type annotation was provided")
    result = hints["return"]
    if result is types.NoneType or typing.get_origin(result) is tuple:
        returns = f"({', '.join(map(_type_name, typing.get_args(result)))})"
    else:
        returns = _type_name(result)
    return f"{op_name or ''}({', '.join(items)}) -> {returns}"
