"""When programs are compiled, and when they are not."""

import logging
import threading
import time

import numpy as np
import pytest
from oracle import agree, compiling, in_mode

import jtensor as torch
from jtensor._core.storage.access import host_array
from jtensor._engine.xla import background

pytestmark = pytest.mark.usefixtures("auto_mode")


@pytest.fixture
def auto_mode():
    with in_mode("auto"):
        yield


def test_a_warm_loop_compiles_nothing_as_scalars_and_rows_change():
    table, weight = torch.zeros(50, 8), torch.ones(8, requires_grad=True)

    def turn(row, scale):
        (table[row] * weight * scale + row).sum().backward()
        with torch.no_grad():
            table[row + 1, 2:] = weight.grad[2:].clamp(max=scale) / (row + 1)
        return table[row + 1, -1].item()

    with in_mode("compile"):
        for row in range(3):
            turn(row, 0.5)
        with compiling(0):
            found = [turn(row, scale) for row, scale in zip(range(3, 40), np.linspace(-1, 2, 37).tolist())]
    assert len(set(found)) == 37


def test_shapes_that_never_repeat_share_a_few_programs():
    layer, tokens = torch.nn.TransformerEncoderLayer(8, 2, 16, dropout=0), torch.ones(1, 8)
    before = torch.runtime.stats()["compilations"]
    with torch.no_grad():
        for _ in range(200):
            tokens = torch.cat([tokens, layer(tokens)[-1:].softmax(-1)])
            assert tokens[-1].sum().item() == pytest.approx(1, 1e-5)
    assert torch.runtime.stats()["compilations"] - before <= 4  # for up to 32, 64, 128 and 256 tokens


def test_a_hot_graph_is_compiled_once_and_logged(caplog):
    x = torch.rand(400, 401)
    with compiling(1), caplog.at_level(logging.INFO, "jtensor.compile"):
        for turn in range(300):
            (x * turn + 1).sin().mul(x).sum().item()
        background.wait()
    assert "float32[400, 401]" in caplog.text


@pytest.mark.parametrize("in_another_thread", [False, True])
def test_an_op_whose_results_are_read_one_by_one_keeps_its_inputs_for_the_rest(in_another_thread):
    def read(tensors):
        found.append([host_array(each, alone=True)[0] for each in tensors])

    found = []
    with in_mode("compile"):
        for _ in range(3):
            x, y, scale = (torch.full((300,), each) * 1 for each in (2.0, 3.0, 5.0))
            torch.runtime.flush()  # so that they are XLA's arrays, which can be donated
            gradients = torch.autograd.grad(x.requires_grad_() * y.requires_grad_(), (x, y), scale)
            del x, y, scale
            reader = threading.Thread(target=read, args=[gradients])
            (reader.start(), reader.join()) if in_another_thread else reader.run()
            torch.runtime.flush()
    assert found == [[15, 10]] * 3


def test_large_one_off_work_is_compiled_at_once():
    x = torch.ones(3001, 4000)
    with compiling(1):
        assert (x.exp().sin().cos() + 1).mean().item() == pytest.approx(np.cos(np.sin(np.e)) + 1, 1e-4)


def test_a_hot_graph_that_is_faster_uncompiled_stays_so():
    x = torch.ones(3, requires_grad=True)
    with compiling(0):
        for _ in range(5000):
            (x * 2).tolist()


def test_timing_without_a_read_sees_most_of_the_work():
    a = torch.rand(2000, 2000)
    before = torch.runtime.stats()
    for _ in range(200):
        a += a
    graphs = sum(torch.runtime.stats()[name] - before[name] for name in before if name.startswith("graphs_"))
    assert graphs >= 5  # so what is still pending is a small part of the whole


@pytest.mark.parametrize("shared", [False, True])
def test_one_element_costs_the_same_in_a_huge_tensor(shared):
    def seconds(size):
        array = np.zeros((size, 10), np.float32)
        table = torch.from_numpy(array) if shared else torch.tensor(array)
        start = time.process_time()
        for row in range(1, 300):
            table[row, 3] = table[row - 1].sum() + 1
        assert table[299, 3].item() == 299
        return time.process_time() - start

    assert seconds(2_000_000) < 10 * seconds(300)


