"""Exact amounts: integers that count units of 10 ** -decimals."""

from decimal import Decimal, InvalidOperation

from miner.errors import BadSetting

DECIMALS = 6
MAX_DECIMALS = 12
MAX_LINES = 20_000  # of one order
MAX_TOTAL = 2**63 - 2**32  # the sum of all magnitudes; every bound in a search is at most this

Number = int | float | str | Decimal


def to_amount(units: int, decimals: int) -> Decimal:
    """The amount that `units` stands for, without trailing zeros or an exponent above zero."""
    while decimals and units % 10 == 0:
        units, decimals = units // 10, decimals - 1
    return Decimal(f"{units}e-{decimals}")


def to_decimal(value: Number, name: str) -> Decimal:
    """A setting's number; a float means its shortest decimal spelling."""
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        raise BadSetting(name, f"is {value!r}, which is not a number") from None
    if not number.is_finite() or abs(number.adjusted()) > 100:
        raise BadSetting(name, f"is {value!r}, which is not a number between 1e-100 and 1e100 in size")
    return number


def exact_places(amount: Decimal) -> int:
    return len(f"{amount:f}".partition(".")[2].rstrip("0"))
