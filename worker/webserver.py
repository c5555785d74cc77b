"""Runs an ASGI application on uvicorn: the worker's health checks and metrics, or the API and the page."""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

import orjson
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from worker.errors import Failure

MAX_ADDRESS_BYTES = 32 * 1024
MAX_HEAD_BYTES = 2 * MAX_ADDRESS_BYTES

_STOP_SECONDS = 2


class _Protocol(HttpToolsProtocol):
    """uvicorn's own would buffer a request's head however long it grew, and refuse in plain text."""

    _unfinished = 0  # bytes since the last whole request

    def data_received(self, data: bytes | memoryview) -> None:
        self._unfinished += len(data)
        super().data_received(data)
        if self._unfinished > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The request is larger than the limit of {MAX_HEAD_BYTES:,} bytes.")

    def on_message_complete(self) -> None:
        self._unfinished = 0
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        body = orjson.dumps({"error": msg})
        head = b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\nconnection: close\r\n"
        self.transport.write(b"%scontent-length: %d\r\n\r\n%s" % (head, len(body), body))
        self.transport.close()


def open_port(host: str, port: int, options: str) -> socket.socket:
    """`options` names those that set the address, for the error."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:  # the latter for a name that cannot be encoded
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise Failure(f"cannot listen on {host}:{port}: {cause}; change {options}") from None


def address_of(listener: socket.socket) -> str:
    """What to type into a browser on this machine."""
    host, port, *_ = listener.getsockname()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/"


@contextmanager
def answering(app: ASGIApp, listener: socket.socket) -> Iterator[None]:
    """Answer requests on another thread during the block."""
    config = uvicorn.Config(
        app,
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
    server = uvicorn.Server(config)
    thread = Thread(target=server.run, args=([listener],), name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(_STOP_SECONDS + 2)
