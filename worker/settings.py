"""The settings of the worker, and of the commands that talk to it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from miner.common.setting import check_settings, parse_bytes, setting
from miner.errors import BadSetting
from miner.formats.layout import Layout, Pricing
from miner.formats.limits import MAX_STREAMS
from miner.formats.settings import Columns
from miner.options import Options
from miner.query import Budget, Query
from miner.view import View, window_for

DEFAULT_BROKERS = "localhost:9092"
MAX_BATCH_SIZE = 1_000_000
MAX_TOP_PATTERNS = 50


def require_start(name: str, value: str, *further: str) -> None:
    if value not in (words := (*further, "earliest", "latest")):
        try:
            datetime.fromisoformat(value)
        except ValueError:
            raise BadSetting(
                name, f"is {value!r}; give {', '.join(words)}, or a time such as 2027-01-02T09:30:00Z"
            ) from None


@dataclass(frozen=True, kw_only=True, repr=False)  # a repr would show passwords
class Connection:
    """How to reach Kafka."""

    brokers: str = setting(DEFAULT_BROKERS, "Kafka brokers, separated by commas.", metavar="HOST:PORT")
    kafka: tuple[str, ...] = setting((), "A librdkafka client setting. Repeatable.", metavar="KEY=VALUE")
    kafka_config: Path | None = setting(
        None, "A file of KEY=VALUE client settings, such as those for TLS and SASL.", metavar="FILE"
    )
    connect_timeout: float = setting(
        15.0, "Time allowed to reach Kafka at the start.", metavar="SECONDS", min=0.1
    )
    admin_client: Callable[..., Any] | None = None  # in place of AdminClient, as in the demo

    def __post_init__(self) -> None:
        check_settings(self)


@dataclass(frozen=True, kw_only=True)
class Topics:
    """The group of workers, and the topics that it reads and writes."""

    group: str = setting(
        "iihum",
        "The name of the group of workers. Its workers share their state and their work.",
        metavar="NAME",
    )
    input_topic: str = setting(
        "transactions", "The topic from which the worker reads orders.", metavar="TOPIC"
    )
    output_topic: str = setting(
        "patterns", "The topic to which the worker publishes its lists of patterns.", metavar="TOPIC"
    )

    def __post_init__(self) -> None:
        for name in ("group", "input_topic", "output_topic"):
            _require_topic_name(name, getattr(self, name))
        if len(self.names) < 2 + len(self._own):
            raise BadSetting(
                "input_topic",
                f"and {{}} must differ from each other and from {', '.join(self._own)}",
                "output_topic",
            )

    @property
    def changelog(self) -> str:
        return f"{self.group}-changelog"

    @property
    def rejected(self) -> str:
        return f"{self.group}-rejected"

    @property
    def replays(self) -> str:
        return f"{self.group}-replays"

    @property
    def questions(self) -> str:
        return f"{self.group}-questions"

    @property
    def answers(self) -> str:
        return f"{self.group}-answers"

    @property
    def keys(self) -> str:
        return f"{self.group}-keys"

    @property
    def rounds(self) -> str:
        return f"{self.group}-rounds"

    def command(self, words: str) -> str:
        """A command to advise. It names the group, since without that it would act on the default group."""
        return f"`iihum {words} --group {self.group} --output-topic {self.output_topic}`"

    @property
    def _own(self) -> list[str]:
        return [
            self.changelog,
            self.rejected,
            self.replays,
            self.questions,
            self.answers,
            self.keys,
            self.rounds,
        ]

    @property
    def names(self) -> set[str]:
        return {self.input_topic, self.output_topic, *self._own}


def _require_topic_name(name: str, value: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,230}", value) or value in (".", ".."):
        raise BadSetting(name, f"is {value!r}, but must be 1 to 230 letters, digits, dots, hyphens or _")


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """Sizes and times that are not options. Tests lower them to reach a limit with little data."""

    chunk_bytes: int = 2**20  # once a chunk of the log is larger, the next batch starts another
    recovery_bytes: int = 4 * 2**20  # of chunks that a recovery decodes at once
    rewrite_bytes: int = 32 * 2**20  # of chunks in one Kafka transaction, when the log is written anew
    deletes_per_commit: int = 50_000  # of records that an earlier generation or format has left
    commit_bytes: int = 32 * 2**20  # that may wait for a commit
    round_seconds: float = 1.0  # the most between two rounds of searches, and the least while behind
    history_rows: int = 50_000  # of --history that are counted at once
    probe_seconds: float = 1.0  # between two checks that the broker answers
    stuck_seconds: float = 300.0  # by which a step may overrun the search budget before /healthz fails


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything that `iihum run` takes."""

    connection: Connection = field(default=Connection())
    topics: Topics = field(default=Topics())
    query: Query = field(default=Query())
    budget: Budget = field(default=Budget(max_seconds=10.0))
    options: Options = field(default=Options())
    layout: Layout = field(default=Layout())
    pricing: Pricing = field(default=Pricing())
    columns: Columns = field(default=Columns())  # for --history
    views: tuple[View, ...] = ()  # from --config
    tuning: Tuning = field(default=Tuning())

    total: bool = setting(False, "Mine all streams as one, named total.")
    start: str = setting(
        "earliest",
        "Where a new group starts: earliest, latest, or a time such as 2027-01-02T09:30:00Z.",
        metavar="WHERE",
    )
    history: tuple[str, ...] = setting(
        (), "A file or folder of orders that a new group counts first, once. Repeatable.", metavar="PATH"
    )
    catalog_topic: str | None = setting(
        None,
        "A compacted topic keyed by item, with its label, cost, profit and further columns.",
        metavar="TOPIC",
    )
    drain: bool = setting(False, "Exit once all input present at the start is counted and published.")
    keyed: bool = setting(False, "Keep a separate list for each message key, such as a store.")
    spread: bool = setting(
        False,
        "Let several workers share one list, each counting some of the partitions. Messages must be "
        "keyed by order.",
    )
    max_streams: int = setting(
        MAX_STREAMS,
        "Most streams, such as stores. Under --keyed, the limit is for each partition.",
        metavar="N",
        min=1,
    )
    batch_size: int = setting(
        20_000, "Most messages counted at once.", metavar="N", min=1, max=MAX_BATCH_SIZE
    )
    batch_wait: float = setting(
        0.05, "Longest wait for a batch to fill.", metavar="SECONDS", min=0.001, max=60
    )
    publish_interval: float = setting(
        0.5, "Least time between two published versions of a list.", metavar="SECONDS", min=0
    )
    explain: bool = setting(False, "Add each pattern's lift, and what each of its items earns.")
    changes_topic: str | None = setting(
        None, "A topic that gets a message whenever a pattern enters or leaves a list.", metavar="TOPIC"
    )
    rows_topic: str | None = setting(
        None, "A compacted topic for the current sets as flat rows, for a sink connector.", metavar="TOPIC"
    )

    shorten_window: bool = setting(
        False, "Confirm a new or shorter window, which deletes the older orders for good."
    )
    reconfigure: bool = setting(
        False,
        "Confirm a longer window, or a change in how orders are read or priced. Counted orders stay as "
        "they are.",
    )
    accept_compaction: bool = setting(
        False, "Read a compacted input topic although several orders may share a key."
    )
    accept_gap: bool = setting(False, "Go on although input was deleted before it was read.")
    max_memory: int | None = setting(
        None,
        "Stop consuming at this resident size, such as 4G. Default: 65% of the container or machine.",
        metavar="SIZE",
        parse=parse_bytes,
        min=1,
    )
    session_timeout: float = setting(
        10.0,
        "Time after which another worker takes over from one that has gone silent.",
        metavar="SECONDS",
        min=1,
        max=1800,
    )
    transaction_timeout: float = setting(
        60.0, "Time allowed for one commit.", metavar="SECONDS", min=1, max=900
    )

    metrics_host: str = setting("127.0.0.1", "Address for /metrics, /healthz and /readyz.", metavar="HOST")
    metrics_port: int = setting(
        9464,
        "Port for /metrics, /healthz and /readyz. 0 takes any free port, and -1 turns them off.",
        metavar="PORT",
        min=-1,
        max=65535,
    )
    metrics_top_patterns: int = setting(
        0,
        f"Show the best N patterns (up to {MAX_TOP_PATTERNS}), with item names, as a metric.",
        metavar="N",
        min=0,
        max=MAX_TOP_PATTERNS,
    )
    log_format: Literal["auto", "text", "json"] = setting(
        "auto", "The form of the log. With auto, it is text on a terminal and otherwise JSON."
    )

    def __post_init__(self) -> None:
        check_settings(self)
        self._take_stream_column()
        if self.keyed and self.layout.stream_field:
            raise BadSetting(
                "keyed", "and {} both say where the stream comes from; give one of them", "stream_field"
            )
        self._require_distinct_topics()
        if any(view.query.compares and not window_for(view.query, view.window)[0] for view in self.all_views):
            raise BadSetting("rank", "is rise or fall, which needs a {}", "window")
        self._require_exact_totals()
        self._require_streams_of_history()
        require_start("start", self.start)

    def _take_stream_column(self) -> None:
        """What splits a file splits the topic too, so that one config file serves `mine` and `run`."""
        column = self.columns.stream_column
        if not column or self.keyed or self.layout.stream_field is not None:
            return
        if self.spread:
            raise BadSetting(
                "spread", "is for a single stream, so it cannot be used with {}", "stream_column"
            )
        object.__setattr__(self, "layout", replace(self.layout, stream_field=column))

    def _require_distinct_topics(self) -> None:
        taken = self.topics.names
        for view in self.views:
            if (topic := view.topic(self.topics.output_topic)) in taken - {self.topics.output_topic}:
                raise BadSetting(
                    "output_topic",
                    f"gives view {view.name} the topic {topic}, which is already in use",
                )
            _require_topic_name("output_topic", topic)
            taken.add(topic)
        for name in ("changes_topic", "rows_topic", "catalog_topic"):
            if (given := getattr(self, name)) is not None:
                _require_topic_name(name, given)
                if given in taken:
                    raise BadSetting(name, f"is {given}, which is already in use for something else")
                taken.add(given)

    def _require_exact_totals(self) -> None:
        if self.spread and (self.keyed or self.layout.stream_field):
            raise BadSetting(
                "spread",
                "is for a single stream, so it cannot be used with {}",
                "keyed" if self.keyed else "stream_field",
            )
        for view in self.all_views:
            if isinstance(view.window, int) and (self.spread or (self.keyed and view.total)):
                raise BadSetting(
                    "window",
                    f"is a number of orders{f' in view {view.name}' * bool(view.name)}, which cannot be "
                    "exact with "
                    + ("{}" if self.spread else "{} and {}")
                    + ", since no worker knows which orders are the last of all. Use a window of time",
                    *(["spread"] if self.spread else ["keyed", "total"]),
                )

    def _require_streams_of_history(self) -> None:
        has_streams = self.keyed or self.layout.stream_field
        if self.history and self.keyed and not self.columns.stream_column:
            raise BadSetting(
                "history", "needs {} to know each order's key under {}", "stream_column", "keyed"
            )
        if self.history and self.columns.stream_column and not has_streams:
            raise BadSetting(
                "stream_column",
                "splits the --history into streams, so the topic must be split too; add {} or {}",
                "stream_field",
                "keyed",
            )

    @cached_property
    def all_views(self) -> tuple[View, ...]:
        """Without any in the config file, the options make one that has no name."""
        plain = View(query=self.query, window=self.options.window, level=self.options.level, total=self.total)
        return tuple(view.without_item_level() for view in self.views or [plain])

    @property
    def is_sharded(self) -> bool:
        """Whether each input partition is a shard."""
        return self.keyed or self.spread

    @property
    def has_rounds(self) -> bool:
        """Whether several shards would exchange messages, to add up a total or to agree on the time."""
        is_shared = any(view.total or isinstance(view.window, timedelta) for view in self.all_views)
        return self.spread or (self.keyed and is_shared)
