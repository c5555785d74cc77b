"""Stops at a table whose rows are not all sales, such as a log of page views or a ledger with fees."""

from collections.abc import Collection

import numpy as np

from miner.formats.questions import Keywords, question
from miner.formats.rejection import shown
from miner.formats.roles import fits
from miner.formats.rules.kinds import FEW, is_known, is_return, sales_among, says_kind
from miner.formats.tables.lines import OrderLines
from miner.formats.tables.table import Column
from miner.formats.values.item_text import is_blank


def _is_of_events(lines: OrderLines, column: Column) -> bool:
    """In any language, a log of events has kinds that follow neither from the order nor from the item."""
    if not fits(column.name, "kind") or (lines.items.codes < 0).any():
        return False
    of_items = np.zeros(len(lines.items.names), np.int32)
    of_items[lines.items.codes] = column.codes
    of_orders = lines.of_orders(column.codes[lines.start[:-1]])
    return bool((of_items[lines.items.codes] != column.codes).any() and (of_orders != column.codes).any())


def check_kinds(lines: OrderLines, skips: Collection[str], is_named: bool) -> None:
    """A return that pays money back is in its place among sales. `skips` are the present --skip-line-when."""
    good = lines.checks.good
    for column in map(lines.cells.columns.__getitem__, lines.plan.all("kind")):
        words = {code: value for code, value in enumerate(column.values[: FEW + 1]) if not is_blank(value)}
        if len(column.values) > FEW:
            continue
        if not (is_named or says_kind(column.name, words.values()) or _is_of_events(lines, column)):
            continue
        rows = np.bincount(column.codes[good], minlength=len(column.values))
        sold = sales_among(words.values())
        if all(word in sold for code, word in words.items() if rows[code]):
            continue
        money = np.bincount(column.codes[good], lines.rough_amounts()[good], len(column.values))
        others = [
            code
            for code, word in words.items()
            if rows[code] and word not in sold and not (is_return(word) and money[code] <= 0)
        ]
        kept = [code for code in np.flatnonzero(rows).tolist() if code not in others]
        if not others or (not kept and len(others) < len(words)):
            continue
        listed = "".join(
            f"\n  {shown(column.values[code])}: {rows[code]:,} row{'s' * int(rows[code] > 1)}, "
            f"worth {money[code]:,.2f}"
            for code in np.argsort(-rows, kind="stable")[: np.count_nonzero(rows)].tolist()
        )
        unknown = [code for code in others if not is_known(words[code])]
        sales = kept or sorted(unknown, key=rows.__getitem__)[:1]  # of all that people do, they buy least
        tests = [f"{column.name}={str(column.values[code]).strip()}" for code in others]
        if len(sales) == 1 and sales[0] in words:
            tests = [f"{column.name}!={str(column.values[sales[0]]).strip()}"]
        choices: list[tuple[Keywords, str]] = [
            ({"skip_line_when": [*skips, *tests]}, "to count only the sales")
        ]
        raise question(
            f"In {lines.cells.origins[0].name}, {shown(column.name)} says what kind of row each is:{listed}\n"
            "They do not all seem to be sales",
            *choices[: len(sales)],
            ({"kind_column": ""}, "to count every row"),
        )
