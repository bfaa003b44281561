"""Linear algebra on batches of matrices."""

from jtensor._core.api.exports import publish as _publish
from jtensor._ops.linalg.determinants import linalg_det as det
from jtensor._ops.linalg.determinants import linalg_slogdet as slogdet
from jtensor._ops.linalg.eigen import eig, eigh, eigvals, eigvalsh
from jtensor._ops.linalg.ldl import ldl_factor, ldl_factor_ex, ldl_solve
from jtensor._ops.linalg.least_squares import lstsq, matrix_rank, pinv
from jtensor._ops.linalg.lu import linalg_lu as lu
from jtensor._ops.linalg.lu import linalg_lu_solve as lu_solve
from jtensor._ops.linalg.lu import lu_factor, lu_factor_ex
from jtensor._ops.linalg.matmul import matmul
from jtensor._ops.linalg.matrices import LinAlgError
from jtensor._ops.linalg.norms import cond, matrix_norm
from jtensor._ops.linalg.norms import linalg_norm as norm
from jtensor._ops.linalg.powers import linalg_vander as vander
from jtensor._ops.linalg.powers import matrix_exp, matrix_power, multi_dot
from jtensor._ops.linalg.qr import householder_product
from jtensor._ops.linalg.qr import linalg_qr as qr
from jtensor._ops.linalg.solving import inv, inv_ex, solve, solve_ex, tensorinv, tensorsolve
from jtensor._ops.linalg.svd import linalg_svd as svd
from jtensor._ops.linalg.svd import svdvals
from jtensor._ops.linalg.tensor_products import linalg_cross as cross
from jtensor._ops.linalg.tensor_products import vecdot
from jtensor._ops.linalg.triangular import cholesky, cholesky_ex, solve_triangular
from jtensor._ops.linalg.vector_norms import vector_norm
from jtensor._ops.shape.slicing import linalg_diagonal as diagonal

__all__ = [
    "LinAlgError", "cholesky", "cholesky_ex", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh",
    "householder_product", "inv", "inv_ex", "ldl_factor", "ldl_factor_ex", "ldl_solve", "lstsq", "lu", "lu_factor",
    "lu_factor_ex", "lu_solve", "matmul", "matrix_exp", "matrix_norm", "matrix_power", "matrix_rank", "multi_dot",
    "norm", "pinv", "qr", "slogdet", "solve", "solve_ex", "solve_triangular", "svd", "svdvals", "tensorinv",
    "tensorsolve", "vander", "vecdot", "vector_norm",
]  # fmt: skip

_publish(globals())
