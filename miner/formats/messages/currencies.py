"""Amounts in different currencies are never added up."""

import shlex
from collections.abc import Iterable, MutableMapping, Sequence
from itertools import repeat

from miner.errors import Reason
from miner.formats.rejection import Rejection, Rejections, shown


def other_currencies(
    currencies: Sequence[str | None],
    streams: Sequence[str] | None,
    first: MutableMapping[str, str],
    path: str,
) -> Rejections:
    """The rows in another currency than the `first` of their stream, which is filled in as streams appear."""
    names: Iterable[str] = streams or repeat("")
    others = {}
    for stream, code in dict.fromkeys(zip(names, currencies, strict=False)):
        if code and (usual := first.setdefault(stream, code)) != code:
            apart = "" if streams else f", or --stream-field {shlex.quote(path)} for a result in each"
            one = usual if usual.isalpha() else "CODE"
            detail = f"the order is in {shown(code)}, but earlier ones are in {shown(usual)}"
            others[stream, code] = Rejection(Reason.CURRENCY, f"{detail}; give --currency {one}{apart}")
    pairs = enumerate(zip(names, currencies, strict=False)) if others else ()
    return {row: others[pair] for row, pair in pairs if pair in others}
