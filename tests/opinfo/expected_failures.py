"""The checks of OpInfo entries that are known to fail, and why."""

EXPECTED_FAILURES = {}
