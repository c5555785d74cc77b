"""Tells a table that is not a row for each order line under a header, and names the options that read it."""

import re
from collections import Counter
from itertools import chain

from miner.errors import BadInput
from miner.formats.rejection import shown
from miner.formats.tables.column_roles import Header, option
from miner.formats.tables.keys import changes, runs
from miner.formats.tables.local_numbers import is_number
from miner.formats.tables.shapes import is_no, is_yes, listed
from miner.formats.tables.table import is_blank

_TIME = re.compile(r"\d{1,4}[-./]\d\d?[-./]\d{1,4}|\d\d?:\d\d")
_LIST_SEPARATORS = ",;|\n+"


def _is_one_hot(header: Header) -> bool:
    places = range(min(len(header.names), 50))
    flags = [all(is_yes(cell) or is_no(cell) for cell in header.peek(place).values) for place in places]
    return len(flags) > 1 and all(flags[1:]) and sum(flags) > 1


def _is_baskets(header: Header) -> bool:
    """Whether the same items turn up in different columns."""
    columns = [
        {header.names[at], *header.peek(at).values} - {"", None} for at in range(min(len(header.names), 4))
    ]
    shared = {cell for cell, count in Counter(chain(*columns)).items() if count > 1}
    words = {cell for cell in shared if not is_number(cell) and not _TIME.match(str(cell))}
    is_ragged = any(header.peek(at).blanks().any() for at in range(1, len(columns)))
    return len(columns) > 1 and len(shared if is_ragged else words) >= max(2, len(columns[1]) / 4)


def _guess_numbers(header: Header) -> str:
    """Options for a table without a header, from how its columns behave."""
    places = range(min(len(header.names), 50))
    kinds = {at: [value for value in header.peek(at).values if not is_blank(value)] for at in places}
    times = [at for at in places if kinds[at] and all(_TIME.match(str(value)) for value in kinds[at])]
    rest = [at for at in places if kinds[at] and at not in times]
    order = max((at for at in rest if runs(header.peek(at))), key=lambda at: len(kinds[at]), default=None)
    if order is None:
        return "--no-header"
    varying = [at for at in rest if (changes(header.peek(at)) & ~changes(header.peek(order))).any()]
    numbers = [at for at in varying if all(map(is_number, kinds[at]))]
    whole = [
        at
        for at in numbers
        if all(str(value).lstrip("-").removesuffix(".0").isdigit() for value in kinds[at])
    ]
    roles = {
        "order": order,
        "item": next((at for at in varying if at not in numbers), next(iter(whole), None)),
    }
    roles["quantity"] = min(
        (at for at in whole if at != roles["item"]), key=lambda at: len(kinds[at]), default=None
    )
    roles["price"] = next((at for at in numbers if at not in roles.values()), None)
    given = [f"--{role}-column {place + 1}" for role, place in roles.items() if place is not None]
    return " ".join(["--no-header", *given, *["--count"] * (roles["price"] is None)])


def other_shape(header: Header, has_header: bool) -> str:
    """What a table is that does not name the columns of order lines, as the end of a sentence."""
    try:
        if has_header and _is_one_hot(header):
            return "has a column for each item, it seems; give `--input-format one-hot`"
        if _is_baskets(header):
            return "has a basket on each line, it seems; give `--input-format baskets`"
        if has_header and any(is_number(name) or _TIME.match(name) for name in header.names):
            return (
                "has no header, it seems. Check these numbers of its columns, counted from 1, and give "
                f"`{_guess_numbers(header)}`"
            )
    except BadInput:  # a column of lists
        pass
    return ""


def check_lists(header: Header) -> None:
    """Names may hold commas too, but only a list has one part now at its start and now further on."""
    if "item" not in header.chosen or (header.order and not changes(header.peek(header.order[0])).all()):
        return
    column = header.peek(header.chosen["item"])
    for separator in _LIST_SEPARATORS if column.joined() else ():
        lists = [listed(cell, separator) for cell in column.values]
        moving = {parts[0] for parts in lists if parts} & {part for parts in lists for part in parts[1:]}
        listing = [at for at, parts in enumerate(lists) if len(parts) > 1 and moving.intersection(parts)]
        if len(listing) >= max(2, len(lists) / 4):
            mark = r"--item-separator '\n'" if separator == "\n" else option("item-separator", separator)
            raise BadInput(
                f"{header.file} has one row for each order, and {column.name} is "
                f"{shown(column.values[listing[0]])}, which lists several items. No item has an amount of "
                f"its own, so give `{mark} --count`; if that is one item's name, give `--item-separator ''`"
            )
