"""The worker's log: one line for each event, as JSON or as text."""

import logging
import sys
import time

import orjson

from miner.common.times import spell_time
from worker.text import printable


class RateLimit:
    """Keeps a warning that could come with every batch from flooding the log."""

    def __init__(self, seconds: float = 60) -> None:
        self._seconds = seconds
        self._next_at: dict[str, float] = {}

    def allows(self, kind: str) -> bool:
        if (now := time.monotonic()) < self._next_at.get(kind, now):
            return False
        self._next_at[kind] = now + self._seconds
        return True


class _LineFormatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        when = spell_time(int(record.created * 1000))
        level, part, message = record.levelname.lower(), record.threadName, printable(record.getMessage())
        if self._as_json:
            return orjson.dumps({"time": when, "level": level, "part": part, "message": message}).decode()
        return f"{when} {level:7} {part}: {message}"


def start_logging(form: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_LineFormatter(form == "json" or (form == "auto" and not sys.stderr.isatty())))
    for name in ("worker", "miner"):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO)
