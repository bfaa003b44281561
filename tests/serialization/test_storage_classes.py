"""The typed storage classes, and listing what a checkpoint needs allowed."""

import argparse
import fractions
import io

import pytest
import torch
from oracle import error_of, matches_pytorch

import jtensor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@matches_pytorch
def test_storage_classes(lib):
    storage, tensor = lib.FloatStorage([1, 2]), lib.arange(3)
    shared = lib.FloatTensor(storage).add_(1)
    return (
        [
            storage.tolist(),
            shared,
            str(storage.dtype),
            storage.type(),
            len(lib.HalfStorage(3)),
            str(lib.IntStorage.dtype),
        ],
        [isinstance(tensor.storage(), kind) for kind in (lib.LongStorage, lib.FloatStorage, lib.TypedStorage)],
        [tensor.storage_type() is lib.LongStorage, storage.long().tolist()],
        [lib.ShortStorage.from_buffer(b"\1\2\3\4", order).tolist() for order in ("little", "big")],
        [
            lib.ByteTensor(lib.ByteStorage.from_buffer(b"abc")),
            error_of(lambda: lib.IntStorage.from_buffer(b"abc", "big")),
        ],
        lib.TypedStorage(wrap_storage=storage.untyped(), dtype=lib.int32, _internal=True).tolist(),
    )


@pytest.mark.parametrize("protocol", [2, 4])
def test_unsafe_globals(protocol):
    def checkpoint(protocol):
        file = io.BytesIO()
        model = torch.nn.Linear(1, 1)
        content = [
            argparse.Namespace(a=range(2)),
            argparse.Action,
            fractions.Fraction(1),
            {1},
            model,
            torch.eye(2).to_sparse(),
        ]
        torch.save(content, file, pickle_protocol=protocol)
        return io.BytesIO(file.getvalue())

    expected = sorted(torch.serialization.get_unsafe_globals_in_checkpoint(checkpoint(2)))
    assert jtensor.serialization.get_unsafe_globals_in_checkpoint(checkpoint(protocol)) == expected
    with jtensor.serialization.safe_globals([argparse.Namespace]):
        found = jtensor.serialization.get_unsafe_globals_in_checkpoint(checkpoint(protocol))
    assert found == [name for name in expected if name != "argparse.Namespace"]
