"""The routes: the API, the page's files and the probes."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from importlib.resources import files
from pathlib import PurePath

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from miner.errors import BadInput, NotFound
from miner.query import Budget
from worker.errors import Busy, Unavailable
from worker.http.api import OPERATIONS, Api, Operation
from worker.http.errors import Refusal
from worker.http.guard import Guard
from worker.http.metrics import ServeMetrics
from worker.http.openapi import document
from worker.http.parameters import read_parameters
from worker.http.settings import Serving
from worker.http.source import Source

log = logging.getLogger("worker")

_LEFT = 499  # as nginx counts a caller that left
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

Endpoint = Callable[[Request], Awaitable[Response]]


def application(source: Source, serving: Serving, budget: Budget) -> ASGIApp:
    api, metrics = Api(source, budget), ServeMetrics()
    metrics.searches.set_function(lambda: len(api.searches))
    metrics.memory.set_function(source.memory.used)
    metrics.memory_limit.set(source.memory.limit)
    metrics.ready.set_function(lambda: source.unreadiness is None)
    metrics.stale.set_function(lambda: source.staleness() is not None)

    async def ready(_: Request) -> Response:
        trouble = source.unreadiness
        return PlainTextResponse(f"{trouble or 'ok'}\n", 503 if trouble else 200)

    async def measures(_: Request) -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    static = {file.name: file.read_bytes() for file in files("worker.http").joinpath("static").iterdir()}
    routes = [
        *(Route(operation.path, _endpoint(api, operation, source, metrics)) for operation in OPERATIONS),
        Route("/", _fixed(static.pop("index.html"), "text/html")),
        *(
            Route(f"/static/{name}", _fixed(content, kind))
            for name, content in static.items()
            if (kind := _TYPES.get(PurePath(name).suffix))
        ),
        Route("/openapi.json", _fixed(document(needs_token=bool(serving.token)), "application/json")),
        Route("/healthz", _fixed(b"ok\n", "text/plain")),
        Route("/readyz", ready),
        Route("/metrics", measures),
    ]
    nowhere = Refusal(404, "There is nothing at this address. /openapi.json lists what there is.").response()
    app: ASGIApp = Guard(Router(routes, redirect_slashes=False, default=nowhere), serving)
    if serving.allow_origin:
        app = CORSMiddleware(app, allow_origins=serving.allow_origin, allow_headers=["Authorization"])
    return _counting(app, metrics)


def _fixed(content: bytes, media_type: str) -> Endpoint:
    async def endpoint(_: Request) -> Response:
        return Response(content, media_type=media_type)

    return endpoint


def _endpoint(api: Api, operation: Operation, source: Source, metrics: ServeMetrics) -> Endpoint:
    seconds = metrics.seconds.labels(operation.name)

    async def endpoint(request: Request) -> Response:
        began = time.perf_counter()
        try:
            given = read_parameters(request.scope["query_string"], operation.parameters)
            source.require_ready()
            answer = operation.answer(api, *filter(None, [operation.route]), *given)
            return await (_while_connected(request, answer) if operation.searches else answer)
        except Refusal as refusal:
            return refusal.response()
        except Unavailable as error:
            return Refusal(429 if isinstance(error, Busy) else 503, str(error)).response()
        except NotFound as error:
            return Refusal(404, str(error)).response()
        except BadInput as error:
            return Refusal(400, str(error)).response()
        except Exception as error:
            log.exception(f"cannot answer {operation.path}: {error!r}")
            return Refusal(500, "The server failed to answer. Its log has the cause.").response()
        finally:
            seconds.observe(time.perf_counter() - began)

    return endpoint


async def _while_connected(request: Request, answer: Awaitable[Response]) -> Response:
    """The answer, which is cancelled if the caller leaves first."""

    async def leaving() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    answering, left = asyncio.ensure_future(answer), asyncio.create_task(leaving())
    try:
        await asyncio.wait([answering, left], return_when=asyncio.FIRST_COMPLETED)
        return answering.result() if answering.done() else Response(status_code=_LEFT)
    except asyncio.CancelledError:
        raise Refusal(503, "The server is stopping.") from None
    finally:
        answering.cancel()
        left.cancel()


def _counting(app: ASGIApp, metrics: ServeMetrics) -> ASGIApp:
    async def counted(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                metrics.responses.labels(message["status"]).inc()
            await send(message)

        await app(scope, receive, send_counted)

    return counted
