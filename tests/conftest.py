import pytest
from oracle import MODES, in_mode


@pytest.fixture(params=MODES)
def mode(request):
    """Run the test once in each of jtensor's modes."""
    with in_mode(request.param):
        yield request.param
