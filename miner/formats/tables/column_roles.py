"""Tells from a table's header which column holds what."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from unicodedata import normalize

from miner.errors import BadInput
from miner.formats.rejection import shown

_LABELS = "itemname productname lineitemname | description itemdescription productdescription bezeichnung"

# For each role, its usual names. A name before a bar wins over those after it; names of one rank tie.
_OBVIOUS = {
    "order": """order orderid orderno ordernr ordernumber ordernum invoice invoiceid invoiceno invoicenumber
        transactionid transactionno transactionnumber tid basket basketid receipt receiptid receiptno
        receiptnumber bestellung bestellnummer bestellnr commande pedido
        | transaction billno billid ticket ticketid checkid cartid saleid""",
    "item": """item itemid itemno itemnumber itemcode sku lineitemsku productsku itemsku stockcode productid
        productcode productno productnumber articleid articleno artikelnummer artikelnr
        | product article artikel produkt produit producto articulo barcode ean upc
        | itemname productname lineitemname | description itemdescription productdescription""",
    "time": """datetime timestamp ordertime orderdate orderdatetime invoicedate transactiondate
        transactiontimestamp bestelldatum | date datum fecha saledate purchasedate createdat orderedat
        | time transactiontime""",
    "clock": "time ordertime transactiontime uhrzeit heure hora",
    "utility": "utility | profit lineprofit gewinn",
    "quantity": """quantity qty lineitemquantity quantityordered orderquantity orderqty menge anzahl quantite
        cantidad | units unitssold""",
    "price": "unitprice priceeach itemprice lineitemprice priceperunit einzelpreis prixunitaire"
    " | price preis prix precio",
    "cost": "unitcost costperunit costprice | cost",
    "total": "linetotal lineamount salesvalue salesamount | sales revenue amount total umsatz betrag",
    "profit": "profit unitprofit profitperunit gewinn | utility",
    "caption": _LABELS,
    "label": f"label displayname | name title | {_LABELS}",  # among orders, a name may be the customer's
}
_RANKS = {role: [rank.split() for rank in names.split("|")] for role, names in _OBVIOUS.items()}
_ROLES_OF = {key: role for role, ranks in _RANKS.items() for rank in ranks for key in rank}
_BY_UNIT = "--quantity-column, --price-column, --cost-column and --profits"
_UNIT = re.compile(r"\([^%()]*\)|\[[^%\[\]]*\]|[ _](?:in )?(?:eur|usd|gbp|chf)$")


@lru_cache(4096)
def _key(name: str) -> str:
    """A name without case, accents or punctuation."""
    return re.sub(r"[^\w%]|_", "", normalize("NFKD", name[:200].casefold())) or name


def _bare(name: str) -> str:
    """Likewise, and without a unit such as (EUR)."""
    return _key(_UNIT.sub("", name[:200].casefold()))


def likeness(cells: Sequence[str], named: Collection[str] = ()) -> int:
    """How many names that were given, or kinds of obvious name, a row holds."""
    given = set(map(_key, cells)) & set(map(_key, named))
    return 2 * len(given) + len({_ROLES_OF.get(_bare(cell)) for cell in cells} - {None})


class Header:
    """Gives each role a column: the one that the user named, else the obvious one."""

    def __init__(self, names: Sequence[str], file: str, named: Mapping[str, str]) -> None:
        self.names = names
        self.file = file
        self.chosen = {role: self.find(name, f"--{role}-column") for role, name in named.items()}

    def describe(self) -> str:
        return ", ".join(f"{role} is {shown(self.names[place])}" for role, place in self.chosen.items())

    def refusal(self, cause: str) -> BadInput:
        found = [shown(name) for name in self.names if name]
        return BadInput(f"{self.file} {cause}. Its columns are {', '.join(found[:100])}")

    def find(self, name: str, option: str) -> int:
        for key in (str.strip, _key, _bare):
            places = [place for place, found in enumerate(self.names) if key(found) == key(name)]
            if len(places) == 1:
                return places[0]
            if places:
                raise self.refusal(f"has {len(places)} columns named like {shown(name)} ({option})")
        raise self.refusal(f"has no column {shown(name)} ({option})")

    def obvious(self, role: str) -> list[int]:
        """The free columns whose names fit `role` best."""
        free = {
            place: _bare(name) for place, name in enumerate(self.names) if place not in self.chosen.values()
        }
        fits = ([place for place, key in free.items() if key in rank] for rank in _RANKS[role])
        return next(filter(None, fits), [])

    def choose(self, role: str, remedy: str = "") -> bool:
        """Whether `role` has a column, after looking for the obvious one."""
        if role not in self.chosen and (places := self.obvious(role)):
            if len(places) > 1:
                rivals = " and ".join(shown(self.names[place]) for place in places)
                remedy = remedy or f"choose one with --{role}-column"
                raise BadInput(f"{self.file} has {rivals}, which could each be the {role}; {remedy}")
            self.chosen[role] = places[0]
        return role in self.chosen

    def _offer(self, role: str) -> None:
        """Choose a column that the orders can do without, if just one is obvious."""
        if len(self.obvious(role)) == 1:
            self.choose(role)

    def _choose_amount(self, profits: bool) -> bool:
        if "utility" in self.chosen:
            if profits or self.chosen.keys() & {"quantity", "price", "cost"}:
                raise BadInput(f"--utility-column is a whole line's amount, so it goes without {_BY_UNIT}")
            return True
        if profits:
            self.chosen.pop("price", None)
            self.chosen.pop("cost", None)
            return self.choose("quantity") or len(self.chosen) == sum(map(bool, self.names))
        by_unit = bool(self.chosen.keys() & {"quantity", "price", "cost"})
        if not by_unit and self.choose("utility"):
            return True
        if "price" not in self.chosen and not self.obvious("price"):
            if not by_unit and len(places := self.obvious("total")) == 1:
                self.chosen["utility"] = places[0]
            return "utility" in self.chosen
        if "price" not in self.chosen:
            self.choose("cost")
        return self.choose("price") and self.choose("quantity")

    def choose_for_orders(self, profits: bool) -> None:
        if "order" not in self.chosen and {"name", "lineitemquantity"} <= set(
            keys := list(map(_key, self.names))
        ):
            self.chosen["order"] = keys.index("name")  # as Shopify exports it
        missing = [f"--{role}-column" for role in ("order", "item") if not self.choose(role)]
        self._offer("time")
        if not self._choose_amount(profits):
            missing.append(
                "--quantity-column"
                if profits
                else "either --utility-column (what a whole line earns), "
                "or --quantity-column with --price-column or --profits"
            )
        if missing:
            raise self.refusal(f"needs {', and '.join(missing)}")
        if "time" in self.chosen:
            self._offer("clock")
        if _bare(self.names[self.chosen["item"]]) in _RANKS["item"][0]:  # a code, which a name may explain
            self._offer("caption")
