"""Notices postage and fees at the top of a result, where they crowd out the goods."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from miner.errors import typed
from miner.formats.roles import words_of

if TYPE_CHECKING:
    from miner.patterns import PatternSet

_TOP = 3  # patterns
_FEE = re.compile(
    r"((dotcom|standard|express|next day|local) )?(postage|shipping|delivery|freight|carriage|handling)"
    r"( (and|&) (handling|packing|packaging))?( (costs?|charges?))?|(\w+ ){0,2}(fees?|surcharge)"
    r"|(bank|service) charges?|gratuity|tips?|e? ?gift (card|voucher)"
    r"|porto|versand(kosten)?|frais de (port|livraison)|gastos de env[ií]o|frete"
)


def fee_hint(result: "PatternSet", labels: Mapping[str, str]) -> str:
    """Empty unless one of the first patterns holds such an item."""
    fees = {
        item: name
        for pattern in map(result.__getitem__, range(min(_TOP, len(result))))
        for item, label in zip(pattern.items, pattern.labels or pattern.items, strict=True)
        for name in (item, labels.get(item, label))
        if _FEE.fullmatch(words_of(name)) and item not in result.query.include
    }
    if not fees:
        return ""
    names, option = " and ".join(map(repr, fees.values())), typed({"exclude": list(fees)})
    return f"Hint: the list is led by {names}, which may be postage or a fee. `{option}` leaves that out."
