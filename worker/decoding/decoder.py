"""The decoder for a worker's settings, and the stream that each transaction belongs to."""

from collections.abc import Callable
from typing import Any

from confluent_kafka import Message

from miner.formats.files.item_tables import with_profits_read
from miner.formats.limits import MAX_NAME_LENGTH
from miner.formats.messages.decoder import Decoded, Decoder
from miner.text import clean_name
from worker.errors import Failure
from worker.settings import Settings

NO_KEY = f"with --keyed, a message needs a key of at most {MAX_NAME_LENGTH:,} characters"


def avro_reader(url: str) -> Callable[[bytes], object]:
    """A reader of messages in the registry's wire format, for `Decoder`. It connects when first needed."""
    try:
        from worker.decoding.avro import AvroReader
    except ImportError:
        raise Failure("--schema-registry needs the Avro extra: pip install 'iihum[avro]'") from None
    return AvroReader(url)


def make_decoder(settings: Settings) -> Decoder:
    avro = avro_reader(url) if (url := settings.layout.schema_registry) else None
    return Decoder(settings.layout, with_profits_read(settings.pricing), settings.options.decimals, avro)


def stream_names(settings: Settings, messages: list[Any], decoded: Decoded) -> list[str] | None:
    """The stream of each row, which is "" without a usable key. None if there is just the one stream."""
    if not settings.keyed:
        return None if decoded.batch.streams is None else list(decoded.batch.streams)
    keys = list(map(Message.key, messages))
    names = {key: key_name(key) for key in set(keys)}
    return list(map(names.__getitem__, map(keys.__getitem__, decoded.origin.tolist())))


def key_name(key: bytes | None) -> str:
    """The stream that a message key stands for, or "" if it cannot name one."""
    name = clean_name((key or b"").decode(errors="backslashreplace"))
    return name if len(name) <= MAX_NAME_LENGTH else ""
