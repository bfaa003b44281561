"""Files without checksums, the variables that decide `weights_only`, and generators."""

import io
import pickle
import struct
import warnings
from pathlib import Path

import pytest
import torch
from checkpoints import saved
from oracle import outcome

import jtensor

SAFE, UNSAFE = "TORCH_FORCE_WEIGHTS_ONLY_LOAD", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"


def test_checksums_are_checked_if_the_file_has_them():
    values, checked = torch.tensor([1.5, 2.5]), saved(torch, torch.tensor([1.5, 2.5]))
    torch.serialization.set_crc32_options(False)
    try:
        unchecked = saved(torch, values)
    finally:
        torch.serialization.set_crc32_options(True)
    assert jtensor.load(io.BytesIO(unchecked)).tolist() == [1.5, 2.5]
    with pytest.raises(RuntimeError, match="CRC"):
        jtensor.load(io.BytesIO(checked.replace(values.numpy().tobytes(), bytes(8))))


@pytest.mark.parametrize("options", [{}, {"weights_only": True}, {"weights_only": False}, {"pickle_module": pickle}])
@pytest.mark.parametrize(
    "variables", [{SAFE: "1"}, {SAFE: "Yes"}, {SAFE: "0"}, {UNSAFE: "y"}, {SAFE: "1", UNSAFE: "1"}]
)
def test_variables_decide_weights_only(variables, options, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    def observed(library):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            found = outcome(lambda: library.load(io.BytesIO(saved(torch, range(3))), **options))
        return isinstance(found, range), len(caught)

    assert observed(jtensor) == observed(torch)


def used_generator(library, draws=3):
    generator = library.Generator().manual_seed(3)
    library.randn(draws, generator=generator)
    return generator


def continued(library, generator):
    return generator.initial_seed(), library.randn(3, generator=generator).tolist(), generator.get_state().tolist()


@pytest.mark.parametrize("draws", [0, 3, 624, 1000])
@pytest.mark.parametrize("source, target", [(torch, jtensor), (jtensor, torch)], ids=["from", "to"])
def test_a_generator_crosses(source, target, draws):
    generator = used_generator(source, draws)
    with target.serialization.safe_globals([target.Generator]):
        loaded = target.load(io.BytesIO(saved(source, generator)))
    restored = target.Generator().set_state(target.load(io.BytesIO(saved(source, generator.get_state()))))
    assert continued(target, loaded) == continued(target, restored) == continued(target, used_generator(target, draws))


@pytest.mark.parametrize("name", ["generator-0.1.0.pt", "generator-with-seed-and-offset.pt"])
def test_saved_generators_open(name):
    """Both files hold `used_generator(jtensor)`. Never write them again."""
    generator = jtensor.load(Path(__file__).parent.parent / "fixtures" / name, weights_only=False)
    assert continued(jtensor, generator) == continued(torch, used_generator(torch))


@pytest.mark.parametrize("taken", range(6))
def test_an_accelerators_offset_is_a_multiple_of_four(taken):
    old, new = (jtensor._core.random.generator.Keys(0) for _ in range(2))
    old.from_bytes(struct.pack("<QQ", 7, taken))  # as version 0.1.0 wrote it
    new.from_bytes(old.to_bytes())
    assert struct.unpack("<Qq", old.to_bytes())[1] % 4 == 0
    assert new.take() == old.take() == (0, 7, taken + 1)