@pytest.mark.filterwarnings("error")
def test_no_numpy_warning_escapes(mode):
    x = torch.tensor([0.0, -1.0, 3e38])
    results = [x / 0, x.log(), x * 10, x.half(), (x / 0).long(), torch.tensor([127], dtype=torch.int8)[0] + 1]
    assert [str(np.array(each.numpy()).dtype) for each in results] == [str(each.dtype)[6:] for each in results]


def test_numbers_that_repeated_and_then_differ_cost_one_more_program():
    def scaled(factors):
        return torch.stack([torch.ones(13) * each for each in factors])[:, 0].tolist()

    with in_mode("compile"):
        assert scaled([0.0] * 8) == [0] * 8
        with compiling(0):
            assert scaled([2.0] * 8) == [2] * 8
        with compiling(1):
            for factors in ([1.0] * 7 + [3.0], [4.0] * 8, list(map(float, range(8)))):
                assert scaled(factors) == factors


def training_step(model, optimizer, x):
    optimizer.zero_grad()
    model(x).square().mean().backward()
    optimizer.step()


@pytest.mark.parametrize("name", ["Adam", "RMSprop", "NAdam"])
def test_the_first_training_step_is_the_same_program_as_the_rest(name):
    with in_mode("compile"):
        model, x = torch.nn.Sequential(torch.nn.Linear(13, 200), torch.nn.LayerNorm(200)), torch.randn(7, 13)
        optimizer = getattr(torch.optim, name)(model.parameters())
        training_step(model, optimizer, x)
        with compiling(0):
            training_step(model, optimizer, x)


def test_a_pass_through_large_convolutions_is_one_program_and_its_update_another():
    with in_mode("compile"):
        model = torch.nn.Sequential(torch.nn.Conv2d(8, 32, 3), torch.nn.ReLU(), torch.nn.Conv2d(32, 64, 3))
        optimizer, x = torch.optim.SGD(model.parameters()), torch.randn(32, 8, 64, 64)
        torch.runtime.flush()
        with compiling(2):
            training_step(model, optimizer, x)


def test_a_short_formula_is_one_program_however_large_its_tensors():
    x = torch.ones(40_000_000)
    torch.runtime.flush()
    with compiling(1):
        assert ((x * 3 + 1) * x - x).neg().abs().max().item() == 3


def test_a_gradient_zeroed_after_backward_takes_no_memory_until_it_is_read():
    weight = torch.ones(300, 300, requires_grad=True)
    for scale in (2.0, 3.0):
        (weight * scale).sum().backward()
        total = weight.grad.sum()
        weight.grad.zero_()
        assert total.item() == scale * weight.numel()
        assert weight.grad._storage.node.value is None
    assert not weight.grad.any()


def test_backward_sees_a_data_write_to_a_saved_view():
    table, weight = torch.ones(3, 200, 200), torch.ones(200, 200, requires_grad=True)
    loss = (table[1] * weight).sum()
    table.data.mul_(5)
    loss.backward()
    assert weight.grad.unique().tolist() == [5]


def test_backward_adds_to_a_gradient_that_numpy_shares():
    weight = torch.ones(3, requires_grad=True)
    weight.sum().backward()
    seen = weight.grad.numpy()
    weight.sum().backward()
    assert seen.tolist() == [2, 2, 2]
    weight.grad.zero_()
    assert seen.tolist() == [0, 0, 0]


def test_a_program_may_pick_from_results_that_were_computed_earlier():
    def program(torch):
        x = (torch.rand(5, 5) + 3 * torch.eye(5)).requires_grad_()
        solution = torch.linalg.solve(x, x.T)  # its check reads one result of several
        return torch.autograd.grad(solution.square().mean(), x)

    with in_mode("compile"):
        agree(program, 1e-4, 1e-5)


@pytest.mark.any_device
def test_deterministic_algorithms_give_the_same_bits_at_every_call():
    net = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.GELU(), torch.nn.LayerNorm(256), torch.nn.Tanh())
    inputs = [torch.randn(rows, 64) for rows in (512, 40, 300, 90, 20)]
    torch.use_deterministic_algorithms(True)
    try:
        with torch.no_grad():
            found = {net(x).cpu().numpy().tobytes() for _ in range(200) for x in inputs}
    finally:
        torch.use_deterministic_algorithms(False)
    assert len(found) == len(inputs)
