"""Puts a leader together from a replica that has caught up, and makes its first commit."""

import time
from dataclasses import replace

from xxhash import xxh3_64_hexdigest

from worker.kafka.commit import Committer
from worker.kafka.source import Source
from worker.kafka.topics import needed_topics
from worker.kafka.writer import Writer
from worker.protocol import encoding
from worker.questions.queue import QuestionQueue
from worker.shard.context import Context
from worker.shard.intake import Intake
from worker.shard.leader import Leader
from worker.shard.publisher import Publisher
from worker.state.basis import window_text
from worker.state.records import ShardState
from worker.state.replica import Replica


def new_leader(
    context: Context, shard: int, replica: Replica, state: ShardState, source: Source, writer: Writer
) -> Leader:
    settings, compute, halt = context.settings, context.compute, context.halt
    out = context.cluster.ensure_all(needed_topics(settings, context.shards))[1]
    view = [settings.query.as_dict(), settings.budget, window_text(settings), settings.explain]
    view += [settings.changes_topic, settings.topics.output_topic, out.id]
    replica.begin(replace(state, window=window_text(settings), view=xxh3_64_hexdigest(encoding.dumps(view))))
    key_owners = context.key_owners if context.shards > 1 else None
    group = source.reader.consumer.consumer_group_metadata()
    return Leader(
        settings=settings,
        replica=replica,
        source=source,
        intake=Intake(settings, replica, context.decoder, compute, key_owners, shard),
        publisher=Publisher(settings, replica, out.partitions, compute, halt, time.monotonic),
        questions=QuestionQueue(replica, context.metrics, compute, halt, time.monotonic),
        committer=Committer(writer, settings.topics, shard, replica, group),
        memory=context.memory,
        metrics=context.metrics,
        compute=compute,
        halt=halt,
        clock=time.monotonic,
    )
