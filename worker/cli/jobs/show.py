"""What the demo shows while its worker runs."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from math import inf
from pathlib import Path

from worker.cli.jobs import shop
from worker.cli.jobs.embedded import EmbeddedWorker, embedded
from worker.cli.jobs.feeds import Feed
from worker.cli.output.display import Display
from worker.cli.output.layout import Line, write_lines
from worker.cli.output.progress import progress
from worker.cli.output.screen import screen
from worker.cli.output.table import legend, pattern_lines, title
from worker.cli.terminal import say, stop_on_signals
from worker.errors import Failure
from worker.http.server import serving_group
from worker.kafka.sets import SetReader
from worker.protocol.reading import Message, summarize, to_result
from worker.settings import Settings
from worker.text import printable

_FRAME_SECONDS = 0.25
_SETTLE_SECONDS = 1.0  # the worker counts as finished while it still commits its last set
_LOST_SECONDS = 15.0
# Off a terminal, tables follow one another, and nobody may be there to press Ctrl-C.
_PAGE_SECONDS, _PAGE_ROWS, _SHOP_SECONDS = 3, 10, 15


class DemoScreen:
    def __init__(self, file: str | None, feed: Feed, display: Display) -> None:
        self._file, self._feed, self._display = file, feed, display
        self._latest: dict[str, Message] = {}

    def run(self, settings: Settings, rate: float, seconds: float | None) -> bool:
        """Whether the last sets were complete."""
        live = sys.stdout.isatty()
        seconds = seconds or (inf if live or self._file else _SHOP_SECONDS)
        with stop_on_signals() as stop, embedded(settings) as kafka:
            with progress("Starting Kafka and a worker"):
                while not kafka.leading and not stop.wait(0.05):
                    kafka.check()
            with serving_group(kafka.settings, {}) as address:
                kafka.feed(self._feed.messages, rate)
                frames = self._frames(kafka, seconds, stop)
                (self._draw if live else self._print)(kafka, frames, address)
            if self._feed.size is not None and kafka.counted < self._feed.size:
                say(f"Ended after {kafka.counted:,} of {self._feed.size:,} transactions.")
            if kafka.rejected:
                say(f"warning: the worker rejected {kafka.rejected:,} of them; `iihum mine` says why")
        return all(message["complete"] for message in self._latest.values())

    def _frames(
        self, kafka: EmbeddedWorker, seconds: float, stop: threading.Event
    ) -> Iterator[list[Message]]:
        """The sets that came since the last frame, until the demo is over."""
        topics, began = kafka.settings.topics, time.monotonic()
        busy_at = read_at = began
        with closing(SetReader(kafka.clients, topics.group, topics.output_topic, None)) as reader:
            while not stop.is_set():
                kafka.check()
                sets = reader.poll(_FRAME_SECONDS)
                self._latest |= {message["stream"]: message for message in sets}
                yield sets
                now = time.monotonic()
                is_level = sum(message["version"] for message in self._latest.values()) >= kafka.published
                read_at = now if sets or is_level else read_at
                busy_at = busy_at if is_level and kafka.finished else now
                if now > busy_at + _SETTLE_SECONDS or (now > began + seconds and self._latest):
                    return
                if now > read_at + _LOST_SECONDS:
                    raise Failure("the list is too large for the demo's built-in Kafka; lower --max-patterns")

    def _heading(self, kafka: EmbeddedWorker) -> str:
        if self._file:
            return f"{Path(self._file).name}: {kafka.counted:,} of {self._feed.size:,} transactions"
        promotion = shop.promotion_at(kafka.counted)
        offer = f"{promotion}: {', '.join(shop.PROMOTIONS[promotion])}" if promotion else "No promotion yet"
        return f"A made-up shop, {kafka.counted:,} orders. {offer}"

    def _draw(self, kafka: EmbeddedWorker, frames: Iterator[list[Message]], address: str) -> None:
        footer = f"The page is at {address}. Ctrl-C ends. Or try: iihum ask --brokers {kafka.clients.brokers}"
        with screen({}, self._display.rows) as live:
            for sets in frames:
                for message in sets:
                    live.add(message)
                live.refresh(self._heading(kafka), footer)
            live.refresh(self._heading(kafka), "")

    def _print(self, kafka: EmbeddedWorker, frames: Iterator[list[Message]], address: str) -> None:
        say(f"The page is at {address}")
        due, unseen = time.monotonic() + _PAGE_SECONDS / 2, False
        for sets in frames:
            unseen |= bool(sets)
            if unseen and time.monotonic() > due:
                self._page(kafka)
                due, unseen = time.monotonic() + _PAGE_SECONDS, False
        if unseen:
            self._page(kafka)

    def _page(self, kafka: EmbeddedWorker) -> None:
        print(printable(f"== {self._heading(kafka)}"), flush=True)
        for number, (_, message) in enumerate(sorted(self._latest.items())):
            result, rows = to_result(message), self._display.rows or _PAGE_ROWS
            table = list(pattern_lines(result, summarize(result), rows, title(message)))
            write_lines(sys.stdout.buffer, [Line([]), *table] if number else table + legend(result))
        print(flush=True)
