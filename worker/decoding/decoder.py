"""The decoder for a worker's settings, and what it needs from Kafka's messages besides their values."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cache, partial
from typing import Any

from confluent_kafka import Message

from miner.catalog import Catalog
from miner.common.text import clean_name
from miner.formats.files.read import with_profits_read
from miner.formats.layout import Layout
from miner.formats.limits import MAX_NAME_LENGTH
from miner.formats.messages import changes
from miner.formats.messages.decoder import Decoded, Decoder
from miner.formats.messages.keys import Keys
from miner.formats.messages.parsing import Registry
from miner.formats.messages.state import DecoderState
from miner.formats.messages.unwrap import Unwrapper
from miner.formats.rules.conditions import is_true
from miner.formats.settings import fields_named_by
from worker.decoding.headers import has_headers, headers_of
from worker.errors import Failure
from worker.settings import Settings

NO_KEY = f"with --keyed, a message needs a key in --key-format, of at most {MAX_NAME_LENGTH:,} characters"

_AS_BYTES = re.compile(r'^[{"]|[\x00-\x1f\x7f]|\\x[89a-f][0-9a-f]')
_ESCAPE = re.compile(rb"\\x([89a-f][0-9a-f])")


class StreamKeys:
    """`stored` are the streams that there are. Format 1 named each by its key's bytes, and they stay so."""

    def __init__(self, keys: Keys, stored: Iterable[str] = ()) -> None:
        self._keys = keys
        self._stored = {*filter(_AS_BYTES.search, stored)}
        self._former: dict[str, str] | None = None
        self._last: dict[bytes | None, str] = {}  # the last batch's streams, which the next mostly repeats

    def names(self, keys: Sequence[bytes | None]) -> list[str]:
        """The stream of each key, or "" if it cannot name one. It may ask a registry."""
        if self._former is None:
            spelled = {
                name: _ESCAPE.sub(lambda code: bytes.fromhex(code[1].decode()), name.encode())
                for name in sorted(self._stored)
            }
            self._former = {self._name(key): name for name, key in spelled.items()} | {"": ""}
        self._last = {
            key: self._last.get(key) or self._former.get(name := self._name(key), name) for key in set(keys)
        }
        return list(map(self._last.__getitem__, keys))

    def _name(self, key: bytes | None) -> str:
        name = clean_name(self._keys.text(key) or "")
        return name if len(name) <= MAX_NAME_LENGTH else ""


def registry_reader(url: str, topic: str = "") -> Registry:
    """A reader of messages in the registry's wire format, for `Decoder`. It connects when first needed."""
    try:
        from worker.decoding.registry import RegistryReader
    except ImportError:
        raise Failure(
            "--schema-registry needs an extra: pip install 'iihum[avro]' or 'iihum[protobuf]'"
        ) from None
    return RegistryReader(url, topic)


def _topic_layout(settings: Settings) -> Layout:
    """Without --history, a column option names a field too. The options may be shared with `iihum produce`,
    so a message that lacks such a field is read by the usual one."""
    columns, layout = replace(settings.columns, stream_column=None), settings.layout
    if settings.history:
        return layout
    if columns.order_column[1:]:  # which only a table has; see `notes_on_options`
        columns = replace(columns, order_column=())
    paths = fields_named_by(columns, layout)
    for name in [name for name, path in paths.items() if path and getattr(layout, name)]:
        paths[name] += f" or {getattr(layout, name)}"
    return replace(layout, **paths)


def notes_on_options(settings: Settings) -> list[str]:
    """On those that cannot apply to the messages of a topic."""
    if settings.history or not settings.columns.order_column[1:]:
        return []
    return [
        "--order-column names several columns, which applies only to the tables that `iihum produce` sends. "
        f"The id of any other message is its field {settings.layout.id_field!r}; see --id-field"
    ]


def new_state(settings: Settings) -> DecoderState:
    return DecoderState(streams_add_up=any(view.total for view in settings.all_views))


def make_decoder(settings: Settings, catalog: Catalog | None = None) -> Decoder:
    """`catalog` takes the place of the settings' own, and may change while the decoder is in use."""
    url, pricing = settings.layout.schema_registry, settings.pricing
    registry = registry_reader(url, settings.topics.input_topic) if url else None
    pricing = (
        with_profits_read(pricing) if catalog is None else replace(pricing, catalog=catalog, profits=None)
    )
    timed = any(isinstance(view.window, timedelta) for view in settings.all_views)
    return Decoder(_topic_layout(settings), pricing, settings.options.decimals, registry, timed)


def _parts(messages: Sequence[Any], settings: Settings, is_key: bool) -> list[bytes | None]:
    """The messages' keys or values. A schema's id may travel in a header, spelled as the prefix would be."""
    parts = list(map(Message.key if is_key else Message.value, messages))
    if not settings.layout.schema_registry or not has_headers(messages):
        return parts
    header = "__key_schema_id" if is_key else "__value_schema_id"
    for index, message in enumerate(messages):
        prefix, part = headers_of(message).get(header), parts[index]
        if prefix and part is not None and not part.startswith(prefix):
            parts[index] = prefix + part
    return parts


def decode(
    decoder: Decoder,
    settings: Settings,
    messages: Sequence[Any],
    stream_keys: StreamKeys | None = None,
    state: DecoderState | None = None,
) -> Decoded:
    """Under --keyed, keys name the rows' streams, and "" stands for one that cannot. Else they may be ids."""
    keys = cache(partial(_parts, messages, settings, is_key=True))
    values, state = _parts(messages, settings, is_key=False), state or new_state(settings)
    if not settings.keyed:
        return decoder.decode(values, keys, state=state)
    return decoder.decode(
        values, state=state, streams=(stream_keys or StreamKeys(decoder.keys)).names(keys())
    )


class RecordReader:
    """Reads a topic that holds a table, such as the catalog, in any form that input may have."""

    def __init__(self, settings: Settings, topic: str) -> None:
        url, self._settings = settings.layout.schema_registry, settings
        registry = registry_reader(url, topic) if url else None
        self._keys, self._unwrapper = Keys("auto", registry), Unwrapper(Layout(), registry)

    def read(self, message: Any) -> tuple[str | None, dict[str, Any] | None]:
        """The key as text, and the row, which is None once deleted. Raises `Rejected` or `RegistryDown`."""
        [key], [value] = (_parts([message], self._settings, is_key) for is_key in (True, False))
        name, unwrapper = self._keys.text(key), self._unwrapper
        if value is None or unwrapper.tombstone_in(content := unwrapper.load(value)) is not None:
            return name, None
        row = unwrapper.unwrap(content)
        if row.get(changes.OP) in ("d", "t") or is_true(row.get(changes.DELETED)):
            return name, None
        return name, {column: cell for column, cell in row.items() if not column.startswith("__")}
