"""Random sales, written in the shapes of exports, must read back as what the shop got."""

import csv
import io
import random
from dataclasses import dataclass
from decimal import Decimal

import pytest

from miner import read
from miner.errors import BadInput
from miner.formats.files import tables as reading
from miner.formats.tables import lines as table_lines
from miner.formats.tables.csv import cut
from miner.formats.tables.table import join_cells
from miner.writers.messages import encode
from tests.formats.decoding import decode
from tests.formats.saved import baskets, in_batches, save

CENT = Decimal("0.01")


@dataclass
class Line:
    item: str
    quantity: int
    price: Decimal
    share: Decimal
    is_void: bool

    @property
    def gross(self):
        return self.quantity * self.price

    @property
    def discount(self):
        return self.gross * self.share

    @property
    def net(self):
        return self.gross - self.discount


@dataclass
class Order:
    id: int
    lines: list
    coupon: Decimal
    is_cancelled: bool

    @property
    def net(self):
        return sum(line.net for line in self.lines if not line.is_void) - self.coupon

    @property
    def discount(self):
        return sum(line.discount for line in self.lines if not line.is_void) + self.coupon


def sales(rng, coupons, voids):
    prices = {f"item {n}": rng.randrange(10, 900) * Decimal("0.2") for n in range(rng.randint(6, 12))}
    for number in range(rng.randint(30, 80)):
        lines = [
            Line(
                item,
                rng.choice([1, 1, 2, 3]),
                prices[item],
                Decimal(rng.choice([0, 0, 10, 25])) * CENT,
                False,
            )
            for item in rng.sample(sorted(prices), rng.randint(1, 5))
        ]
        for line in lines[1:]:
            line.is_void = voids and rng.random() < 0.1
        coupon = rng.choice([0, 0, rng.randint(1, 140)]) * CENT * coupons
        yield Order(1000 + number, lines, coupon, rng.random() < 0.1)


def on_first_rows(order, line):
    first = {
        "Financial Status": "refunded" if order.is_cancelled else "paid",
        "Subtotal": order.net,
        "Shipping": 5,
        "Total": order.net + 5,
        "Discount Amount": order.discount,
    }
    return {
        "Name": f"#{order.id}",
        **(first if line is order.lines[0] else dict.fromkeys(first, "")),
        "Lineitem quantity": line.quantity,
        "Lineitem name": line.item,
        "Lineitem price": line.price,
        "Lineitem sku": "" if line.item.endswith("3") else line.item,
        "Lineitem discount": line.discount,
    }


def repeated(order, line):
    return {
        "order_id": order.id,
        "order_status": "Cancelled" if order.is_cancelled else "Complete",
        "order_discount": order.discount,
        "order_total": order.net,
        "sku": line.item,
        "qty": line.quantity,
        "unit_price": line.price,
        "item_discount": -line.discount,
        "voided": int(line.is_void),
    }


def continued(order, line):
    is_first = line is order.lines[0]
    return {
        "Order Reference": order.id if is_first else "",
        "Status": ("Cancelled" if order.is_cancelled else "Sales Order") if is_first else "",
        "Order Lines/Product": line.item,
        "Order Lines/Quantity": line.quantity,
        "Order Lines/Unit Price": line.price,
        "Order Lines/Discount (%)": line.share * 100,
    }


def _simple(order, line, **amounts):
    return {
        "Receipt": order.id,
        "Item": line.item,
        "Qty": line.quantity,
        "Void?": line.is_void or order.is_cancelled,
    } | amounts


