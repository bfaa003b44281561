"""Write the modules in jtensor/_generated from the `__all__` of every module under jtensor/_ops.

PyTorch decides where each name goes: into the package if `torch` has it, onto Tensor if `torch.Tensor` has it, and
with a derived in-place form if `torch.Tensor` has that. `<name>_method` and `<name>_property` bind on Tensor only.
With --check, nothing is written, and the exit status says whether the files are up to date.
"""

import ast
import subprocess
import sys
from pathlib import Path

import torch

PACKAGE = Path(__file__).resolve().parent.parent / "jtensor"
NOTICE = "Written by tools/bind_ops.py; do not edit."


def declared_names():
    """Map each name to the dotted path of its module below jtensor._ops."""
    owners = {}
    for path in sorted((PACKAGE / "_ops").rglob("*.py")):
        module = ".".join(path.relative_to(PACKAGE / "_ops").with_suffix("").parts)
        for statement in ast.parse(path.read_text()).body:
            if isinstance(statement, ast.Assign) and getattr(statement.targets[0], "id", "") == "__all__":
                for name in ast.literal_eval(statement.value):
                    if owners.setdefault(name, module) != module:
                        sys.exit(f"{name} is declared in both {owners[name]} and {module}")
    return owners


def local_name(module):
    return "_" + module.replace(".", "_")


def methods_of(owners):
    """Map each attribute of Tensor to its module and the expression that binds it."""
    methods = {}
    for name, module in owners.items():
        attribute = name.removesuffix("_method").removesuffix("_property")
        if attribute != name or (callable(getattr(torch.Tensor, name, None)) and f"{name}_method" not in owners):
            methods[attribute] = module, f"{local_name(module)}.{name}"
    for name, (module, bound) in list(methods.items()):
        if hasattr(torch.Tensor, f"{name}_") and not name.startswith("_"):
            methods.setdefault(f"{name}_", (module, f"inplace({bound})"))
    return methods


def declaration(name):
    """Return what type checkers should see of an operator, where the function bound to it would mislead them."""
    if name in ("__eq__", "__ne__"):  # they would keep the bool that `object` declares
        return f"def {name}(self, other: Any) -> Tensor: ...  # type: ignore[override]"
    if name.startswith("__i") and hasattr(int, f"__r{name[3:]}"):  # `parameter -= step` leaves it a Parameter
        return f"def {name}(self, other: Any) -> Self: ...  # type: ignore[misc]"
    return None


def methods_source(methods):
    modules = sorted({module for module, _ in methods.values()})
    lines = [f'"""The ops as methods. {NOTICE}"""', "from typing import TYPE_CHECKING, Any, Self"]
    lines.append("from jtensor._core.tensor_impl import Tensor, TensorBase")
    lines.append("from jtensor._core.dispatch.write import inplace")
    for module in modules:
        package, _, leaf = f"jtensor._ops.{module}".rpartition(".")
        lines.append(f"from {package} import {leaf} as {local_name(module)}")
    lines += ["class Methods(TensorBase):", "    __slots__ = ()"]
    declared = sorted(filter(declaration, methods))
    plain = sorted(methods.keys() - declared)
    for module in modules:
        lines.append("")
        lines += [f"    {name} = {methods[name][1]}" for name in plain if methods[name][0] == module]
    lines += ["", "    if TYPE_CHECKING:", *(f"        {declaration(name)}" for name in declared)]
    lines += ["    else:", *(f"        {name} = {methods[name][1]}" for name in declared)]
    return "\n".join(lines)


def functions_source(owners, methods):
    functions = {name: module for name, module in owners.items() if hasattr(torch, name) and not name.endswith("__")}
    in_place = sorted(
        name for name in methods if name[-1] == "_" != name[0] and hasattr(torch, name) and name not in owners
    )
    lines = [f'"""The ops as functions. {NOTICE}"""', "from jtensor._generated.methods import Methods"]
    lines += [f"from jtensor._ops.{module} import {name}" for name, module in functions.items()]
    lines += [f"{name} = Methods.{name}" for name in in_place]
    return "\n".join([*lines, f"__all__ = {sorted([*functions, *in_place])}"])


def tidied(source, path):
    for command in (["check", "--select", "I", "--fix", "--quiet"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--stdin-filename", str(path)]
        source = subprocess.run(ruff, input=source, text=True, capture_output=True, check=True).stdout
    return source


def main():
    owners = declared_names()
    methods = methods_of(owners)
    suffixed = ("_method", "_property")
    if unknown := [n for n in owners if not (hasattr(torch, n) or hasattr(torch.Tensor, n) or n.endswith(suffixed))]:
        sys.exit(f"PyTorch has neither a function nor a method called {', '.join(unknown)}")
    sources = {"methods.py": methods_source(methods), "functions.py": functions_source(owners, methods)}
    for name, source in sources.items():
        path = PACKAGE / "_generated" / name
        if "--check" not in sys.argv:
            path.write_text(tidied(source, path))
        elif path.read_text() != tidied(source, path):
            sys.exit(f"{name} is out of date: run tools/bind_ops.py")


if __name__ == "__main__":
    main()
