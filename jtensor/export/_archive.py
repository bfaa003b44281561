"""The file of an exported program: a ZIP archive of JSON, `jax.export`'s serialization and safetensors."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import zipfile
from collections.abc import Iterator
from typing import IO, Any

import jax
import numpy as np
from jax import export

from jtensor._core.storage.access import from_host, host_array
from jtensor._core.tensor_impl import Tensor
from jtensor._engine.platform import devices, jax_compat, memory
from jtensor._types.device import CPU
from jtensor._types.device import device as Device
from jtensor.export import _trees
from jtensor.export._program import ExportedProgram
from jtensor.export._signature import Dynamic, Operand, Range, Signature, Weight
from jtensor.nn.parameter import Parameter
from jtensor.serialization._replacing import replacing

File = str | os.PathLike[str] | IO[bytes]

VERSION = 1
MANIFEST, PROGRAM, WEIGHTS, EXTRA = "manifest.json", "program.jax", "weights.safetensors", "extra/"


def _require_packages() -> None:
    if missing := [name for name in ("flatbuffers", "safetensors") if importlib.util.find_spec(name) is None]:
        raise ImportError(f"an exported program's file needs {' and '.join(missing)}: pip install 'jtensor[export]'")


def _weight_types(exported: export.Exported) -> dict[str, Any]:
    (weights, *_), _ = jax.tree.unflatten(exported.in_tree, exported.in_avals)
    return weights


def _manifest(program: ExportedProgram) -> dict[str, Any]:
    signature = program._signature
    return {
        "version": VERSION,
        "jax": jax.__version__,
        "compiler_options": program._options,
        "arguments": {"tree": _trees.to_json(signature.argument_tree), "leaves": signature.arguments},
        "results": {"tree": _trees.to_json(signature.result_tree), "leaves": signature.results},
        "inputs": [each._asdict() for each in signature.inputs],
        "weights": [each._asdict() for each in signature.weights],
        "ranges": {name: each._asdict() for name, each in signature.ranges.items()},
        "checks": signature.checks,
    }


def _signature(manifest: dict[str, Any]) -> Signature:
    arguments, results = manifest["arguments"], manifest["results"]
    inputs = [
        Operand(each["name"], each["dtype"], [size if type(size) is int else Dynamic(*size) for size in each["shape"]])
        for each in manifest["inputs"]
    ]
    return Signature(
        _trees.from_json(arguments["tree"]),
        arguments["leaves"],
        _trees.from_json(results["tree"]),
        results["leaves"],
        inputs,
        [Weight(**each) for each in manifest["weights"]],
        {name: Range(**each) for name, each in manifest["ranges"].items()},
        [(kind, line) for kind, line in manifest["checks"]],
    )


def save(
    ep: ExportedProgram,
    f: File,
    *,
    extra_files: dict[str, str] | None = None,
    opset_version: dict[str, int] | None = None,
    pickle_protocol: int = 2,
) -> None:
    """Write a program with its weights' present values. `extra_files` are stored beside it, and nothing is pickled."""
    if not isinstance(ep, ExportedProgram):
        raise TypeError(f"The 'ep' parameter must be an instance of 'ExportedProgram', got '{type(ep).__name__}'")
    if opset_version is not None:
        raise NotImplementedError("the file holds StableHLO, and has no ATen opset")
    _require_packages()
    import safetensors.numpy

    arrays = {
        weight.names[0]: np.asarray(host_array(tensor), order="C")
        for weight, tensor in zip(ep._signature.weights, ep._tensors)
    }
    for name, wanted in _weight_types(ep._exported).items():
        if (arrays[name].shape, arrays[name].dtype) != (wanted.shape, wanted.dtype):
            raise RuntimeError(f"{name} has changed its shape or dtype since it was exported as {wanted.str_short()}")
    members: dict[str, Any] = {
        MANIFEST: json.dumps(_manifest(ep), indent=1),
        PROGRAM: ep._exported.serialize(),
        WEIGHTS: safetensors.numpy.save(arrays),
    }
    members |= {EXTRA + name: content for name, content in (extra_files or {}).items()}
    opened = replacing(f) if isinstance(f, (str, os.PathLike)) else contextlib.nullcontext(f)
    with opened as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)


