"""The input messages that `produce` and `demo` send.

Unless a file gives keys, a stream's name is the key, so it keeps to one partition and stays in order. With
`by_order`, an order's id is.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import repeat
from typing import TYPE_CHECKING, Any, NamedTuple

from miner.common.text import clean_name, some
from miner.errors import BadInput
from miner.formats.layout import Layout
from miner.formats.settings import fields_named_by
from miner.view import DEFAULT_STREAM, View
from worker.cli.jobs import shop
from worker.cli.jobs.reading import ReadOptions
from worker.cli.jobs.sender import Keyed
from worker.cli.output.progress import compile_once, progress
from worker.cli.terminal import say, show_notes

if TYPE_CHECKING:
    from miner.batch import Batch
    from miner.formats.input_file import InputFile

SHOP_RATE = 2_000.0  # orders a second


class Feed(NamedTuple):
    messages: Iterable[Keyed]
    size: int | None  # None if it never ends


def from_shop(stream: str | None, by_order: bool = False) -> Feed:
    if by_order:
        return Feed(_keyed_by_order(zip(repeat(None), shop.orders()), Layout()), None)
    return Feed(zip(repeat(stream or DEFAULT_STREAM), shop.orders()), None)


def from_batch(
    data: "Batch", stream: str | None, by_order: bool = False, priced: bool = False, amount: str = "utility"
) -> Feed:
    """A message for each transaction. `stream` names them all or, if they have streams, picks one."""
    from miner.batch import rows_by_stream
    from miner.formats.messages.state import order_ids
    from miner.writers.messages import encode

    if data.streams is not None and stream is not None:
        rows = rows_by_stream(data.streams)
        if clean_name(stream) not in rows:
            raise BadInput(f"there is no stream {stream!r}; the file has {some(sorted(rows))}")
        data = data[rows[clean_name(stream)]]
    keys: Iterable[str | None] = data.streams or repeat(stream or DEFAULT_STREAM)
    if by_order:
        keys = order_ids(data.ids) or repeat(None)
    return Feed(zip(keys, encode(data, priced, amount), strict=False), len(data))


def from_files(
    files: Sequence[str],
    reading: ReadOptions,
    decimals: int,
    stream: str | None,
    by_order: bool = False,
    views: Sequence[View] = (),
) -> Feed:
    """JSON goes as it is written unless an option says how to read it, as the worker may need any field.

    Lines always do, since only the worker can put them together with those that it has.
    """
    from miner.formats.files.detect import kind_of
    from miner.formats.files.jsonl import messages_as_written
    from miner.formats.input_file import find_files
    from miner.formats.rejection import BadRows

    messages: list[Keyed] = []
    bad = BadRows("", reading.columns.skip_bad_rows)
    interprets = (reading.interprets or bool(reading.columns.named())) and not reading.layout.lines
    show_notes()
    for source in find_files(files, reading.columns.encoding):
        with source.open() as file:
            if interprets or kind_of(file, reading.columns) != "jsonl":
                return _priced([file] if source.once else files, reading, decimals, stream, by_order, views)
            with progress(f"Reading {file.name}"):
                bad.name = file.name
                messages += messages_as_written(file, bad)
    bad.report(len(messages))
    if stream is not None and any(key for key, _ in messages):
        raise BadInput("--stream would replace the keys that the file's messages have; leave it out")
    if by_order:
        layout = replace(reading.layout, **fields_named_by(reading.columns, reading.layout))
        messages = list(_keyed_by_order(messages, layout))
        return Feed(messages, len(messages))
    return Feed(((key or stream or DEFAULT_STREAM, value) for key, value in messages), len(messages))


def _priced(
    files: Sequence["str | InputFile"],
    reading: ReadOptions,
    decimals: int,
    stream: str | None,
    by_order: bool,
    views: Sequence[View],
) -> Feed:
    from miner.formats.messages.plan import amount_field
    from miner.formats.rules.plan import ReadReport

    compile_once()
    by_item = [replace(view, level=None) for view in views]  # a topic needs their times, not their levels
    data = reading.read_for(files, decimals, by_item, report := ReadReport(), for_topic=True)
    if report.plan and report.plan.source == "column":
        _note_unsent(report.plan.names, views)
    priced = reading.interprets or bool(report.plan or data.labels)
    return from_batch(data, stream, by_order, priced, amount_field(report.plan))


def _note_unsent(header: Sequence[str], views: Sequence[View]) -> None:
    """Of the table's columns by which the views group or choose items, as `mine` would."""
    from miner.formats.infer.header import look_for

    named = {name for view in views for name in (view.without_item_level().level, *view.query.columns)}
    for column in sorted(name for name in named if name and look_for(header, name)):
        say(
            f"The column {column!r} is not sent. For the worker to know it, give it a --catalog with the "
            f"columns item and {column}, and a row for each item."
        )


def _keyed_by_order(messages: Iterable[Keyed], layout: Layout) -> Iterator[Keyed]:
    """Each order of a micro-batch becomes a message. One that has a key keeps it, as a delete may need it."""
    from miner.formats.messages.parsing import dump
    from miner.formats.messages.records import Parsed
    from miner.formats.messages.unwrap import Unwrapper
    from miner.formats.rejection import Rejected
    from miner.formats.values.item_text import read_ids

    unwrapper = Unwrapper(layout, None)
    for key, value in messages:
        orders: Sequence[Any] = []
        if value and not key:
            with suppress(Rejected):  # the worker says what is wrong with it
                orders = unwrapper.transactions_in(unwrapper.load(value))
        records = Parsed([order if isinstance(order, dict) else {} for order in orders])
        ids, _ = read_ids(records.values(layout.id_field), layout.id_field)
        if len(set(ids)) > 1:
            yield from zip(ids, map(dump, orders), strict=True)
        else:
            yield ids[0] if ids else key, value
