"""A damaged message must be counted or rejected, and alike whether it is skimmed or parsed."""

import json
from collections import Counter
from functools import cache

import numpy as np

from miner.batch import CANCEL, REPLACE, TRUNCATE
from miner.common.text import clean_name
from miner.writers.messages import encode
from tests.formats.decoding import decoder, everything, transactions
from tests.fuzz.mutation import mutated
from tests.fuzz.rows import check_rows

LAYOUTS = [
    {},
    {"decimals": 2, "profits": {"tea": "0.125", "7": -3}, "timezone": "Europe/Paris"},
    {"stream_field": "shop.id", "skip_when": ["test=true", "shop.id=7"], "cancel_when": ["gone=*"]},
    {
        "items_field": "order.lines",
        "item_field": "product.sku",
        "price_field": "price.net",
        "id_field": "order.id",
    },
    {"decimals": 12, "quantity_field": "", "utility_field": "", "amount_scale": "0.01", "op_field": ""},
    {"lines": True, "line_id_field": "n", "version_field": "time", "discount_as": "share", "gross": True},
    {
        "skip_line_when": ["item=7*", "price=1"],
        "discount_field": "offers.*.net or discount - cost",
        "currency": "1",
    },
    {
        "count": True,
        "item_field": "sku or item",
        "label_field": "net",
        "orders_field": "transactions or order",
    },
    {"items_field": "payload.items", "skip_when": ["test!=null"], "cost_field": "price", "time_field": "id"},
]
KEYS = "id time op items item quantity price cost utility transactions schema payload shop test gone order"
KEYS += " before after __op __deleted discount name status voided current_quantity currency offers"
KEYS = [
    *KEYS.split(),
    *[
        "before",
        "after",
        "__op",
        "__deleted",
        "discount",
        "name",
        "status",
        "voided",
        "current_quantity",
        "currency",
        "offers",
    ],
    "lines",
    "order.lines",
    "product",
    "sku",
    "net",
    "shop.id",
    "it\\u0065m",
    "\\u00e9",
    "",
]
NAMES = [
    '"tea"',
    '" tea"',
    "7",
    '"7"',
    "7.0",
    "1",
    '"caf\\u00e9"',
    '"cafe\u0301"',
    '"🍵"',
    '"\\ud83c\\udf75"',
]
NAMES += ['"a,b"', '"1234567"', '"123456"', '"a longer name than one word"', '"\\"\\\\\\u002c"']
NUMBERS = [
    "1",
    "0",
    "-0",
    "2.5",
    "1.015",
    '"0.0000005"',
    "-3",
    "1e3",
    "1E-7",
    '"1.20"',
    "0.30000000000000004",
]
NUMBERS += ["999999999.9999995", '"1e2"', "0.000000500000000001", "123456789012345678e-12", "0.0e10"]
TIMES = [
    '"2027-01-02T09:30:00Z"',
    '"2028-02-29 02:30:00.25"',
    "1798882200",
    "1798882200.5",
    '"1798882200123"',
]
TIMES += ['"2027-03-28T02:30:00+01:00"', "1798882200999999999", '"2027-01-02"', '"2027-01-02T04:30:00-0500"']
ODD = [
    "null",
    "true",
    "false",
    '""',
    '" "',
    "[]",
    "{}",
    "1e99",
    "1e400",
    "18446744073709551616",
    '"NaN"',
    '"EjQ="',
]
WORDS = [
    word.encode() for word in [*NAMES, *NUMBERS, *ODD, *'{}[],:"\\ \t\n\0-+.e0', "\\u", "\\ud800", "NaN"]
]
WORDS += [b"\xff", b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xe0\x9f\xbf", b"\xef\xbb\xbf"]
DECIMAL = '{"name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}}'
SCHEMA = f'{{"type":"struct","fields":[{{"field":"items","type":"map","values":{DECIMAL}}}]}}'


class Writer:
    """Writes JSON for a layout, with a wrong value or a stray field now and then."""

    def __init__(self, rng, layout):
        self.rng, self.layout, self.slips = rng, layout, rng.choice([0, 0.01, 0.1])
        self.changes, self.envelopes = rng.choice([0, 0, 0.1, 0.9]), rng.choice([0, 0, 0.9])

    def anything(self, depth=2):
        rng = self.rng
        if not depth or rng.random() < 0.6:
            return rng.choice(rng.choice([NAMES, NUMBERS, TIMES, ODD, ODD]))
        if rng.random() < 0.5:
            return self.array(self.anything(depth - 1) for _ in range(rng.randrange(3)))
        return self.members(
            [(f'"{rng.choice(KEYS)}"', self.anything(depth - 1)) for _ in range(rng.randrange(3))]
        )

    def array(self, values):
        return f"[{','.join(values)}]"

    def members(self, pairs):
        space = self.rng.choice(["", "", " ", "\r\n\t"])
        return "{" + ",".join(f"{space}{key}{space}:{space}{value}{space}" for key, value in pairs) + "}"

    def record(self, values):
        """An object with a value at each dotted path."""
        rng, pairs, inner = self.rng, [], {}
        for path, value in values.items():
            key, dot, rest = path.partition(".")
            if dot:
                inner.setdefault(key, {})[rest] = value
            elif rng.random() >= self.slips:
                pairs.append((f'"{key}"', self.anything() if rng.random() < self.slips else value))
        pairs += [(f'"{key}"', self.record(values)) for key, values in inner.items()]
        while rng.random() < 0.2:
            pairs.append((f'"{rng.choice(KEYS) if self.slips else "note"}"', self.anything()))
        rng.shuffle(pairs)
        return self.members(pairs)

    def path(self, role):
        return self.layout.get(f"{role}_field") or role

    def line(self):
        roles = self.rng.choice([["utility"], ["quantity", "price"], ["quantity", "price", "cost"]])
        numbers = {self.path(role): self.rng.choice(NUMBERS) for role in roles}
        rare = {
            "discount": self.rng.choice([*NUMBERS, '"5%"']),
            "name": '"Tea"',
            "voided": "true",
            "current_quantity": "1",
        }
        rare["offers"] = self.array(self.record({"net": self.rng.choice(NUMBERS)}) for _ in range(2))
        numbers |= {path: value for path, value in rare.items() if self.rng.random() < 0.08}
        return {self.path("item").split(" or ")[-1]: self.rng.choice(NAMES), **numbers}

    def transaction(self):
        rng, size = self.rng, self.rng.randint(1, 4)
        if rng.random() < 0.5:
            items = self.array(self.record(self.line()) for _ in range(size))
        else:
            keys = [name for name in NAMES if name.startswith('"')]
            items = self.members([(rng.choice(keys), rng.choice(NUMBERS)) for _ in range(size)])
        usual = {self.path("id"): rng.choice(NAMES), "time": rng.choice(TIMES), "shop.id": rng.choice(NAMES)}
        rare = {"op": rng.choice(['"cancel"', '"replace"']), "test": "true", "gone": "1"}
        rare |= {"status": '"void"', "discount": "2"}
        values = {path: value for path, value in usual.items() if rng.random() < 0.85}
        values |= {path: value for path, value in rare.items() if rng.random() < 0.1}
        if self.layout.get("lines"):
            return self.record(values | self.line() | {"n": rng.choice(NAMES), "order_id": rng.choice(NAMES)})
        return self.record(values | {self.path("items"): items})

    def message(self):
        rng = self.rng
        if rng.random() < 0.25:
            text = self.record(
                {"transactions": self.array(self.transaction() for _ in range(rng.randrange(4)))}
            )
        else:
            text = self.transaction()
        if rng.random() < self.changes:
            text = f'{{"before":null,"after":{text},"op":"{rng.choice("rcuudtx")}"}}'
        if rng.random() < self.envelopes:
            text = f'{{"schema":{SCHEMA},"payload":{text}}}'
        elif rng.random() < 0.08:
            text = self.record({"schema": SCHEMA, "payload": text})
        value = rng.choice([b""] * 12 + [b"\0\0\0\0\7", b"\xef\xbb\xbf"]) + text.encode()
        return mutated(rng, value, WORDS) if rng.random() < 0.4 else value if rng.random() < 0.99 else None


@cache
def decoders(index):
    """They are kept, so that what they remember is fuzzed too."""
    return decoder(**LAYOUTS[index]), decoder(fast=False, **LAYOUTS[index])


def run(rng):
    index = rng.randrange(len(LAYOUTS))
    skimming, parsing = decoders(index)
    writer = Writer(rng, LAYOUTS[index])
    values = [writer.message() for _ in range(rng.choice([1, 5, 60]))]
    decoded = skimming.decode(values)
    assert everything(decoded) == everything(parsing.decode(values)), values

    batch, rows = decoded.batch, transactions(decoded.batch)
    check_rows(batch.rows, batch.names)
    assert all(name and name == clean_name(name) for name in batch.names)
    assert (np.diff(batch.rows.start) == 0).tolist() == [op in (CANCEL, TRUNCATE) for _, op, *_ in rows]
    assert all(found.detail.isprintable() and len(found.detail) < 1_000 for found in decoded.rejects)

    # Sent again, each transaction meets the same fate.
    if writer.path("items") != "payload.items" or not any(decoded.place >= 0):
        alone = [row for row in range(len(batch)) if is_plain(decoded.payload(row), decoded.place[row])]
        assert transactions(skimming.decode(list(map(decoded.payload, alone))).batch) == [
            rows[row] for row in alone
        ]
    plain = [(id, REPLACE if op > TRUNCATE else op, *rest) for id, op, *rest in rows]
    can_be_said = all(op != TRUNCATE and stream != "" and (id or not op) for id, op, _, stream, _ in rows)
    roomy = {
        "decimals": batch.decimals,
        "max_amount": 10**19,
        "stream_field": "stream" if batch.streams else None,
    }
    assert not can_be_said or transactions(decoder(**roomy).decode(list(encode(batch))).batch) == plain, (
        values
    )
    return Counter(found.reason.value for found in decoded.rejects) + Counter(
        counted=len(batch), inputs=len(values)
    )


def is_plain(payload, place):
    """Whether a member of a micro-batch could not be taken for a wrapper once it is alone."""
    return place < 0 or not json.loads(payload).keys() & {
        "transactions",
        "schema",
        "order",
        "before",
        "after",
    }
