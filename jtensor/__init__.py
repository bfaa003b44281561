"""PyTorch's tensor API, running on JAX."""

# ruff: noqa: F401, F403, F405
import importlib as _importlib
import pkgutil as _pkgutil
import typing as _typing
from math import e, inf, nan, pi

from jtensor import _C
from jtensor._compat.einops import register_backend as _register_einops_backend
from jtensor._compat.foreach import foreach_functions as _make_foreach_functions
from jtensor._compat.import_hook import alias_as_torch
from jtensor._compat.missing_names import explain_missing_names as _explain_missing_names
from jtensor._compat.missing_names import lacking as _refuse
from jtensor._compat.process import (
    are_deterministic_algorithms_enabled,
    get_num_threads,
    is_deterministic_algorithms_warn_only_enabled,
    set_num_threads,
    use_deterministic_algorithms,
)
from jtensor._conveniences import _assert, get_device_module, set_default_tensor_type, typename
from jtensor._core.api.exports import publish as _publish
from jtensor._core.api.printing import set_printoptions
from jtensor._core.autograd.grad_mode import (
    enable_grad,
    inference_mode,
    is_grad_enabled,
    is_inference_mode_enabled,
    no_grad,
    set_grad_enabled,
)
from jtensor._core.dispatch.autocast import autocast, get_autocast_dtype, is_autocast_enabled
from jtensor._core.random.generator import (
    Generator,
    default_generator,
    get_rng_state,
    initial_seed,
    manual_seed,
    seed,
    set_rng_state,
)
from jtensor._engine.program import OutOfMemoryError
from jtensor._generated.functions import *
from jtensor._ops.creation.legacy import tensor_type as _tensor_type
from jtensor._ops.methods.storages import TypedStorage, UntypedStorage
from jtensor._tensor import Tensor
from jtensor._tensor.process_sharing import register_reductions as _register_reductions
from jtensor._types.device import device
from jtensor._types.dtypes import (
    bfloat16,
    complex64,
    complex128,
    dtype,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from jtensor._types.dtypes import bool_ as bool
from jtensor._types.formats import (
    channels_last,
    channels_last_3d,
    contiguous_format,
    layout,
    memory_format,
    preserve_format,
    sparse_coo,
    strided,
)
from jtensor._types.limits import finfo, iinfo
from jtensor._types.promotion import can_cast, promote_types
from jtensor._types.size import Size
from jtensor.amp import GradScaler
from jtensor.autograd._anomaly import is_anomaly_enabled
from jtensor.compiler import compile
from jtensor.func import vmap
from jtensor.serialization import load, save
from jtensor.torch_version import __version__

if _typing.TYPE_CHECKING:
    from jtensor import (
        accelerator,
        amp,
        autograd,
        backends,
        cpu,
        cuda,
        distributed,
        distributions,
        fft,
        func,
        interop,
        jit,
        linalg,
        mps,
        multiprocessing,
        nn,
        optim,
        overrides,
        profiler,
        random,
        return_types,
        runtime,
        serialization,
        signal,
        testing,
        types,
        utils,
        version,
        xpu,
    )

newaxis = None
half, float, double, cfloat, cdouble = float16, float32, float64, complex64, complex128
short, int, long = int16, int32, int64

BoolTensor, ByteTensor, CharTensor = _tensor_type(bool), _tensor_type(uint8), _tensor_type(int8)
ShortTensor, IntTensor, LongTensor = _tensor_type(int16), _tensor_type(int32), _tensor_type(int64)
HalfTensor, BFloat16Tensor = _tensor_type(float16), _tensor_type(bfloat16)
FloatTensor, DoubleTensor = _tensor_type(float32), _tensor_type(float64)

globals().update(_make_foreach_functions())
_publish(globals())
_explain_missing_names()
_register_einops_backend()
_register_reductions()

_SUBMODULES = frozenset(module.name for module in _pkgutil.iter_modules(__path__) if not module.name.startswith("_"))


def __getattr__(name: str) -> _typing.Any:
    # Submodules are imported when first used, so that a script pays only for those it needs.
    if name not in _SUBMODULES:
        _refuse(__name__, name)
    module = _importlib.import_module(f"jtensor.{name}")
    _explain_missing_names()
    return module


def __dir__() -> list[str]:
    return sorted({*globals(), *_SUBMODULES})
