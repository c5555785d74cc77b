"""Writes the reference pages for settings and rejection reasons from their declarations: `make docs`."""

from collections import defaultdict
from pathlib import Path

from miner.errors import Reason
from worker.cli import COMMANDS, load

_MARK = "<!-- `make docs` writes this page from {} and docs/generate.py. -->\n"

_SETTINGS = """\
# Settings

`iihum COMMAND --help` shows a command's examples and common options, and `--help-all` all that it takes.

Every option is also an environment variable and a key of the `--config` file: `--min-share` is
`IIHUM_MIN_SHARE` and `min-share`. An option wins over its variable, and that over the file. An empty variable
counts as unset. A flag's variable takes `true` or `false`. A repeatable
option's variable takes one value, one value to a line, or a JSON list: `IIHUM_EXCLUDE='["DOT", "POST"]'`.
"""

_REJECTIONS = """\
# Rejection reasons

When [the worker](worker.md#rejected-messages) cannot count an order, it sends it to `GROUP-rejected`
and goes on. One of the codes below is in that message's `reason` header, and in the `reason` label of the
metric `iihum_rejected_total`. The `detail` header says in a sentence what is wrong. Once you have fixed the
cause, `iihum replay` has the workers read the rejected messages again.

| Code | Meaning |
|---|---|
"""


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|").replace("*", "\\*") for cell in cells) + " |\n"


def _default(option) -> str:
    return f"`{option.default_text}`" if option.default_text else ""


def _section(heading: str, options: dict[str, list]) -> str:
    """`options` holds each command's options under this heading."""
    takers = ", ".join(f"`{name}`" for name in options)
    text = f"\n## {heading}\n\n" + (f"For {takers}.\n\n" if len(options) > 1 else "")
    text += _row("Option", "Default", "Meaning") + "|---|---|---|\n"
    by_usage = defaultdict(dict)
    for name, own in options.items():
        for option in own:
            by_usage[option.usage][name] = option
    for usage, takers in by_usage.items():
        option = next(iter(takers.values()))
        differing = {name: other for name, other in takers.items() if _default(other) != _default(option)}
        exceptions = "".join(f"; {_default(other)} in `{name}`" for name, other in differing.items())
        only = f" Only {', '.join(f'`{name}`' for name in takers)}." * (len(takers) < len(options))
        text += _row(f"`{usage}`", _default(option) + exceptions, option.help + only)
    return text


def settings_page() -> str:
    shared, own = defaultdict(lambda: defaultdict(list)), defaultdict(list)
    for name in COMMANDS:
        for option in load(name).options:
            (shared[option.heading] if option.heading else own)[name].append(option)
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
