"""The names of PyTorch's compiled module that the authors of subclasses and operators are told to use."""

from jtensor._core.api.torch_function import DisableTorchFunction, DisableTorchFunctionSubclass
from jtensor._core.api.torch_function import no_override as _disabled_torch_function_impl
from jtensor._core.autograd.grad_mode import no_grad as _AutoDispatchBelowAutograd

__all__ = [
    "DisableTorchFunction",
    "DisableTorchFunctionSubclass",
    "_AutoDispatchBelowAutograd",
    "_disabled_torch_function_impl",
]
