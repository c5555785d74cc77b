"""What a new leader checks and decides, once its replica has caught up."""

from dataclasses import replace

from confluent_kafka import KafkaError, KafkaException

from worker.kafka.changelog import epoch_of
from worker.kafka.source import pass_gap, start_offsets
from worker.kafka.topics import Topic
from worker.shard.context import Context
from worker.state.basis import basis, moved_keys
from worker.state.records import Damaged, ShardState, spelled


def lost_changelog(name: str) -> Damaged:
    return Damaged(f"{name} was deleted, or deleted and made again, under a running worker")


def check_topics(context: Context) -> Topic:
    """The input topic, after making sure that the changelog is still the one that the worker began with."""
    settings, cluster = context.settings, context.cluster
    changelog, source = (
        cluster.describe(settings.topics.changelog),
        cluster.describe(settings.topics.input_topic),
    )
    if changelog and changelog.id != context.changelog_id:
        raise lost_changelog(settings.topics.changelog)
    if not changelog or not source:
        name = settings.topics.input_topic if changelog else settings.topics.changelog
        raise KafkaException(KafkaError(KafkaError.UNKNOWN_TOPIC_OR_PART, f"the topic {name} is missing"))
    if settings.is_sharded and source.partitions != context.shards:
        raise moved_keys(settings, context.shards, source.partitions)
    return source


def input_partitions(context: Context, shard: int, source: Topic) -> list[int]:
    return [shard] if context.settings.is_sharded else list(range(source.partitions))


def next_state(context: Context, shard: int, stored: ShardState | None, source: Topic) -> ShardState:
    """The state that the new leader's first commit records."""
    settings, partitions = context.settings, input_partitions(context, shard, source)
    if stored is None:
        epoch = epoch_of(context.changelog_id)
        offsets = spelled(start_offsets(context.cluster, settings, partitions))
        stored = ShardState(epoch=epoch, basis=basis(settings, context.shards), window=None, offsets=offsets)
    elif stored.input_id and source.id and stored.input_id != source.id:
        pass_gap(
            settings,
            f"{settings.topics.input_topic} was deleted and made again, so whatever it held after the "
            f"offsets {stored.offsets} was never read",
        )
        stored = replace(stored, offsets=spelled(dict.fromkeys(partitions, 0)))
    return replace(stored, input_id=source.id)
