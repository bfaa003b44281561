"""Run the examples in the README and docs/. Each page gets a fresh namespace and an empty folder."""

import doctest
import logging
import re
import sys
import textwrap
import types
from pathlib import Path

import pytest
from oracle import in_mode

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^( *)```(python|pycon)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_examples(page, namespace):
    text, runner = page.read_text(encoding="utf-8"), doctest.DocTestRunner(optionflags=doctest.ELLIPSIS, verbose=False)
    assert ">>> " not in BLOCK.sub("", text), "a session outside a pycon block would go unchecked"
    for block in BLOCK.finditer(text):
        line, source = text.count("\n", 0, block.start(3)), textwrap.dedent(block[3])
        if block[2] == "python":
            exec(compile("\n" * line + source, str(page), "exec"), namespace)
        else:
            session, report = doctest.DocTestParser().get_doctest(source, {}, page.name, str(page), line), []
            session.globs = namespace
            failed, attempted = runner.run(session, out=report.append, clear_globs=False)
            assert attempted and not failed, "".join(report)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if re.search("```py|>>> ", page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples(page, tmp_path, monkeypatch, caplog):
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.NOTSET, "jtensor.compile")  # so that a level that a page sets is undone
    with in_mode("auto"):
        run_examples(page, vars(module))


def test_a_wrong_output_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 1\n```\n\n```pycon\n>>> x + 1\n3\n```\n")
    with pytest.raises(AssertionError, match=r"line 6(?s:.*)Got:\s+2"):
        run_examples(page, {})
