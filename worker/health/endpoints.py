"""Serves /metrics, /healthz and /readyz."""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from worker.errors import Failure
from worker.health.monitor import Monitor
from worker.observe.metrics import Metrics

log = logging.getLogger("worker")


class Pages:
    """They are up before the worker is, so that a slow start is not taken for a dead one."""

    def __init__(self, metrics: Metrics) -> None:
        self.monitor: Monitor | None = None
        self._metrics = metrics

    def get(self, path: str) -> tuple[int, bytes]:
        if path == "/metrics":
            return 200, generate_latest(self._metrics.registry)
        if path == "/healthz":
            trouble = self.monitor.illness() if self.monitor else None
        elif path == "/readyz":
            trouble = self.monitor.unreadiness() if self.monitor else "starting"
        else:
            return 404, b"the pages are /metrics, /healthz and /readyz\n"
        return 503 if trouble else 200, f"{trouble or 'ok'}\n".encode()


@contextmanager
def serving(pages: Pages, host: str, port: int) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, body = pages.get(self.path.partition("?")[0])
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def handle_error(self, *_: object) -> None:
            log.debug("a request failed", exc_info=True)  # as when a probe hangs up early

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise Failure(
            f"cannot serve metrics on {host}:{port}: {error.strerror}; change --metrics-port"
        ) from None
    with server:
        Thread(target=server.serve_forever, args=(0.1,), name="endpoints", daemon=True).start()
        log.info(f"metrics are at http://{host}:{server.server_port}/metrics")
        try:
            yield
        finally:
            server.shutdown()
