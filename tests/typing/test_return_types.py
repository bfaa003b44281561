"""The annotations of a named result are its fields."""

import pytest
import torch

import jtensor


@pytest.mark.parametrize("name", jtensor.return_types.__all__)
def test_fields_are_pytorchs(name):
    fields = getattr(torch.return_types, name).__match_args__
    result = getattr(jtensor.return_types, name)(range(len(fields)))
    assert result.__match_args__ == fields
    assert tuple(getattr(result, field) for field in fields) == result
