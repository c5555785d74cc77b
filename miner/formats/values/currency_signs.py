"""The signs and codes of currencies."""

import re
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


def currency_sign(code: str) -> str:
    """One spelling for each currency."""
    code = normalize("NFKC", code).strip().upper().removesuffix(".")
    return _SAME.get(code, code)
