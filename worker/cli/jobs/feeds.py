"""The input messages that `produce` and `demo` send."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, NamedTuple

from miner.errors import BadInput
from miner.view import DEFAULT_STREAM
from worker.cli.jobs import shop
from worker.cli.jobs.reading import ReadOptions
from worker.cli.jobs.sender import Keyed
from worker.cli.output.progress import compile_once, progress
from worker.cli.terminal import show_notes

if TYPE_CHECKING:
    from miner.batch import Batch

SHOP_RATE = 2_000.0  # orders a second


class Feed(NamedTuple):
    messages: Iterable[Keyed]
    size: int | None  # None if it never ends


def from_shop(stream: str | None) -> Feed:
    return Feed(zip(repeat(stream or DEFAULT_STREAM), shop.orders()), None)


def from_batch(data: "Batch", stream: str | None, priced: bool = False) -> Feed:
    """A message for each transaction. `stream` names them all or, if they have streams, picks one."""
    from miner.writers.messages import encode
    from worker.cli.jobs.streams import chosen_streams

    if data.streams is not None and stream is not None:
        data = data[chosen_streams(data, stream)[stream]]
    keys = repeat(stream or DEFAULT_STREAM) if data.streams is None else data.streams
    return Feed(zip(keys, encode(data, priced), strict=False), len(data))


def from_files(files: Sequence[str], reading: ReadOptions, decimals: int, stream: str | None) -> Feed:
    """JSON goes as it is written unless an option says how to read it, as the worker may need any field.

    Lines always do, since only the worker can put them together with those that it has.
    """
    from miner.formats.files.detect import kind_of
    from miner.formats.files.jsonl import messages_as_written
    from miner.formats.input_file import find_files
    from miner.formats.rejection import BadRows

    messages: list[tuple[bytes | None, bytes | None]] = []
    bad = BadRows("", reading.columns.skip_bad_rows)
    show_notes()
    for source in find_files(files, reading.columns.encoding):
        with source.open() as file:
            is_json = kind_of(file, reading.columns) == "jsonl"
            interprets = reading.interprets or (is_json and bool(reading.columns.named()))
            if not is_json or (interprets and not reading.layout.lines):
                compile_once()
                data = reading.read_for([file] if source.once else files, decimals, ())
                return from_batch(data, stream, interprets or bool(data.labels))
            with progress(f"Reading {file.name}"):
                bad.name = file.name
                messages += messages_as_written(file, bad)
    bad.report(len(messages))
    if stream is not None and any(key for key, _ in messages):
        raise BadInput("the file's messages have keys of their own, which they may need; leave out --stream")
    return Feed(((key or stream or DEFAULT_STREAM, value) for key, value in messages), len(messages))
