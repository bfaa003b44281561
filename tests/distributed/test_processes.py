"""Jobs of two processes on 127.0.0.1."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import peer_programs
import pytest

import jtensor as torch
import jtensor.distributed as dist
import jtensor.multiprocessing as mp

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "MASTER_ADDR": "127.0.0.1"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def last_line(text):
    return json.loads(text.splitlines()[-1])


def job(library, program, **settings):
    shared = ENVIRONMENT | {"MASTER_PORT": str(free_port()), "WORLD_SIZE": "2"} | settings
    command = [sys.executable, peer_programs.__file__, library, program]
    peers = [subprocess.Popen(command, env=shared | {"RANK": rank}, stdout=subprocess.PIPE, text=True) for rank in "01"]
    try:
        outputs = [each.communicate(timeout=120)[0] for each in peers]
    finally:
        for each in peers:
            each.kill()
    assert [each.returncode for each in peers] == [0, 0]
    return list(map(last_line, outputs))


@pytest.fixture(scope="module")
def ours():
    return job("jtensor", "everything")


def test_collectives_and_ddp_agree_with_pytorch(ours):
    loopback = socket.if_nameindex()[0][1]
    for found, expected in zip(ours, job("torch", "everything", GLOO_SOCKET_IFNAME=loopback)):
        for exact in ("collectives", "names", "early"):
            assert found[exact] == expected[exact]
        for close in ("parameters", "branches"):
            assert found[close] == pytest.approx(expected[close], abs=1e-5)


def test_ddp_matches_one_device_on_the_whole_batch(ours):
    assert ours[0]["parameters"] == ours[1]["parameters"]
    assert ours[0]["parameters"] == pytest.approx(peer_programs.train(torch, lambda m: m, slice(None)), abs=1e-5)


def test_torchrun_holds_the_master_port_itself(ours):
    launcher = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {free_port()}"
    command = [sys.executable, *launcher.split(), peer_programs.__file__, "jtensor", "training"]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=120)
    assert not done.returncode, done.stderr
    assert last_line(done.stdout)["parameters"] == ours[0]["parameters"]


def test_a_mismatched_stalled_or_dead_peer_is_an_error():
    found = job("jtensor", "failures")[1]
    assert "Timed out after 5 s" in found["stalled"][0] and found["stalled"][1] < 10
    assert "a sum of 2 float32 values, but another" in found["mismatched"][0]
    assert "did not finish" in found["afterwards"][0]
    assert "Lost another process" in found["dead"][0] and found["dead"][1] < 30


def test_a_peer_that_never_joins_is_an_error():
    code = (
        "import datetime, jtensor; jtensor.distributed.init_process_group("
        f"'gloo', 'tcp://127.0.0.1:{free_port()}', datetime.timedelta(seconds=1), world_size=2, rank=0)"
    )
    done = subprocess.run([sys.executable, "-c", code], env=ENVIRONMENT, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and "Timed out after 1 s" in done.stderr


def test_spawn_raises_the_first_failure():
    with pytest.raises(mp.ProcessRaisedException, match=r"KeyError: 'the sum is \[2.0, 4.0\]'") as caught:
        mp.spawn(peer_programs.raise_in_one, (free_port(), torch.tensor([1.0, 2.0])), nprocs=2)
    assert caught.value.error_index == 1


def test_spawn_reports_an_exit_code():
    with pytest.raises(mp.ProcessExitedException, match="process 1 terminated with exit code 1"):
        mp.spawn(os._exit, nprocs=2)


def test_refusals(monkeypatch):
    monkeypatch.delenv("RANK", raising=False)
    with pytest.raises(ValueError, match="not been initialized"):
        dist.get_rank()
    with pytest.raises(ValueError, match="RANK expected"):
        dist.init_process_group("gloo")
    with pytest.raises(ValueError, match="Invalid backend"):
        dist.init_process_group("mpi")
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(dist.DistNetworkError, match="in use"):
        dist.init_process_group("gloo", f"tcp://127.0.0.1:{taken.getsockname()[1]}", rank=0, world_size=2)
    with pytest.raises(NotImplementedError, match="new_group"):
        dist.new_group([0])


def test_a_group_of_one():
    dist.init_process_group(init_method=f"tcp://127.0.0.1:{free_port()}?rank=0&world_size=1")
    try:
        gathered, mean = [torch.zeros(2)], torch.tensor(3.0)
        dist.all_gather(gathered, torch.ones(2))
        dist.all_reduce(mean, dist.ReduceOp.AVG)
        assert (gathered[0].tolist(), mean.item()) == ([1, 1], 3)
        with pytest.raises(ValueError, match="size"):
            dist.all_gather(gathered, torch.ones(3))
    finally:
        dist.destroy_process_group()
    assert not dist.is_initialized()
