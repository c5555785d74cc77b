"""Puts a leader together from a replica that has caught up, and makes its first commits."""

import time
from collections.abc import Mapping
from typing import Any

from xxhash import xxh3_64_hexdigest

from worker.kafka.commit import Committer
from worker.kafka.source import Source
from worker.kafka.topics import Topic, needed_topics, published_topics
from worker.kafka.writer import Writer
from worker.observe.compute import Clock
from worker.protocol import encoding
from worker.questions.queue import QuestionQueue
from worker.settings import Settings
from worker.shard.context import Context
from worker.shard.intake import Intake
from worker.shard.leader import Leader
from worker.shard.publisher import Publisher, Round
from worker.shard.set_writer import SetWriter
from worker.shard.stream_gate import StreamGate
from worker.state.records import ShardState
from worker.state.replica import Replica
from worker.state.sets import SetName


def new_leader(
    context: Context,
    shard: int,
    replica: Replica,
    state: ShardState,
    source: Source,
    writer: Writer,
    clock: Clock = time.monotonic,
) -> Leader:
    settings, compute, halt = context.settings, context.compute, context.halt
    committer = Committer(
        writer, settings.topics, shard, replica, source.reader.consumer.consumer_group_metadata()
    )
    committer.commit_groundwork()

    gone = _gone_views(settings, state)
    wanted = needed_topics(settings, context.shards)
    topics = dict(zip((topic.name for topic in wanted), context.cluster.ensure_all(wanted), strict=True))
    topics |= {name: topic for name in gone.values() if (topic := context.cluster.describe(name))}
    replica.begin(state, _outputs(settings, topics, state.epoch), published_topics(settings))
    sets, withdrawals = SetWriter(settings, replica, topics), Round()
    for view, topic in gone.items():
        for stream in replica.sets.standing(view):
            withdrawals.messages += sets.withdraw(SetName(view, stream), topic)

    key_owners = context.key_owners if settings.keyed and context.shards > 1 else None
    leader = Leader(
        settings=settings,
        replica=replica,
        source=source,
        intake=Intake(
            settings=settings,
            replica=replica,
            decoder=context.decoder,
            compute=compute,
            gate=StreamGate(settings, replica.streams, key_owners, shard),
            catalog=context.catalog,
            awaits_catalog=settings.catalog_topic is not None,
        ),
        publisher=Publisher(
            settings=settings,
            replica=replica,
            writer=sets,
            room=context.memory.room,
            compute=compute,
            halt=halt,
            clock=clock,
        ),
        questions=QuestionQueue(replica, context.metrics, compute, halt, clock, room=context.memory.room),
        committer=committer,
        memory=context.memory,
        metrics=context.metrics,
        compute=compute,
        halt=halt,
        clock=clock,
        poll_catalog=context.poll_catalog,
    )
    leader.begin(withdrawals)
    return leader


def _gone_views(settings: Settings, state: ShardState) -> dict[str, str]:
    """The topic of each view that is removed, or whose streams are now others."""
    totals = {view.name: view.total for view in settings.all_views}
    return {
        name: view.get("topic", settings.topics.output_topic)
        for name, view in state.views.items()
        if totals.get(name) != view.get("total", False)
    }


def _outputs(settings: Settings, topics: Mapping[str, Topic], epoch: str) -> dict[str, dict[str, Any]]:
    """Each view's topic, and a digest of what else its messages depend on."""
    budget, rows = settings.budget, topics.get(settings.rows_topic or "")
    shared = [epoch, budget.max_seconds, budget.max_patterns, settings.explain, settings.changes_topic]
    shared += [settings.rows_topic, rows.id] if rows else []
    names = {view.name: view.topic(settings.topics.output_topic) for view in settings.all_views}
    return {
        view: {"topic": name, "digest": xxh3_64_hexdigest(encoding.dumps([*shared, topics[name].id]))}
        for view, name in names.items()
    }
