"""Run under the alias: each way of importing gives jtensor's own modules, in a spawned child too."""

import importlib.metadata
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
    assert importlib.util.find_spec("torch.package") is None
    for statement in ("import torch.package", "from torch.package.analyze import x", "import torch.nn.absent"):
        with pytest.raises(ModuleNotFoundError, match="jtensor lacks it"):
            exec(statement)
    assert importlib.import_module("torch.jit.annotations") is jtensor.jit.annotations
    assert importlib.import_module("torch.fx.passes.shape_prop").ShapeProp is jtensor.fx.passes.shape_prop.ShapeProp
    assert importlib.metadata.version("torch") == "2.13.0"
    assert "torch" in importlib.metadata.packages_distributions()["torch"]
    for module in (torch, torch.nn, F, torch.optim, torch.utils.data, torch.cuda):
        with pytest.raises(AttributeError, match="jtensor lacks it"):
            module.absent  # noqa: B018
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*pool.apply_async(describe).get(100))


if __name__ == "__main__":
    main()
