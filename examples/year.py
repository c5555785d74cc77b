"""Writes a made-up grocer's year of order lines, as CSV: `python examples/year.py > year.csv`.

Most items are bought independently. These are not:

- Salsa goes with nachos during a promotion, from 2 to 15 March.
- Cream goes with strawberries from June to August.
- Lemons go with fish, but only at the harbour store.
- Filters are mostly bought with coffee, and coffee mostly without filters.
- Nobody buys both butter and margarine.
"""

import csv
import sys
from datetime import date, timedelta
from random import Random

# Each item's price, and the share of the orders that hold it for its own sake.
ITEMS = {
    "apples": (2.4, 0.3),
    "bananas": (1.3, 0.5),
    "bread": (2.9, 0.4),
    "coffee": (7.5, 0.2),
    "cream": (1.8, 0.05),
    "eggs": (3.1, 0.3),
    "filters": (2.2, 0.005),
    "fish": (8.9, 0.1),
    "lemons": (0.9, 0.05),
    "milk": (1.2, 0.5),
    "nachos": (2.5, 0.15),
    "rice": (1.9, 0.2),
    "salsa": (2.7, 0.05),
    "strawberries": (3.8, 0.1),
    "butter": (2.6, 0.25),
    "margarine": (1.7, 0.25),
}
STORES = "harbour", "market", "station"


def basket(dice: Random, day: date, store: str) -> list[str]:
    items = {item for item, (_, share) in ITEMS.items() if dice.random() < share}
    if {"butter", "margarine"} <= items:
        items.remove("butter" if dice.random() < 0.5 else "margarine")
    habits = [
        ("nachos", "salsa", 0.7 * (date(2026, 3, 2) <= day <= date(2026, 3, 15))),
        ("strawberries", "cream", 0.6 * (6 <= day.month <= 8)),
        ("fish", "lemons", 0.6 * (store == "harbour")),
        ("coffee", "filters", 0.25),
    ]
    items |= {partner for item, partner, share in habits if item in items and dice.random() < share}
    return sorted(items)


def main() -> None:
    dice, out = Random(1), csv.writer(sys.stdout, lineterminator="\n")
    out.writerow(["order", "time", "store", "customer", "item", "quantity", "price"])
    for order in range(365 * 60):
        day, store = date(2026, 1, 1) + timedelta(order // 60), STORES[order % 3]
        shared = order + 1, f"{day} {8 + order % 60 // 5:02}:00", store, int(2000 * dice.random())
        out.writerows([*shared, item, 1, ITEMS[item][0]] for item in basket(dice, day, store))


if __name__ == "__main__":
    main()
