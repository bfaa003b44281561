"""The checks of OpInfo entries that are known to fail, and why."""

_NULL_SPACE = "Some singular vectors differ, as they may for a null space or equal singular values"
_TIES = "Equal elements keep their order, where PyTorch's default sort is not stable"
_WIDENED = "bfloat16 is computed in float32, and a few values differ from PyTorch's"
_OPERATOR_OUT = "Given `out=`, the operator raises TypeError; PyTorch's returns NotImplemented"
_OPERATORS = ("__radd__", "__rdiv__", "__rmatmul__", "__rmod__", "__rmul__", "__rpow__", "__rsub__")

EXPECTED_FAILURES = {
    **{(name, "variants"): _OPERATOR_OUT for name in _OPERATORS},
    ("addbmm", "variants"): "`addbmm_` refuses a target that needs broadcasting; PyTorch resizes it",
    (
        "as_strided_scatter",
        "gradients",
    ): "The input's gradient goes to the elements kept, not to those overwritten",
    ("matrix_exp", "rare"): "PyTorch gives NaN in bfloat16",
    ("narrow_copy", "errors"): "A dimension out of range raises IndexError, not RuntimeError",
    ("fft.ihfftn", "variants"): "For some samples PyTorch leaves `out=` unwritten",
    **{(name, "values"): _NULL_SPACE for name in ("svd", "linalg.svd")},
    **{(name, check): _TIES for name in ("sort", "argsort") for check in ("values", "rare")},
    ("histc", "rare"): _WIDENED,
    **{
        (f"nn.functional.{name}", "rare"): _WIDENED
        for name in ("conv_transpose3d", "grid_sample", "multi_head_attention_forward")
    },
}
