"""The ops as methods. Written by tools/bind_ops.py; do not edit."""

from jtensor._core.base import TensorBase
from jtensor._core.writing import inplace
from jtensor._ops import arithmetic as _arithmetic
from jtensor._ops import attributes as _attributes
from jtensor._ops import bitwise as _bitwise
from jtensor._ops import comparison as _comparison
from jtensor._ops import conversion as _conversion
from jtensor._ops import creation as _creation
from jtensor._ops import from_data as _from_data
from jtensor._ops import gradients as _gradients
from jtensor._ops import index_tensors as _index_tensors
from jtensor._ops import indexing as _indexing
from jtensor._ops import legacy as _legacy
from jtensor._ops import masks as _masks
from jtensor._ops import operators as _operators
from jtensor._ops import parts as _parts
from jtensor._ops import products as _products
from jtensor._ops import reductions as _reductions
from jtensor._ops import reinterpreting as _reinterpreting
from jtensor._ops import sampling as _sampling
from jtensor._ops import values as _values
from jtensor._ops import views as _views
from jtensor._ops.linalg import added_products as _linalg_added_products
from jtensor._ops.linalg import norms as _linalg_norms
from jtensor._ops.linalg import powers as _linalg_powers
from jtensor._ops.linalg import tensor_products as _linalg_tensor_products
from jtensor._ops.linalg import vector_norms as _linalg_vector_norms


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
    is_shared = _conversion.is_shared
    long = _conversion.long_method
    pin_memory = _conversion.pin_memory
    share_memory_ = _conversion.share_memory_
    short = _conversion.short_method
    to = _conversion.to
    type = _conversion.type_method
    type_as = _conversion.type_as
    zero_ = _conversion.zero_

    new_empty = _creation.new_empty
    new_empty_strided = _creation.new_empty_strided
    new_full = _creation.new_full
    new_ones = _creation.new_ones
    new_zeros = _creation.new_zeros

    new_tensor = _from_data.new_tensor

    backward = _gradients.backward
    detach = _gradients.detach
    detach_ = _gradients.detach_
    register_hook = _gradients.register_hook
    register_post_accumulate_grad_hook = _gradients.register_post_accumulate_grad_hook
    requires_grad_ = _gradients.requires_grad_
    retain_grad = _gradients.retain_grad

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

    norm = _linalg_norms.norm

    matrix_exp = _linalg_powers.matrix_exp
    matrix_power = _linalg_powers.matrix_power

    cross = _linalg_tensor_products.cross
    ger = _linalg_tensor_products.ger
    inner = _linalg_tensor_products.inner
    kron = _linalg_tensor_products.kron
    outer = _linalg_tensor_products.outer
    vdot = _linalg_tensor_products.vdot

    dist = _linalg_vector_norms.dist
    renorm = _linalg_vector_norms.renorm
    renorm_ = inplace(_linalg_vector_norms.renorm)

    argwhere = _masks.argwhere
    masked_fill = _masks.masked_fill
    masked_fill_ = inplace(_masks.masked_fill)
    masked_select = _masks.masked_select
    nonzero = _masks.nonzero
    where = _masks.where_method

    __abs__ = _operators.__abs__
    __add__ = _operators.__add__
    __and__ = _operators.__and__
    __contains__ = _operators.__contains__
    __div__ = _operators.__div__
    __eq__ = _operators.__eq__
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
    __ne__ = _operators.__ne__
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
    narrow = _parts.narrow
    select = _parts.select
    split = _parts.split_method
    split_with_sizes = _parts.split_with_sizes
    tensor_split = _parts.tensor_split
    unbind = _parts.unbind
    unfold = _parts.unfold

    bmm = _products.bmm
    dot = _products.dot
    matmul = _products.matmul
    mm = _products.mm
    mv = _products.mv

    all = _reductions.all
    any = _reductions.any
    mean = _reductions.mean
    prod = _reductions.prod
    sum = _reductions.sum

    as_strided = _reinterpreting.as_strided
    as_strided_ = inplace(_reinterpreting.as_strided)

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
    squeeze_ = inplace(_views.squeeze)
    swapaxes = _views.swapaxes
    swapaxes_ = inplace(_views.swapaxes)
    swapdims = _views.swapdims
    swapdims_ = inplace(_views.swapdims)
    t = _views.t
    t_ = inplace(_views.t)
    transpose = _views.transpose
    transpose_ = inplace(_views.transpose)
    unflatten = _views.unflatten
    unsqueeze = _views.unsqueeze
    unsqueeze_ = inplace(_views.unsqueeze)
    view = _views.view
    view_as = _views.view_as
