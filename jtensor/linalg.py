"""Linear algebra."""

# ruff: noqa: F401
from jtensor._ops.linalg.matrices import LinAlgError
from jtensor._ops.linalg.powers import matrix_exp, matrix_power, multi_dot
from jtensor._ops.linalg.tensor_products import linalg_cross as cross
from jtensor._ops.linalg.tensor_products import vecdot
from jtensor._ops.linalg.vector_norms import vector_norm
from jtensor._ops.products import matmul
