"""The policy's bounds, over random sequences of graphs and shapes. Nothing is compiled, and nothing runs."""

import contextlib
import itertools
import math
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import in_mode, own_plans

import jtensor as torch
from jtensor._engine.policy import buckets, flush, partition, tiering, tuning
from jtensor._engine.policy.buckets import Work
from jtensor._engine.policy.cost import Cost
from jtensor._engine.policy.tiering import Account, Allowance, Demand, Estimate, ShapeHistory, Tier
from jtensor._engine.policy.tuning import ACCELERATOR, PROCESSOR
from jtensor._engine.runtime import execution, padded_programs, plan

machines = st.sampled_from([PROCESSOR, ACCELERATOR])
nanoseconds = st.floats(1e3, 1e10)
quickly = settings(max_examples=40, deadline=None, derandomize=True)


@quickly
@given(machines, st.lists(st.builds(Estimate, nanoseconds, nanoseconds, nanoseconds), min_size=1), st.randoms())
def test_compiling_is_bounded_by_running_and_the_allowance(machine, graphs, random):
    accounts, allowance, compiled = [Account() for _ in graphs], Allowance(machine), set()
    compiling = running = 0
    for index in random.choices(range(len(graphs)), k=300):
        estimate, is_allowed = graphs[index], allowance.is_left()
        if index in compiled:
            allowance.earn(estimate.compiled)
            running += estimate.compiled
            continue
        running += estimate.fallback
        accounts[index].add(estimate)
        if tiering.tier(estimate, accounts[index], machine, is_allowed) is not Tier.FALLBACK:
            compiled.add(index)
            compiling += estimate.compiling
            allowance.spent += estimate.compiling * is_allowed
        first_program = max(each.compiling for each in graphs) if machine.allowance else 0
        assert compiling <= first_program + machine.allowance + running / machine.patience


def test_a_graph_is_compiled_at_a_share_of_its_compile_time_and_at_once_if_one_run_pays():
    light, account = Estimate(3e6, 1e6, 100e6), Account()
    tiers = [account.add(light) or tiering.tier(light, account, PROCESSOR) for _ in range(17)]
    assert tiers == [Tier.FALLBACK] * 16 + [Tier.NOW]
    assert tiering.tier(light, account, ACCELERATOR) is Tier.BACKGROUND
    assert tiering.tier(Estimate(200e6, 1e6, 100e6), Account(1, 199e6), PROCESSOR) is Tier.NOW
    assert tiering.tier(Estimate(80e6, 1e6, 100e6), Account(1, 79e6), PROCESSOR) is Tier.FALLBACK  # it may not recur


def test_deterministic_algorithms_keep_a_graph_to_one_way():
    demands = [tiering.demand("auto", machine, False, same_bits=True) for machine in (PROCESSOR, ACCELERATOR)]
    assert demands == [Demand.NEVER, Demand.FIRST_SIGHT]


def test_the_stages_of_a_network_are_not_changing_shapes():
    history = ShapeHistory()
    for iteration, stage in itertools.product(range(9), range(5)):
        history.note((4 - stage, 64), iteration)
    assert not history.is_changing(ACCELERATOR)
    history.note((4, 99), 9)
    assert history.examples() == [(4, 99), (4, 64)]
    assert history.is_changing(ACCELERATOR) and not history.is_changing(PROCESSOR)


@quickly
@given(machines, st.lists(st.integers(2, 3000), min_size=1, max_size=4), st.integers(1, 4096), st.integers(0, 10**8))
def test_padding_is_bounded_and_some_bucket_fits(machine, sizes, width, weights):
    def work(own):  # an array of every size, and attention along the first
        return Work(math.prod(own) * width + own[0] ** 2, 2 * own[0] ** 2 * width, weights)

    true, ladder = work(sizes), buckets.ladder(tuple(sizes), work(sizes), work, machine)
    assert ladder and buckets.choose(ladder, lambda bucket: work(bucket).time(machine), 1e6) in ladder
    for bucket in ladder:
        assert all(padded >= size for padded, size in zip(bucket, sizes))
        assert work(bucket).elements <= 4 * true.elements + weights + 2**22
        assert work(bucket).time(machine) <= 4 * (true.time(machine) + tuning.PROGRAM_CALL)


