"""deepcopy, copy, pickle and storages behave as PyTorch's."""

import copy
import pickle

import numpy as np
import pytest
from checkpoints import described
from oracle import agree, outcome

import jtensor

COPIERS = {"deepcopy": copy.deepcopy, "copy": copy.copy, "pickle": lambda value: pickle.loads(pickle.dumps(value))}


@pytest.mark.parametrize("name", COPIERS)
@pytest.mark.parametrize("is_parameter", [False, True])
def test_what_a_copy_keeps(name, is_parameter):
    def program(torch):
        x = torch.arange(6.0).reshape(2, 3).t()
        x = torch.nn.Parameter(x) if is_parameter else x.requires_grad_()
        x.notes = ["kept"]
        x.square().sum().backward()
        duplicate = COPIERS[name](x)
        x.data.add_(1)
        return described(duplicate), duplicate.grad, outcome(lambda: COPIERS[name](x * 2).is_leaf)

    agree(program)


@pytest.mark.parametrize("name", ["deepcopy", "pickle"])
def test_sharing_between_copies(name):
    def program(torch):
        array = np.arange(4.0)
        base = torch.from_numpy(array)
        whole, again, part = COPIERS[name]([base, base, base[2:]])
        array[0] = 9
        part.neg_()
        return whole, part, whole is again, array

    agree(program)


class Tagged(jtensor.Tensor):
    __slots__ = ("tag",)
    __torch_function__ = jtensor._C._disabled_torch_function_impl  # or every later test would run intercepted


@pytest.mark.parametrize("name", COPIERS)
def test_subclasses_keep_their_class_and_slots(name):
    x = jtensor.ones(2).as_subclass(Tagged)
    x.tag, x.other = 1, 2
    duplicate = COPIERS[name](x)
    assert (type(duplicate), duplicate.tag, duplicate.other, duplicate.tolist()) == (Tagged, 1, 2, [1, 1])


def test_storages():
    def program(torch):
        x = torch.arange(6, dtype=torch.int16).reshape(2, 3)
        raw, typed = x[1].untyped_storage(), x.t().storage()
        typed[0] = 7
        moved = torch.empty(0, dtype=torch.int16).set_(raw, 1, (2, 2), (1, 2))
        same = [raw.data_ptr() == each.untyped_storage().data_ptr() for each in (x, moved, x.clone())]
        sizes = raw.nbytes(), raw.size(), typed.size(), typed.element_size(), x[1].data_ptr() - raw.data_ptr()
        return sizes, same, moved, raw.tolist(), str(raw.device), repr(raw), repr(typed), torch.is_storage(raw)

    agree(program)
