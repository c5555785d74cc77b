"""Puts a leader together from a replica that has caught up, and makes its first commits."""

import time
from collections.abc import Mapping
from typing import Any

from xxhash import xxh3_64_hexdigest

from worker.ask.questions import QuestionQueue
from worker.ask.replicas import Replicas
from worker.ask.runner import Runner
from worker.ask.spread.coordinator import Coordinator
from worker.ask.spread.merged import MergedViews
from worker.kafka.changelog import Committer
from worker.kafka.placement import Placement
from worker.kafka.source import ShardInput
from worker.kafka.topics import Topic, needed_topics, published_topics
from worker.kafka.writer import Writer
from worker.observe.compute import Clock
from worker.protocol import encoding
from worker.settings import Settings
from worker.shard.context import Context
from worker.shard.earnings import Earnings
from worker.shard.intake import Intake
from worker.shard.leader import Leader
from worker.shard.peers import GroupPeers, Peers
from worker.shard.pending import PendingSets
from worker.shard.publisher import Publisher, RoundOutput
from worker.shard.set_writer import SetWriter
from worker.shard.stream_gate import StreamGate
from worker.state.records import ShardState
from worker.state.replica import Replica
from worker.state.table import SetName


def new_leader(
    context: Context,
    shard: int,
    replica: Replica,
    state: ShardState,
    source: ShardInput,
    writer: Writer,
    clock: Clock = time.monotonic,
) -> Leader:
    settings, compute, halt = context.settings, context.compute, context.halt
    committer = Committer(
        writer, settings.topics, shard, replica, source.reader.consumer.consumer_group_metadata()
    )
    committer.commit_rewritten_log()

    gone = _gone_views(settings, state)
    wanted = needed_topics(settings, context.shards)
    topics = dict(zip((topic.name for topic in wanted), context.cluster.ensure_all(wanted), strict=True))
    topics |= {name: there for name in gone.values() if (there := context.cluster.describe(name))}
    outputs = _outputs(settings, topics, state)
    replica.begin(state, outputs, published_topics(settings))
    sets, withdrawals = SetWriter(settings, replica, topics), RoundOutput()
    changes = topics.get(settings.changes_topic or "")
    for view, stored in state.views.items():
        if changes and stored.get("changes", changes.id) != changes.id:
            sets.forget_changes(view)
    for view, topic in gone.items():
        for stream in replica.sets.standing(view):
            withdrawals.messages += sets.withdraw(SetName(view, stream), topic)

    pending, runner = PendingSets(replica, clock), Runner(context.memory)
    publisher = Publisher(
        settings=settings,
        replica=replica,
        pending=pending,
        writer=sets,
        runner=runner,
        compute=compute,
        halt=halt,
        clock=clock,
    )
    peers, merged = Peers(), None
    if rounds := context.rounds:
        merged = MergedViews(replica, lambda: rounds, context.shards) if shard == 0 else None
        coordinator = Coordinator(settings, merged, publisher.offer, context.metrics) if merged else None
        peers = GroupPeers(
            context=context,
            shard=shard,
            replica=replica,
            pending=pending,
            runner=runner,
            backlog=context.cluster.ends(settings.topics.input_topic, source.offsets),
            coordinator=coordinator,
        )
    replicas = Replicas([replica], context.shards, context.memory, merged)
    leader = Leader(
        settings=settings,
        replica=replica,
        source=source,
        intake=_new_intake(context, shard, replica, state, source),
        pending=pending,
        publisher=publisher,
        questions=QuestionQueue(replicas, runner, context.metrics, compute, clock),
        committer=committer,
        memory=context.memory,
        metrics=context.metrics,
        compute=compute,
        halt=halt,
        clock=clock,
        poll_catalog=context.poll_catalog,
        peers=peers,
    )
    leader.begin(withdrawals)
    return leader


def _new_intake(
    context: Context, shard: int, replica: Replica, state: ShardState, source: ShardInput
) -> Intake:
    settings, owners, is_sharded = context.settings, context.key_owners, context.shards > 1
    has_catalog = bool(settings.catalog_topic or context.catalog.columns)
    placement = Placement(owners, shard, context.shards, state.moved_orders)
    return Intake(
        settings=settings,
        replica=replica,
        decoder=context.decoder,
        compute=context.compute,
        gate=StreamGate(settings, replica.streams, owners if settings.keyed and is_sharded else None, shard),
        placement=placement if settings.spread and is_sharded else None,
        forwards=state.forwards,
        catalog=context.catalog,
        earnings=Earnings(
            replica.table,
            context.catalog,
            owners if is_sharded and has_catalog else None,
            settings.reconfigure,
        ),
        awaits_catalog=settings.catalog_topic is not None,
        has_several_partitions=lambda: is_sharded or len(source.offsets) > 1,
    )


def _gone_views(settings: Settings, state: ShardState) -> dict[str, str]:
    """The topic of each view that is removed, or whose streams are now others."""
    totals = {view.name: view.total for view in settings.all_views}
    return {
        name: view.get("topic", settings.topics.output_topic)
        for name, view in state.views.items()
        if totals.get(name) != view.get("total", False)
    }


def _outputs(settings: Settings, topics: Mapping[str, Topic], state: ShardState) -> dict[str, dict[str, Any]]:
    """Each view's topic, a digest of what else its messages depend on, and the id of its changes' topic."""
    budget, rows = settings.budget, topics.get(settings.rows_topic or "")
    shared = [state.epoch, budget.max_seconds, budget.max_patterns, settings.explain, settings.changes_topic]
    shared += [settings.rows_topic, rows.id] if rows else []
    changes, outputs = topics.get(settings.changes_topic or ""), {}
    for view in settings.all_views:
        name = view.topic(settings.topics.output_topic)
        outputs[view.name] = {
            "topic": name,
            "digest": xxh3_64_hexdigest(encoding.dumps([*shared, topics[name].id])),
            "changes": changes.id if changes else state.views.get(view.name, {}).get("changes", ""),
        }
    return outputs
