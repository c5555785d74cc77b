"""The roles that a column or a field can have, and the headers that suggest each."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize


class Role(NamedTuple):
    headers: Sequence[str]  # patterns for the `key` of its column, the likeliest first
    holds: str = ""  # for the help of its options; without it, the role has none
    field: str = ""  # its path in a plain message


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
_TAKEN_BACK = "(void(ed)?|cancell?(ed|ation)?|refund(ed)?|return(ed)?|storn(o|iert))"
_CHARGE = f"(line|item|order|total|sales)*({{}})(\\d+%|price|cost|charges?|tax)?{_MONEY}"

ROLES = {
    "order": Role(
        [
            f"{_ORDER}(id|uuid|guid)",
            f"{_ORDER}({_ID}|name)?|(order)?incrementid|bestell(ung|nummer|nr)|auftrags(nummer|nr)"
            "|(num(ero)?(de)?)?(commande|pedido)",
            f"(invoice|receipt|basket){_ID}?|(transaction|trans|txn){_ID}|tid|(rechnungs|beleg|bon)(nummer|nr)",
            f"transaction|ticket|bill|(bill|ticket|check|cart|sales?|purchase|document){_ID}",
            ".+order(id|no|number)",
        ],
        "the order's id",
        "id",
    ),
    "item": Role(
        [
            f"(line|item|product|variant|seller|orderitem|custom)?sku{_ID}?",
            f"(line)?(product|prod|article|stock|material|variant|listing){_ID}|itemcode|artikel(nummer|nr)"
            "|asin|.*productinternalreference",
            "menuitem",
            f"item{_ID}",
            _GOODS,
            "barcode|ean|upc|gtin|plu|isbn",
            _NAMES,
            _DESCRIPTIONS,
        ],
        "the item",
        "item",
    ),
    "label": Role(
        [f"{_NAMES}|menuitem", _GOODS, _DESCRIPTIONS, "label|displayname|name|title"],
        "the item's name, which stands in for a blank item",
        "name",
    ),
    "time": Role(
        [
            f"(order)?(datetime|timestamp)|{_SALE}(date|datum|datetime|timestamp|createdat|purchasetimestamp)",
            "date|datum|fecha|data|(created|ordered|placed|sold)(at|on|date)?"
            "|date(of)?(created|sale|order|purchase|ordered|sold)",
            f"({_SALE}|event)?time|paidat",
        ],
        "the order's time",
        "time",
    ),
    "stream": Role([], "the stream, such as a store. Each stream gets a result of its own"),
    "customer": Role(
        [
            f"(customer|cust|client|buyer|member|household|shopper|loyalty(card)?|user)(unique)?{_ID}"
            "|kunden(nummer|nr|id)|(id|codigo)(de)?cliente?",
            "(customer|buyer|billing)?email(address|billing)?",
            "(customer|client|buyer|member|household)(name|username)?|kunde|cliente",
        ],
        "the buyer's id",
        "customer.id or customer or customer_id",
    ),
    "currency": Role([f"{_SALE}?currency(code)?|wahrung|devise|moneda"], "the order's currency", "currency"),
    "status": Role([], "a status, such as cancelled, in place of those with the usual names"),
    "kind": Role(
        [
            "(event|action|activity|behaviou?r|interaction|record|row|entry)(type|name|kind)"
            "|event|action|behaviou?r|(tipo(de)?)?evento|ereignis|(тип)?событи[ея]"
        ],
        "the kind of each row, such as a sale, a view or a fee",
    ),
    "utility": Role(
        ["utility", "(line|total|gross|net)?profit|gewinn"], "what a whole line earns", "utility"
    ),
    "quantity": Role(
        [
            f"({_OF_LINE}|{_SALE}|net)(quantity|qty)(ordered|purchased|sold)?|(ordered|sold)(quantity|qty)"
            "|menge|anzahl|quantite|qte|cantidad|quantidade|quantita|aantal|jumlah",
            "units|(units|items)sold|pieces|pcs|stuck|count|(number|no|num)of(items|units)",
        ],
        "a line's quantity",
        "quantity",
    ),
    "kept": Role(
        ["(line)?current(quantity|qty)"], "the quantity left after edits and refunds", "current_quantity"
    ),
    "returned": Role(
        [f"{_OF_LINE}({_TAKEN_BACK}(quantity|qty|units)|(quantity|qty|units){_TAKEN_BACK})", "returned"],
        "the quantity that was returned",
        "returned_quantity or returned",
    ),
    "price": Role(
        [
            f"{_OF_LINE}((net|discounted|final)(unit)?price|priceafterdiscount|pricepaid)",
            f"{_OF_LINE}(unit(selling|sale)?price|price(each|perunit|peritem|unit))|(line|item|product)price"
            "|einzelpreis|stuckpreis|prixunitaire|pre(cio|co|zzo)unitario",
            "(selling|sales?|gross)?price|preis|prix|precio|preco|prezzo|prijs",
            "(list|original|retail|regular)price|rate",
        ],
        "the price of one unit",
        "price",
    ),
    "cost": Role(
        [
            f"{_OF_LINE}(unitcost|cost(per(unit|item)|price|each))|(purchase|buy)price|standardcost",
            f"{_OF_LINE}cost",
        ],
        "the cost of one unit",
        "cost",
    ),
    "discount": Role(
        [
            f"(line|item|product|unit|unitprice|order|cart|invoice|total)?(total|promo|promotion|coupon)?"
            f"{_DISCOUNT}{_MONEY}(applied|given|perunit)?",
            f"(line|item|product|order|cart|invoice)?{_DISCOUNT}(applied)?(%|percent|percentage|pct|rate|prozent)",
            f"(loyalty|member(ship)?|staff|employee|manual|volume|trade|extra|additional){_DISCOUNT}{_MONEY}"
            "|(promo|promotion|coupon)(amount|amt)",
        ],
        "a line's discount: money or a share",
        "discount",
    ),
    "order_discount": Role([], "an order's discount", "discount"),
    "subtotal": Role([], "what an order's lines come to. They are lowered to it, by value"),
    "tax": Role(
        [_CHARGE.format("tax|taxes|vat|gst|mwst|iva|tva|btw")], "the tax that a line's amount includes"
    ),
    "order_tax": Role([], "the tax that an order's amounts include"),
    # The rest have no options. They are found by header only, and most serve to check a reading.
    "clock": Role([f"{_SALE}?time|uhrzeit|zeit|heure|hora"]),
    "outlet": Role(
        [
            f"(sales|pos)?(store|outlet|branch|shop|location|till|register|terminal|filiale)({_ID}|name|location)?"
        ]
    ),
    "net": Role(
        [
            f"{_OF_LINE}net(line)?(sales|amount|amt|total|revenue|value)(amount|value)?"
            f"|{_OF_LINE}(total|amount|sales)(net|afterdiscounts?)|nettoumsatz"
        ]
    ),
    "gross": Role(
        [
            f"{_OF_LINE}gross(sales|amount|amt|total|revenue|value)|rowtotal|totalbeforediscounts?"
            "|(line|items?|order|cart)?subtotal(amount|price)?|zwischensumme"
        ]
    ),
    "total": Role(
        [
            "(line|item)(total|amount|amt|value|revenue)(amount|price)?|sales(value|amount|total)"
            "|ext(ended)?(price|amount)",
            f"({_SALE}|grand)?(total|amount|amt|sales|revenue)(amount|amt|price|value|sales?|spent|paid|revenue)?"
            "|ordervalue|umsatz|betrag|summe|gesamt(preis|betrag)?|importe|montant",
        ]
    ),
    "shipping": Role([_CHARGE.format("shipping|freight|delivery")]),
    "fee": Role([_CHARGE.format("tips?|gratuity|fees?|duties")]),
    "refunded": Role([f"(order|total)?refund(ed|s)?{_MONEY}|(total|amount)refunded"]),
    "catalog_label": Role(["label|displayname", "name|title", f"{_NAMES}|menuitem", _GOODS, _DESCRIPTIONS]),
    "catalog_profit": Role(["profit|unitprofit|profitper(unit|item)|gewinn", "utility"]),
}
FURTHER_DISCOUNT = 2  # the rank of a header that names one kind of discount, which comes on top of others
TOTALS = ("net", "gross", "total")
CHARGES = ("tax", "shipping", "fee")
OF_LINE, OF_ORDER = "line|item|product|unit", "order|cart|invoice|financial|payment"  # words for `says`

_AMOUNTS = ("utility", "quantity", "price", "cost", "net", "total", "catalog_profit")
_KINDS = ("order", "item", "time", *_AMOUNTS, "catalog_label")  # by which a header is known
_UNIT = re.compile(r"\([^%()]*\)|\[[^%\[\]]*\]|[ _](?:in )?(?:eur|usd|gbp|chf|inr|utc)$")
_LINE = re.compile(
    r"^\s*(?:order|invoice)?[ _]?line(?:s(?=[\W_]))?[ _]?(?:item(?:s(?=[\W_]))?(?=.))?"
    r"|^order[ _]item[ _](?=\w)"
)


def field_setting(role: str) -> str:
    return "id_field" if role == "order" else f"{role}_field"


@lru_cache(4096)
def plain(name: str) -> str:
    """A name without case, accents or punctuation."""
    return re.sub(r"[^\w%]|_", "", normalize("NFKD", name[:200].casefold()).replace("#", "no")) or name


@lru_cache(4096)
def key(name: str) -> str:
    """Likewise, without a unit such as (EUR), and with one word for `Lineitem` and `Order Lines/`."""
    return plain(_LINE.sub("line", _UNIT.sub("", name[:200].casefold())))


def words_of(value: object) -> str:
    """A short value in lower case, with blanks between its words."""
    return re.sub(r"[-_ ]+", " ", str(value)[:60].strip().casefold())


@lru_cache(2**14)
def rank(name: str, role: str) -> int | None:
    """How well a name fits a role: 0 is best, and None is not at all."""
    patterns = enumerate(ROLES[role].headers)
    return next((at for at, pattern in patterns if re.fullmatch(pattern, key(name))), None)


def fits(name: str, *roles: str) -> bool:
    return any(rank(name, role) is not None for role in roles)


def says(name: str, words: str) -> bool:
    """Whether a name holds any of these words, which have bars between them."""
    return re.search(words, plain(name)) is not None


def is_profit(name: str) -> bool:
    """Whether an amount of this name has had its cost taken off already."""
    return says(name, "utility|profit|margin|earn|gewinn")


def likeness(cells: Sequence[str], named: Collection[str] = ()) -> int:
    """How many given names, or kinds of usual name, a row holds. One name beside numbers is data."""
    words = [cell for cell in cells[:300] if cell and not cell[0].isdigit()]
    kinds = {next((role for role in _KINDS if fits(word, role)), None) for word in words} - {None}
    given = set(map(plain, cells)) & set(map(plain, named))
    is_data = len(kinds) == 1 and len(words) < sum(map(bool, cells[:300]))
    return 2 * len(given) + (0 if is_data else len(kinds))
