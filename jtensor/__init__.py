"""PyTorch's tensor API, running on JAX."""

# `X as X` is how type checkers know a re-export. An `__all__` would make `import *` load every submodule.
# ruff: noqa: F403, F405
import importlib as _importlib
import pkgutil as _pkgutil
import typing as _typing
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

from jtensor import _importing as _importing

# isort: split
from jtensor import _C as _C
from jtensor._compat.einops import register_backend as _register_einops_backend
from jtensor._compat.import_hook import alias_as_torch as alias_as_torch
from jtensor._compat.names import lookup as _names
from jtensor._core.api.exports import publish as _publish
from jtensor._core.api.printing import set_printoptions as set_printoptions
from jtensor._core.autograd.grad_mode import enable_grad as enable_grad
from jtensor._core.autograd.grad_mode import inference_mode as inference_mode
from jtensor._core.autograd.grad_mode import is_grad_enabled as is_grad_enabled
from jtensor._core.autograd.grad_mode import is_inference_mode_enabled as is_inference_mode_enabled
from jtensor._core.autograd.grad_mode import no_grad as no_grad
from jtensor._core.autograd.grad_mode import set_grad_enabled as set_grad_enabled
from jtensor._core.dispatch.autocast import autocast as autocast
from jtensor._core.dispatch.autocast import get_autocast_dtype as get_autocast_dtype
from jtensor._core.dispatch.autocast import is_autocast_enabled as is_autocast_enabled
from jtensor._core.random.generator import Generator as Generator
from jtensor._core.random.generator import default_generator as default_generator
from jtensor._core.random.generator import get_rng_state as get_rng_state
from jtensor._core.random.generator import initial_seed as initial_seed
from jtensor._core.random.generator import manual_seed as manual_seed
from jtensor._core.random.generator import seed as seed
from jtensor._core.random.generator import set_rng_state as set_rng_state
from jtensor._devices.modules import get_device_module as get_device_module
from jtensor._devices.streams import Event as Event
from jtensor._devices.streams import Stream as Stream
from jtensor._engine.platform.memory import OutOfMemoryError as OutOfMemoryError
from jtensor._generated.functions import *
from jtensor._higher_order_ops.cond import cond as cond
from jtensor._library.tags import Tag as Tag
from jtensor._ops.creation.legacy import tensor_type as _tensor_type
from jtensor._ops.foreach import foreach_functions as _make_foreach_functions
from jtensor._ops.methods.storage_classes import STORAGE_CLASSES as _STORAGE_CLASSES
from jtensor._ops.methods.storages import TypedStorage as TypedStorage
from jtensor._ops.methods.storages import UntypedStorage as UntypedStorage
from jtensor._settings.determinism import are_deterministic_algorithms_enabled as are_deterministic_algorithms_enabled
from jtensor._settings.determinism import get_deterministic_debug_mode as get_deterministic_debug_mode
from jtensor._settings.determinism import (
    is_deterministic_algorithms_warn_only_enabled as is_deterministic_algorithms_warn_only_enabled,
)
from jtensor._settings.determinism import set_deterministic_debug_mode as set_deterministic_debug_mode
from jtensor._settings.determinism import use_deterministic_algorithms as use_deterministic_algorithms
from jtensor._settings.legacy_types import set_default_tensor_type as set_default_tensor_type
from jtensor._settings.legacy_types import typename as typename
from jtensor._settings.threads import get_num_interop_threads as get_num_interop_threads
from jtensor._settings.threads import get_num_threads as get_num_threads
from jtensor._settings.threads import set_flush_denormal as set_flush_denormal
from jtensor._settings.threads import set_num_interop_threads as set_num_interop_threads
from jtensor._settings.threads import set_num_threads as set_num_threads
from jtensor._tensor import Tensor as Tensor
from jtensor._tensor import sparse as _sparse  # noqa: F401  # it fills in `results.sparse_class`
from jtensor._tensor.process_sharing import register_reductions as _register_reductions
from jtensor._types.device import device as device
from jtensor._types.dtypes import bfloat16 as bfloat16
from jtensor._types.dtypes import bool_ as _bool
from jtensor._types.dtypes import complex64 as complex64
from jtensor._types.dtypes import complex128 as complex128
from jtensor._types.dtypes import dtype as dtype
from jtensor._types.dtypes import float8_e4m3fn as float8_e4m3fn
from jtensor._types.dtypes import float8_e4m3fnuz as float8_e4m3fnuz
from jtensor._types.dtypes import float8_e5m2 as float8_e5m2
from jtensor._types.dtypes import float8_e5m2fnuz as float8_e5m2fnuz
from jtensor._types.dtypes import float8_e8m0fnu as float8_e8m0fnu
from jtensor._types.dtypes import float16 as float16
from jtensor._types.dtypes import float32 as float32
from jtensor._types.dtypes import float64 as float64
from jtensor._types.dtypes import int8 as int8
from jtensor._types.dtypes import int16 as int16
from jtensor._types.dtypes import int32 as int32
from jtensor._types.dtypes import int64 as int64
from jtensor._types.dtypes import uint8 as uint8
from jtensor._types.dtypes import uint16 as uint16
from jtensor._types.dtypes import uint32 as uint32
from jtensor._types.dtypes import uint64 as uint64
from jtensor._types.formats import channels_last as channels_last
from jtensor._types.formats import channels_last_3d as channels_last_3d
from jtensor._types.formats import contiguous_format as contiguous_format
from jtensor._types.formats import layout as layout
from jtensor._types.formats import memory_format as memory_format
from jtensor._types.formats import preserve_format as preserve_format
from jtensor._types.formats import sparse_bsc as sparse_bsc
from jtensor._types.formats import sparse_bsr as sparse_bsr
from jtensor._types.formats import sparse_coo as sparse_coo
from jtensor._types.formats import sparse_csc as sparse_csc
from jtensor._types.formats import sparse_csr as sparse_csr
from jtensor._types.formats import strided as strided
from jtensor._types.limits import finfo as finfo
from jtensor._types.limits import iinfo as iinfo
from jtensor._types.promotion import can_cast as can_cast
from jtensor._types.promotion import promote_types as promote_types
from jtensor._types.size import Size as Size
from jtensor._utils import _assert as _assert
from jtensor.amp import GradScaler as GradScaler
from jtensor.amp._autocast_state import *
from jtensor.autograd._anomaly import is_anomaly_check_nan_enabled as is_anomaly_check_nan_enabled
from jtensor.autograd._anomaly import is_anomaly_enabled as is_anomaly_enabled
from jtensor.autograd._anomaly import set_anomaly_enabled as set_anomaly_enabled
from jtensor.compiler import compile as compile
from jtensor.func import vmap as vmap
from jtensor.serialization import load as load
from jtensor.serialization import save as save
from jtensor.torch_version import __version__ as __version__