# Each shape, whether it can state an order's discount and a voided line, and whether it can be shuffled.
SHAPES = {
    "on first rows": (on_first_rows, True, False, True),
    "repeated": (repeated, True, True, True),
    "continued": (continued, False, False, False),
    "shares": (lambda o, line: _simple(o, line, Price=line.price, Discount=line.share), False, True, True),
    "line prices": (
        lambda o, line: _simple(o, line, Price=line.gross, Discount=f"{line.share:%}"),
        False,
        True,
        True,
    ),
    "net totals": (
        lambda o, line: _simple(o, line, Amount=line.net, Discount=line.discount),
        False,
        True,
        True,
    ),
    "gross totals": (
        lambda o, line: _simple(o, line, Amount=line.gross, Discount=line.discount),
        False,
        True,
        True,
    ),
}


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("shape", SHAPES)
def test_random_orders_read_back_with_the_same_totals(shape, seed, tmp_path, monkeypatch):
    write, coupons, voids, may_shuffle = SHAPES[shape]
    rng = random.Random(f"{shape} {seed}")
    orders = list(sales(rng, coupons, voids))
    rows = [write(order, line) for order in orders for line in order.lines]
    if may_shuffle and seed % 2:
        rng.shuffle(rows)
    writer = csv.DictWriter(
        text := io.StringIO(), rng.sample(list(rows[0]), len(rows[0])), delimiter=rng.choice(",\t")
    )
    writer.writeheader()
    writer.writerows(rows)
    monkeypatch.setattr(table_lines, "LOT", 40)
    batch = read(save(tmp_path, text.getvalue()))

    found = {int(id.lstrip("#")): basket for id, basket in zip(batch.ids, baskets(batch), strict=True)}
    counted = [order for order in orders if not order.is_cancelled]
    assert {id: sum(basket.values()) for id, basket in found.items()} == {
        order.id: order.net for order in counted
    }
    for order in counted:
        kept = order.net / (order.net + order.coupon)
        exact = {line.item: line.net * kept for line in order.lines if not line.is_void}
        assert found[order.id] == pytest.approx(exact, abs=Decimal("0.000001"))


@pytest.mark.parametrize("shape", ["on first rows", "continued", "line prices"])
@pytest.mark.parametrize("scattered", [False, True])
def test_batches_hold_the_same_whole_orders_as_one_reading(shape, scattered, tmp_path, monkeypatch):
    write, coupons, voids, may_shuffle = SHAPES[shape]
    rng = random.Random(shape)
    rows = [write(order, line) for order in sales(rng, coupons, voids) for line in order.lines]
    if scattered and may_shuffle:
        rows[40:] = rng.sample(rows[40:], len(rows) - 40)
    path = save(tmp_path, "\n".join(",".join(map(str, row)) for row in [rows[0], *map(dict.values, rows)]))
    whole, told = read(path), []
    monkeypatch.setattr("miner.formats.input_file.BLOCK", 1500)
    monkeypatch.setattr(reading, "PIECE", 20)
    batches = in_batches(path, lambda *done: told.append(done))
    found = [pair for batch in batches for pair in zip(batch.ids, baskets(batch), strict=True)]
    assert len(batches) > 1
    assert (len(found), dict(found)) == (len(whole), dict(zip(whole.ids, baskets(whole), strict=True)))
    assert told == sorted(told)
    assert told[-1] == (len(rows), len(rows))


@pytest.mark.parametrize("seed", range(10))
def test_batches_give_a_first_rows_id_to_the_rows_below_though_orders_recur(seed, tmp_path, monkeypatch):
    rng, rows, expected, order = random.Random(seed), [], {}, None
    for number in range(150):
        earlier = [other for other in expected if other != order]
        order = rng.choice(earlier) if earlier and rng.random() < 0.3 else str(number)
        for place in range(rng.choice([1, 1, 2, 3, 40])):
            item, basket = f"item {rng.randrange(9)}", expected.setdefault(order, {})
            rows.append(f"{'' if place else order},{item},1")
            basket[item] = basket.get(item, 0) + 1
    path = save(tmp_path, "\n".join(["order,item,price", *rows]))
    monkeypatch.setattr("miner.formats.input_file.BLOCK", 300)
    monkeypatch.setattr(reading, "PIECE", 15)
    batches = in_batches(path)
    found = [pair for batch in batches for pair in zip(batch.ids, baskets(batch), strict=True)]
    assert len(batches) > 5
    assert (len(found), dict(found)) == (len(expected), expected)


