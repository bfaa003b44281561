"""Linear algebra on batches of matrices."""

# ruff: noqa: F401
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

_publish(globals())
