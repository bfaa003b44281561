"""The named tuples that ops with several results return."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, TypeVarTuple

from jtensor._core.tensor_impl import Tensor

_Fields = TypeVarTuple("_Fields")


class NamedResults(tuple[*_Fields]):
    """Built from one sequence, as PyTorch's are. A subclass's annotations are its fields."""

    __slots__ = ()
    __match_args__: tuple[str, ...]

    def __init_subclass__(cls) -> None:
        fields = tuple(cls.__annotations__)
        members: dict[str, Any] = {field: property(operator.itemgetter(index)) for index, field in enumerate(fields)}
        for name, member in (members | {"__match_args__": fields, "__module__": "jtensor.return_types"}).items():
            setattr(cls, name, member)

    if not TYPE_CHECKING:  # or a checker would accept any field

        def __getattr__(self, name: str) -> Any:
            raise AttributeError(f"'torch.return_types.{type(self).__name__}' object has no attribute '{name}'")

    def __repr__(self: NamedResults[*tuple[Any, ...]]) -> str:
        fields = ",\n".join(f"{name}={value!r}" for name, value in zip(self.__match_args__, self))
        return f"torch.return_types.{type(self).__name__}(\n{fields})"


class aminmax(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    min: Tensor
    max: Tensor


class cummax(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    values: Tensor
    indices: Tensor


class cummin(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    values: Tensor
    indices: Tensor


class frexp(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    mantissa: Tensor
    exponent: Tensor


class geqrf(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    a: Tensor
    tau: Tensor


class histogram(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    hist: Tensor
    bin_edges: Tensor


class histogramdd(NamedResults[Tensor, tuple[Tensor, ...]]):
    __slots__ = ()
    hist: Tensor
    bin_edges: tuple[Tensor, ...]


class kthvalue(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    values: Tensor
    indices: Tensor


class linalg_cholesky_ex(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    L: Tensor
    info: Tensor


class linalg_eig(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    eigenvalues: Tensor
    eigenvectors: Tensor


class linalg_eigh(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    eigenvalues: Tensor
    eigenvectors: Tensor


class linalg_inv_ex(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    inverse: Tensor
    info: Tensor


class linalg_ldl_factor(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    LD: Tensor
    pivots: Tensor


class linalg_ldl_factor_ex(NamedResults[Tensor, Tensor, Tensor]):
    __slots__ = ()
    LD: Tensor
    pivots: Tensor
    info: Tensor


class linalg_lstsq(NamedResults[Tensor, Tensor, Tensor, Tensor]):
    __slots__ = ()
    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


class linalg_lu(NamedResults[Tensor, Tensor, Tensor]):
    __slots__ = ()
    P: Tensor
    L: Tensor
    U: Tensor


class linalg_lu_factor(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    LU: Tensor
    pivots: Tensor


class linalg_lu_factor_ex(NamedResults[Tensor, Tensor, Tensor]):
    __slots__ = ()
    LU: Tensor
    pivots: Tensor
    info: Tensor


class linalg_qr(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    Q: Tensor
    R: Tensor


class linalg_slogdet(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    sign: Tensor
    logabsdet: Tensor


class linalg_solve_ex(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    result: Tensor
    info: Tensor


class linalg_svd(NamedResults[Tensor, Tensor, Tensor]):
    __slots__ = ()
    U: Tensor
    S: Tensor
    Vh: Tensor


class lu_unpack(NamedResults[Tensor, Tensor, Tensor]):
    __slots__ = ()
    P: Tensor
    L: Tensor
    U: Tensor


class max(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    values: Tensor
    indices: Tensor


class median(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    values: Tensor
    indices: Tensor


class min(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    values: Tensor
    indices: Tensor


class mode(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    values: Tensor
    indices: Tensor


class nanmedian(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    values: Tensor
    indices: Tensor


class qr(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    Q: Tensor
    R: Tensor


class slogdet(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    sign: Tensor
    logabsdet: Tensor


class sort(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    values: Tensor
    indices: Tensor


class svd(NamedResults[Tensor, Tensor, Tensor]):
    __slots__ = ()
    U: Tensor
    S: Tensor
    V: Tensor


class topk(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    values: Tensor
    indices: Tensor


class triangular_solve(NamedResults[Tensor, Tensor]):
    __slots__ = ()
    solution: Tensor
    cloned_coefficient: Tensor
