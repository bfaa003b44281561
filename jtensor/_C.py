"""The names of PyTorch's compiled module that its documentation tells the authors of subclasses to use."""

from jtensor._core.api.torch_function import DisableTorchFunction, DisableTorchFunctionSubclass
from jtensor._core.api.torch_function import no_override as _disabled_torch_function_impl

__all__ = ["DisableTorchFunction", "DisableTorchFunctionSubclass", "_disabled_torch_function_impl"]
