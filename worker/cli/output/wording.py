"""The sentences around a result: what was asked, what was found, and what to try next."""

import shlex
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from miner.amounts import exact_places
from worker.cli.options import flag
from worker.cli.output.excerpt import Excerpt
from worker.protocol.reading import Message
from worker.settings import DEFAULT_STREAM
from worker.text import counted as counted
from worker.text import printable
from worker.text import some as some

_FEW = 5  # under this many patterns, "most of them" says nothing


def places(amount: Decimal) -> int:
    """The decimal places that show `amount` exactly. Money is never written with one."""
    needed = exact_places(amount)
    return 2 if needed == 1 else needed


def _spell_option(name: str, value: Any) -> Iterator[str]:
    if value is True:
        yield flag(name)
    elif name == "min_share":
        yield f"{flag(name)} {(Decimal(value) * 100).normalize():f}%"
    elif isinstance(value, list | tuple):
        yield from (f"{flag(name)} {shlex.quote(item)}" for item in value)
    else:
        yield f"{flag(name)} {Decimal(value):f}"


def asked(excerpt: Excerpt) -> str:
    """The query in force, as the options that ask for it."""
    options = [text for name, value in excerpt.query.items() for text in _spell_option(name, value)]
    if excerpt.window:
        options.append(f"--window {excerpt.window}")
    if excerpt.window_end:
        options.append(f"(up to {excerpt.window_end:%Y-%m-%d %H:%M:%S} UTC)")
    return "Query: " + " ".join(options)


def title(message: Message, is_answer: bool = False) -> str:
    """What tells a set from the others. The answer to a question is none of the published versions."""
    stream = "" if message["stream"] == DEFAULT_STREAM else f"stream {message['stream']}"
    version = "" if is_answer else f"version {message['version']}"
    return ", ".join(filter(None, (stream, version)))


def found(excerpt: Excerpt, title: str) -> str:
    shown = max(map(places, [excerpt.total_utility, *(row.utility for row in excerpt.rows)]))
    return (f"{title}: " if title else "") + (
        f"{counted(excerpt.patterns, 'pattern')} in {counted(excerpt.transactions, 'transaction')} "
        f"worth {excerpt.total_utility:,.{shown}f}"
    )


def shortfall(excerpt: Excerpt) -> str:
    """Why a result is not complete, and what it still guarantees."""
    return (
        f"Not complete: {str(excerpt.reason).rstrip('.')}. "
        f"The result is exact from {excerpt.min_utility:,.{places(excerpt.min_utility)}f} up."
    )


def hints(excerpt: Excerpt, labels: Mapping[str, str]) -> Iterator[str]:
    total = excerpt.patterns
    if not total and excerpt.transactions and not excerpt.reason:
        yield "No pattern passes this query. --top-k 20, given alone, shows the best that there are."
    if total < _FEW:
        return
    if excerpt.commonest and 2 * excerpt.commonest[1] > total:
        item, count = excerpt.commonest
        yield (
            f"{labels.get(item, item)} is in {count:,} of {total:,} patterns. "
            f"To see past it: --exclude {shlex.quote(item)}"
        )
    if 2 * excerpt.bought_once > total:
        yield f"{excerpt.bought_once:,} of {total:,} patterns were bought only once. Try --min-support 2"


def summary(excerpt: Excerpt, title: str, with_query: bool = True) -> str:
    """What a table's heading says, for formats that have no room for it."""
    lines = [asked(excerpt)] if with_query else []
    lines.append(found(excerpt, title))
    if excerpt.reason:
        lines.append(shortfall(excerpt))
    return "\n".join(map(printable, lines))
