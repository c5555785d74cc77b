"""A server inside the test's process. It listens on loopback, whatever its settings say."""

from contextlib import contextmanager

from miner.formats.layout import Layout, Pricing
from miner.formats.messages.decoder import Decoder
from miner.query import Query
from miner.streams import Streams
from miner.view import View
from tests.http.served import Client
from worker.http.server import listen, running
from worker.http.settings import BUDGET, Serving
from worker.http.source import FileSource
from worker.webserver import address_of


def small_source(orders=({},) * 3, window=None, **query):
    orders = [order | {"items": {"oolong": 2, "milk": 1}} for order in orders]
    batch = Decoder(Layout(), Pricing(), 6).decode_objects(orders).batch
    streams = Streams([View(window=window, query=Query(**query))])
    streams.add(batch)
    return FileSource("orders", streams, memory_limit=2**50)


@contextmanager
def served(source, serving=None, port=0):
    with listen(Serving(port=port)) as listener, running(source, listener, serving or Serving(), BUDGET):
        yield Client(address_of(listener))
