"""The ops as methods. Written by tools/bind_ops.py; do not edit."""

from jtensor._core.base import TensorBase
from jtensor._core.writing import inplace
from jtensor._ops import arithmetic as _arithmetic
from jtensor._ops import attributes as _attributes
from jtensor._ops import bessel as _bessel
from jtensor._ops import bitwise as _bitwise
from jtensor._ops import blending as _blending
from jtensor._ops import bounds as _bounds
from jtensor._ops import callbacks as _callbacks
from jtensor._ops import classifying as _classifying
from jtensor._ops import comparison as _comparison
from jtensor._ops import complex_numbers as _complex_numbers
from jtensor._ops import conversion as _conversion
from jtensor._ops import copies as _copies
from jtensor._ops import creation as _creation
from jtensor._ops import differences as _differences
from jtensor._ops import distinct as _distinct
from jtensor._ops import divisors as _divisors
from jtensor._ops import dlpack as _dlpack
from jtensor._ops import error_functions as _error_functions
from jtensor._ops import exponentials as _exponentials
from jtensor._ops import extremes as _extremes
from jtensor._ops import from_data as _from_data
from jtensor._ops import gamma_functions as _gamma_functions
from jtensor._ops import gathering as _gathering
from jtensor._ops import gradients as _gradients
from jtensor._ops import histograms as _histograms
from jtensor._ops import index_tensors as _index_tensors
from jtensor._ops import indexing as _indexing
from jtensor._ops import legacy as _legacy
from jtensor._ops import log_sums as _log_sums
from jtensor._ops import masks as _masks
from jtensor._ops import operators as _operators
from jtensor._ops import parts as _parts
from jtensor._ops import products as _products
from jtensor._ops import ranks as _ranks
from jtensor._ops import rearranging as _rearranging
from jtensor._ops import reductions as _reductions
from jtensor._ops import reinterpreting as _reinterpreting
from jtensor._ops import relayout as _relayout
from jtensor._ops import rounding as _rounding
from jtensor._ops import sampling as _sampling
from jtensor._ops import scans as _scans
from jtensor._ops import scattering as _scattering
from jtensor._ops import sorting as _sorting
from jtensor._ops import spread as _spread
from jtensor._ops import storages as _storages
from jtensor._ops import triangles as _triangles
from jtensor._ops import trigonometry as _trigonometry
from jtensor._ops import values as _values
from jtensor._ops import views as _views
from jtensor._ops.linalg import added_products as _linalg_added_products
from jtensor._ops.linalg import determinants as _linalg_determinants
from jtensor._ops.linalg import least_squares as _linalg_least_squares
from jtensor._ops.linalg import lu as _linalg_lu
from jtensor._ops.linalg import norms as _linalg_norms
from jtensor._ops.linalg import powers as _linalg_powers
from jtensor._ops.linalg import qr as _linalg_qr
from jtensor._ops.linalg import solving as _linalg_solving
from jtensor._ops.linalg import svd as _linalg_svd
from jtensor._ops.linalg import tensor_products as _linalg_tensor_products
from jtensor._ops.linalg import triangular as _linalg_triangular
from jtensor._ops.linalg import vector_norms as _linalg_vector_norms
from jtensor._ops.nn import activations as _nn_activations
from jtensor._ops.nn import softmax as _nn_softmax
from jtensor._ops.nn import twins as _nn_twins
from jtensor._ops.spectral import short_time as _spectral_short_time


