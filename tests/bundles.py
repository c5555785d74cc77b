"""Random shops, and what `bundle` and `rules` must say of them, by enumeration."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import permutations
from random import Random
from zoneinfo import ZoneInfo

import pytest

from miner.query import Filters
from tests.oracle import Order, Wanted, expected_support, trial

ITEMS = "abcdefghijkl"
# Each has a change of clocks or a year's end within a few days. Santiago's and Havana's are at midnight.
CALENDARS = [
    ("Europe/London", "2021-03-26"),
    ("America/New_York", "2021-11-05"),
    ("America/Santiago", "2021-09-03"),
    ("America/Havana", "2021-11-05"),
    ("Pacific/Auckland", "2020-12-28"),
    ("Asia/Kolkata", "2019-12-29"),
    ("UTC", "2020-02-26"),
]
# `b` and `c` share a label, `e` has the code of `d` as its label, and `j` and the rare items have no entry.
CATALOG = {
    item: {"label": label, "aisle": f"A{aisle}", "brand": brand}
    for item, label, aisle, brand in zip(
        "abcdefghikl", ["Tea", "Jam", "Jam", "Oat", "d", *"FGHIKL"], "12234556788", "XXYYXZZXYZX", strict=True
    )
}
FIGURES = (
    "support",
    "utility",
    "expected",
    "surplus",
    "clear",
    "customers",
    "top_customer_share",
    "failed_test",
)


def shop(seed, count=260):
    """Messages, and their time zone. Some items go together, and `k` and `l` never do."""
    dice = Random(seed)
    zone, first = CALENDARS[seed % len(CALENDARS)]
    begin, messages = datetime.fromisoformat(first).replace(tzinfo=UTC), []
    buyers = dice.choice([0, 12, 200])
    for number in range(count):
        items = {
            *dice.choice(["ab", "ab", "abc", "cd", "de", "ae", "f", "g", "h", "i", "j"]),
            dice.choice("kl"),
        }
        items |= set(dice.sample("abcdefghij", dice.choice([0, 0, 0, 1, 2])))
        items |= {f"x{n}" for n in dice.sample(range(40), dice.randint(10, 25) * (dice.random() < 0.04))}
        # On the half hour or just before it, so that many orders are at a period's very edge.
        time = begin + timedelta(minutes=30 * dice.randrange(400), milliseconds=-dice.randrange(2))
        message = {
            "id": f"o{number}",
            "time": time.isoformat(),
            "stream": dice.choice(["north", "south", "=web"]),
        }
        message["items"] = {item: dice.choice([1, 2, 2, 5, 9, 0, -1]) / 4 for item in sorted(items)}
        if buyers and dice.random() < 0.9:
            message["customer"] = f"c{int(buyers * dice.random() ** 2)}"
        messages.append(message)
    return sorted(messages, key=lambda message: message["time"]), zone


def period_filters(dice, messages, zone):
    """Perhaps `since` and `until`, as local times, and the messages between them."""
    if dice.random() < 0.6:
        return {}, messages
    since, until = (_time(messages[place]).astimezone(ZoneInfo(zone)).date() for place in (40, -30))
    kept = [one for one in messages if since <= _time(one).astimezone(ZoneInfo(zone)).date() < until]
    return {"since": str(since), "until": str(until)}, kept


def catalog_file(folder):
    rows = [["item", *CATALOG["a"]], *([item, *own.values()] for item, own in CATALOG.items())]
    (path := folder / "catalog.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    return path


def _item_filters(dice):
    terms = iter(dice.sample([*"abcde", "Tea", "Jam", "Oat", "aisle=A2", "aisle=A5", "brand=X", "yak"], 6))
    counts = {"include": [0] * 6 + [1, 1, 2], "include_any": [0] * 5 + [3], "exclude": [0, 0, 1]}
    filters = {name: [next(terms) for _ in range(dice.choice(own))] for name, own in counts.items()}
    filters |= {
        "across": dice.choice([None, None, "aisle", "brand"]),
        "level": dice.choice([None, None, "aisle"]),
    }
    return {name: value for name, value in filters.items() if value}


def bundle_question(dice):
    asked = _item_filters(dice) | {"every": dice.choice(["day", "week", "month"])}
    bundles = ["ab", "abc", "kl", "a", ["a", "yak"], ["Tea", "b"], dice.sample(ITEMS, dice.randint(1, 4))]
    at_level = [["A1", "A2"], ["c", "A1"], ["c", "A2"], ["Oat", "A2", "A4"]]
    return asked | {"item": list(dice.choice(at_level if "level" in asked else bundles))}


def rules_question(dice):
    asked = {"k": dice.randint(1, 3), "min_confidence": dice.choice(["0", "5%", "25%", "0.5"])}
    bounds = [{}, {}, {}, {"min_support": 35}, {"min_customers": 1}, {"min_customers": 20}]
    return asked | dice.choice(bounds) | _item_filters(dice)


def _filtered(messages, level=None, **filters):
    """The messages at this level, and what the filters mean."""
    wanted = Wanted(Filters(**filters), CATALOG, ITEMS, level)
    return [one | {"items": wanted.at_level(one["items"])} for one in messages], wanted


def _time(message):
    return datetime.fromisoformat(message["time"])


def _orders(messages):
    return [
        Order({item: Decimal(str(amount)) for item, amount in one["items"].items()}, one.get("customer"))
        for one in messages
    ]


def _holders(items, orders):
    return [order for order in orders if set(items) <= order.keys()]


def _figures(items, orders):
    holders = _holders(items, orders)
    utility = sum(order[item] for order in holders for item in items)
    return {"support": len(holders), "expected": expected_support(items, orders), "utility": utility}


def _tested(items, orders, min_customers):
    own, (_, customers, share, failed) = _figures(items, orders), trial(items, orders, min_customers)
    surplus = own["support"] and round(float(own["utility"] * 10**6) * (1 - own["expected"] / own["support"]))
    tests = {"clear": not failed, "customers": customers, "top_customer_share": share, "failed_test": failed}
    return own | {"surplus": Decimal(surplus).scaleb(-6)} | tests


def bundle(messages, zone, item, every, min_customers=10, **filters):
    def start(day):
        return {"day": day, "week": day - timedelta(day.weekday()), "month": day.replace(day=1)}[every]

    def figures(chosen):
        return {"transactions": len(chosen), **_figures(items, _orders(chosen))}

    messages, wanted = _filtered(messages, looked_up=list(item), **filters)
    items, orders = sorted({min(wanted.matches[term], default=term) for term in item}), _orders(messages)
    days = [_time(one).astimezone(ZoneInfo(zone)).date() for one in messages]
    starts = sorted({start(min(days) + timedelta(n)) for n in range((max(days) - min(days)).days + 1)})
    periods = [
        {
            "start": str(own),
            **figures([one for one, day in zip(messages, days, strict=True) if start(day) == own]),
        }
        for own in starts
    ]
    streams = [
        {"stream": name, **figures([one for one in messages if one["stream"] == name])}
        for name in {one["stream"] for one in messages}
    ]
    streams.sort(key=lambda own: (round(own["expected"] - own["support"], 6), own["stream"]))
    holders, members = _holders(items, orders), []
    for own in items:
        others = len(_holders(set(items) - {own}, orders))
        part = {"item": own, "utility": sum(order[own] for order in holders)}
        confidence = len(holders) / others if others else None
        members.append(part | {"support": len(_holders([own], orders)), "confidence": confidence})
    totals = {"transactions": len(orders), "total_utility": sum(sum(order.values()) for order in orders)}
    lists = {"periods": periods, "streams": streams, "members": members}
    return _tested(items, orders, min_customers) | totals | lists | {"filtered_out": not wanted.admits(items)}


def rules(messages, k, min_confidence, min_customers=10, min_support=1, **filters):
    messages, wanted = _filtered(messages, **filters)
    orders, found = _orders(messages), {}
    support = Counter(item for order in orders for item in order)
    together = Counter(pair for order in orders for pair in permutations(order, 2))
    least = Fraction(min_confidence.rstrip("%")) / (100 if "%" in min_confidence else 1)
    for (item, partner), count in together.items():
        pair = {item, partner}
        if (
            count >= max(10, min_support, least * support[item])
            and wanted.admits(pair)
            and (own := _tested(sorted(pair), orders, min_customers))["clear"]
            and own["utility"] > 0
        ):
            rule = {"antecedent": item, "consequent": partner, "confidence": count / support[item]}
            rule |= {"lift": count * len(orders) / support[item] / support[partner]}
            rule |= {name: own[name] for name in ("support", "expected", "utility", "surplus", "customers")}
            found.setdefault(item, []).append(rule)
    for own in found.values():
        own.sort(key=lambda rule: (-rule["surplus"], -rule["utility"], rule["consequent"]))
    return [rule for item in sorted(found) for rule in found[item][:k]]


def require_same(got, expected, place=""):
    """`got` may have further fields. Estimates may differ in the last digit that is written."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            require_same(got[name], value, f"{place}.{name}")
    elif isinstance(expected, list):
        assert len(got) == len(expected), (place, got, expected)
        for number, pair in enumerate(zip(got, expected, strict=True)):
            require_same(*pair, f"{place}[{number}]")
    elif isinstance(expected, float) or place.endswith("surplus"):
        digits = 1e-5 if place.endswith("lift") else 0
        assert float(got) == pytest.approx(float(expected), abs=1.1e-6, rel=digits), place
    else:
        assert (str(got) if place.endswith("start") else got) == expected, place


def as_options(settings):
    lists = {name: value if isinstance(value, list) else [value] for name, value in settings.items()}
    return [f"--{name.replace('_', '-')}={value}" for name, values in lists.items() for value in values]
