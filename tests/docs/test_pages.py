"""The manual names only what exists."""

import re

import pytest

from docs import generate
from tests.docs.pages import PAGES, blocks, prose
from tests.processes import ROOT
from worker.cli import COMMANDS, load

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
OPTIONS = {
    name: {"--help", "--help-all", *(option.usage.split()[0] for option in load(name).options)}
    for name in COMMANDS
}


@pytest.mark.parametrize("name", generate.PAGES)
def test_a_reference_page_is_current(name):
    assert (ROOT / "docs" / name).read_text() == generate.PAGES[name](), "run `make docs`"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


@each_page
def test_options_exist(page):
    """Also in the examples that cannot be run, and in running text."""
    spans = re.findall(r"`([^`]+)`", prose(page))
    commands = [command for block in blocks(page) for command, _ in block.commands()]
    for text in spans + commands:
        for name, rest in re.findall(r"(?:^|[|&] )iihum ([a-z]+)([^|#]*)", text):
            assert set(re.findall(r" (--[a-z-]+)", rest)) <= OPTIONS[name], text


def test_the_architecture_matches_the_tree():
    text = (ROOT / "docs" / "architecture.md").read_text()
    assert [
        path for path in re.findall(r"`((?:miner|worker|tests)/[\w/.]*)`", text) if not (ROOT / path).exists()
    ] == []
    for package in "miner", "worker":
        rows = text.partition(f"| `{package}/` | Its job |\n")[2].partition("\n\n")[0].splitlines()
        listed = {name for row in rows for name in re.findall(r"`([\w.]+)/?`", row.split("|")[1])}
        assert listed == {path.name for path in (ROOT / package).glob("[a-z]*")} - {"py.typed"}
