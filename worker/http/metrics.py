"""The server's metrics. None holds a name or an amount."""

from prometheus_client import Histogram

from worker.observe.metrics import Catalogue

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 30)


class ServeMetrics(Catalogue):
    def __init__(self) -> None:
        super().__init__()
        self.responses = self._counter(
            "serve_responses_total",
            "Responses, by status. 499 stands for a caller that left first.",
            status=("200", "400", "401", "404", "429", "499", "500", "503"),
        )
        self.seconds = self._declare(
            Histogram,
            "serve_seconds",
            "Time to answer a request to the API.",
            {"route": ()},
            buckets=_BUCKETS,
        )
        self.searches = self._gauge("serve_searches", "Searches that are running or waiting.")
        self.memory = self._gauge("serve_memory_bytes", "Resident memory of the server.")
        self.memory_limit = self._gauge(
            "serve_memory_limit_bytes", "Resident memory at which it stops following."
        )
        self.ready = self._gauge(
            "serve_ready", "1 once the server has caught up with the workers and answers requests."
        )
        self.stale = self._gauge(
            "serve_stale", "1 while answers may lack recent orders. /v1/status says why."
        )
