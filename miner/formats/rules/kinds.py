"""The names and words by which a row says whether it is a sale, or such as a page view or a fee."""

import re
from collections.abc import Collection

from miner.formats.roles import fits, says, words_of

FEW = 20  # values in a column of kinds

_TYPE = "type|kind|typ$|belegart|tipo|event|ereignis|тип|событ|类型|種別"
_OF_OTHER_THINGS = (  # as in "payment type"
    "pay|bill|method|tender|categor|product|price|discount|promo|coupon|channel|source|deliver|ship"
)
_TENDER = re.compile(r"cash|debit|(credit |debit )?card|check|cheque|paypal")
_LINE = re.compile(r"(sales?|order|invoice) (line|item)|line item")
_SALE = re.compile(
    r"purchased?|buy|bought|sales?( receipt)?|sold|order( completed| placed)?|payment|charge|transaction"
    r"|invoice|verkauf|kauf|bestellung|rechnung|vente|achat|venta|compra|venda|vendita|acquisto|aankoop"
    r"|покупка|продажа|购买|購入"
)
_GOODS = re.compile(rf"{_LINE.pattern}|item|product|goods|service")
_WAY = re.compile(
    r"(pre|back) ?order|subscription|renewal|recurring|online|web|phone|in ?store|retail|wholesale"
)
_RETURN = re.compile(r"refunds?|returns?|credit( note| memo)?|chargeback|erstattung|retoure?|devolucion")
_OTHER = re.compile(
    r".*(views?|viewed|cart|clicks?|clicked|impression|wishlist|search|browse).*|pv|fav|begin checkout"
    r"|(.* )?(fees?|payout|transfer|commission|adjustment|deposit|withdrawal|expense|tax|shipping|tip)"
    r"|quote|estimate|restock|waste|ansicht|warenkorb|gebühr|frais|vista|visita"
)


def is_sale(value: object) -> bool:
    return bool(_SALE.fullmatch(words_of(value)) or _GOODS.fullmatch(words_of(value)))


def sales_among(name: str, values: Collection[object]) -> list[object]:
    """Beside rows that are called lines, one that is called a sale only sums them up."""
    sales = [value for value in values if _LINE.fullmatch(words_of(value))] or list(filter(is_sale, values))
    if fits(name, "kind"):  # in a log of events, a subscription may be to a newsletter
        return sales
    return sales + [value for value in values if _WAY.fullmatch(words_of(value))]


def is_return(value: object) -> bool:
    return bool(_RETURN.fullmatch(words_of(value)))


def is_known(value: object) -> bool:
    return is_sale(value) or is_return(value) or bool(_OTHER.fullmatch(words_of(value)))


def may_say_kind(name: str, values: Collection[object]) -> bool:
    """From the top of a column, which in a sorted file shows only one kind."""
    if (len(values) > FEW and not fits(name, "kind")) or says(name, _OF_OTHER_THINGS):
        return False
    return fits(name, "kind") or says(name, _TYPE) or any(map(is_known, values))


def says_kind(name: str, values: Collection[object]) -> bool:
    """The less a name says, the more the values must: under any name, most must be known, and one a sale."""
    known = list(filter(is_known, values))
    if fits(name, "kind"):
        return bool(known) or (len(values) > 1 and all(words_of(value).isdecimal() for value in values))
    if says(name, _OF_OTHER_THINGS) or any(_TENDER.fullmatch(words_of(value)) for value in values):
        return False
    if says(name, _TYPE) and any(_SALE.fullmatch(words_of(value)) for value in values):
        return True
    return any(map(is_sale, known)) and not all(map(is_sale, known)) and 2 * len(known) > len(values)
