"""Tells whether the discounts in messages are money or shares."""

import re
from typing import NamedTuple

import numpy as np

from miner.errors import Reason
from miner.formats.layout import Pricing, is_given
from miner.formats.messages.records import Records
from miner.formats.rejection import Rejection, Rejections, shown
from miner.formats.values.numbers import Numbers, read_numbers

_BY_NAME = {
    "percent": "percent|pct",
    "share": "rate|share|fraction|ratio",
    "money": "amount|total|money|value|cents",
}


class Discounts(NamedTuple):
    money: Numbers | None
    share: Numbers | None
    rejections: Rejections


def read_discounts(records: Records, path: str, option: str, pricing: Pricing, is_money: bool) -> Discounts:
    """`is_money` says that the source is known to send money at its usual path."""
    money, bad = (None, {}) if pricing.gross or pricing.count else records.numbers(path)
    if not money:
        return Discounts(None, None, {})
    named = (kind for kind, words in _BY_NAME.items() if re.search(words, path, re.IGNORECASE))
    kind: str | None = pricing.discount_as
    kind = "money" if is_money and not is_given(path) else kind or next(named, None)
    share = None
    if bad:
        texts = [value.strip() if isinstance(value, str) else "" for value in records.values(path)]
        share = read_numbers([text[:-1] if text.endswith("%") else None for text in texts], path)[0].shifted(
            -2
        )
        advice = "" if is_given(path) else f"; if it means something else, give {option}="
        bad = {
            at: Rejection(why, detail + advice)
            for at, (why, detail) in bad.items()
            if np.isnan(share.floats[at])
        }
    if kind in ("share", "percent"):
        stated = money.shifted(-2) if kind == "percent" else money
        money, share = None, stated.otherwise(share) if share else stated
    if share:
        for at in np.flatnonzero(np.abs(share.floats) > 1 + 1e-9).tolist():
            detail = f"{path} takes off {abs(share.floats[at]):.0%}; see --discount-as"
            bad[at] = Rejection(Reason.BAD_NUMBER, detail)
    if money and kind is None:
        for at in np.flatnonzero((np.abs(money.floats) < 1) & (money.floats != 0)).tolist():
            detail = f"{path} is {shown(float(money.floats[at]))}, which could be money or a share"
            bad[at] = Rejection(
                Reason.BAD_NUMBER, f"{detail}; give --discount-as money or --discount-as share"
            )
    return Discounts(money, share, bad)