def test_batches_refuse_a_blank_id_where_earlier_rows_each_have_theirs(tmp_path, monkeypatch):
    rows = ["1,tea,1", "1,jam,1", *(f"{order},tea,1" for order in range(2, 300)), ",jam,1"]
    path = save(tmp_path, "\n".join(["order,item,price", *rows]))
    monkeypatch.setattr("miner.formats.input_file.BLOCK", 300)
    monkeypatch.setattr(reading, "PIECE", 15)
    for reader in read, in_batches:
        with pytest.raises(BadInput, match="line 302: order is blank"):
            reader(path)


def test_rows_that_wait_for_a_late_piece_are_not_joined_to_each_one_before_it(tmp_path, monkeypatch):
    rows = [f"{order},{item},1" for item in ("bun", "jam", "tea") for order in range(1000)]
    path, joined = save(tmp_path, "\n".join(["order,item,price", *rows])), []

    def counting(parts):
        joined.extend(len(part.numbers) for part in parts)
        return join_cells(parts)

    monkeypatch.setattr("miner.formats.input_file.BLOCK", 1500)
    monkeypatch.setattr(reading, "PIECE", 20)
    monkeypatch.setattr(reading, "join_cells", counting)
    batches = in_batches(path)
    assert len(batches) > 5
    assert [name for batch in batches for name in batch.ids] == list(map(str, range(1000)))
    assert [own for batch in batches for own in baskets(batch)] == [{"bun": 1, "jam": 1, "tea": 1}] * 1000
    assert sum(joined) < 3 * len(rows)  # for the sample, in its own piece, and in its order's last


def test_batches_follow_the_plan_of_the_whole_file_and_not_of_its_top(tmp_path, monkeypatch):
    rows = [f"{n},01/02/2027,tea,1,10,0.5" for n in range(300)] + ["300,13/02/2027,tea,1,10,2"]
    path = save(tmp_path, "\n".join(["order,date,item,qty,price,discount", *rows]))
    monkeypatch.setattr("miner.formats.input_file.BLOCK", 1500)
    monkeypatch.setattr(reading, "PIECE", 20)
    monkeypatch.setattr(reading, "SAMPLE_LINES", 30)
    first, *others = in_batches(path, timed=True)
    assert (len(others) > 2, baskets(first)[0], first.times[0]) == (
        True,
        {"tea": Decimal("9.5")},
        read(path).times[0],
    )


def test_a_table_with_the_ids_of_its_lines_is_read_as_lines_and_sent_as_them(tmp_path):
    path = save(tmp_path, "order,line_id,item,utility\n7,1,tea,1\n8,3,tea,4\n7,2,tea,2\n")
    batch = read(path, lines=True)
    for lines in batch, decode(*encode(batch, priced=True), lines=True, item_field="sku").batch:
        assert (lines.are_lines, lines.ids, lines.line_ids) == (True, ["7", "7", "8"], ["1", "2", "3"])
        assert baskets(lines) == [{"tea": 1}, {"tea": 2}, {"tea": 4}]
    assert not read(path).are_lines


@pytest.mark.parametrize("seed", range(20))
def test_the_parser_reads_what_the_standard_library_writes(seed):
    rng = random.Random(seed)

    def cell():
        return "".join(rng.choices('ab"",;\n\r\t\0é x', k=rng.choice([0, 1, 3, 20]))).lstrip(" ")

    rows = [[cell() for _ in range(rng.randint(1, 5))] for _ in range(60)]
    quoting, mark = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]), rng.choice(",;\t")
    csv.writer(text := io.StringIO(), delimiter=mark, quoting=quoting).writerows(rows)
    lines, size = text.getvalue().encode().splitlines(keepends=True), rng.randint(1, 30)
    blocks = cut([b"".join(lines[at : at + size]) for at in range(0, len(lines), size)], mark, "")
    assert [block.row(row) for block in blocks for row in range(len(block.line))] == list(filter(any, rows))
