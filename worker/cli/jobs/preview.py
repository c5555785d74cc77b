"""`iihum run --dry-run`: how messages would be read. It joins no group and writes nothing."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from miner.errors import Reason
from miner.formats.writers.messages import encode
from worker.cli.output.wording import counted
from worker.cli.terminal import say
from worker.decoding.decoder import NO_KEY, make_decoder, stream_names
from worker.errors import Failure, RegistryDown
from worker.kafka.clients import Clients
from worker.kafka.reader import Reader
from worker.kafka.source import start_offsets
from worker.kafka.topics import Cluster
from worker.settings import Settings
from worker.text import printable


def preview(settings: Settings, count: int) -> None:
    decoder, messages = make_decoder(settings), _sample(settings, count)
    try:
        decoded = decoder.decode([message.value() for message in messages])
    except RegistryDown as error:
        raise Failure(str(error)) from None
    streams = stream_names(settings, messages, decoded)
    readings: list[list[str]] = [[] for _ in messages]
    for row, text in enumerate(encode(replace(decoded.batch, streams=streams))):
        is_keyless = streams is not None and not streams[row]
        readings[decoded.origin[row]].append(
            _refusal(Reason.BAD_STREAM, NO_KEY) if is_keyless else text.decode()
        )
    for reject in decoded.rejects:
        readings[reject.message].append(_refusal(reject.reason, reject.detail))
    for message, lines in zip(messages, readings, strict=True):
        for line in lines or ["skipped"]:
            print(f"partition {message.partition()} offset {message.offset()}: {printable(line)}")
    keyless = (streams or []).count("")
    read, rejected = counted(len(decoded.batch) - keyless, "transaction"), len(decoded.rejects) + keyless
    say(
        f"Of {counted(len(messages), 'message')}: {read} read, {rejected:,} rejected, "
        f"{decoded.skipped:,} skipped. Nothing was written."
    )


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
