"""Automatic differentiation."""

from jtensor._core.autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from jtensor.autograd import forward_ad, function, functional, grad_mode, graph, profiler
from jtensor.autograd._anomaly import detect_anomaly, set_detect_anomaly
from jtensor.autograd._passes import backward, grad
from jtensor.autograd._variable import Variable
from jtensor.autograd.function import Function
from jtensor.autograd.gradcheck import gradcheck, gradgradcheck

__all__ = [
    "Function", "Variable", "backward", "detect_anomaly", "enable_grad", "forward_ad", "function", "functional", "grad",
    "grad_mode", "gradcheck", "gradgradcheck", "graph", "inference_mode", "no_grad", "profiler", "set_detect_anomaly",
    "set_grad_enabled",
]  # fmt: skip