def test_light_work_gets_a_coarse_bucket_and_heavy_work_a_fine_one():
    ladder = [(128,), (96,), (80,)]
    assert [buckets.choose(ladder, lambda bucket: bucket[0], fallback) for fallback in (1000, 100)] == ladder[::2]


@quickly
@given(st.lists(st.tuples(st.integers(0, 2), st.lists(st.integers(-1, 30), max_size=3)), min_size=1, max_size=30))
def test_parts_have_one_kind_each_and_can_run_in_order(ops):
    kinds, sources = [kind for kind, _ in ops], [[s for s in own if s < slot] for slot, (_, own) in enumerate(ops)]
    parts, done = partition.by_kind(kinds, sources), {-1}
    for part in parts:
        assert len({kinds[slot] for slot in part}) == 1
        for slot in part:
            assert done.issuperset(sources[slot])
            done.add(slot)
    assert sorted(itertools.chain(*parts)) == list(range(len(ops)))


@pytest.mark.parametrize(("shares_weights", "is_final"), [(False, False), (True, True)])
def test_an_accelerator_cuts_layers_for_a_start_and_loops_for_good(shares_weights, is_final):
    kinds = ["matmul", "relu"] * 9
    sources = [[slot - 1, -2 if shares_weights else -2 - slot] for slot in range(18)]
    cuts = partition.cuts(kinds, kinds, [Cost(60)] * 18, sources, ACCELERATOR)
    assert cuts == (list(range(0, 19, 2)), is_final, shares_weights)
    quick = partition.cuts(kinds, kinds, [Cost(30)] * 18, sources, ACCELERATOR)
    assert bool(quick.positions) == is_final  # such small layers compile quickly as one program


def test_a_flush_waits_for_its_anchor_within_a_bound():
    assert flush.anchor(["embed", *["matmul", "add"] * 3, "argmax"] * 4 + ["embed", "matmul"]) == "argmax"
    assert [flush.should_flush(load, 9, False, False) for load in (1.4, 1.5)] == [False, True]
    assert [flush.should_flush(load, 9, True, True) for load in (63, 64)] == [False, True]
    assert flush.should_flush(1, 9, False, True) and flush.should_flush(4, 2400, True, False)


class Ledger:
    """Stands in for programs, and for running: it adds up the estimates of the routes that real plans choose."""

    def __init__(self):
        self.programs, self.running = [], 0

    def program(self, call, nodes, tier, estimate, bucket):
        self.programs.append((call, estimate.compiling))
        self.running += sum(step.time_alone for step in call.steps)  # what it spares this run
        return mock.Mock(time=estimate.compiled, padding_time=0)

    def follow(self, own_plan, route, steps, scalars, nodes, iteration):
        self.running += route.time
        for node in nodes[: len(steps)]:
            node.value = mock.sentinel.computed


@contextlib.contextmanager
def on_paper():
    ledger = Ledger()
    with (
        in_mode("auto"),
        own_plans(),
        mock.patch.object(plan, "Program", ledger.program),
        mock.patch.object(padded_programs, "Program", ledger.program),
        mock.patch.object(execution, "_follow", ledger.follow),
    ):
        yield ledger


def run_chain(depth, rows):
    x = torch.ones(rows, 4096)
    for _ in range(depth):
        x = x.sin().softmax(1)
    torch.runtime.flush()


@settings(quickly, max_examples=10)
@given(
    st.lists(st.tuples(st.integers(1, 4), st.integers(9, 5000), st.integers(0, 300), st.integers(1, 30)), max_size=6)
)
def test_real_plans_compile_at_most_five_times_as_long_as_they_run(loops):
    with on_paper() as ledger:
        for depth, rows, growth, iterations in loops:
            for iteration in range(iterations):
                run_chain(depth, rows + growth * iteration)
                assert sum(compiling for _, compiling in ledger.programs) <= 5 * ledger.running


@settings(quickly, max_examples=5)
@given(st.integers(70_000, 90_000), st.integers(1000, 9000))
def test_the_part_whose_sizes_do_not_change_is_compiled_once(length, growth):
    with on_paper() as ledger:
        for iteration in range(60):
            x = (torch.ones(length + growth * iteration) + 1)[-65_536:].view(64, 1024)
            for _ in range(12):
                x = x.tanh().softmax(1)
            torch.runtime.flush()
    assert sum(len(call.steps) >= 24 for call, _ in ledger.programs) == 1