# isort: split
from jtensor import nn as nn  # not lazy, so that `import *` gives it; it needs the names above

if _typing.TYPE_CHECKING:
    from jtensor import accelerator as accelerator
    from jtensor import amp as amp
    from jtensor import autograd as autograd
    from jtensor import backends as backends
    from jtensor import compiler as compiler
    from jtensor import cpu as cpu
    from jtensor import cuda as cuda
    from jtensor import distributed as distributed
    from jtensor import distributions as distributions
    from jtensor import export as export
    from jtensor import fft as fft
    from jtensor import func as func
    from jtensor import hub as hub
    from jtensor import interop as interop
    from jtensor import jit as jit
    from jtensor import library as library
    from jtensor import linalg as linalg
    from jtensor import mps as mps
    from jtensor import multiprocessing as multiprocessing
    from jtensor import onnx as onnx
    from jtensor import ops as ops
    from jtensor import optim as optim
    from jtensor import overrides as overrides
    from jtensor import profiler as profiler
    from jtensor import quasirandom as quasirandom
    from jtensor import random as random
    from jtensor import return_types as return_types
    from jtensor import runtime as runtime
    from jtensor import serialization as serialization
    from jtensor import signal as signal
    from jtensor import sparse as sparse
    from jtensor import special as special
    from jtensor import storage as storage
    from jtensor import testing as testing
    from jtensor import torch_version as torch_version
    from jtensor import types as types
    from jtensor import utils as utils
    from jtensor import version as version
    from jtensor import xpu as xpu

newaxis = None
legacy_contiguous_format = contiguous_format
bool = _bool
half, float, double, cfloat, cdouble = float16, float32, float64, complex64, complex128
short, int, long = int16, int32, int64

BFloat16Storage = _STORAGE_CLASSES[bfloat16]
BoolStorage = _STORAGE_CLASSES[bool]
ByteStorage = _STORAGE_CLASSES[uint8]
CharStorage = _STORAGE_CLASSES[int8]
ComplexDoubleStorage = _STORAGE_CLASSES[complex128]
ComplexFloatStorage = _STORAGE_CLASSES[complex64]
DoubleStorage = _STORAGE_CLASSES[float64]
Storage = FloatStorage = _STORAGE_CLASSES[float32]
HalfStorage = _STORAGE_CLASSES[float16]
IntStorage = _STORAGE_CLASSES[int32]
LongStorage = _STORAGE_CLASSES[int64]
ShortStorage = _STORAGE_CLASSES[int16]

