"""The names and words by which a sale says that it was cancelled, voided or refunded in full."""

import re
from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from typing import Any

import numpy as np

from miner.formats.roles import key, words_of
from miner.formats.rules.conditions import is_yes, judged
from miner.native.arrays import BoolArray, Float64Array, Int64Array, UInt8Array

# A refund may be a row of its own that pays money back. What is cancelled never took place at all.
SOLD, REFUNDED, CANCELLED = 0, 1, 2

_STAGES = ("financial", "payment", "transaction", "invoice", "fulfillment", "delivery")
_OWNERS = ("order", "line", "item", *_STAGES)  # of a status
_FLAGS = ("cancelled", "canceled", "deleted", "void", "voided", "refunded", "returned")
# The compiled reader of messages needs each name spelled out. A table's header may vary more.
FIELDS = (
    *("status", "state", *(f"{owner}_status" for owner in (*_OWNERS, "return", "refund"))),
    *(form.format(word) for word in _FLAGS for form in ("{}", "is_{}", "{}_at")),
)
REFUND_FIELDS = ("refunded_amount", "refund_amount", "amount_refunded", "total_refunded")
PAID_FIELDS = ("total", "total_price", "total_amount", "order_total", "grand_total", "amount")

_OWNER = f"(line)?({'|'.join(_OWNERS)}|sales?|purchase|receipt|ticket|check|shipping|bestell|zahlungs)?"
_STATUS = re.compile(
    f"{_OWNER}(status|state)(name)?"
    "|(status|statut|estado|stato|статус)(del?|do)?(commande|pedido|ordine|pesanan|заказа)?"
)
_WORD = "(void(ed)?|cancell?(ed|ation)?|refund(ed)?|returned|deleted|storn(o|iert))"
_FLAG = re.compile(f"(is|was)?(line|item|order)?(is)?{_WORD}(flag|at|on|date)?|date{_WORD}")
_SAID = re.compile(
    r"(?:wc |order |payment |fully |shipped |(?:\w+ )*?(?:status|state) )?"  # as in ORDER_STATUS_CANCELLED
    r"(?:(?P<refunded>refunded|returned|storniert)|(?P<expired>expired)"
    r"|cancell?ed|cancel|void(?:ed)?|failed|declined|denied|rejected|annul[ée]e?"
    r"|annullato|cancelad[oa]|geannuleerd|(?:di)?batal(?:kan)?|отмен[её]н)(?: by .*| in full| to se\w+)?"
)
_DATE = re.compile(r"(?!000)\d+[-./]\d\d?[-./]\d|[A-Za-z]{3,9}\.? \d|\d\d? [A-Za-z]{3}|\d{8}")
VOID_NAME = re.compile(r"[(\[](?:void|voided)[)\]]", re.IGNORECASE)  # as Square marks an item's
_STANDS = re.compile(
    r"(?:\w+ )*?(?:paid|completed?|closed|confirmed|approved|authori[sz]ed|captured|success\w*|done|sold"
    r"|sales?|(?:un)?(?:fulfilled|shipped)|delivered|processing|pending|open|new|active|ok|partial\w*)"
    r"(?: .*)?"
)

Test = Callable[[Any], int]


def stands(status: str) -> bool:
    """Whether it is a usual word for a sale that took place, or is on its way."""
    return _STANDS.fullmatch(words_of(status)) is not None


def by_status(status: object, of_payment: bool = False) -> int:
    """A partial refund leaves a sale standing, and so does the expiry of anything but its payment."""
    said = isinstance(status, str) and _SAID.fullmatch(words_of(status))
    if not said or (said["expired"] and not of_payment):
        return SOLD
    return REFUNDED if said["refunded"] else CANCELLED


def _by_return_status(status: object) -> int:
    """If a return is cancelled, the sale stands."""
    return REFUNDED if by_status(status) == REFUNDED else SOLD


def is_date(value: object) -> bool:
    """Some databases write a zero date where they mean none."""
    return isinstance(value, date) or (isinstance(value, str) and _DATE.match(value.strip()) is not None)


def _by_flag(name: str, value: object) -> int:
    if name == "returned" and str(value).strip().replace(".", "").isdigit():
        return SOLD  # it is a quantity
    is_moment = name.endswith(("at", "on", "date")) and isinstance(value, int | float) and value > 0
    if not (is_yes(value) or is_moment or is_date(value) or by_status(value)):
        return SOLD
    return REFUNDED if re.search("refund|return|storn", name) else CANCELLED


def paid_back(refunded: Float64Array, totals: Sequence[Float64Array]) -> BoolArray:
    """Where a refund covers the greatest of the totals beside it."""
    paid, back = np.fmax.reduce(totals), np.abs(refunded)
    return np.asarray((back >= paid - 0.005) & (back > 0) & (paid > 0))


def paid_back_lines(refunded: Float64Array, worth: Float64Array, start: Int64Array | None) -> BoolArray:
    """Without a total, a refund voids a line whose `worth` it equals, or an order whose lines it covers.

    Orders begin at `start`, if they are whole. A refund that merely exceeds its line may be for another.
    """
    void = paid_back(refunded, [worth]) & (np.abs(refunded) <= worth + 0.005)
    if start is not None:
        order = np.repeat(np.arange(len(start) - 1), np.diff(start))
        whole = np.bincount(order, worth).astype(np.float64)
        void |= np.isin(order, order[paid_back(refunded, [whole[order]])])
    return void


def void_test(name: str) -> Test | None:
    """What judges the values of a column or field of this name, if it is one that can void a sale."""
    if _STATUS.fullmatch(name := key(name)):
        return partial(by_status, of_payment="financial" in name or "payment" in name)
    if re.fullmatch("(line)?(return|refund)status", name):
        return _by_return_status
    return partial(_by_flag, name) if _FLAG.fullmatch(name) else None


def marks_of(name: str, values: Sequence[Any]) -> UInt8Array:
    """`SOLD`, `REFUNDED` or `CANCELLED` for each value. A column of another name was named as the status."""
    return judged(values, void_test(name.rpartition(".")[2]) or by_status, np.uint8)