class Methods(TensorBase):
    __slots__ = ()

    add = _arithmetic.add
    add_ = inplace(_arithmetic.add)
    div = _arithmetic.div
    div_ = inplace(_arithmetic.div)
    divide = _arithmetic.divide
    divide_ = inplace(_arithmetic.divide)
    floor_divide = _arithmetic.floor_divide
    floor_divide_ = inplace(_arithmetic.floor_divide)
    fmod = _arithmetic.fmod
    fmod_ = inplace(_arithmetic.fmod)
    mul = _arithmetic.mul
    mul_ = inplace(_arithmetic.mul)
    multiply = _arithmetic.multiply
    multiply_ = inplace(_arithmetic.multiply)
    neg = _arithmetic.neg
    neg_ = inplace(_arithmetic.neg)
    negative = _arithmetic.negative
    negative_ = inplace(_arithmetic.negative)
    positive = _arithmetic.positive
    pow = _arithmetic.pow
    pow_ = inplace(_arithmetic.pow)
    reciprocal = _arithmetic.reciprocal
    reciprocal_ = inplace(_arithmetic.reciprocal)
    remainder = _arithmetic.remainder
    remainder_ = inplace(_arithmetic.remainder)
    square = _arithmetic.square
    square_ = inplace(_arithmetic.square)
    sub = _arithmetic.sub
    sub_ = inplace(_arithmetic.sub)
    subtract = _arithmetic.subtract
    subtract_ = inplace(_arithmetic.subtract)
    true_divide = _arithmetic.true_divide
    true_divide_ = inplace(_arithmetic.true_divide)

    __len__ = _attributes.__len__
    data_ptr = _attributes.data_ptr
    dim = _attributes.dim
    dim_order = _attributes.dim_order
    element_size = _attributes.element_size
    get_device = _attributes.get_device
    is_complex = _attributes.is_complex
    is_contiguous = _attributes.is_contiguous
    is_floating_point = _attributes.is_floating_point
    is_same_size = _attributes.is_same_size
    is_set_to = _attributes.is_set_to
    is_signed = _attributes.is_signed
    ndimension = _attributes.ndimension
    nelement = _attributes.nelement
    numel = _attributes.numel
    size = _attributes.size
    storage_offset = _attributes.storage_offset
    stride = _attributes.stride

    i0 = _bessel.i0
    i0_ = inplace(_bessel.i0)

    bitwise_and = _bitwise.bitwise_and
    bitwise_and_ = inplace(_bitwise.bitwise_and)
    bitwise_left_shift = _bitwise.bitwise_left_shift
    bitwise_left_shift_ = inplace(_bitwise.bitwise_left_shift)
    bitwise_not = _bitwise.bitwise_not
    bitwise_not_ = inplace(_bitwise.bitwise_not)
    bitwise_or = _bitwise.bitwise_or
    bitwise_or_ = inplace(_bitwise.bitwise_or)
    bitwise_right_shift = _bitwise.bitwise_right_shift
    bitwise_right_shift_ = inplace(_bitwise.bitwise_right_shift)
    bitwise_xor = _bitwise.bitwise_xor
    bitwise_xor_ = inplace(_bitwise.bitwise_xor)
    logical_and = _bitwise.logical_and
    logical_and_ = inplace(_bitwise.logical_and)
    logical_not = _bitwise.logical_not
    logical_not_ = inplace(_bitwise.logical_not)
    logical_or = _bitwise.logical_or
    logical_or_ = inplace(_bitwise.logical_or)
    logical_xor = _bitwise.logical_xor
    logical_xor_ = inplace(_bitwise.logical_xor)

    addcdiv = _blending.addcdiv
    addcdiv_ = inplace(_blending.addcdiv)
    addcmul = _blending.addcmul
    addcmul_ = inplace(_blending.addcmul)
    lerp = _blending.lerp
    lerp_ = inplace(_blending.lerp)

    clamp = _bounds.clamp
    clamp_ = inplace(_bounds.clamp)
    clamp_max = _bounds.clamp_max
    clamp_max_ = inplace(_bounds.clamp_max)
    clamp_min = _bounds.clamp_min
    clamp_min_ = inplace(_bounds.clamp_min)
    clip = _bounds.clip
    clip_ = inplace(_bounds.clip)
    fmax = _bounds.fmax
    fmin = _bounds.fmin
    maximum = _bounds.maximum
    minimum = _bounds.minimum

    apply_ = _callbacks.apply_
    map2_ = _callbacks.map2_
    map_ = _callbacks.map_

    allclose = _classifying.allclose
    isclose = _classifying.isclose
    isfinite = _classifying.isfinite
    isinf = _classifying.isinf
    isnan = _classifying.isnan
    isneginf = _classifying.isneginf
    isposinf = _classifying.isposinf
    isreal = _classifying.isreal
    nan_to_num = _classifying.nan_to_num
    nan_to_num_ = inplace(_classifying.nan_to_num)

    eq = _comparison.eq
    eq_ = inplace(_comparison.eq)
    equal = _comparison.equal
    ge = _comparison.ge
    ge_ = inplace(_comparison.ge)
    greater = _comparison.greater
    greater_ = inplace(_comparison.greater)
    greater_equal = _comparison.greater_equal
    greater_equal_ = inplace(_comparison.greater_equal)
    gt = _comparison.gt
    gt_ = inplace(_comparison.gt)
    le = _comparison.le
    le_ = inplace(_comparison.le)
    less = _comparison.less
    less_ = inplace(_comparison.less)
    less_equal = _comparison.less_equal
    less_equal_ = inplace(_comparison.less_equal)
    lt = _comparison.lt
    lt_ = inplace(_comparison.lt)
    ne = _comparison.ne
    ne_ = inplace(_comparison.ne)
    not_equal = _comparison.not_equal
    not_equal_ = inplace(_comparison.not_equal)

    adjoint = _complex_numbers.adjoint
    angle = _complex_numbers.angle
    conj = _complex_numbers.conj
    conj_physical = _complex_numbers.conj_physical
    conj_physical_ = inplace(_complex_numbers.conj_physical)
    is_conj = _complex_numbers.is_conj
    is_neg = _complex_numbers.is_neg
    resolve_conj = _complex_numbers.resolve_conj
    resolve_neg = _complex_numbers.resolve_neg

    bfloat16 = _conversion.bfloat16_method
    bool = _conversion.bool_method
    byte = _conversion.byte
    cdouble = _conversion.cdouble_method
    cfloat = _conversion.cfloat_method
    char = _conversion.char
    clone = _conversion.clone
    contiguous = _conversion.contiguous
    copy_ = _conversion.copy_
    cpu = _conversion.cpu_method
    cuda = _conversion.cuda_method
    double = _conversion.double_method
    fill_ = _conversion.fill_
    float = _conversion.float_method
    half = _conversion.half_method
    int = _conversion.int_method
    is_pinned = _conversion.is_pinned
    long = _conversion.long_method
    pin_memory = _conversion.pin_memory
    record_stream = _conversion.record_stream
    short = _conversion.short_method
    to = _conversion.to
    type = _conversion.type_method
    type_as = _conversion.type_as
    zero_ = _conversion.zero_

    as_strided_scatter = _copies.as_strided_scatter
    diagonal_scatter = _copies.diagonal_scatter
    narrow_copy = _copies.narrow_copy
    select_scatter = _copies.select_scatter
    slice_scatter = _copies.slice_scatter

    new_empty = _creation.new_empty
    new_empty_strided = _creation.new_empty_strided
    new_full = _creation.new_full
    new_ones = _creation.new_ones
    new_zeros = _creation.new_zeros

    diff = _differences.diff

    unique = _distinct.unique
    unique_consecutive = _distinct.unique_consecutive

    gcd = _divisors.gcd
    gcd_ = inplace(_divisors.gcd)
    lcm = _divisors.lcm
    lcm_ = inplace(_divisors.lcm)

    __dlpack__ = _dlpack.__dlpack__
    __dlpack_device__ = _dlpack.__dlpack_device__

    erf = _error_functions.erf
    erf_ = inplace(_error_functions.erf)
    erfc = _error_functions.erfc
    erfc_ = inplace(_error_functions.erfc)
    erfinv = _error_functions.erfinv
    erfinv_ = inplace(_error_functions.erfinv)

    exp = _exponentials.exp
    exp2 = _exponentials.exp2
    exp2_ = inplace(_exponentials.exp2)
    exp_ = inplace(_exponentials.exp)
    expm1 = _exponentials.expm1
    expm1_ = inplace(_exponentials.expm1)
    float_power = _exponentials.float_power
    float_power_ = _exponentials.float_power_
    frexp = _exponentials.frexp
    ldexp = _exponentials.ldexp
    ldexp_ = inplace(_exponentials.ldexp)
    log = _exponentials.log
    log10 = _exponentials.log10
    log10_ = inplace(_exponentials.log10)
    log1p = _exponentials.log1p
    log1p_ = inplace(_exponentials.log1p)
    log2 = _exponentials.log2
    log2_ = inplace(_exponentials.log2)
    log_ = inplace(_exponentials.log)
    logaddexp = _exponentials.logaddexp
    logaddexp2 = _exponentials.logaddexp2
    logit = _exponentials.logit
    logit_ = inplace(_exponentials.logit)
    rsqrt = _exponentials.rsqrt
    rsqrt_ = inplace(_exponentials.rsqrt)
    sigmoid = _exponentials.sigmoid
    sigmoid_ = inplace(_exponentials.sigmoid)
    sqrt = _exponentials.sqrt
    sqrt_ = inplace(_exponentials.sqrt)
    xlogy = _exponentials.xlogy
    xlogy_ = inplace(_exponentials.xlogy)

    amax = _extremes.amax
    amin = _extremes.amin
    aminmax = _extremes.aminmax
    argmax = _extremes.argmax
    argmin = _extremes.argmin
    max = _extremes.max
    min = _extremes.min

    new_tensor = _from_data.new_tensor

    digamma = _gamma_functions.digamma
    digamma_ = inplace(_gamma_functions.digamma)
    igamma = _gamma_functions.igamma
    igamma_ = inplace(_gamma_functions.igamma)
    igammac = _gamma_functions.igammac
    igammac_ = inplace(_gamma_functions.igammac)
    lgamma = _gamma_functions.lgamma
    lgamma_ = inplace(_gamma_functions.lgamma)
    mvlgamma = _gamma_functions.mvlgamma
    mvlgamma_ = inplace(_gamma_functions.mvlgamma)
    polygamma = _gamma_functions.polygamma_method
    polygamma_ = inplace(_gamma_functions.polygamma_method)

    gather = _gathering.gather
    index_select = _gathering.index_select
    take = _gathering.take
    take_along_dim = _gathering.take_along_dim

    backward = _gradients.backward
    detach = _gradients.detach
    detach_ = _gradients.detach_
    is_inference = _gradients.is_inference
    register_hook = _gradients.register_hook
    register_post_accumulate_grad_hook = _gradients.register_post_accumulate_grad_hook
    requires_grad_ = _gradients.requires_grad_
    retain_grad = _gradients.retain_grad

    bincount = _histograms.bincount
    histc = _histograms.histc
    histogram = _histograms.histogram

    index_put = _index_tensors.index_put
    index_put_ = inplace(_index_tensors.index_put)

    __getitem__ = _indexing.__getitem__
    __setitem__ = _indexing.__setitem__

    new = _legacy.new

    addbmm = _linalg_added_products.addbmm
    addbmm_ = inplace(_linalg_added_products.addbmm)
    addmm = _linalg_added_products.addmm
    addmm_ = inplace(_linalg_added_products.addmm)
    addmv = _linalg_added_products.addmv
    addmv_ = inplace(_linalg_added_products.addmv)
    addr = _linalg_added_products.addr
    addr_ = inplace(_linalg_added_products.addr)
    baddbmm = _linalg_added_products.baddbmm
    baddbmm_ = inplace(_linalg_added_products.baddbmm)

    det = _linalg_determinants.det
    logdet = _linalg_determinants.logdet
    slogdet = _linalg_determinants.slogdet

    pinverse = _linalg_least_squares.pinverse

    lu = _linalg_lu.lu
    lu_solve = _linalg_lu.lu_solve

    norm = _linalg_norms.norm_method

    matrix_exp = _linalg_powers.matrix_exp
    matrix_power = _linalg_powers.matrix_power

    geqrf = _linalg_qr.geqrf
    orgqr = _linalg_qr.orgqr
    ormqr = _linalg_qr.ormqr
    qr = _linalg_qr.qr

    inverse = _linalg_solving.inverse

    svd = _linalg_svd.svd

    cross = _linalg_tensor_products.cross
    ger = _linalg_tensor_products.ger
    inner = _linalg_tensor_products.inner
    kron = _linalg_tensor_products.kron
    outer = _linalg_tensor_products.outer
    vdot = _linalg_tensor_products.vdot

    cholesky = _linalg_triangular.cholesky
    cholesky_inverse = _linalg_triangular.cholesky_inverse
    cholesky_solve = _linalg_triangular.cholesky_solve
    triangular_solve = _linalg_triangular.triangular_solve

    dist = _linalg_vector_norms.dist
    renorm = _linalg_vector_norms.renorm
    renorm_ = inplace(_linalg_vector_norms.renorm)

    logsumexp = _log_sums.logsumexp

    argwhere = _masks.argwhere
    masked_fill = _masks.masked_fill
    masked_fill_ = inplace(_masks.masked_fill)
    masked_scatter = _masks.masked_scatter
    masked_scatter_ = inplace(_masks.masked_scatter)
    masked_select = _masks.masked_select
    nonzero = _masks.nonzero
    nonzero_static = _masks.nonzero_static
    where = _masks.where_method

    hardshrink = _nn_activations.hardshrink
    prelu = _nn_activations.prelu

    log_softmax = _nn_softmax.log_softmax
    softmax = _nn_softmax.softmax

    relu = _nn_twins.relu
    relu_ = inplace(_nn_twins.relu)

    __abs__ = _operators.__abs__
    __add__ = _operators.__add__
    __and__ = _operators.__and__
    __contains__ = _operators.__contains__
    __div__ = _operators.__div__
    __eq__ = _operators.__eq__  # type: ignore[assignment]
    __floordiv__ = _operators.__floordiv__
    __ge__ = _operators.__ge__
    __gt__ = _operators.__gt__
    __iadd__ = _operators.__iadd__
    __iand__ = _operators.__iand__
    __ifloordiv__ = _operators.__ifloordiv__
    __ilshift__ = _operators.__ilshift__
    __imod__ = _operators.__imod__
    __imul__ = _operators.__imul__
    __invert__ = _operators.__invert__
    __ior__ = _operators.__ior__
    __ipow__ = _operators.__ipow__
    __irshift__ = _operators.__irshift__
    __isub__ = _operators.__isub__
    __itruediv__ = _operators.__itruediv__
    __ixor__ = _operators.__ixor__
    __le__ = _operators.__le__
    __lshift__ = _operators.__lshift__
    __lt__ = _operators.__lt__
    __matmul__ = _operators.__matmul__
    __mod__ = _operators.__mod__
    __mul__ = _operators.__mul__
    __ne__ = _operators.__ne__  # type: ignore[assignment]
    __neg__ = _operators.__neg__
    __or__ = _operators.__or__
    __pos__ = _operators.__pos__
    __pow__ = _operators.__pow__
    __radd__ = _operators.__radd__
    __rand__ = _operators.__rand__
    __rdiv__ = _operators.__rdiv__
    __reversed__ = _operators.__reversed__
    __rfloordiv__ = _operators.__rfloordiv__
    __rlshift__ = _operators.__rlshift__
    __rmatmul__ = _operators.__rmatmul__
    __rmod__ = _operators.__rmod__
    __rmul__ = _operators.__rmul__
    __ror__ = _operators.__ror__
    __rpow__ = _operators.__rpow__
    __rrshift__ = _operators.__rrshift__
    __rshift__ = _operators.__rshift__
    __rsub__ = _operators.__rsub__
    __rtruediv__ = _operators.__rtruediv__
    __rxor__ = _operators.__rxor__
    __sub__ = _operators.__sub__
    __truediv__ = _operators.__truediv__
    __xor__ = _operators.__xor__

    __iter__ = _parts.__iter__
    chunk = _parts.chunk
    diagonal = _parts.diagonal
    dsplit = _parts.dsplit
    hsplit = _parts.hsplit
    narrow = _parts.narrow
    select = _parts.select
    split = _parts.split_method
    split_with_sizes = _parts.split_with_sizes
    tensor_split = _parts.tensor_split
    unbind = _parts.unbind
    unfold = _parts.unfold
    unsafe_chunk = _parts.unsafe_chunk
    unsafe_split = _parts.unsafe_split
    unsafe_split_with_sizes = _parts.unsafe_split_with_sizes
    vsplit = _parts.vsplit

    bmm = _products.bmm
    dot = _products.dot
    matmul = _products.matmul
    mm = _products.mm
    mv = _products.mv

    kthvalue = _ranks.kthvalue
    median = _ranks.median
    mode = _ranks.mode
    nanmedian = _ranks.nanmedian
    nanquantile = _ranks.nanquantile
    quantile = _ranks.quantile

    flip = _rearranging.flip
    fliplr = _rearranging.fliplr
    flipud = _rearranging.flipud
    repeat = _rearranging.repeat
    repeat_interleave = _rearranging.repeat_interleave
    roll = _rearranging.roll
    rot90 = _rearranging.rot90
    tile = _rearranging.tile

    all = _reductions.all
    any = _reductions.any
    count_nonzero = _reductions.count_nonzero
    mean = _reductions.mean
    nanmean = _reductions.nanmean
    nansum = _reductions.nansum
    prod = _reductions.prod
    sum = _reductions.sum
    sum_to_size = _reductions.sum_to_size

    as_strided = _reinterpreting.as_strided

    as_strided_ = _relayout.as_strided_
    resize_ = _relayout.resize_
    resize_as_ = _relayout.resize_as_
    set_ = _relayout.set_
    squeeze_ = _relayout.squeeze_
    swapaxes_ = _relayout.swapaxes_
    swapdims_ = _relayout.swapdims_
    t_ = _relayout.t_
    transpose_ = _relayout.transpose_
    unsqueeze_ = _relayout.unsqueeze_

    abs = _rounding.abs
    abs_ = inplace(_rounding.abs)
    absolute = _rounding.absolute
    absolute_ = inplace(_rounding.absolute)
    ceil = _rounding.ceil
    ceil_ = inplace(_rounding.ceil)
    copysign = _rounding.copysign
    copysign_ = inplace(_rounding.copysign)
    fix = _rounding.fix
    fix_ = inplace(_rounding.fix)
    floor = _rounding.floor
    floor_ = inplace(_rounding.floor)
    frac = _rounding.frac
    frac_ = inplace(_rounding.frac)
    heaviside = _rounding.heaviside
    heaviside_ = inplace(_rounding.heaviside)
    nextafter = _rounding.nextafter
    nextafter_ = inplace(_rounding.nextafter)
    round = _rounding.round
    round_ = inplace(_rounding.round)
    sgn = _rounding.sgn
    sgn_ = inplace(_rounding.sgn)
    sign = _rounding.sign
    sign_ = inplace(_rounding.sign)
    signbit = _rounding.signbit
    trunc = _rounding.trunc
    trunc_ = inplace(_rounding.trunc)

    bernoulli = _sampling.bernoulli
    bernoulli_ = _sampling.bernoulli_
    cauchy_ = _sampling.cauchy_
    exponential_ = _sampling.exponential_
    geometric_ = _sampling.geometric_
    log_normal_ = _sampling.log_normal_
    multinomial = _sampling.multinomial
    normal_ = _sampling.normal_
    random_ = _sampling.random_
    uniform_ = _sampling.uniform_

    cummax = _scans.cummax
    cummin = _scans.cummin
    cumprod = _scans.cumprod
    cumprod_ = inplace(_scans.cumprod)
    cumsum = _scans.cumsum
    cumsum_ = inplace(_scans.cumsum)
    logcumsumexp = _scans.logcumsumexp

    index_add = _scattering.index_add
    index_add_ = inplace(_scattering.index_add)
    index_copy = _scattering.index_copy
    index_copy_ = inplace(_scattering.index_copy)
    index_fill = _scattering.index_fill
    index_fill_ = inplace(_scattering.index_fill)
    index_reduce = _scattering.index_reduce
    index_reduce_ = inplace(_scattering.index_reduce)
    put = _scattering.put
    put_ = inplace(_scattering.put)
    scatter = _scattering.scatter
    scatter_ = inplace(_scattering.scatter)
    scatter_add = _scattering.scatter_add
    scatter_add_ = inplace(_scattering.scatter_add)
    scatter_reduce = _scattering.scatter_reduce
    scatter_reduce_ = inplace(_scattering.scatter_reduce)

    argsort = _sorting.argsort
    msort = _sorting.msort
    sort = _sorting.sort
    topk = _sorting.topk

    istft = _spectral_short_time.istft
    stft = _spectral_short_time.stft

    corrcoef = _spread.corrcoef
    cov = _spread.cov
    std = _spread.std
    var = _spread.var

    is_shared = _storages.is_shared
    share_memory_ = _storages.share_memory_
    storage = _storages.storage_method
    untyped_storage = _storages.untyped_storage

    diag = _triangles.diag
    diag_embed = _triangles.diag_embed
    diagflat = _triangles.diagflat
    fill_diagonal_ = _triangles.fill_diagonal_
    trace = _triangles.trace
    tril = _triangles.tril
    tril_ = inplace(_triangles.tril)
    triu = _triangles.triu
    triu_ = inplace(_triangles.triu)

    acos = _trigonometry.acos
    acos_ = inplace(_trigonometry.acos)
    acosh = _trigonometry.acosh
    acosh_ = inplace(_trigonometry.acosh)
    arccos = _trigonometry.arccos
    arccos_ = inplace(_trigonometry.arccos)
    arccosh = _trigonometry.arccosh
    arccosh_ = inplace(_trigonometry.arccosh)
    arcsin = _trigonometry.arcsin
    arcsin_ = inplace(_trigonometry.arcsin)
    arcsinh = _trigonometry.arcsinh
    arcsinh_ = inplace(_trigonometry.arcsinh)
    arctan = _trigonometry.arctan
    arctan2 = _trigonometry.arctan2
    arctan2_ = inplace(_trigonometry.arctan2)
    arctan_ = inplace(_trigonometry.arctan)
    arctanh = _trigonometry.arctanh
    arctanh_ = inplace(_trigonometry.arctanh)
    asin = _trigonometry.asin
    asin_ = inplace(_trigonometry.asin)
    asinh = _trigonometry.asinh
    asinh_ = inplace(_trigonometry.asinh)
    atan = _trigonometry.atan
    atan2 = _trigonometry.atan2
    atan2_ = inplace(_trigonometry.atan2)
    atan_ = inplace(_trigonometry.atan)
    atanh = _trigonometry.atanh
    atanh_ = inplace(_trigonometry.atanh)
    cos = _trigonometry.cos
    cos_ = inplace(_trigonometry.cos)
    cosh = _trigonometry.cosh
    cosh_ = inplace(_trigonometry.cosh)
    deg2rad = _trigonometry.deg2rad
    deg2rad_ = inplace(_trigonometry.deg2rad)
    hypot = _trigonometry.hypot
    hypot_ = inplace(_trigonometry.hypot)
    rad2deg = _trigonometry.rad2deg
    rad2deg_ = inplace(_trigonometry.rad2deg)
    sin = _trigonometry.sin
    sin_ = inplace(_trigonometry.sin)
    sinc = _trigonometry.sinc
    sinc_ = inplace(_trigonometry.sinc)
    sinh = _trigonometry.sinh
    sinh_ = inplace(_trigonometry.sinh)
    tan = _trigonometry.tan
    tan_ = inplace(_trigonometry.tan)
    tanh = _trigonometry.tanh
    tanh_ = inplace(_trigonometry.tanh)

    __array__ = _values.__array__
    __array_wrap__ = _values.__array_wrap__
    __bool__ = _values.__bool__
    __complex__ = _values.__complex__
    __float__ = _values.__float__
    __format__ = _values.__format__
    __index__ = _values.__index__
    __int__ = _values.__int__
    __repr__ = _values.__repr__
    is_nonzero = _values.is_nonzero
    item = _values.item
    numpy = _values.numpy
    tolist = _values.tolist

    broadcast_to = _views.broadcast_to
    expand = _views.expand
    expand_as = _views.expand_as
    flatten = _views.flatten
    moveaxis = _views.moveaxis
    movedim = _views.movedim
    permute = _views.permute
    ravel = _views.ravel
    reshape = _views.reshape
    reshape_as = _views.reshape_as
    squeeze = _views.squeeze
    swapaxes = _views.swapaxes
    swapdims = _views.swapdims
    t = _views.t
    transpose = _views.transpose
    unflatten = _views.unflatten
    unsqueeze = _views.unsqueeze
    view = _views.view
    view_as = _views.view_as
