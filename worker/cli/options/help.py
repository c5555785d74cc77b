"""Lays out the text of --help and --help-all."""

import shutil
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from worker.option import Option

HELP_FLAGS = {"-h", "--help", "--help-all"}

_VARIABLES = (
    "Every option is also a variable and a key of --config: --min-share is IIHUM_MIN_SHARE and min-share."
)
_NAME_WIDTH = 26  # a longer name gets a line of its own


@dataclass(frozen=True, kw_only=True)
class Help:
    """What a command's --help shows beside its docstring."""

    examples: Mapping[str, str] = field(default_factory=dict)  # each command line, and what it is for
    common: Sequence[str] = ()  # the options that most people need, such as --top-k


def command_help(
    name: str, about: str, arguments: Sequence[Option], options: Sequence[Option], shown: Help, is_whole: bool
) -> str:
    usage = " ".join([f"usage: iihum {name} [OPTIONS]", *(argument.metavar for argument in arguments)])
    parts = [usage, *map(_paragraph, about.split("\n\n"))]
    examples = (f"{_paragraph(purpose, '  # ')}\n  {line}" for line, purpose in shown.examples.items())
    parts.append("\n".join(["Examples:", *examples]))
    if arguments:
        parts.append(_section("Arguments", ((argument.metavar, argument.help) for argument in arguments)))
    if is_whole:
        for heading in dict.fromkeys(option.heading for option in options):
            rows = (_row(option) for option in options if option.heading == heading)
            parts.append(_section(heading or "This command", rows))
    else:
        by_flag = {option.usage.split()[0]: option for option in options}
        parts.append(_section("Common options", (_row(by_flag[flag]) for flag in shown.common)))
    ending = _VARIABLES if is_whole else f"`iihum {name} --help-all` lists all {len(options)} options."
    return "\n\n".join([*parts, _paragraph(ending)])


def overview(about: str, groups: Mapping[str, Mapping[str, str]]) -> str:
    """`groups` holds each command's summary, by heading and name."""
    sections = [_section(heading, summaries.items(), 13) for heading, summaries in groups.items()]
    ending = "`iihum COMMAND --help` has examples, and `iihum --version` shows the version."
    return "\n\n".join(["usage: iihum COMMAND [OPTIONS]", _paragraph(about), *sections, _paragraph(ending)])


def _row(option: Option) -> tuple[str, str]:
    return option.usage, option.help + (f" Default: {option.default_text}." if option.default_text else "")


def _section(heading: str, rows: Iterable[tuple[str, str]], name_width: int = _NAME_WIDTH) -> str:
    lines, margin = [f"{heading}:"], " " * name_width
    for name, text in rows:
        start, body = f"  {name}  ".ljust(name_width), _paragraph(text, margin)
        lines.append(start + body.lstrip() if len(start) == name_width else f"  {name}\n{body}")
    return "\n".join(lines)


def _paragraph(text: str, margin: str = "") -> str:
    width = min(max(shutil.get_terminal_size().columns, 60), 110)
    return textwrap.fill(
        " ".join(text.split()),
        width,
        initial_indent=margin,
        subsequent_indent=margin,
        break_on_hyphens=False,
        break_long_words=False,
    )
