"""A proxy under a path prefix, which shares requests among the test's servers and can hold or fail them."""

from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from threading import Event, Thread

from tests.processes import PATIENCE

PREFIX = "/shop/bundles"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = self.server.reply(self.path, self.headers)
        with suppress(OSError):  # the page has given up
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)


class Proxy(ThreadingHTTPServer):
    """`clients` take turns. `routes` sends the requests whose address holds a text to another."""

    request_queue_size = 64

    def __init__(self, *clients):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}{PREFIX}/"
        self.clients, self.routes, self.failing = clients, {}, None
        self.strays, self._gates, self._turns = [], {}, count()

    def __enter__(self):
        Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @contextmanager
    def holding(self, text):
        """During the block, no request whose address holds the text is answered."""
        self._gates = {text: (gate := Event())}
        try:
            yield
        finally:
            self._gates = {}
            gate.set()

    def reply(self, path, headers):
        if not path.startswith(f"{PREFIX}/"):
            self.strays.append(path)
            return 404, {}, b""
        for text, gate in self._gates.items():
            if text in path:
                gate.wait(PATIENCE)
        routed = [client for text, client in self.routes.items() if text in path]
        clients = routed or self.clients
        if not clients or (self.failing and self.failing in path):
            return 502, {}, b"Bad Gateway"
        try:
            return clients[next(self._turns) % len(clients)].get(path.removeprefix(PREFIX), headers.items())
        except OSError:
            return 502, {}, b"Bad Gateway"
