"""The records of a changelog partition: their keys, their checksums, and the state that ends each commit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import orjson
from xxhash import xxh3_64_digest

from worker.errors import Failure

FORMAT = 3
GENERATION = 10**12  # chunk numbers in one generation of the log. The first is that of format 2.
MAX_PIECE = 512 * 1024 - 64  # leaves room for the format and the checksum

STATE, CLAIM, REPLAY = b"state", b"claim", b"replay"

_MAGIC = b"iih"

Record = tuple[bytes, bytes | None]  # a key and a sealed value; None deletes the key
Described = TypeVar("Described")


class Damaged(Failure):
    """The changelog does not hold what was written to it."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"the changelog is damaged: {cause}. Stop the group's workers, run `iihum reset` with its "
            "--group and --output-topic, and then `iihum restore` with its latest backup. Without a backup, "
            "the group counts again what the input topic still holds"
        )


class Stale(Exception):
    """Memory no longer matches the changelog, so the shard must be built again."""


@dataclass(kw_only=True)
class ShardState:
    """The last record of every commit. Its counts and digest show whether the others are all there."""

    epoch: str
    basis: dict[str, Any]  # the settings that cannot change
    rules: dict[str, Any] | None = None  # those that change only with --reconfigure; format 1 has none
    window: str | None = None  # the longest of the views' windows
    views: dict[str, dict[str, Any]] = field(default_factory=dict)
    compare: bool = False  # whether each view also keeps the window before its own
    outputs: list[str] = field(default_factory=list)  # the compacted topics that it publishes to
    unpublished: dict[str, list[str] | None] = field(default_factory=dict)  # by view; None is all
    input_id: str | None = None
    forwards: bool = False  # set by a restore onto other shards: they pass on misplaced messages
    moved_orders: int = 0  # how many order ids that restore listed in the topic of keys
    offsets: dict[str, int] = field(default_factory=dict)
    progress: dict[str, Any] = field(default_factory=dict)  # through replays and --history
    clock: dict[str, Any] = field(default_factory=dict)
    next: int = 0  # the number of the log's next chunk
    chunks: int = 0
    size: int = 0  # bytes in live chunks
    digest: str = ""  # of the table
    streams: int = 0
    transactions: int = 0
    levels: list[str] = field(default_factory=list)  # the columns of which it knows items' values
    rejected: int = 0  # messages, since the group began
    rejected_at: int = 0  # when the last of them was
    written_at: int = 0

    @property
    def generation(self) -> int:
        return self.next // GENERATION

    @property
    def has_counted(self) -> bool:
        return bool(self.size or self.next % GENERATION)

    @property
    def positions(self) -> dict[int, int]:
        return {int(partition): offset for partition, offset in self.offsets.items()}


@dataclass(kw_only=True)
class ReplayProgress:
    """How far `iihum replay` has got through the rejected topic."""

    topic_id: str | None
    offsets: dict[str, int]


def spelled(offsets: Mapping[int, int]) -> dict[str, int]:
    return {str(partition): offset for partition, offset in sorted(offsets.items())}


def piece_key(key: bytes, number: int) -> bytes:
    """`KIND/NAME` becomes `KIND/NUMBER/NAME`."""
    return key.replace(b"/", b"/%d/" % number, 1)


def whole_key(piece: bytes) -> bytes:
    kind, _, rest = piece.partition(b"/")
    return kind + b"/" + rest.partition(b"/")[2]


def piece_count(size: int) -> int:
    return size // MAX_PIECE + 1


def split(key: bytes, payload: bytes | None, old_size: int | None) -> list[Record]:
    """The records that store a payload of any size, or delete it, in place of one of `old_size`."""
    count = 0 if payload is None else piece_count(len(payload))
    records = [
        seal(piece_key(key, n), (payload or b"")[n * MAX_PIECE : (n + 1) * MAX_PIECE]) for n in range(count)
    ]
    spare = range(count, 0 if old_size is None else piece_count(old_size))
    return records + [(piece_key(key, number), None) for number in spare]


def joined(key: bytes, records: Mapping[bytes, bytes]) -> bytes:
    """What `split` stored: a full piece is followed by another. `KeyError` names a piece that is missing."""
    parts: list[bytes] = []
    while not parts or len(parts[-1]) >= MAX_PIECE:
        piece = piece_key(key, len(parts))
        parts.append(unseal(piece, records[piece]))
    return b"".join(parts)


def missing(key: bytes) -> Damaged:
    return Damaged(f"the record {shown(key)} is missing")


def shown(key: bytes) -> str:
    return repr(key[:200].decode(errors="replace"))


def seal(key: bytes, payload: bytes) -> Record:
    """Put the format and a checksum before the payload."""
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
        fields = orjson.loads(unseal(key, value))
        return kind(**_upgraded(fields) if kind is ShardState else fields)
    except (TypeError, ValueError, KeyError):
        raise Damaged(f"the record {shown(key)} does not have the fields of its kind") from None


def _upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """The fields of a state of any format, as the present format has them."""
    if "view" in state:  # format 1
        del state["view"]
        state["views"] = {"": {"window": state["window"]}}
    if "owed" in state:  # format 2
        state["unpublished"] = state.pop("owed")
    if (state.get("rules") or {}).get("gross"):  # "inherited", in a group that came from format 1
        state["rules"]["gross"] = True
    if past := state.get("progress", {}).pop("restored", None):
        state["progress"]["epochs"] = {past["epoch"]: past["offsets"]}
    state["basis"].setdefault("unique_line_ids", state["basis"].get("lines"))
    return state
