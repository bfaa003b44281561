"""A seeded draw of one sample for each entry and dtype. If that misses a known failure, all samples are tried."""

import copy

import pytest
from expected_failures import EXPECTED_FAILURES
from scoring import ENTRIES, verdicts

import jtensor

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("op", ENTRIES, ids=lambda op: op.full_name)
def test_entry_fails_exactly_the_expected_checks(op):
    expected = {check for name, check in EXPECTED_FAILURES if name == op.full_name}
    failures = {}
    for samples in (1, 0):
        failures |= {check: why for check, why in verdicts(jtensor, op, samples, seed=0).items() if why}
        if failures.keys() >= expected:
            break
    assert set(failures) == expected, failures


def test_expected_failures_name_real_entries():
    assert {name for name, _ in EXPECTED_FAILURES} <= {op.full_name for op in ENTRIES}


@pytest.mark.parametrize(("make", "error"), [(lambda *_: [], RuntimeError), (lambda *_: 1 / 0, ZeroDivisionError)])
def test_scoring_fails_when_it_cannot_make_samples(make, error):
    op = copy.copy(ENTRIES[0])
    op.sample_inputs_func = make
    with pytest.raises(error):
        verdicts(jtensor, op, 1, seed=0)
