"""The sentences around a result: what was asked, what was found, and what to try next."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from worker.cli.options import flag
from worker.cli.view.ranking import Message, Ranking
from worker.settings import DEFAULT_STREAM
from worker.text import printable

_FEW = 5  # under this many patterns, "most of them" says nothing


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str]) -> str:
    """The first few of `names`, for a sentence."""
    rest = f" and {len(names) - 10:,} more" if len(names) > 10 else ""
    return (", ".join(map(repr, names[:10])) or "none") + rest


def exact_places(amount: Decimal) -> int:
    return len(f"{amount:f}".partition(".")[2].rstrip("0"))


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


def asked(ranking: Ranking) -> str:
    """The query in force, as the options that ask for it."""
    options = [text for name, value in ranking.query.items() for text in _spell_option(name, value)]
    if ranking.window:
        options.append(f"--window {ranking.window}")
    if ranking.window_end:
        options.append(f"(up to {ranking.window_end:%Y-%m-%d %H:%M:%S} UTC)")
    return "Query: " + " ".join(options)


def title(message: Message, is_answer: bool = False) -> str:
    """What tells a set from the others. The answer to a question is none of the published versions."""
    stream = "" if message["stream"] == DEFAULT_STREAM else f"stream {message['stream']}"
    version = "" if is_answer else f"version {message['version']}"
    return ", ".join(filter(None, (stream, version)))


def found(ranking: Ranking, title: str) -> str:
    shown = max(map(places, [ranking.total_utility, *(row.utility for row in ranking.rows)]))
    return (f"{title}: " if title else "") + (
        f"{counted(ranking.patterns, 'pattern')} in {counted(ranking.transactions, 'transaction')} "
        f"worth {ranking.total_utility:,.{shown}f}"
    )


def shortfall(ranking: Ranking) -> str:
    """Why a result is not complete, and what it still guarantees."""
    return (
        f"Not complete: {str(ranking.reason).rstrip('.')}. "
        f"The result is exact from {ranking.min_utility:,.{places(ranking.min_utility)}f} up."
    )


def hints(ranking: Ranking, labels: Mapping[str, str]) -> Iterator[str]:
    total = ranking.patterns
    if not total and ranking.transactions and not ranking.reason:
        yield "No pattern passes this query. --top-k 20, given alone, shows the best that there are."
    if total < _FEW:
        return
    if ranking.commonest and 2 * ranking.commonest[1] > total:
        item, count = ranking.commonest
        yield (
            f"{labels.get(item, item)} is in {count:,} of {total:,} patterns. "
            f"To see past it: --exclude {shlex.quote(item)}"
        )
    if 2 * ranking.bought_once > total:
        yield f"{ranking.bought_once:,} of {total:,} patterns were bought only once. Try --min-support 2"


def summary(ranking: Ranking, title: str, with_query: bool = True) -> str:
    """What a table's heading says, for formats that have no room for it."""
    lines = [asked(ranking)] if with_query else []
    lines.append(found(ranking, title))
    if ranking.reason:
        lines.append(shortfall(ranking))
    return "\n".join(map(printable, lines))
