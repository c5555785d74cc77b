"""The stream that a message's key names, under --keyed."""

import re
from collections.abc import Iterable, Sequence

from miner.common.text import clean_name
from miner.formats.limits import MAX_NAME_LENGTH
from miner.formats.messages.keys import Keys

NO_KEY = f"with --keyed, a message needs a key in --key-format, of at most {MAX_NAME_LENGTH:,} characters"

_AS_BYTES = re.compile(r'^[{"]|[\x00-\x1f\x7f]|\\x[89a-f][0-9a-f]')
_ESCAPE = re.compile(rb"\\x([89a-f][0-9a-f])")


class StreamKeys:
    """`stored` are the streams that there are. Format 1 named each by its key's bytes, and they stay so."""

    def __init__(self, keys: Keys, stored: Iterable[str] = ()) -> None:
        self._keys = keys
        self._stored = {*filter(_AS_BYTES.search, stored)}
        self._former: dict[str, str] | None = None

    def names(self, keys: Sequence[bytes | None]) -> list[str]:
        """The stream of each key, or "" if it cannot name one. It may ask a registry."""
        if self._former is None:
            spelled = {
                name: _ESCAPE.sub(lambda code: bytes.fromhex(code[1].decode()), name.encode())
                for name in sorted(self._stored)
            }
            self._former = {self._name(key): name for name, key in spelled.items()} | {"": ""}
        known = {key: self._former.get(name := self._name(key), name) for key in set(keys)}
        return list(map(known.__getitem__, keys))

    def _name(self, key: bytes | None) -> str:
        name = clean_name(self._keys.text(key) or "")
        return name if len(name) <= MAX_NAME_LENGTH else ""