@contextlib.contextmanager
def _reading(part: str) -> Iterator[None]:
    try:
        yield
    except (NotImplementedError, MemoryError):
        raise
    except Exception as error:
        raise RuntimeError(f"the exported program is damaged: {part} cannot be read ({error!r:.300})") from error


def _opened(f: File) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(f)
    except zipfile.BadZipFile as error:
        raise RuntimeError("this is no ZIP archive, so it is cut short or not from torch.export.save") from error
    names, problem = [name.rpartition("/")[2] for name in archive.namelist()], None
    if MANIFEST not in archive.namelist():
        problem = f"this archive has no {MANIFEST}, so it is not from jtensor's torch.export.save"
        if "archive_format" in names or "serialized_exported_program.json" in names:
            problem = "this is a .pt2 from PyTorch, whose ATen graph jtensor cannot run; export the module with jtensor"
        elif "data.pkl" in names:
            problem = "this file is from torch.save or TorchScript, and not from torch.export.save"
    elif (size := sum(each.file_size for each in archive.infolist())) > memory.host_memory():
        problem = f"the exported program claims to hold {size} bytes, which is more than this machine's memory"
    if problem:
        archive.close()
        raise RuntimeError(problem)
    return archive


def _placed(array: np.ndarray, weight: Weight) -> Tensor:
    named = Device(weight.device)
    is_present = named.type in devices.ACCELERATORS and (named.index or 0) < devices.count(named.type)
    tensor = from_host(array, devices.resolve(named) if is_present else CPU)
    return Parameter(tensor, weight.requires_grad) if weight.kind == "parameter" else tensor


def load(
    f: File, *, extra_files: dict[str, Any] | None = None, expected_opset_version: dict[str, int] | None = None
) -> ExportedProgram:
    """Read what `save` wrote, and fill in `extra_files`. Weights go to the CPU if their device is absent."""
    if expected_opset_version is not None:
        raise NotImplementedError("the file holds StableHLO, and has no ATen opset")
    _require_packages()
    import safetensors

    with _opened(f) as archive:
        with _reading(MANIFEST):
            manifest = json.loads(archive.read(MANIFEST))
            if manifest["version"] != VERSION:
                raise NotImplementedError(
                    f"this exported program has format {manifest['version']!r:.20}, and this jtensor reads {VERSION}"
                )
            signature, options = _signature(manifest), manifest["compiler_options"]
        with _reading(f"{PROGRAM}, from JAX {manifest.get('jax')!s:.20},"), jax_compat.enable_x64():
            exported = export.deserialize(bytearray(archive.read(PROGRAM)))
            types = _weight_types(exported)
        with _reading(WEIGHTS):
            stored, arrays = dict(safetensors.deserialize(archive.read(WEIGHTS))), []
            for weight in signature.weights:
                entry, wanted = stored[weight.names[0]], types[weight.names[0]]
                if tuple(entry["shape"]) != wanted.shape or entry["dtype"] != _safetensors_name(wanted.dtype):
                    raise ValueError(f"{weight.names[0]} is {entry['dtype']}{entry['shape']}, not {wanted.str_short()}")
                arrays.append(np.frombuffer(entry["data"], wanted.dtype).reshape(wanted.shape).copy())
        if extra_files is not None:
            for name in archive.namelist():
                if name.startswith(EXTRA):
                    with _reading(name):
                        extra_files[name.removeprefix(EXTRA)] = archive.read(name).decode()
    return ExportedProgram(exported, options, signature, list(map(_placed, arrays, signature.weights)))


def _safetensors_name(dtype: np.dtype[Any]) -> str:
    import safetensors.numpy

    return safetensors.deserialize(safetensors.numpy.save({"": np.zeros(1, dtype)}))[0][1]["dtype"]
