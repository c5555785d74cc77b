"""The decoder for a worker's settings, and what it needs from Kafka's messages besides their values."""

from collections.abc import MutableMapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cache, partial
from typing import Any

from confluent_kafka import Message

from miner.batch import Batch
from miner.catalog import Catalog
from miner.formats.files.read import with_profits_read
from miner.formats.layout import Layout, Pricing
from miner.formats.messages import changes
from miner.formats.messages.decoder import Decoded, Decoder
from miner.formats.messages.reading import Readers
from miner.formats.messages.registered import Registry
from miner.formats.rules.conditions import is_true
from miner.formats.settings import fields_named_by
from miner.native.arrays import Int64Array
from worker.decoding.headers import has_headers, headers_of
from worker.decoding.stream_keys import StreamKeys
from worker.errors import Failure
from worker.settings import Settings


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
    so a message that lacks such a field is read as before."""
    columns, layout = replace(settings.columns, stream_column=None), settings.layout
    if settings.history or columns.order_column[1:]:
        return layout
    paths = {name: path for name, path in fields_named_by(columns, layout).items() if path}
    for name in filter(partial(getattr, layout), paths):
        paths[name] += f" or {getattr(layout, name)}"
    return replace(layout, **paths)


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
    currencies: MutableMapping[str, str] | None = None,
) -> Decoded:
    """Under --keyed, keys name the rows' streams, and "" stands for one that cannot. Else they may be ids."""

    @cache
    def keys() -> list[bytes | None]:
        return _parts(messages, settings, is_key=True)

    # Named first, since a registry that is down must raise before a currency is noted.
    names = (stream_keys or StreamKeys(decoder.keys)).names(keys()) if settings.keyed else None

    def streams(batch: Batch, origin: Int64Array) -> Sequence[str] | None:
        return batch.streams if names is None else list(map(names.__getitem__, origin.tolist()))

    are_added_up = any(view.total for view in settings.all_views)
    decoded = decoder.decode(
        _parts(messages, settings, is_key=False),
        None if settings.keyed else keys,
        currencies=currencies,
        groups=(lambda batch, origin: None) if are_added_up else streams,
    )
    return replace(decoded, batch=replace(decoded.batch, streams=streams(decoded.batch, decoded.origin)))


class RecordReader:
    """Reads a topic that holds a table, such as the catalog, in any form that input may have."""

    def __init__(self, settings: Settings, topic: str) -> None:
        url, self._settings = settings.layout.schema_registry, settings
        self._readers = Readers(Layout(), Pricing(), 0, registry_reader(url, topic) if url else None)

    def read(self, message: Any) -> tuple[str | None, dict[str, Any] | None]:
        """The key as text, and the row, which is None once deleted. Raises `Rejected` or `RegistryDown`."""
        [key], [value] = (_parts([message], self._settings, is_key) for is_key in (True, False))
        name = self._readers.keys.text(key)
        unwrapper = self._readers.unwrapper
        if value is None or unwrapper.tombstone_in(content := self._readers.load(value)) is not None:
            return name, None
        row = unwrapper.unwrap(content)
        if row.get(changes.OP) in ("d", "t") or is_true(row.get(changes.DELETED)):
            return name, None
        return name, {column: cell for column, cell in row.items() if not column.startswith("__")}
