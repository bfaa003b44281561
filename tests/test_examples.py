import contextlib
import functools
import io
import re
import sys
from pathlib import Path
from unittest import mock

import pytest
from oracle import in_mode

EXAMPLES = Path(__file__).parents[1] / "examples"
SHORT = {"digits": ("--epochs", "1"), "characters": ("--steps", "20", "--write", "5")}


def output_of(name, *arguments, library="jtensor"):
    source = (EXAMPLES / f"{name}.py").read_text().replace("jtensor", library)
    with mock.patch.object(sys, "argv", [name, *arguments]), contextlib.redirect_stdout(io.StringIO()) as output:
        exec(source, {"__name__": "__main__"})
    return output.getvalue()


def first_losses(name, library):
    text = output_of(name, *SHORT[name], "--log-every", "1", library=library)
    return list(map(float, re.findall(r"loss (\S+)", text)))[:20]


pytorchs_losses = functools.cache(functools.partial(first_losses, library="torch"))


@pytest.mark.parametrize("mode", ["auto", "compile"])
@pytest.mark.parametrize("name", SHORT)
def test_first_twenty_losses_are_pytorchs(name, mode):
    with in_mode(mode):
        found = first_losses(name, "jtensor")
    assert len(found) == 20 and found == pytest.approx(pytorchs_losses(name), abs=1e-3)


def test_the_classifier_passes_95_percent():
    assert float(re.search(r"accuracy (\S+)%", output_of("digits"))[1]) > 95


def test_the_tour_fits_its_line():
    assert re.search(r"tensor\(\[ *(2\.9|3\.0)\d+, -(0\.9|1\.0)", output_of("tour"))
