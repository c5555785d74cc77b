"""The records of a changelog partition: their keys, their seal, and those that describe the rest."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import orjson
from xxhash import xxh3_64_digest

from worker.errors import Failure

FORMAT = 1
MAX_PIECE = 512 * 1024 - 64  # leaves room for a seal and a chunk's head

STATE, CLAIM, REPLAY = b"state", b"claim", b"replay"
STREAM, CHUNK, MEMBERS = b"stream/", b"chunk/", b"members/"

_MAGIC = b"iih"

Record = tuple[bytes, bytes | None]  # a key and a sealed value; None deletes the key
Described = TypeVar("Described")


class Damaged(Failure):
    """The changelog does not hold what was written to it."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"the changelog is damaged: {cause}. "
            "Restore the topic from a copy, or start afresh with `iihum reset`"
        )


@dataclass(kw_only=True)
class ShardState:
    """The last record of every commit."""

    epoch: str
    basis: dict[str, Any]  # the settings that the stored transactions depend on
    window: str | None = None
    view: str = ""  # a digest of the settings that the published sets depend on
    input_id: str | None = None
    offsets: dict[str, int] = field(default_factory=dict)
    streams: int = 0
    transactions: int = 0
    size: int = 0  # bytes in live chunks
    written_at: int = 0

    @property
    def positions(self) -> dict[int, int]:
        return {int(partition): offset for partition, offset in self.offsets.items()}


@dataclass(kw_only=True, slots=True)
class StreamState:
    """Follows the stream's chunks in every commit that touches the stream."""

    first: int = 0  # chunks first to next - 1 are live
    next: int = 0
    size: int = 0
    edge: int | None = None  # the newest serial or time that has left the window
    # [chunk, "serial" or "time", edge] of each earlier window: in the chunks before, what had left stays out
    cuts: list[tuple[int, Literal["serial", "time"], int]] = field(default_factory=list)
    members: int = 0  # records that hold the last complete set, for the changes topic
    unpublished: bool = False
    # The latest published set:
    version: int = 0
    partition: int | None = None
    parts: int = 0
    patterns: int = 0
    complete: bool = True


@dataclass(kw_only=True)
class Progress:
    """How far `iihum replay` has got through the rejected topic."""

    topic_id: str | None
    offsets: dict[str, int]


def spelled(offsets: Mapping[int, int]) -> dict[str, int]:
    return {str(partition): offset for partition, offset in sorted(offsets.items())}


def piece_key(kind: bytes, number: int, stream: str) -> bytes:
    return b"%s%d/%s" % (kind, number, stream.encode())


def pieces(data: bytes) -> list[bytes]:
    return [data[at : at + MAX_PIECE] for at in range(0, len(data), MAX_PIECE)]


def shown(key: bytes) -> str:
    return repr(key[:200].decode(errors="replace"))


def seal(key: bytes, payload: bytes) -> Record:
    head = b"%s%c" % (_MAGIC, FORMAT)
    return key, head + xxh3_64_digest(head + key + payload) + payload


def unseal(key: bytes, value: bytes) -> bytes:
    if len(value) < 12 or not value.startswith(_MAGIC):
        raise Damaged(f"the record {shown(key)} was not written by iihum")
    if value[3] > FORMAT:
        raise Failure(
            f"the changelog is in format {value[3]}, which is newer than this version's format {FORMAT}; "
            "upgrade iihum"
        )
    payload = value[12:]
    if value[4:12] != xxh3_64_digest(value[:4] + key + payload):
        raise Damaged(f"the record {shown(key)} fails its checksum")
    return payload


def dump(key: bytes, content: object) -> Record:
    return seal(key, orjson.dumps(content))


def load(kind: type[Described], key: bytes, value: bytes) -> Described:
    try:
        return kind(**orjson.loads(unseal(key, value)))
    except (TypeError, ValueError):
        raise Damaged(f"the record {shown(key)} does not have the fields of its kind") from None
