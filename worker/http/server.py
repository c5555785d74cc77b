"""Starts the server of the API and the page."""

import socket
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from threading import Event

from miner.query import Budget
from worker.errors import Failure
from worker.http.app import application
from worker.http.group import GroupSource
from worker.http.settings import BUDGET, Serving
from worker.http.source import Source
from worker.settings import Settings
from worker.webserver import address_of, answering, open_port

# The event loop needs the GIL after each system call, and would wait Python's usual 5 ms for it.
_SWITCH_SECONDS = 0.0002


def listen(serving: Serving) -> socket.socket:
    """Take the port now, so that a clash is known before a long reading."""
    return open_port(serving.host, serving.port, "--host or --port")


@contextmanager
def running(source: Source, listener: socket.socket, serving: Serving, budget: Budget) -> Iterator[None]:
    """Answer requests on another thread during the block."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        with answering(application(source, serving, budget), listener):
            yield
    finally:
        sys.setswitchinterval(usual)


@contextmanager
def serving_group(settings: Settings, labels: Mapping[str, str]) -> Iterator[str]:
    """Serve a group on loopback during the block, at the usual port if it is free. Gives the address."""
    serving, source = Serving(), GroupSource(settings, labels)
    try:
        listener = listen(serving)
    except Failure:
        listener = listen(Serving(port=0))
    with listener, running(source, listener, serving, BUDGET), source.following(Event()):
        yield address_of(listener)