if _typing.TYPE_CHECKING:  # what the other branch makes, in a form that checkers can read

    class BoolTensor(Tensor): ...

    class ByteTensor(Tensor): ...

    class CharTensor(Tensor): ...

    class ShortTensor(Tensor): ...

    class IntTensor(Tensor): ...

    class LongTensor(Tensor): ...

    class HalfTensor(Tensor): ...

    class BFloat16Tensor(Tensor): ...

    class FloatTensor(Tensor): ...

    class DoubleTensor(Tensor): ...

    def _foreach(*args: _typing.Any, **kwargs: _typing.Any) -> _typing.Sequence[Tensor]: ...

    _foreach_abs = _foreach_abs_ = _foreach_acos = _foreach_acos_ = _foreach_add = _foreach_add_ = _foreach
    _foreach_addcdiv = _foreach_addcdiv_ = _foreach_addcmul = _foreach_addcmul_ = _foreach_asin = _foreach
    _foreach_asin_ = _foreach_atan = _foreach_atan_ = _foreach_ceil = _foreach_ceil_ = _foreach
    _foreach_clamp_max = _foreach_clamp_max_ = _foreach_clamp_min = _foreach_clamp_min_ = _foreach_clone = _foreach
    _foreach_copy_ = _foreach_cos = _foreach_cos_ = _foreach_cosh = _foreach_cosh_ = _foreach_div = _foreach
    _foreach_div_ = _foreach_erf = _foreach_erf_ = _foreach_erfc = _foreach_erfc_ = _foreach_exp = _foreach
    _foreach_exp_ = _foreach_expm1 = _foreach_expm1_ = _foreach_floor = _foreach_floor_ = _foreach_frac = _foreach
    _foreach_frac_ = _foreach_lerp = _foreach_lerp_ = _foreach_lgamma = _foreach_lgamma_ = _foreach_log = _foreach
    _foreach_log10 = _foreach_log10_ = _foreach_log1p = _foreach_log1p_ = _foreach_log2 = _foreach_log2_ = _foreach
    _foreach_log_ = _foreach_max = _foreach_maximum = _foreach_maximum_ = _foreach_minimum = _foreach
    _foreach_minimum_ = _foreach_mul = _foreach_mul_ = _foreach_neg = _foreach_neg_ = _foreach_norm = _foreach
    _foreach_pow = _foreach_pow_ = _foreach_reciprocal = _foreach_reciprocal_ = _foreach_round = _foreach
    _foreach_round_ = _foreach_rsqrt = _foreach_rsqrt_ = _foreach_sigmoid = _foreach_sigmoid_ = _foreach
    _foreach_sign = _foreach_sign_ = _foreach_sin = _foreach_sin_ = _foreach_sinh = _foreach_sinh_ = _foreach
    _foreach_sqrt = _foreach_sqrt_ = _foreach_sub = _foreach_sub_ = _foreach_tan = _foreach_tan_ = _foreach
    _foreach_tanh = _foreach_tanh_ = _foreach_trunc = _foreach_trunc_ = _foreach_zero_ = _foreach
else:
    BoolTensor, ByteTensor, CharTensor = _tensor_type(bool), _tensor_type(uint8), _tensor_type(int8)
    ShortTensor, IntTensor, LongTensor = _tensor_type(int16), _tensor_type(int32), _tensor_type(int64)
    HalfTensor, BFloat16Tensor = _tensor_type(float16), _tensor_type(bfloat16)
    FloatTensor, DoubleTensor = _tensor_type(float32), _tensor_type(float64)
    globals().update(_make_foreach_functions(Tensor))

_publish(globals())
_names.install()
_register_einops_backend()
_register_reductions()

_SUBMODULES = frozenset(module.name for module in _pkgutil.iter_modules(__path__) if not module.name.startswith("_"))


if not _typing.TYPE_CHECKING:  # or a checker would accept any name

    def __getattr__(name: str) -> _typing.Any:
        # Submodules are imported when first used, so that a script spends no time on those that it does not need.
        if name not in _SUBMODULES:
            return _names.attribute("jtensor", name)
        module = _importlib.import_module(f"jtensor.{name}")
        _names.serve_imported_modules()
        return module


def __dir__() -> list[str]:
    return sorted({*globals(), *_SUBMODULES})
