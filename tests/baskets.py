"""Seeded random transactions and queries."""

from miner import Query
from tests.oracle import Order

ITEMS = [*"abcdefghijk", "aa", "B", "é", "10", "9"]


def messages(transactions):
    return list(map(message, transactions))


def message(transaction, **fields):
    customer = getattr(transaction, "customer", None)
    return {"items": dict(transaction), **({"customer": customer} if customer else {}), **fields}


def basket_maker(random, signs=True):
    """Draws baskets of one random shape: sparse or dense, tied or varied, of one sign or both."""
    items = random.sample(ITEMS, random.randint(2, len(ITEMS)))
    longest = random.randint(1, min(8, len(items)))
    low = random.choice([1, 1, 0, -3, -20] if signs else [1, 0])
    high = random.choice([1, 3, 20, 500])
    staples = items[: random.choice([0, 0, 1, 3])]

    def basket():
        chosen = random.sample(items, random.randint(1, longest))
        chosen = (staples + chosen)[:8] if random.random() < 0.9 else chosen
        return {item: random.randint(low, high) for item in chosen}

    return basket


def random_query(random, names=ITEMS):
    def sometimes(value):
        return value if random.random() < 0.25 else None

    items = random.sample(names, 4)
    min_size = sometimes(random.randint(1, 4))
    goal = random.choice(
        [
            {"min_utility": random.choice([1, 5, 20, 100, 1000])},
            {"min_share": random.choice(["1%", "5%", "10%", "20%", "40%"])},
            {"top_k": random.choice([1, 3, 10, 50])},
            {"top_k": random.choice([2, 20]), "min_share": "10%"},
            {"rank": "utility"},
        ]
    )
    return Query(
        **goal,
        min_size=min_size,
        max_size=sometimes((min_size or 1) + random.randint(0, 4)),
        min_support=sometimes(random.randint(1, 4)),
        include=sometimes(items[: random.randint(1, 2)]) or (),
        exclude=sometimes(items[2:]) or (),
        closed=bool(sometimes(True)),
    )


def random_ranking(random, ranks=("surplus", "surplus", "surplus", "loss", "utility")):
    """Any ranking with any of the other options, but no period."""
    fields = random_query(random).as_dict()
    others = [item for item in ITEMS if item not in fields.get("exclude", ())]
    if random.random() < 0.5:
        fields = {name: value for name, value in fields.items() if name not in ("min_share", "min_utility")}
    if random.random() < 0.2:
        fields["include_any"] = random.sample(others, random.randint(1, 5))
    if random.random() < 0.2:
        fields["min_support"] = random.choice(["2%", "10%", 0.25])
    rank = random.choice(ranks)
    if rank in ("surplus", "rise", "fall"):
        fields |= {"min_customers": random.choice([10, 10, 1, 3]), "only_clear": random.random() < 0.15}
    return Query(**fields, rank=rank, max_repeats=random.choice([None, None, 0, 1, 3]))


COLUMNS = {"label": ["Tea", "Jam", "Oat", "a"], "aisle": ["A1", "A2", "A3", "A4", "A5"], "brand": [*"XYZ"]}


def random_catalog(random):
    """Each item's values, by column. Items share labels, and one label is another item's code."""
    return {
        item: {column: random.choice(values) for column, values in COLUMNS.items() if random.random() < 0.8}
        for item in ITEMS
    }


def describe(miner, catalog):
    """Tell a miner this catalog, in place of any before."""
    columns = {column: {item: own.get(column, "") for item, own in catalog.items()} for column in COLUMNS}
    miner.describe(columns.pop("label"), columns)


def random_filters(random):
    """Codes, labels, values of a level and `COLUMN=VALUE`, of which a few match nothing."""
    terms = [*random.sample(ITEMS, 4), *COLUMNS["label"], "A1", "aisle=A9"]
    terms += [f"{column}={value}" for column in ("aisle", "brand") for value in COLUMNS[column]]
    terms = iter(random.sample(list(dict.fromkeys(terms)), 7))
    counts = {"include": [0, 0, 0, 1, 1, 2], "include_any": [0, 0, 0, 1, 3], "exclude": [0, 0, 1, 2]}
    filters = {name: [next(terms) for _ in range(random.choice(own))] for name, own in counts.items()}
    return filters | {"across": random.choice([None, "aisle", "brand"])}


def bundled_basket_maker(random):
    """Like `basket_maker`, with a few bundles that are bought together more often than chance would have."""
    noise, low = basket_maker(random), random.choice([1, 1, -4])
    bundles = [random.sample(ITEMS, random.randint(2, 3)) for _ in range(random.randint(1, 5))]

    customers = random.choice(
        [[None], [None, *"ABC"], [*"AAAAAAAAAAAAAAAAABCDEFGHIJKLMNOPQRS"], [f"c{n}" for n in range(52)]]
    )

    def basket():
        if random.random() < 0.3:
            return Order(noise(), random.choice(customers))
        items = random.choice(bundles) + random.sample(ITEMS, random.choice([0, 0, 1]))
        return Order({item: random.randint(low, 6) for item in items}, random.choice(customers))

    return basket
