"""Schedules that change an optimizer's learning rates as training goes on."""

from jtensor._core.api.exports import publish as _publish
from jtensor.optim._schedulers.base import LRScheduler, _LRScheduler
from jtensor.optim._schedulers.composite import ChainedScheduler, SequentialLR
from jtensor.optim._schedulers.custom import LambdaLR, MultiplicativeLR
from jtensor.optim._schedulers.cyclic import CosineAnnealingWarmRestarts, CyclicLR, OneCycleLR
from jtensor.optim._schedulers.decay import (
    ConstantLR,
    CosineAnnealingLR,
    ExponentialLR,
    LinearLR,
    MultiStepLR,
    PolynomialLR,
    StepLR,
)
from jtensor.optim._schedulers.plateau import ReduceLROnPlateau

__all__ = [
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
    "_LRScheduler",
]

_publish(globals())
