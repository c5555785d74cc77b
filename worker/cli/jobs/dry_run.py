"""`iihum mine --dry-run`: how a file is read."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from miner.formats.rules.plan import Plan, ReadReport
from miner.view import View
from miner.writers.messages import encode
from worker.cli.jobs.reading import ReadOptions
from worker.option import key
from worker.text import counted, printable


def plan_lines(plan: Plan) -> Iterator[str]:
    roles = {role.replace("_", " "): names for role, names in plan.roles().items()}
    if roles:
        yield f"The {plan.source}s, by role:"
    for role, names in roles.items():
        yield f"  {role:{max(map(len, roles))}}  {names}"
    yield f"A line earns {plan.rule() or 'the amount that its order gives for the item'}."


def _toml(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_toml, value))}]"
    text = "true" if value is True else json.dumps(str(value), ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in text)


def config_lines(options: Mapping[str, Any]) -> Iterator[str]:
    yield "The same reading, as lines for a --config file:" if options else "This reading needs no options."
    yield from (f"  {key(name)} = {_toml(value)}" for name, value in options.items())


def show_reading(
    files: Sequence[str], reading: ReadOptions, decimals: int, views: Sequence[View], count: int
) -> None:
    batch = reading.read_for(files, decimals, views, report := ReadReport())
    plan, unit = report.plan, "line" if batch.are_lines else "order"
    lines = [*plan_lines(plan)] if plan else ["Each line of the file is an order, with each item's utility."]
    lines += [f"Left out as {reason}: {counts}." for reason, counts in report.reasons().items()] or [
        "Nothing is left out."
    ]
    lines += [f"The first {min(count, len(batch)):,} of {counted(len(batch), unit)}, as read:"]
    lines += [f"  {message.decode()}" for message in encode(batch[:count])]
    given, is_preset = reading.options(), plan and plan.source == "field" and reading.layout.layout
    found = {
        name: value
        for name, value in (plan.options() if plan and not is_preset else {}).items()
        if name not in given
    }
    print(*map(printable, [*lines, *config_lines(given | found)]), sep="\n")
