"""Workers inside the test's own process, which start in a fraction of the time of a new one."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import fields
from importlib.resources import files
from threading import Event

from jsonschema import Draft202012Validator

from miner import Budget, Query
from miner.formats.layout import Layout, Pricing
from miner.formats.settings import Columns
from miner.options import Options
from miner.question import Question
from tests.processes import PATIENCE, wait_for
from worker.ask import client as asking
from worker.kafka.leases import Leases
from worker.observe.metrics import Metrics
from worker.service import serve
from worker.settings import Connection, Settings, Topics, Tuning

_GROUPS = {
    "query": Query,
    "budget": Budget,
    "options": Options,
    "layout": Layout,
    "pricing": Pricing,
    "columns": Columns,
    "tuning": Tuning,
}


def settings(**given):
    """Settings from flat keywords, named as the options are."""
    for name, kind in _GROUPS.items():
        if own := {field.name: given.pop(field.name) for field in fields(kind) if field.name in given}:
            given[name] = kind(**own)
    return Settings(**{"metrics_port": -1, "publish_interval": 0.05, "batch_wait": 0.02} | given)


def validator(name):
    """The shipped schema, made strict, so that a field which it does not describe fails too."""
    schema = json.loads((files("worker") / "schemas" / f"{name}.schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema | {"additionalProperties": False})


def headers(message):
    return {name: value.decode() for name, value in message.headers()}


class Running:
    """`settle` waits until what the worker has committed can be read."""

    def __init__(self, chosen, leases=Leases, settle=lambda: None):
        self._settle = settle
        self._stop, self.metrics, self._pool = Event(), Metrics(), ThreadPoolExecutor(1)
        self._job = self._pool.submit(serve, chosen, self._stop, self.metrics, leases)

    @property
    def has_ended(self):
        return self._job.done()

    def metric(self, name, **labels):
        return self.metrics.registry.get_sample_value(f"iihum_{name}", labels)

    def wait_for(self, condition, what):
        def checked():
            has_ended, value = self._job.done(), condition()
            assert value or not has_ended, f"ended before {what}: {self._job.exception()!r}"
            return value

        return wait_for(checked, what, pause=0.02)

    def wait_until_leading(self, shards=1):
        self.wait_for(lambda: self.metric("shards", role="leader") == shards, "the lead")
        return self

    def wait_until_published(self, messages):
        """Until this worker has committed so many messages, and every set that they changed."""
        self.wait_for(lambda: self.metric("messages_total") == messages, f"{messages} messages")
        self.wait_for(lambda: not self.metric("unpublished_seconds"), "the sets")
        self._settle()
        return self

    def finish(self):
        self._job.result(PATIENCE)
        self._settle()
        return self

    def close(self):
        self._stop.set()
        self._pool.shutdown()

    def stop(self):
        self.close()
        return self.finish()


class Harness(ExitStack):
    def __init__(self, shop):
        super().__init__()
        self.shop = shop
        self.connection = Connection(brokers=shop.address)
        self.topics = Topics(group=shop.group, input_topic=shop.input, output_topic=shop.output)

    def start(self, **given):
        chosen = settings(**{"connection": self.connection, "topics": self.topics} | given)
        running = Running(chosen, settle=self.shop.settle)
        self.callback(running.close)
        return running

    def drain(self, **given):
        return self.start(drain=True, **given).finish()

    def latest(self):
        """Each stream's newest set."""
        return {whole["stream"]: whole for whole in self.shop.sets()}


def ask(connection, topics, query, stream=None, **rest):
    """The messages of the group's answer to a whole query."""
    question = Question(query=query.given, replace_query=True, stream=stream, **rest)
    return asking.ask(connection, topics, question)
