"""What a step sends to an emulated GPU and reads from it, and what waits for it."""

from unittest import mock

import pytest

import jtensor as torch
from jtensor import nn
from jtensor._engine.policy import tuning
from jtensor._engine.runtime import buffers, transfers


def counted(action):
    before = torch.runtime.stats()
    action()
    return {name: count - before[name] for name, count in torch.runtime.stats().items()}


def test_scalars_of_all_types_are_one_upload_and_are_not_sent_again():
    x = torch.randn(9, device="cuda")

    def step(scale, row):
        return ((x[row] * scale).double() * scale + (x > 0).long().add(row).masked_fill(x > 9, True)[0]).item()

    values, _ = x.tolist(), step(0.5, 0)
    assert [counted(lambda: step(1.5, 3))["uploads"] for _ in range(2)] == [1, 0]
    assert step(2.0, 4) == pytest.approx(values[4] * 4 + (values[0] > 0) + 4)


def test_a_non_blocking_read_waits_only_when_it_is_used():
    x, slot = torch.randn(3, device="cuda"), torch.zeros(3)
    expected, event = (x * 2).tolist(), torch.cuda.Event()

    def start():
        slot.copy_(x.mul_(2), non_blocking=True)
        event.record()
        x.zero_()
        torch.runtime.flush()

    with mock.patch.object(transfers, "synchronize") as waiting:
        assert counted(start)["reads"] == 0
        event.synchronize()
    assert event.query() and not waiting.called and slot.tolist() == expected


def test_results_that_the_last_iteration_read_start_for_the_host_with_their_program():
    x = torch.randn(999, device="cuda")

    def step(reads):
        with mock.patch.object(buffers, "start_reading") as started:
            results = x.mean(), x.max(), x.min(), x + 1
            torch.runtime.flush()
        return started.call_count, [results[index].tolist() for index in reads]

    step([])
    counts, values = zip(*[step(reads) for reads in ([0, 1, 3], [0, 1, 3], [], [])])
    assert counts == (0, 2, 2, 0) and values[0] == values[1]


def test_a_failed_check_follows_a_non_blocking_read():
    rows = torch.ones(2, device="cuda")[torch.full((1,), 5.0, device="cuda").long()].to("cpu", non_blocking=True)
    with pytest.raises(IndexError):
        (rows + 1).item()


def test_a_large_upload_is_not_reached_by_later_writes():
    source = torch.ones(2**21).add_(1)
    torch.runtime.flush()
    moved = source.cuda()
    source.add_(1)
    source[0] = 7
    source.numpy()[1] = 8
    assert moved[:3].tolist() == [2, 2, 2]


@pytest.mark.parametrize("threshold", [0, tuning.EARLY_START])
def test_a_long_backward_starts_before_the_update_is_recorded(threshold, monkeypatch):
    monkeypatch.setattr(tuning, "EARLY_START", threshold)
    layer, x = nn.Linear(2, 2).cuda(), torch.ones(2, device="cuda")
    torch.runtime.flush()
    runs = counted(lambda: layer(x).sum().backward())
    assert runs["graphs_compiled"] + runs["graphs_reused"] == (threshold == 0)
