"""Amounts in different currencies are never added up."""

from collections.abc import Iterable, MutableMapping

from miner.formats.values.currency_signs import currency_sign

StreamCurrency = tuple[str, str | None]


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
