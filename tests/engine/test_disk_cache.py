import errno
import functools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest

import jtensor
from jtensor._engine.platform import cache_files, jax_compat, startup
from jtensor._engine.xla import compilation, disk_cache
from jtensor._engine.xla.lower import lower
from jtensor._types.device import CPU

SCRIPT = """
import json
import jtensor as torch

torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Conv2d(1, 4, 3), torch.nn.Flatten(), torch.nn.Linear(144, 3))
optimizer, seen = torch.optim.Adam(net.parameters()), []
for _ in range(3):
    loss = net(torch.randn(8, 1, 8, 8)).logsumexp(1).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    seen.append(loss.item())
seen.append(torch.linalg.inv(torch.randn(3, 3)).tolist())
print(json.dumps([seen, torch.runtime.stats()]))
"""
X = np.arange(3, dtype=np.float32)


def compiled(function):
    lowering = functools.partial(lower, lambda passes, x: function(x), [(X.shape, X.dtype)], CPU)
    return compilation.Compilation(lowering, CPU, "a test").result()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JTENSOR_CACHE_DIR", str(tmp_path))
    return tmp_path


def entries(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def is_loaded(factor=2.0):
    """Compile and check a product, and return whether its program came from the disk."""
    before = jtensor.runtime.stats()["programs_from_disk"]
    program = compiled(lambda x: x * factor)
    np.testing.assert_array_equal(program(X), X * factor)
    return jtensor.runtime.stats()["programs_from_disk"] > before


def start(**variables):
    environment = {name: value for name, value in os.environ.items() if name != "JTENSOR_CACHE_DIR"}
    environment |= {"PYTHONPATH": str(Path(jtensor.__file__).parents[1]), "JTENSOR_MODE": "compile", **variables}
    return subprocess.Popen([sys.executable, "-c", SCRIPT], env=environment, stdout=-1, stderr=-1, text=True)


def finish(process):
    output, errors = process.communicate()
    assert not errors
    return json.loads(output)


def test_a_script_gives_the_same_bits_with_a_cold_cache_a_warm_one_or_none(tmp_path):
    expected, _ = finish(start(XDG_CACHE_HOME=str(tmp_path), JTENSOR_CACHE_DIR=""))
    assert not entries(tmp_path)
    together = [start(XDG_CACHE_HOME=str(tmp_path)) for _ in range(2)]
    assert [finish(each)[0] for each in together] == [expected] * 2
    seen, stats = finish(start(XDG_CACHE_HOME=str(tmp_path)))
    assert seen == expected
    assert stats["programs_from_disk"] == stats["compilations"] >= len(entries(tmp_path / "jtensor/programs")) > 1
    assert stats["traces"] <= 2 and len(entries(tmp_path / "jtensor/traces")) > 9  # `inv` holds jaxprs


def test_another_constant_processor_or_option_is_another_program(cache, monkeypatch):
    assert [is_loaded(2.0), is_loaded(3.0), is_loaded(2.0), is_loaded(3.0)] == [False, False, True, True]
    monkeypatch.setattr(disk_cache, "_processor", lambda: ["another"])
    assert [is_loaded(), is_loaded()] == [False, True]
    monkeypatch.setattr(jax_compat, "cpu_options", lambda *_: {"xla_cpu_enable_fast_min_max": False})
    assert not is_loaded()


def test_another_number_of_threads_is_another_program(cache, monkeypatch):
    is_loaded()
    monkeypatch.setattr(startup.pool, "size", jtensor.get_num_threads() + 1)
    assert [is_loaded(), is_loaded()] == [False, True]


def test_programs_that_differ_deep_inside_a_large_constant_are_kept_apart(cache):
    for position in (70_000, 70_001, 70_000):
        table = np.zeros(100_000, np.float32)
        table[position] = 1
        program = compiled(lambda x, table=table: x[1] * table)
        assert np.argmax(program(X)) == position


def test_a_program_that_calls_python_is_not_kept(cache):
    for shift in (1, 2):

        def shifted(x, shift=shift):
            return jax.pure_callback(lambda values: np.asarray(values) + shift, x, x)

        np.testing.assert_array_equal(compiled(shifted)(X), X + shift)
    assert not entries(cache)


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:99] + data[100:]])
def test_a_damaged_entry_is_replaced(cache, damage):
    is_loaded()
    (entry,) = entries(cache)
    entry.write_bytes(damage(entry.read_bytes()))
    assert [is_loaded(), is_loaded()] == [False, True]


@pytest.mark.parametrize(("module", "name"), [(os, "replace"), (Path, "mkdir"), (jax_compat, "serialized")])
def test_a_failure_to_keep_a_program_leaves_nothing(cache, monkeypatch, module, name):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(module, name, fail)
    assert [is_loaded(), is_loaded()] == [False, False]
    assert not entries(cache)


def test_the_folder_is_private_and_one_that_others_can_write_to_is_not_used(cache):
    is_loaded()
    assert all(path.stat().st_mode & 0o077 == 0 for path in cache.rglob("*"))
    (cache / "programs").chmod(0o777)
    assert not is_loaded()


@pytest.mark.parametrize(("limit", "value"), [("folder_bytes", 250), ("folder_entries", 2)])
def test_the_entries_that_were_used_last_are_kept(tmp_path, limit, value):
    store = disk_cache.PROGRAMS._replace(**{limit: value})
    for age, name in enumerate("ab"):
        store.write(tmp_path / name, bytes(68))
        os.utime(tmp_path / name, (age, age))
    cache_files.read(tmp_path / "a")
    store.write(tmp_path / "c", bytes(68))
    assert [path.name for path in entries(tmp_path)] == ["a", "c"]


@pytest.mark.parametrize(("is_terminal", "quiet", "lines"), [(True, "", 1), (True, "1", 0), (False, "", 0)])
def test_a_slow_compilation_tells_a_terminal(monkeypatch, capsys, is_terminal, quiet, lines):
    def slow(x):
        time.sleep(0.3)
        return x

    monkeypatch.setattr(compilation, "SECONDS_BEFORE_NOTICE", 0.01)
    monkeypatch.setattr(os, "isatty", lambda _: is_terminal)
    monkeypatch.setenv("JTENSOR_QUIET", quiet)
    compiled(slow)
    assert capsys.readouterr().err.count("jtensor: compiling a test") == lines
