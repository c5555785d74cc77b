"""`iihum run --dry-run`: how messages would be read. It joins no group and writes nothing."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from miner.errors import Reason, typed
from miner.formats.messages import changes
from miner.formats.messages.hints import Hints
from miner.formats.values.paths import holds_records
from miner.writers.messages import encode
from worker.cli.jobs.dry_run import config_lines, plan_lines
from worker.cli.jobs.reading import ReadOptions
from worker.cli.terminal import say
from worker.decoding.decoder import NO_KEY, decode, make_decoder, notes_on_options
from worker.errors import Failure, RegistryDown
from worker.kafka.clients import Clients
from worker.kafka.reader import Reader
from worker.kafka.source import start_offsets
from worker.kafka.topics import Cluster
from worker.settings import Settings
from worker.text import counted, printable


def preview(settings: Settings, count: int) -> None:
    decoder, messages = make_decoder(settings), _sample(settings, count)
    try:
        decoded = decode(decoder, settings, messages)
        first = next(
            (found for message in messages if (found := decoder.transactions_in(message.value() or b""))), []
        )
    except RegistryDown as error:
        raise Failure(str(error)) from None
    batch, keyless = decoded.batch, 0
    readings: list[list[str]] = [[] for _ in messages]
    for row, text in enumerate(encode(batch)):
        is_keyless = bool(settings.keyed and batch.streams and not batch.streams[row])
        readings[decoded.origin[row]].append(
            _refusal(Reason.BAD_STREAM, NO_KEY) if is_keyless else text.decode()
        )
        keyless += is_keyless
    for reject in decoded.rejects:
        readings[reject.message].append(_refusal(reject.reason, reject.detail))
    for message, lines in zip(messages, readings, strict=True):
        for line in lines or ["skipped" if message.value() is not None else "a tombstone, skipped"]:
            print(f"partition {message.partition()} offset {message.offset()}: {printable(line)}")
    read = counted(len(batch) - keyless, "line" if batch.are_lines else "transaction")
    say(
        f"Of {counted(len(messages), 'message')}: {read} read, {decoded.rejected + keyless:,} rejected, "
        f"{decoded.skipped:,} skipped. Nothing was written."
    )
    if len(batch) and not (first or decoded.rejected) and all(message.value() for message in messages):
        say("`iihum produce` has already read and priced these orders, so they need no options.")
        return
    if len(batch):
        reading = ReadOptions(pricing=settings.pricing, layout=decoder.layout)
        say("\n".join([*plan_lines(decoder.plan_so_far()), *config_lines(reading.options())]))
    notes = [
        *notes_on_options(settings),
        *decoder.unmatched(),
        *(decoder.empty_fields().values() if len(batch) else ()),
    ]
    for note in [*notes, *(_advice(settings, first[0]) if holds_records(first) else ())]:
        say(note)


def _advice(settings: Settings, order: dict[str, Any]) -> Iterator[str]:
    """What the messages are, and the options that seem to be missing even if nothing was rejected."""
    options = Hints(settings.layout, settings.pricing).options(order)
    each = "one line of an order" if settings.layout.lines or "lines" in options else "a whole order"
    if changes.OP in order or changes.DELETED in order:
        yield f"These are a database's change events, and each row is {each}."
    elif "lines" in options:
        yield f"Each message is {each}."
    if options:
        yield f"Try adding: {typed(options)}"


def _refusal(reason: Reason, detail: str) -> str:
    return f"rejected as {reason}: {detail}"


def _sample(settings: Settings, count: int) -> list[Any]:
    """The first messages from `--start`; for `latest`, those just before the end."""
    clients, topic = Clients(settings.connection), settings.topics.input_topic
    clients.check()
    with clients.explained(f"read {topic}"):
        cluster = Cluster(clients)
        if not (source := cluster.describe(topic)):
            raise Failure(f"there is no topic {topic}; check --input-topic")
        partitions = range(source.partitions)
        starts, ends = start_offsets(cluster, settings, partitions), cluster.ends(topic, partitions)
        if settings.start == "latest":  # twice as far back, as transaction markers take offsets too
            starts = {
                p: max(start, ends[p] - 2 * count) for p, start in cluster.starts(topic, partitions).items()
            }
        with Reader(clients, settings.topics.group, topic, starts) as reader:
            messages: Iterator[Any] = reader.until(ends)
            return list(messages)[-count:] if settings.start == "latest" else list(islice(messages, count))
