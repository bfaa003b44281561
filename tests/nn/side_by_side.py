"""Running one program on PyTorch and on jtensor, and comparing what it returns."""

import functools
import inspect
import warnings
from collections.abc import Mapping

import numpy as np
import torch

import jtensor


def to_plain(value):
    """Replace each tensor in a nested value by a NumPy copy."""
    if isinstance(value, torch.Tensor | jtensor.Tensor):
        return value.detach().numpy().copy()
    if isinstance(value, Mapping):
        return [[key, to_plain(item)] for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    return value


def assert_same(actual, expected, where="result"):
    if isinstance(expected, np.ndarray):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), where
        tolerance = 1e-7 if expected.dtype == np.float64 else 1e-4
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance / 10, err_msg=where)
    elif isinstance(expected, list):
        assert isinstance(actual, list) and len(actual) == len(expected), f"{where}: {actual} != {expected}"
        for place, pair in enumerate(zip(actual, expected)):
            assert_same(*pair, f"{where}[{place}]")
    else:
        assert actual == expected, where


def run_seeded(program, library, **arguments):
    library.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return to_plain(program(library, **arguments))


def matches_pytorch(program):
    """Make a test of a function that takes the library as its first argument and returns what it observed."""

    @functools.wraps(program)
    def test(**arguments):
        expected = run_seeded(program, torch, **arguments)
        assert expected is not None, "the program observed nothing"
        assert_same(run_seeded(program, jtensor, **arguments), expected)

    test.__signature__ = inspect.Signature(list(inspect.signature(program).parameters.values())[1:])
    return test


def error_of(action):
    """Return the name of the exception that `action` must raise."""
    try:
        action()
    except Exception as error:
        return type(error).__name__
    raise AssertionError("nothing was raised")


def gradients(module):
    return {name: parameter.grad for name, parameter in module.named_parameters()}
