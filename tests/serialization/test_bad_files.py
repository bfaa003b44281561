"""`load` names what is wrong with a file, and a failed `save` harms nothing."""

import gzip
import io
import os
import pickle
import random
import tracemalloc

import numpy as np
import pytest
import torch
from checkpoints import loaded, rezipped, saved, training_state

import jtensor
from jtensor.serialization import CheckpointError


@pytest.fixture(scope="module")
def weights():
    state = training_state(jtensor)
    return state | {"model": state["model"].state_dict()}


def written_by(write, *arrays):
    stream = io.BytesIO()
    write(stream, *arrays)
    return stream.getvalue()


FOREIGN = {
    "empty": b"",
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
    "safetensors": b'\x40\0\0\0\0\0\0\0{"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}',
    "HTML": b"\n<!DOCTYPE html><title>404</title>",
    "gzip": gzip.compress(b"anything"),
    "npz": written_by(np.savez, np.ones(2)),
    "npy": written_by(np.save, np.ones(2)),
    "plain pickle": pickle.dumps({"a": 1}),
    "text": b"Entry not found",
}


@pytest.mark.parametrize("weights_only", [True, False])
@pytest.mark.parametrize("cause", FOREIGN)
def test_foreign_files_are_named(cause, weights_only, tmp_path):
    (tmp_path / "model.pt").write_bytes(FOREIGN[cause])
    with pytest.raises(CheckpointError, match=f"model.pt: not a checkpoint.*{cause}"):
        jtensor.load(tmp_path / "model.pt", weights_only=weights_only)


def test_a_buffer_that_was_not_rewound():
    stream = io.BytesIO()
    jtensor.save(1, stream)
    with pytest.raises(EOFError, match=r"seek\(0\)"):
        jtensor.load(stream)


@pytest.mark.parametrize("weights_only", [True, False])
@pytest.mark.parametrize("zipped", [True, False])
def test_truncated_files(weights, zipped, weights_only):
    data = saved(jtensor, weights, _use_new_zipfile_serialization=zipped)
    for length in (*range(5, len(data), 97), len(data) - 1):
        with pytest.raises(CheckpointError, match="truncated"):
            loaded(jtensor, data[:length], weights_only=weights_only)


def test_changed_data_fails_its_checksum():
    data = saved(jtensor, jtensor.tensor(list(b"weights"), dtype=jtensor.uint8))
    with pytest.raises(CheckpointError, match="corrupt.*CRC"):
        loaded(jtensor, data.replace(b"weights", b"wrights"))


@pytest.mark.parametrize(("occurrence", "cause"), [(1, "should have 8589934588 bytes"), (2, "out of bounds")])
def test_sizes_past_the_data(occurrence, cause):
    def inflated(name, content):
        parts = content.split(b"K\x4d")  # 77: the storage's length, and then the tensor's
        return (
            b"K\x4d".join(parts[:occurrence]) + b"J\xff\xff\xff\x7f" + b"K\x4d".join(parts[occurrence:])
            if name.endswith(".pkl")
            else content
        )

    with pytest.raises(CheckpointError, match=cause):
        loaded(jtensor, rezipped(saved(jtensor, jtensor.zeros(77)), inflated))


class Calls:
    def __init__(self, *recipe):
        self.recipe = recipe

    def __reduce__(self):
        return self.recipe


def test_weights_only_runs_no_code(tmp_path):
    data = saved(torch, Calls(os.mkdir, (str(tmp_path / "made"),)))
    with pytest.raises(pickle.UnpicklingError, match="mkdir"):
        loaded(jtensor, data)
    assert not (tmp_path / "made").exists()
    loaded(jtensor, data, weights_only=False)
    assert (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "recipe",
    [
        (bytearray, (2**40,)),
        (torch.Tensor, (2**40,)),
        (set, (torch.ones(1).expand(2**40),)),
        (torch.device, ("cpu",), {"a": 1}),
    ],
)
def test_allowed_names_cannot_be_misused(recipe):
    with pytest.raises(CheckpointError, match="not allowed|not made from data"):
        loaded(jtensor, saved(torch, Calls(*recipe)))


def mutated(data, draw):
    data = bytearray(data)
    for _ in range(draw.choice((1, 1, 2, 6))):
        at = draw.randrange(len(data))
        piece = draw.choice((draw.randbytes(1), draw.randbytes(4), b"\xff\xff\xff\x7f", b"J\xff\xff\xff\x7f", b""))
        data[at : at + draw.choice((len(piece), len(piece), 2))] = piece
    return bytes(data)


@pytest.mark.parametrize("target", ["zip", "pickle", "stream"])
def test_fuzzed_files_load_or_give_a_clear_error(weights, target):
    draw, refused = random.Random(0), 0
    data = saved(jtensor, weights, _use_new_zipfile_serialization=target != "stream")
    tracemalloc.start()
    try:
        for _ in range(150):
            if target == "pickle":  # with its checksum put right, so that the damage reaches the unpickler
                damaged = rezipped(data, lambda name, content: mutated(content, draw) if ".pkl" in name else content)
            else:
                damaged = mutated(data, draw)
            try:
                result = loaded(jtensor, damaged, map_location="cpu")
            except CheckpointError as error:
                assert any(word in str(error) for word in ("corrupt", "not a checkpoint", "Weights only"))
                refused += 1
            else:
                assert target != "zip" or repr(result) == repr(weights)
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()
    assert refused > 50


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(storage):
        raise OSError("No space left on device")

    path = tmp_path / "model.pt"
    jtensor.save(jtensor.ones(2), path)
    with pytest.raises((pickle.PicklingError, AttributeError)):
        jtensor.save(lambda: 0, path)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(jtensor.TypedStorage, "_bytes", disk_full)
        jtensor.save(jtensor.zeros(2), path)
    assert jtensor.load(path).tolist() == [1, 1]
    assert os.listdir(tmp_path) == ["model.pt"]


def test_saving_keeps_links_and_permissions(tmp_path):
    (tmp_path / "real.pt").touch(0o600)
    (tmp_path / "latest.pt").symlink_to("real.pt")
    jtensor.save(3, tmp_path / "latest.pt")
    assert jtensor.load(tmp_path / "real.pt") == 3
    assert (tmp_path / "real.pt").stat().st_mode & 0o777 == 0o600
    with pytest.raises(RuntimeError, match="Parent directory"):
        jtensor.save(3, tmp_path / "missing" / "a.pt")


def test_gzip_file_objects(tmp_path):
    with gzip.open(tmp_path / "a.gz", "wb") as file:
        jtensor.save(jtensor.arange(3), file)
    with gzip.open(tmp_path / "a.gz") as file:
        assert jtensor.load(file).tolist() == [0, 1, 2]
