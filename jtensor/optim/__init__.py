"""Optimizers, learning-rate schedules and weight averaging."""

from jtensor.optim import lr_scheduler, swa_utils
from jtensor.optim.adadelta import Adadelta
from jtensor.optim.adafactor import Adafactor
from jtensor.optim.adagrad import Adagrad
from jtensor.optim.adam import Adam
from jtensor.optim.adamax import Adamax
from jtensor.optim.adamw import AdamW
from jtensor.optim.asgd import ASGD
from jtensor.optim.lbfgs import LBFGS
from jtensor.optim.muon import Muon
from jtensor.optim.nadam import NAdam
from jtensor.optim.optimizer import Optimizer
from jtensor.optim.radam import RAdam
from jtensor.optim.rmsprop import RMSprop
from jtensor.optim.rprop import Rprop
from jtensor.optim.sgd import SGD
from jtensor.optim.sparse_adam import SparseAdam

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Muon",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "Rprop",
    "SparseAdam",
    "lr_scheduler",
    "swa_utils",
]
