"""Comparing what a job's cases returned on jtensor with what they returned on PyTorch."""

import numpy as np

TOLERANCE = 1e-3  # of an array's largest element, since rounding in a model goes by that


def assert_alike(expected, found, where):
    if isinstance(expected, dict):
        assert list(expected) == list(found), f"{where}: the keys {list(found)} for {list(expected)}"
        for key in expected:
            assert_alike(expected[key], found[key], f"{where}[{key!r}]")
    elif isinstance(expected, (list, tuple)):
        assert len(expected) == len(found), f"{where}: {len(found)} items for {len(expected)}"
        for index, pair in enumerate(zip(expected, found)):
            assert_alike(*pair, f"{where}[{index}]")
    elif np.asarray(expected).dtype.kind == "f":
        allowed = TOLERANCE * np.abs(expected).max(initial=0)
        np.testing.assert_allclose(found, expected, 0, allowed, equal_nan=False, err_msg=where, strict=True)
    else:
        np.testing.assert_array_equal(found, expected, err_msg=where)


def differences(expected, found):
    """Yield a message for each case that failed on either side, or whose results differ."""
    for case, ours in found.items():
        if errors := [each["error"] for each in (expected[case], ours) if "error" in each]:
            yield f"{case} failed on {'jtensor' if 'value' in expected[case] else 'PyTorch'}:\n{errors[0]}"
            continue
        try:
            assert_alike(expected[case]["value"], ours["value"], case)
        except AssertionError as error:
            yield str(error)
