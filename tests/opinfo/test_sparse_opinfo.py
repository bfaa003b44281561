"""A few of OpInfo's sparse samples for each entry and layout. `make coverage` runs them all."""

import pytest
from sparse_scoring import SPARSE_ENTRIES, sparse_verdict


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("op", "layout"), SPARSE_ENTRIES, ids=lambda each: getattr(each, "full_name", str(each)))
def test_sparse_samples(op, layout):
    tried, wrong = sparse_verdict(op, layout, count=2)
    assert tried and not wrong
