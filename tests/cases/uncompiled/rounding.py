"""Rounding that holds op by op, and that a fused XLA program may change."""


def case_products_are_rounded_before_subtraction(torch):
    """Equal products cancel exactly, so a square root of their difference is zero and not NaN."""
    a = torch.tensor([0.1, 0.7, 12345.678, 3e9])
    b = torch.tensor([0.1, 0.7, 12345.678, 3e9])
    difference = a * a - b * b
    return (difference == 0).tolist(), difference.sqrt().isnan().tolist()


def case_arithmetic_is_not_simplified(torch):
    """Algebraic identities are not applied to overflow, absorption or NaN."""
    x = torch.tensor([0.75, 200.0, float("inf"), float("nan")])
    return (
        ((x + 1e8) - 1e8).tolist(),
        (x * 0).tolist(),
        (x - x).tolist(),
        (x / x).tolist(),
        x.exp().log().isinf().tolist(),
        ((x * 1e30) * 1e30 * 1e-30).isinf().tolist(),
        (x * torch.zeros(4, dtype=torch.bool)).tolist(),
    )


def case_subnormal_numbers_are_kept(torch):
    """Values below the smallest normal float compare and compute as non-zero."""
    tiny = torch.tensor([1e-40])
    return (
        (tiny > 0).tolist(),
        (tiny * 1e30 > 0).tolist(),
        (torch.zeros(1) + 1e-40).log().isfinite().tolist(),
        (torch.tensor([-100.0]).exp() > 0).tolist(),
        (torch.tensor([1e-310], dtype=torch.float64) != 0).tolist(),
    )
