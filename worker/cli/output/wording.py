"""The sentences around a result: what was asked, what was found, and what to try next."""

import shlex
from collections.abc import Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from miner.common.amounts import exact_places, to_amount
from miner.query import Query
from miner.window import Span, spell_window
from worker.option import flag
from worker.protocol.reading import Message
from worker.protocol.summary import Summary
from worker.settings import DEFAULT_STREAM
from worker.text import counted, printable

if TYPE_CHECKING:
    from miner.patterns import PatternSet

LEGENDS: dict[str | None, str] = {
    "surplus": "Support: orders with all the items. Chance: how many to expect if they were unrelated.",
    "rise": "Before, Was: the utility and the support one window earlier.",
    "fall": "Before, Was, Customers: the utility, the support and the customers one window earlier.",
}

_FEW = 5  # under this many patterns, "most of them" says nothing
_NOTHING = {"loss": "loses money", "rise": "has risen", "fall": "has fallen"}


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
    elif isinstance(value, str):
        yield f"{flag(name)} {value.removesuffix('T00:00:00')}"
    else:
        yield f"{flag(name)} {Decimal(value):f}"


def asked(result: "PatternSet") -> Iterator[str]:
    """The query in force, as the options that ask for it, and then the window's ends."""
    span = result.window
    options = [text for name, value in result.query.as_dict().items() for text in _spell_option(name, value)]
    yield " ".join(["Query:", *options, *([f"--window {spell_window(span.length)}"] if span else [])])
    yield from ends(span)


def ends(span: Span | None) -> Iterator[str]:
    if span and isinstance(span.through, datetime):
        yield f"Window: after {span.after:%Y-%m-%d %H:%M:%S}, through {span.through:%Y-%m-%d %H:%M:%S} UTC"
        if span.covered_from and span.covered_from != span.after:
            yield f"The orders cover it from {span.covered_from:%Y-%m-%d %H:%M:%S}"
    elif span and isinstance(span.after, int):
        yield f"Window: after transaction {span.after:,}, through {span.through:,}"


def tags(named: Mapping[str, str | int]) -> str:
    return ", ".join(f"{name} {value}" for name, value in named.items())


def title(message: Message, is_answer: bool = False) -> str:
    """What tells a set from the others. The answer to a question is none of the published versions."""
    names = ["view", "stream" * (message["stream"] != DEFAULT_STREAM), "version" * (not is_answer)]
    return tags({name: message[name] for name in names if name in message})


def found(shown: "PatternSet", patterns: int, title: str) -> str:
    """The total has as many decimal places as the utilities under it."""
    utilities = (to_amount(units, shown.decimals) for units in shown.itemsets.utility[:100].tolist())
    decimals = max(map(places, [shown.total_utility, *utilities]))
    waiting = f", and {shown.waiting:,} more waiting" if shown.waiting else ""
    return (f"{title}: " if title else "") + (
        f"{counted(patterns, 'pattern')} in {counted(shown.transactions, 'transaction')} "
        f"worth {shown.total_utility:,.{decimals}f}{waiting}"
    )


def hidden(summary: Summary, shown: int) -> str:
    clear = f", {summary.clear - shown:,} of them clear" if summary.clear > shown else ""
    return f"and {summary.patterns - shown:,} more{clear}: see --rows and --format"


def shortfall(result: "PatternSet") -> str:
    """Why a result is not complete, and what it still guarantees."""
    least = f"The result is exact from {result.min_utility:,.{places(result.min_utility)}f} up."
    sure = least if result.query.rank == "utility" else "What it has is the true beginning of the list."
    return f"Not complete: {str(result.reason).rstrip('.')}." + ("" if result.missing else f" {sure}")


def order_of_rest(query: Query) -> str:
    """What the patterns that are not clear go by."""
    return "change" if query.compares else "utility"


def hints(result: "PatternSet", summary: Summary) -> Iterator[str]:
    total, query = summary.patterns, result.query
    if query.period and not result.transactions:
        yield "No counted order is from the time between --since and --until."
    if not total and result.transactions and not result.reason:
        if query.only_clear:
            yield "No clear bundle passes this query. Without --only-clear, it lists the others too."
        elif query.rank in _NOTHING:
            single = " --min-size 1 also looks at single items." * ((query.min_size or 1) > 1)
            yield f"No pattern that passes this query {_NOTHING[query.rank]}.{single}"
        else:
            yield "No pattern passes this query. --top-k 20, given alone, shows the best that there are."
    if total and result.clear is not None and not summary.clear and query.max_size != 1:
        yield f"No bundle that passes this query is clear, so these go by {order_of_rest(query)}."
        if any(pattern.failed_test == "customers" for pattern in result[:100]):
            yield (
                "Some have too few customers. Does --customer-column or --customer-field name the buyer? "
                "In a shop with a handful of buyers, give --min-customers 1."
            )
    if total < _FEW:
        return
    if summary.commonest and 2 * summary.commonest_patterns > total:
        label = result.labels.get(summary.commonest, summary.commonest_label)
        yield (
            f"{label} is in {summary.commonest_patterns:,} of {total:,} patterns. "
            f"To see past it: --exclude {shlex.quote(summary.commonest)}"
        )
    if 2 * summary.bought_once > total and not query.compares:
        yield f"{summary.bought_once:,} of {total:,} patterns were bought only once. Try --min-support 2"


def summary(result: "PatternSet", title: str, with_query: bool = True) -> str:
    """What a table's heading says, for formats that have no room for it."""
    lines = list(asked(result)) if with_query else []
    lines.append(found(result, len(result), title))
    if result.reason:
        lines.append(shortfall(result))
    return "\n".join(map(printable, lines))
