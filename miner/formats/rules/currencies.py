"""The signs and codes of currencies. Amounts in different ones are never added up."""

import re
from collections.abc import Iterable, MutableMapping
from unicodedata import normalize

_CODES = (
    "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RON|BRL|MXN|ZAR|TRY|RUB|UAH|SGD|HKD|KRW"
    "|VND|IDR|THB|PHP|MYR|AED|SAR|ILS|NGN|PKR|CLP|COP|ARS"
)
CURRENCY = re.compile(
    rf"(?:[A-Z]{{1,2}})?\$|[£¥₠-₿円元]|{_CODES}|(?:kr|Fr|Rs|Rp)\.?|đ|฿|zł|Kč|Ft|lei", re.IGNORECASE
)
_SAME = {
    "EUR": "€",
    "GBP": "£",
    "USD": "$",
    "US$": "$",
    "JPY": "¥",
    "INR": "₹",
    "VND": "₫",
    "Đ": "₫",
    "IDR": "RP",
}
StreamCurrency = tuple[str, str | None]


def currency_sign(code: str) -> str:
    """One spelling for each currency."""
    code = normalize("NFKC", code).strip().upper().removesuffix(".")
    return _SAME.get(code, code)


def is_other(code: str | None, wanted: str) -> bool:
    """An amount that names no currency is in the wanted one."""
    return bool(code and code != wanted and currency_sign(code) != currency_sign(wanted))


def clashes(sales: Iterable[StreamCurrency], first: MutableMapping[str, str]) -> dict[StreamCurrency, str]:
    """Each stream keeps to its `first` currency, which is noted there. Gives that for each other pair."""
    return {
        (stream, code): first[stream]
        for stream, code in dict.fromkeys(sales)
        if code and is_other(code, first.setdefault(stream, code))
    }
