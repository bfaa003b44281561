"""Saying why a file cannot be loaded."""

from __future__ import annotations

import pickle
import re


class CheckpointError(pickle.UnpicklingError, RuntimeError):
    """A file cannot be loaded. PyTorch raises one base class or the other, depending on where it stumbles."""

    __module__ = "jtensor.serialization"


class EmptyCheckpointError(CheckpointError, EOFError):
    """There is nothing left to read."""


def corrupt(cause: object) -> CheckpointError:
    return CheckpointError(f"the checkpoint is corrupt: {cause}")


def truncated(cause: str) -> CheckpointError:
    return CheckpointError(f"the checkpoint is truncated or corrupt: {cause}. Was a download or a save interrupted?")


HEAD_BYTES = 512
_FOREIGN = {
    rb"version https://git-lfs": "a Git LFS pointer, not the data; fetch that with `git lfs pull`",
    rb"(\.\./)*\.git/annex/|/annex/objects/": "a git-annex pointer, not the data; fetch that with `git annex get`",
    rb'.{4}\0{4}\{\s*["}]': "in the safetensors format; read it with the safetensors package",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml|!--)": "an HTML or XML page; the download probably failed",
    rb"\x1f\x8b": "compressed with gzip; decompress it, or pass gzip.open(path)",
    rb"BZh|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!": "compressed with bzip2, xz, zstd, 7z or rar; unpack it first",
    rb"\x93NUMPY": "a NumPy .npy array; read it with numpy.load",
    rb"\x89HDF": "in the HDF5 format; read it with h5py",
    rb"GGUF": "in the GGUF format",
    rb".{257}ustar": "a tar archive; unpack it, or if it is in PyTorch's earliest format, save it again with PyTorch",
    rb"[\t\n\r -~]*\Z": "text",
}


def foreign(head: bytes) -> CheckpointError | None:
    """Return the error for a file that starts as some other format does."""
    kind = next((kind for start, kind in _FOREIGN.items() if re.match(start, head, re.DOTALL)), None)
    return None if kind is None else CheckpointError(f"not a checkpoint: the file is {kind}. It starts {head[:32]!r}")
