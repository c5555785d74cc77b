"""Conditions on the rows of a table, and the advice that names them."""

import pytest

from miner import BadInput, read
from miner.errors import KEYWORDS, spelling
from miner.formats.layout import Layout
from miner.formats.settings import Columns
from tests.formats.decoding import decode
from tests.formats.saved import advice, baskets, in_batches, save, settled

STARS = "order,item,a=b,utility\n1,5*,x,1\n1,5 kg,y,2\n1,5\\*,y,4\n1,*,y,8\n1,C:\\tea,y=z,16\n"


@pytest.mark.parametrize(
    ("condition", "left_out"),
    [
        ("item=5*", 1 + 2 + 4),
        (r"item=5\*", 1),
        (r"item=\*", 8),
        (r"item=*\*", 1 + 4 + 8),
        (r"item=5\\\*", 4),
        (r"item=C:\tea", 16),
        (r"a\=b=x", 1),
        (r"a\=b!=y", 1 + 16),
        (r"a\=b=y=z", 16),
    ],
)
def test_a_backslash_makes_a_star_or_an_equals_sign_literal(condition, left_out, tmp_path):
    [basket] = baskets(read(save(tmp_path, STARS), skip_line_when=condition))
    assert sum(basket.values()) == 31 - left_out


def test_messages_take_the_same_escapes():
    orders = [{"a=b": mark, "items": {mark: 1}} for mark in ("x*", "xy")]
    assert baskets(decode(*orders, skip_when=r"a\=b=x\*").batch) == [{"xy": 1}]


def test_advice_escapes_what_it_quotes(tmp_path):
    rows = "1,tea,1,sale\n1,jam,2,purchase\n1,box,4,*\n2,tea,8,fee\n"
    assert baskets(settled(save(tmp_path, "order,item,utility,row=type\n" + rows))) == [{"tea": 1, "jam": 2}]


@pytest.mark.parametrize(
    ("columns", "sale", "unsigned", "signed", "options"),
    [
        ("qty,price", "3,10", "1,10", "-1,10", {}),
        ("qty,price", "3,10", "-1,10", "-1,10", {}),
        ("qty,price", "3,10", "1,10", "-1,10", {"count": True}),
        ("qty,price", "3,10", "1,10", "-1,10", {"profits": {"tea": 2, "jam": 3}}),
        ("qty,price,cost,discount amount", "3,10,4,6", "1,10,4,2", "-1,10,4,2", {}),
        ("qty,price,line total", "3,10,30", "2,10,20", "-2,10,-20", {}),
        ("qty,price,status", "3,10,paid", "1,10,refunded", "-1,10,refunded", {}),
        ("price", "10", "4", "-4", {}),
        ("total", "30", "10", "-10", {}),
        ("profit", "30", "10", "-10", {}),
    ],
)
def test_a_return_without_a_sign_counts_as_one_with_it(columns, sale, unsigned, signed, options, tmp_path):
    def written(back):
        return save(tmp_path, f"order,type,item,{columns}\n1,Sale,tea,{sale}\n2,Return,tea,{back}\n")

    right = baskets(read(written(signed), **options))
    assert right[1]["tea"] < 0
    assert baskets(read(written(unsigned), return_when="type=Return", **options)) == right
    if "status" not in columns:  # which by itself says that the row is a sale that was undone
        assert baskets(settled(written(unsigned), **options)) == right


def test_one_stop_settles_returns_and_fees_and_pieces_agree(tmp_path):
    rows = "1,Sale,tea,30\n1,Return,jam,5\n2,Refund,tea,10\n3,Fee,card,2\n"
    path = save(tmp_path, "order,type,item,total\n" + rows)
    options, right = advice(path)[0], [{"tea": 30, "jam": -5}, {"tea": -10}]
    assert baskets(read(path, **options)) == right
    columns, layout = Columns(return_when=options["return_when"]), Layout(skip_line_when="type=Fee")
    assert [baskets(batch) for batch in in_batches(path, layout=layout, columns=columns)] == [right]


def test_messages_refuse_the_option_for_returns(tmp_path):
    with pytest.raises(BadInput, match="return_when is for tables"):
        read(save(tmp_path, '{"items":{"tea":1}}', "orders.jsonl"), return_when="type=Return")


@pytest.mark.parametrize(
    ("text", "keywords"),
    [
        ("order,item\n1,tea\n1,jam\n", "count=True"),
        ("order,item,utility\n1,tea,x\n", "skip_bad_rows=True"),
        ("order,item,utility\n1,tea,1e12\n", "(max_amount)"),
        ("order,item,utility\n1,tea,1\n1,NA,1\n", "skip_line_when=['item=NA']"),
    ],
)
def test_the_library_names_keywords_and_no_flags(text, keywords, tmp_path):
    with spelling(KEYWORDS), pytest.raises(BadInput) as stop:
        read(save(tmp_path, text))
    assert keywords in str(stop.value)
    assert "--" not in str(stop.value).replace(str(tmp_path), "")
