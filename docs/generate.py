"""Writes the reference pages for settings and rejection reasons from their declarations: `make docs`."""

from collections import defaultdict
from pathlib import Path

import typer

from miner.errors import Reason
from worker.cli import COMMANDS, application

_MARK = "<!-- `make docs` writes this page from {} and docs/generate.py. -->\n"

_SETTINGS = """\
# Settings

Every option is also an environment variable: `--min-share` is `IIHUM_MIN_SHARE`. An option wins over its
variable, and an empty variable counts as unset. A flag's variable takes `true` or `false`. A repeatable
option's variable takes one value, one value to a line, or a JSON list: `IIHUM_EXCLUDE='["DOT", "POST"]'`.
"""

_REJECTIONS = """\
# Rejection reasons

The worker sends a transaction that it cannot count to `<group>-rejected`, and goes on. The code below is in
that message's `reason` header and in the `reason` label of `iihum_rejected_total`. The `detail` header has a
sentence that names the place. Once the cause is mended, `iihum replay` sends the messages again.

| Code | Meaning |
|---|---|
"""


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|").replace("*", "\\*") for cell in cells) + " |\n"


def _spelling(option) -> str:
    choices = getattr(option.type_descriptor, "choices", None)
    value = "" if option.is_flag else option.metavar or "|".join(choices)
    return f"`{option.opts[0]} {value}`" if value else f"`{option.opts[0]}`"


def _default(option) -> str:
    return "" if option.is_flag or option.default in (None, "") else f"`{option.default}`"


def _section(heading: str, options: dict[str, list]) -> str:
    """`options` holds each command's options under this heading. They differ at most in a default."""
    takers = ", ".join(f"`{name}`" for name in options)
    text = f"\n## {heading}\n\n" + (f"For {takers}.\n\n" if len(options) > 1 else "")
    text += _row("Option", "Default", "Meaning") + "|---|---|---|\n"
    for option, *others in zip(*options.values(), strict=True):
        exceptions = [
            f"; {_default(other)} in `{name}`"
            for name, other in zip(list(options)[1:], others, strict=True)
            if other.default != option.default
        ]
        text += _row(_spelling(option), _default(option) + "".join(exceptions), option.help)
    return text


def settings_page() -> str:
    commands = typer.main.get_command(application()).commands
    shared, own = defaultdict(lambda: defaultdict(list)), defaultdict(list)
    for name in COMMANDS:
        for option in commands[name].params:
            if option.opts[0].startswith("--"):
                (shared[option.rich_help_panel] if option.rich_help_panel else own)[name].append(option)
    sections = [_section(heading, options) for heading, options in shared.items()]
    sections += [_section(f"Only `iihum {name}`", {name: options}) for name, options in own.items()]
    return _MARK.format("the settings' declarations") + _SETTINGS + "".join(sections)


def rejections_page() -> str:
    rows = "".join(_row(f"`{reason}`", reason.meaning) for reason in Reason)
    return _MARK.format("miner/errors.py") + _REJECTIONS + rows


PAGES = {"settings.md": settings_page, "rejections.md": rejections_page}

if __name__ == "__main__":
    for name, write in PAGES.items():
        Path(__file__).with_name(name).write_text(write(), encoding="utf-8")
