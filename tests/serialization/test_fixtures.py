"""Files that release 0.1.0 wrote from `training_state` must open in every later one. Never write them again."""

import pickle
from pathlib import Path

import pytest
import torch
from checkpoints import described, training_state
from oracle import assert_same, plain

import jtensor

FIXTURES = Path(__file__).parent.parent / "fixtures"
OPENERS = {
    "save": lambda: jtensor.load(FIXTURES / "saved-0.1.0.pt", weights_only=False),
    "pickle": lambda: pickle.loads((FIXTURES / "pickled-0.1.0.pkl").read_bytes()),
}


def contents(library, state):
    optimizer = library.optim.SGD(state["model"].parameters())
    optimizer.load_state_dict(state["optimizer"])
    tensors = [described(state[name]) for name in ("base", "view", "parameter")]
    return tensors, plain([state["model"].eval()(state["base"]), optimizer.state_dict()["state"]])


@pytest.mark.parametrize("name", OPENERS)
def test_old_files_open(name):
    assert_same(contents(torch, training_state(torch)), contents(jtensor, OPENERS[name]()), atol=1e-4)


def test_saved_views_are_still_tied():
    state = OPENERS["save"]()
    state["base"].zero_()
    assert not state["view"].any()
