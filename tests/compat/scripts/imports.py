"""Run under the alias: each way of importing gives jtensor's own modules, in a spawned child too."""

import importlib.util
import multiprocessing

import pytest
import torch
import torch.nn.functional as F
from torch.nn.utils.weight_norm import WeightNorm
from torch.utils.data import DataLoader

import jtensor


def describe():
    return torch.__name__, torch.backends.mps.is_available()


def main():
    assert torch is jtensor and F is jtensor.nn.functional and DataLoader is jtensor.utils.data.DataLoader
    assert F.__spec__.name == "jtensor.nn.functional"
    assert WeightNorm and callable(torch.nn.utils.weight_norm)
    assert importlib.util.find_spec("torch") and importlib.util.find_spec("torch.signal.windows").origin
    assert importlib.import_module("torch.signal.windows") is jtensor.signal.windows
    assert importlib.util.find_spec("torch.ao") is None
    for statement in ("import torch.ao", "from torch.ao.nn import qat", "import torch.nn.quantized"):
        with pytest.raises(ModuleNotFoundError, match="jtensor lacks it"):
            exec(statement)
    for module in (torch, torch.nn, F, torch.optim, torch.utils.data, torch.cuda):
        with pytest.raises(AttributeError, match="jtensor lacks it"):
            module.absent  # noqa: B018
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*pool.apply_async(describe).get(100))


if __name__ == "__main__":
    main()
