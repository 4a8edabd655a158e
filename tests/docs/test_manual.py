import ast
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from poolwatch.cli.main import _parse
from tests.docs import metric_reference

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    for page in PAGES:
        text = page.read_text()
        for found in re.finditer(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
            yield pytest.param(found[1], id=f"{page.name}:{text.count(chr(10), 0, found.start()) + 1}")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_metric_reference_is_current():
    assert metric_reference.PAGE.read_text() == metric_reference.render(), "run `make docs`"


@pytest.mark.parametrize("example", list(blocks("python")))
def test_python_examples_run(example, tmp_path):
    # Port 0, so that an example neither needs nor disturbs whatever has the default port.
    program = example.replace(":10480", ":0")
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_examples_that_need_a_server_at_least_compile():
    fragments = [block.values[0] for block in blocks('python title="fragment"')]
    assert all(compile(fragment, "example", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT) for fragment in fragments)


def test_every_command_shown_is_accepted():
    scripts = "".join(block.values[0] for block in blocks("(?:sh|shell|bash|console)")).replace("\\\n", " ")
    commands = re.findall(r"^(?:\$ )?(?:\S*/)?poolwatch (.*)", scripts, re.MULTILINE)
    assert len(commands) > 5
    for command in commands:
        assert _parse(shlex.split(command, comments=True)).run


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_the_readme_lists_the_page(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    assert page == PAGES[0] or f"](docs/{page.name})" in PAGES[0].read_text()
