"""Each `case_*(torch)` under cases/ is a small program whose right answer is whatever PyTorch returns."""

import runpy
from pathlib import Path

import pytest
from oracle import agree, in_mode

FOLDER = Path(__file__).with_name("cases")


def cases_in(folder):
    return [
        pytest.param(case, id=f"{path.stem}.{name.removeprefix('case_')}")
        for path in sorted(folder.glob("*.py"))
        for name, case in runpy.run_path(str(path)).items()
        if name.startswith("case_")
    ]


@pytest.mark.any_device
@pytest.mark.parametrize("case", cases_in(FOLDER))
def test_case(case, mode):
    agree(case)


@pytest.mark.parametrize("case", cases_in(FOLDER / "uncompiled"))
def test_case_that_holds_outside_fused_programs(case):
    with in_mode("auto"):
        agree(case)
