"""Answering for the names in the table, as attributes and as modules, and saying that jtensor lacks any other."""

from __future__ import annotations

import abc
import functools
import importlib
import importlib.abc
import pkgutil
import sys
import types
from importlib.machinery import ModuleSpec
from typing import Any, NoReturn

from jtensor._compat.names.table import ABSENT, SPELLINGS

LACKING = "If PyTorch has it, jtensor lacks it: see docs/coverage.md"

_TARGETS = {path: target for target, paths in SPELLINGS.items() for path in paths.split()}
_FEATURES = {path: feature for feature, paths in ABSENT.items() for path in paths.split()}


def _parents(path: str) -> list[str]:
    parts = path.split(".")
    return [".".join(parts[:count]) for count in range(1, len(parts))]


_MODULES = {parent for path in (*_TARGETS, *_FEATURES) for parent in _parents(path)}


def _is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


class Absent(abc.ABCMeta):
    """The type of a declared absence, which is a class so that it can be a base class and part of an annotation."""

    _path: str
    _feature: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"jtensor lacks {cls._feature}, so torch.{cls._path} cannot be used")

    def __getattr__(cls, name: str) -> Any:
        if _is_dunder(name) or "_path" not in vars(cls):  # a library's own subclass has only what it defines
            raise AttributeError(f"type object '{cls.__name__}' has no attribute '{name}'")
        return _absent(f"{cls._path}.{name}", cls._feature)

    def __getitem__(cls, parameters: Any) -> Absent:
        return cls

    def __iter__(cls) -> NoReturn:  # or Python would iterate through `__getitem__` for ever
        cls()

    def __instancecheck__(cls, instance: Any) -> bool:
        return False

    def __repr__(cls) -> str:
        return f"<torch.{cls._path}: jtensor lacks {cls._feature}>"


@functools.cache
def _absent(path: str, feature: str) -> Absent:
    home, _, name = f"jtensor.{path}".rpartition(".")
    return Absent(name, (), {"__module__": home, "_path": path, "_feature": feature})


@functools.cache
def _implementation(path: str) -> Any:
    target = _TARGETS[path]
    return pkgutil.resolve_name(f"{__package__}{target}" if target.startswith(".") else target)


def _absent_package(path: str) -> str | None:
    """Return what jtensor lacks, if `path` is inside a package that is absent as a whole."""
    return next((_FEATURES[f"{each}.*"] for each in _parents(path) if f"{each}.*" in _FEATURES), None)


def attribute(module: str, name: str) -> Any:
    """Return what the table has for a name that one of jtensor's modules does not define."""
    home = module.partition(".")[2]
    path = f"{home}.{name}" if home else name
    if path in _TARGETS:
        return _implementation(path)
    if path in _MODULES:
        submodule = importlib.import_module(f"jtensor.{path}")
        serve_imported_modules()
        return submodule
    if name == "__path__" and home in _MODULES:  # makes a plain module a package, for the table's modules inside it
        return []
    feature = _FEATURES.get(path) or _absent_package(path)
    if feature and not _is_dunder(name):
        return _absent(path, feature)
    raise AttributeError(f"module '{module}' has no attribute '{name}'. {LACKING}")


def serve_imported_modules() -> None:
    """Give `attribute` to the submodules that are imported so far, as their `__getattr__`."""
    for name, module in list(sys.modules.items()):
        if name.startswith("jtensor.") and ("._" not in name or name.removeprefix("jtensor.") in _MODULES):
            vars(module).setdefault("__getattr__", functools.partial(attribute, name))


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, inner = fullname.partition(".")
        if package == "jtensor" and inner not in _TARGETS and (inner in _MODULES or _absent_package(inner)):
            return ModuleSpec(fullname, self, is_package=True)
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        vars(module)["__getattr__"] = functools.partial(attribute, module.__name__)


def install() -> None:
    sys.meta_path.append(_Finder())  # last, so that a real module wins
    serve_imported_modules()
