"""How `copy` and `pickle` take a tensor apart."""

from __future__ import annotations

import copy
from collections import OrderedDict
from typing import Any

from jtensor import _utils
from jtensor._core.tensor_impl import Tensor, VersionCounter, alias, results
from jtensor._ops.methods.storages import copy_of_storage
from jtensor._types import dtypes

_WITHOUT_STORAGE_CLASS = (dtypes.uint16, dtypes.uint32, dtypes.uint64, *dtypes.FLOAT8S)


def python_state(tensor: Tensor) -> Any:
    """Return the attributes that a user or a subclass added, in the form that `__getstate__` gives."""
    if type(tensor).__getstate__ is not object.__getstate__:
        return tensor.__getstate__()
    slots = {name: getattr(tensor, name) for name in _utils.subclass_slots(tensor) if hasattr(tensor, name)}
    return (vars(tensor), slots) if slots else vars(tensor)


def _plain_recipe(tensor: Tensor) -> tuple[Any, tuple[Any, ...]]:
    spec = tensor._spec
    layout = spec.shape, spec.strides, tensor.requires_grad
    if tensor.is_meta:
        return _utils._rebuild_meta_tensor_no_storage, (spec.dtype, *layout)
    if spec.dtype in _WITHOUT_STORAGE_CLASS:
        return _utils._rebuild_tensor_v3, (tensor.untyped_storage(), tensor._offset, *layout, OrderedDict(), spec.dtype)
    return _utils._rebuild_tensor_v2, (tensor.storage(), tensor._offset, *layout, OrderedDict())


def reduce(tensor: Tensor, protocol: Any) -> tuple[Any, ...]:
    """Describe the storage, layout, class and attributes; not the gradient, the history or hooks."""
    (rebuild, arguments), state = _plain_recipe(tensor), python_state(tensor)
    if type(tensor) is results.tensor_class and not state:
        return rebuild, arguments
    return _utils._rebuild_from_type_v2, (rebuild, type(tensor), arguments, state)


def deep_copy(tensor: Tensor, memo: dict[Any, Any]) -> Tensor:
    """Copy a leaf with its gradient and attributes. Views that are copied together still share their memory."""
    if not tensor.is_leaf:
        raise RuntimeError(
            "Only Tensors created explicitly by the user (graph leaves) support the deepcopy protocol at the moment; "
            "detach() this one first"
        )
    duplicate = alias(
        copy_of_storage(tensor._storage, memo),
        tensor._spec,
        tensor._offset,
        VersionCounter.starting_at(0),
        type(tensor),
    )
    memo[id(tensor)] = duplicate.requires_grad_(tensor.requires_grad)
    duplicate._grad = copy.deepcopy(tensor._grad, memo)
    vars(duplicate).update(copy.deepcopy(vars(tensor), memo))
    for name in _utils.subclass_slots(tensor):
        if hasattr(tensor, name):
            setattr(duplicate, name, copy.deepcopy(getattr(tensor, name), memo))
    return duplicate
