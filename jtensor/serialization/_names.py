"""Translating between the names in a checkpoint, which are PyTorch's, and ours."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from jtensor._types import dtypes

Name = tuple[str, str]  # a module, and a qualified name in it


@dataclass(frozen=True, slots=True)
class StorageClass:
    """Stands for `torch.FloatStorage` and its kin, which tell a storage's dtype."""

    dtype: dtypes.dtype


STORAGE_CLASSES = {each: StorageClass(each) for each in dtypes.ALL}
STORAGE_CLASS_NAMES: dict[Name, Any] = {
    (module, f"{dtype._label}Storage"): each
    for dtype, each in STORAGE_CLASSES.items()
    for module in ("jtensor", "jtensor.cuda")
}

_MOVED = {
    ("torch._tensor", "_rebuild_from_type_v2"): ("jtensor._utils", "_rebuild_from_type_v2"),
    ("torch._C", "Generator"): ("jtensor", "Generator"),
}
_MOVED_BACK = {ours: theirs for theirs, ours in _MOVED.items()}
_NATIVE_MODULES = {
    "torch._C._nn": "torch.nn.functional",
    "torch._C": "torch",
    "torch.functional": "torch",
    "torch.tensor": "torch",
    "torch._tensor": "torch",
}


def _in_package(module: str, old: str, new: str) -> str:
    package, dot, rest = module.partition(".")
    return new + dot + rest if package == old else module


def ours(module: str, name: str) -> Name:
    return _MOVED.get((module, name)) or (_in_package(_NATIVE_MODULES.get(module, module), "torch", "jtensor"), name)


def theirs(module: str, name: str) -> Name:
    return _MOVED_BACK.get((module, name)) or (_in_package(module, "jtensor", "torch"), name)
