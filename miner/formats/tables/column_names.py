"""What the name of a column suggests that it holds. The data has the last word."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from unicodedata import normalize

_ID = "(id|no|nr|num|number|code|ref|reference|key|uuid|guid)"
_ORDER = "(sales?|amazon|pos|web|shop|customer)?order"
_SALE = f"({_ORDER}|invoice|transaction|trans|txn|receipt|sales?|purchase|bill|bestell|rechnungs)"
_OF_LINE = "(line|item|product)?"
_MONEY = "(amount|amt|value|total|sum)?"
_NAMES = "(line|item|product|article|sku|variant)(name|title)|lineproductname|artikelname|produktname"
_GOODS = "(line|order)?(item|product|article)s?(sold|purchased)?|artikel|produ(kt|it|cto|to)|articulo"
_DESCRIPTIONS = f"{_OF_LINE}(description|desc|detail)|(artikel)?bezeichnung|designation|descripcion"
_DISCOUNT = (
    "(discounts?|discnt|disc|rebate|markdown|rabatt|nachlass|remise|descuento|desconto|sconto|korting)"
)
_GONE = "(void(ed)?|cancell?(ed|ation)?|refund(ed)?|returned|deleted|storn(o|iert))"

# For each role, patterns for the `key` of its column, the likeliest first.
_PATTERNS = {
    "order": [
        f"{_ORDER}(id|uuid|guid)",
        f"{_ORDER}({_ID}|name)?|(order)?incrementid|bestell(ung|nummer|nr)|auftrags(nummer|nr)|(num(ero)?(de)?)?(commande|pedido)",
        f"(invoice|receipt|basket){_ID}?|(transaction|trans|txn){_ID}|tid|(rechnungs|beleg|bon)(nummer|nr)",
        f"transaction|ticket|bill|(bill|ticket|check|cart|sales?|purchase|document){_ID}",
        ".+order(id|no|number)",
    ],
    "item": [
        f"(line|item|product|variant|seller|orderitem|custom)?sku{_ID}?",
        f"(line)?(product|prod|article|stock|material|variant|listing){_ID}|itemcode|artikel(nummer|nr)|asin"
        "|.*productinternalreference",
        "menuitem",
        f"item{_ID}",
        _GOODS,
        "barcode|ean|upc|gtin|plu|isbn",
        _NAMES,
        _DESCRIPTIONS,
    ],
    "caption": [f"{_NAMES}|menuitem", _GOODS, _DESCRIPTIONS],
    "label": ["label|displayname", "name|title", f"{_NAMES}|menuitem", _GOODS, _DESCRIPTIONS],
    "time": [
        f"(order)?(datetime|timestamp)|{_SALE}(date|datum|datetime|timestamp|createdat|purchasetimestamp)",
        "date|datum|fecha|data|(created|ordered|placed|sold)(at|on|date)?|date(of)?(created|sale|order|purchase|ordered|sold)",
        f"{_SALE}?time|paidat",
    ],
    "clock": [f"{_SALE}?time|uhrzeit|zeit|heure|hora"],
    "utility": ["utility", "(line|total|gross|net)?profit|gewinn"],
    "profit": ["profit|unitprofit|profitper(unit|item)|gewinn", "utility"],
    "quantity": [
        f"({_OF_LINE}|{_SALE}|net)(quantity|qty)(ordered|purchased|sold)?|(ordered|sold)(quantity|qty)"
        "|menge|anzahl|quantite|qte|cantidad|quantidade|quantita|aantal",
        "units|(units|items)sold|pieces|pcs|stuck|count|(number|no|num)of(items|units)",
    ],
    "price": [
        f"{_OF_LINE}((net|discounted|final)(unit)?price|priceafterdiscount|pricepaid)",
        f"{_OF_LINE}(unit(selling|sale)?price|price(each|perunit|peritem|unit))|(line|item|product)price"
        "|einzelpreis|stuckpreis|prixunitaire|pre(cio|co|zzo)unitario",
        "(selling|sales?|gross)?price|preis|prix|precio|preco|prezzo|prijs",
        "(list|original|retail|regular)price|rate",
    ],
    "cost": [
        f"{_OF_LINE}(unitcost|cost(per(unit|item)|price|each))|(purchase|buy)price|standardcost",
        f"{_OF_LINE}cost",
    ],
    "net": [
        f"{_OF_LINE}net(line)?(sales|amount|total|revenue|value)(amount|value)?"
        f"|{_OF_LINE}(total|amount|sales)(net|afterdiscounts?)|nettoumsatz"
    ],
    "gross": [
        f"{_OF_LINE}gross(sales|amount|total|revenue|value)|rowtotal|totalbeforediscounts?"
        f"|(line|items?|order|cart)?subtotal(amount|price)?|zwischensumme"
    ],
    "total": [
        "(line|item)(total|amount|value|revenue)(amount|price)?|sales(value|amount|total)|ext(ended)?(price|amount)",
        f"({_SALE}|grand)?(total|amount|sales|revenue)(amount|price|value|sales?|spent|paid|revenue)?"
        "|ordervalue|umsatz|betrag|summe|gesamt(preis|betrag)?|importe|montant",
    ],
    "discount": [
        f"(line|item|product|unit|unitprice|order|cart|invoice|total)?(total|promo|promotion|coupon)?{_DISCOUNT}{_MONEY}(applied|given|perunit)?",
        f"(line|item|product|order|cart|invoice)?{_DISCOUNT}(applied)?(%|percent|percentage|pct|rate|prozent)",
    ],
    "charge": [
        f"(line|item|order|total|sales)*(tax|taxes|vat|gst|mwst|shipping|freight|delivery|tips?|gratuity|fees?|duties)(\\d+%|price|cost|charges?|tax)?{_MONEY}"
    ],
    "customer": [
        f"(customer|cust|client|buyer|member|household|shopper|loyalty(card)?|user)(unique)?{_ID}"
        "|kunden(nummer|nr|id)|(id|codigo)(de)?cliente?",
        "(customer|buyer|billing)?email(address|billing)?",
        "(customer|client|buyer|member|household)(name|username)?|kunde|cliente",
    ],
    "currency": [f"{_SALE}?currency(code)?|wahrung|devise|moneda"],
    "outlet": [
        f"(sales|pos)?(store|outlet|branch|shop|location|till|register|terminal|filiale)({_ID}|name|location)?"
    ],
    "status": [
        "(?!marital|customer|member|sync|email|print|review|risk|stock|product).*status(name)?|(order|line)?state|statut|estado"
    ],
    "flag": [f"(is|was)?(line|item|order)?(is)?{_GONE}(flag|at|on|date)?|date{_GONE}"],
    "refunded amount": [f"(order|total)?refund(ed|s)?{_MONEY}|(total|amount)refunded"],
    "refunded quantity": [f"{_GONE}(quantity|qty)|(quantity|qty){_GONE}|return(quantity|qty)"],
}
_RANKS = {role: [re.compile(pattern) for pattern in patterns] for role, patterns in _PATTERNS.items()}
_KINDS = ("order", "item", "time", "utility", "profit", "quantity", "price", "cost", "net", "total", "label")
_UNIT = re.compile(r"\([^%()]*\)|\[[^%\[\]]*\]|[ _](?:in )?(?:eur|usd|gbp|chf|inr|utc)$")
_LINE = re.compile(r"^\s*(?:order|invoice)?[ _]?line(?:s(?=[\W_]))?[ _]?(?:item(?:s(?=[\W_]))?(?=.))?")


@lru_cache(4096)
def plain(name: str) -> str:
    """A name without case, accents or punctuation."""
    return re.sub(r"[^\w%]|_", "", normalize("NFKD", name[:200].casefold()).replace("#", "no")) or name


@lru_cache(4096)
def key(name: str) -> str:
    """Likewise, without a unit such as (EUR), and with one word for `Lineitem` and `Order Lines/`."""
    return plain(_LINE.sub("line", _UNIT.sub("", name[:200].casefold())))


@lru_cache(2**14)
def rank(name: str, role: str) -> int | None:
    """How well a name fits a role: 0 is best, and None is not at all."""
    return next((at for at, pattern in enumerate(_RANKS[role]) if pattern.fullmatch(key(name))), None)


def says(name: str, words: str) -> bool:
    """Whether a name holds any of these words, which have bars between them."""
    return re.search(words, plain(name)) is not None


def likeness(cells: Sequence[str], named: Collection[str] = ()) -> int:
    """How many given names, or kinds of usual name, a row holds. One name beside numbers is data."""
    words = [cell for cell in cells[:300] if cell and not cell[0].isdigit()]
    kinds = {next((role for role in _KINDS if rank(word, role) is not None), None) for word in words} - {None}
    given = set(map(plain, cells)) & set(map(plain, named))
    return 2 * len(given) + (
        0 if len(kinds) == 1 and len(words) < sum(map(bool, cells[:300])) else len(kinds)
    )
