"""Finds the examples in the manual."""

import re
from typing import NamedTuple

from tests.processes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_FENCE = re.compile(r"^(<!-- not run: .*? -->\n)?```(\w*)\n(.*?)^```$", re.M | re.S)
# A command goes on past a backslash, inside quotes, and through a here-document.
_COMMAND = re.compile(
    r"""(?:<<-? ?'?(\w+)'?[^\n]*\n.*?^\1$|(?<=\s)\#[^\n]*|'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\n])+""",
    re.M | re.S,
)


class Block(NamedTuple):
    language: str
    text: str
    runs: bool  # False after a comment <!-- not run: why -->

    def commands(self):
        """Each shell command, with the output that a console block shows for it, else None."""
        if self.language in ("sh", "bash"):
            text = re.sub(r"^#.*\n", "", self.text, flags=re.M)
            yield from ((match[0], None) for match in _COMMAND.finditer(text))
        elif self.language == "console":
            for step in re.split(r"^\$ ", self.text, flags=re.M)[1:]:
                command = _COMMAND.match(step)[0]
                yield command, step[len(command) + 1 :]


def blocks(page):
    return [Block(language, text, not mark) for mark, language, text in _FENCE.findall(page.read_text())]


def prose(page):
    return _FENCE.sub("", page.read_text())
