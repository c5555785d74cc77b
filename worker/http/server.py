"""Runs the application on uvicorn."""

import logging
import socket
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from threading import Event, Thread

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from miner.query import Budget
from worker.errors import Failure
from worker.http.app import application
from worker.http.group import GroupSource
from worker.http.guard import MAX_ADDRESS_BYTES
from worker.http.settings import BUDGET, Serving
from worker.http.source import Source
from worker.protocol.encoding import dumps
from worker.settings import Settings

MAX_HEAD_BYTES = 2 * MAX_ADDRESS_BYTES

_STOP_SECONDS = 2
# The event loop needs the GIL after each system call, and would wait Python's usual 5 ms for it.
_SWITCH_SECONDS = 0.0002


class _Protocol(HttpToolsProtocol):
    """uvicorn's own would buffer a request's head however long it grew, and refuse in plain text."""

    _unfinished = 0  # bytes since the last whole request

    def data_received(self, data: bytes) -> None:
        self._unfinished += len(data)
        super().data_received(data)
        if self._unfinished > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The request is larger than the limit of {MAX_HEAD_BYTES:,} bytes.")

    def on_message_complete(self) -> None:
        self._unfinished = 0
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        body = dumps({"error": msg})
        head = b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\nconnection: close\r\n"
        self.transport.write(b"%scontent-length: %d\r\n\r\n%s" % (head, len(body), body))
        self.transport.close()


def listen(serving: Serving) -> socket.socket:
    """Take the port now, so that a clash is known before a long reading."""
    family = socket.AF_INET6 if ":" in serving.host else socket.AF_INET
    try:
        return socket.create_server((serving.host, serving.port), family=family, backlog=2048)
    except (OSError, TypeError) as error:  # the latter for a name that cannot be encoded
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise Failure(
            f"cannot listen on {serving.host}:{serving.port}: {cause}; change --host or --port"
        ) from None


def address_of(listener: socket.socket) -> str:
    """What to type into a browser on this machine."""
    host, port, *_ = listener.getsockname()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/"


@contextmanager
def running(source: Source, listener: socket.socket, serving: Serving, budget: Budget) -> Iterator[None]:
    """Answer requests on another thread during the block."""
    config = uvicorn.Config(
        application(source, serving, budget),
        http=_Protocol,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level=logging.ERROR,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than a load balancer's usual 60, so that it closes first
        timeout_graceful_shutdown=_STOP_SECONDS,
    )
    server, usual = uvicorn.Server(config), sys.getswitchinterval()
    thread = Thread(target=server.run, args=([listener],), name="http", daemon=True)
    sys.setswitchinterval(_SWITCH_SECONDS)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(_STOP_SECONDS + 2)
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
