"""Stops at a table whose rows are not all sales, such as a log of page views or a ledger with fees."""

import re
from collections.abc import Collection

import numpy as np

from miner.formats.questions import Keywords, question
from miner.formats.rejection import shown
from miner.formats.roles import fits, says
from miner.formats.tables.lines import OrderLines
from miner.formats.tables.table import Column, is_blank

_FEW = 20  # values in a column of kinds
_OF_OTHER_THINGS = "pay|method|tender|categor|product|channel|source|deliver|ship"  # as in "payment type"
_SALE = re.compile(
    r"purchased?|buy|bought|sales?|sold|order( completed| placed)?|payment|charge|transaction|invoice"
    r"|(line )?item|product|goods|verkauf|kauf|bestellung|vente|achat|venta|compra|venda"
)
_RETURN = re.compile(r"refunds?|returns?|credit( note)?|chargeback|erstattung|retoure?|devolucion")
_OTHER = re.compile(
    r".*(views?|viewed|cart|clicks?|clicked|impression|wishlist|search|browse).*|pv|fav|begin checkout"
    r"|(.* )?(fees?|payout|transfer|commission|adjustment|deposit|withdrawal|expense|tax|shipping|tip)"
    r"|quote|estimate|restock|waste|ansicht|warenkorb|gebühr|frais|vista|visita"
)


def _word(value: object) -> str:
    return re.sub(r"[-_ ]+", " ", str(value)[:60].strip().casefold())


def _is_known(word: str) -> bool:
    return any(words.fullmatch(word) for words in (_SALE, _RETURN, _OTHER))


def may_say_kind(top: Column) -> bool:
    """From the top of a column, which in a sorted file shows only one kind."""
    if len(top.values) > _FEW or says(top.name, _OF_OTHER_THINGS):
        return False
    return fits(top.name, "kind") or any(map(_is_known, map(_word, top.values)))


def _says_kind(name: str, words: Collection[str], is_named: bool) -> bool:
    """Under another header than such as "event type", the values must tell sales from something else."""
    known = list(filter(_is_known, words))
    if is_named or fits(name, "kind"):
        return is_named or bool(known) or (len(words) > 1 and all(map(str.isdecimal, words)))
    has_sale = any(map(_SALE.fullmatch, known))
    return has_sale and not all(map(_SALE.fullmatch, known)) and 2 * len(known) > len(words)


def check_kinds(lines: OrderLines, skips: Collection[str], is_named: bool) -> None:
    """A return that pays money back is in its place among sales. `skips` are the present --skip-line-when."""
    plan, good = lines.plan, lines.checks.good
    for column in map(lines.cells.columns.__getitem__, plan.all("kind")):
        words = {
            code: _word(value) for code, value in enumerate(column.values[: _FEW + 1]) if not is_blank(value)
        }
        if len(column.values) > _FEW or not _says_kind(column.name, words.values(), is_named):
            continue
        rows = np.bincount(column.codes[good], minlength=len(column.values))
        if all(_SALE.fullmatch(word) for code, word in words.items() if rows[code]):
            continue
        money = np.bincount(column.codes[good], lines.rough_amounts()[good], len(column.values))
        others = [
            code
            for code, word in words.items()
            if rows[code] and not _SALE.fullmatch(word) and not (_RETURN.fullmatch(word) and money[code] <= 0)
        ]
        kept = [code for code in np.flatnonzero(rows).tolist() if code not in others]
        if not others or (not kept and len(others) < len(words)):
            continue
        listed = "".join(
            f"\n  {shown(column.values[code])}: {rows[code]:,} row{'s' * int(rows[code] > 1)}, "
            f"worth {money[code]:,.2f}"
            for code in np.argsort(-rows, kind="stable")[: np.count_nonzero(rows)].tolist()
        )
        unknown = [code for code in others if not _is_known(words[code])]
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
