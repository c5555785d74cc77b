"""The way in to Avro, which needs a Schema Registry and an optional extra."""

from collections.abc import Callable

from worker.errors import Failure


class RegistryDown(Exception):
    """The registry gave no answer about a schema. Nothing is wrong with the message: try it again."""


def avro_reader(url: str) -> Callable[[bytes], object]:
    """A reader of messages in the registry's wire format, for `Decoder`. It connects when first needed."""
    try:
        from worker.avro import AvroReader
    except ImportError:
        raise Failure("--schema-registry needs the Avro extra: pip install 'iihum[avro]'") from None
    return AvroReader(url)
