"""The manual's examples run, and its tables name what the commands have."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
import typer

from offline_lowrank.cli.commands import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'```(\w+)(?: title="(.+?)")?\n(.*?)```', re.DOTALL)
COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_a_page_s_examples_run_in_order(page, cli, tmp_path):
    """A titled block is a file. One marked `text`, or a line marked `# your`, needs something of the reader's own."""
    sys.path.append(str(tmp_path))
    for language, title, body in BLOCK.findall(page.read_text()):
        if title:
            (tmp_path / title).write_text(body)
        elif language == "python":
            exec(body, {})
        elif language == "sh":
            for line in body.replace("\\\n", "").splitlines():
                if (words := shlex.split(line, comments=True))[:1] == ["offline-lowrank"] and "# your" not in line:
                    status, _, err = cli(*words[1:])
                    assert status == 0, (words, err)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_option_is_in_the_manual_and_every_link_leads_somewhere():
    manual = " ".join(page.read_text() for page in PAGES)
    options = {
        option for command in COMMANDS.values() for each in command.params for option in each.opts if "--" in option
    }
    assert {option for option in options if not re.search(rf"{option}\b", manual)} == set()
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
            assert (linked := page.parent / target if target else page).exists(), (page.name, target)
            assert not anchor or anchor in anchors(linked), (page.name, target, anchor)


def test_the_python_reference_is_current():
    written = runpy.run_path(ROOT / "docs" / "write_api.py")["page"]()
    assert (ROOT / "docs" / "api.md").read_text(encoding="utf-8") == written, "Run python docs/write_api.py."
