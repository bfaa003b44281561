"""The checks of OpInfo entries that are known to fail, and why."""

_CASTS_OUT = "An `out=` of another dtype is cast into, where PyTorch refuses it"
_OPERATOR_OUT = "Given `out=`, the operator raises TypeError; PyTorch's returns NotImplemented"
_OPERATORS = ("__radd__", "__rdiv__", "__rmatmul__", "__rmod__", "__rmul__", "__rpow__", "__rsub__")

EXPECTED_FAILURES = {
    **{(name, "variants"): _OPERATOR_OUT for name in _OPERATORS},
    ("addbmm", "variants"): "`addbmm_` refuses a target that needs broadcasting; PyTorch resizes it",
    ("aminmax", "errors"): _CASTS_OUT,
    (
        "as_strided_scatter",
        "gradients",
    ): "The input's gradient goes to the elements kept, not to those overwritten",
    ("matrix_exp", "rare"): "PyTorch gives NaN in bfloat16",
    ("nn.functional.grid_sample", "rare"): "bfloat16 is computed in float32, and a few values differ from PyTorch's",
}
