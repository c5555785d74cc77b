"""The OpenAPI document, from the operations, their settings and the schema of output messages."""

import json
from importlib.metadata import version
from importlib.resources import files
from inspect import getdoc
from typing import Any

from miner.patterns import column_names
from miner.query import Query
from worker.http.api import OPERATIONS, Operation
from worker.http.parameters import DownloadParameters, describe_parameters
from worker.http.report import MEDIA_TYPES
from worker.protocol.encoding import dumps

Schema = dict[str, Any]

_REFUSALS = {
    "400": "A parameter, or the request, is wrong.",
    "401": "The token is missing or wrong.",
    "404": "There is no such view, stream or level.",
    "429": "Too many searches are waiting.",
    "503": "The server is catching up.",
}
_PROBES = {
    "/healthz": "200 while the process serves.",
    "/readyz": "200 once it has caught up; before that, 503 and the cause.",
    "/metrics": "Prometheus metrics.",
}


def _of(kind: str, about: str = "") -> Schema:
    """`kind` is a JSON type, with ? if it can be null."""
    types = [kind[:-1], "null"] if kind.endswith("?") else kind
    return {"type": types} | ({"description": about} if about else {})


def _list(members: Schema, about: str = "") -> Schema:
    return _of("array", about) | {"items": members}


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _schemas() -> dict[str, Schema]:
    """By the name of the operation."""
    message = json.loads(files("worker").joinpath("schemas/output.schema.json").read_bytes())
    offsets, names = message["properties"]["offsets"], _list(_of("string"))
    label, support = (
        _of("string", "Its display name, or the item itself."),
        _of("integer", "The orders that hold it."),
    )
    suggestion = _object(
        item=_of("string"),
        label=label,
        score=_of("number", "What the suggestions are ranked by."),
        because=_list(_of("string"), "The cart's items that led to it. Empty for a best seller."),
        support=_of("integer", "The orders that hold those and the item."),
        confidence=_of("number", "Their share of the orders that hold those."),
    )
    view = _object(
        name=_of("string", "Empty without a config file's views."),
        query=message["properties"]["query"],
        window=_of("string?"),
        level=_of("string?"),
        total=_of("boolean", "Whether all streams are one, named total."),
    )
    suggestions = _object(
        recommendations=_list(suggestion),
        unknown=names,
        waiting=message["properties"]["waiting"],
        offsets=offsets,
    )
    suggestions["properties"]["missing"] = _of(
        "string", "Only if orders that the window should hold are not there: a sentence that says so."
    )
    suggestions["properties"]["unmatched"] = message["properties"]["unmatched"]
    suggestions["properties"]["from_total"] = _of(
        "boolean", "Only if the stream has too few orders of the cart's items, so that all streams were used."
    )
    return {
        "patterns": {key: value for key, value in message.items() if key != "$schema"},
        **_bundle_schemas(message),
        "recommendations": suggestions,
        "items": _object(
            items=_list(_object(item=_of("string"), label=label, support=support)), offsets=offsets
        ),
        "streams": _object(streams=names, count=_of("integer", "How many match."), offsets=offsets),
        "views": _object(views=_list(view), levels=names, offsets=offsets),
        "status": _object(
            source=_of("string", "The file or the group."),
            live=_of("boolean"),
            origin=_of("string", "Tells this file or group from any other of the same name."),
            revision=_of("string", "Changes whenever answers may have. Servers of the same orders agree."),
            counted_at=_of("string?", "When the group last committed."),
            stale=_of("string?", "Why answers may lack recent orders."),
            has_leader=_of("boolean?", "Whether every shard has a worker, if that is known."),
            rejected=_of("integer", "Messages, since the group began."),
            waiting=_of("integer", "Orders that do not count yet."),
            notices=_list(
                _object(kind=_of("string"), text=_of("string"), detail=_of("string?")),
                "What speaks against the figures. A kind is stale, rejected, waiting or uncovered.",
            ),
            max_seconds=_of("number", "The most time that one search gets."),
            offsets=offsets,
        ),
        "error": _object(error=_of("string", "A sentence on what is wrong.")),
    }


def _bundle_schemas(message: Schema) -> dict[str, Schema]:
    """A bundle and rules have the header of a set, and the fields that a pattern has."""
    header = {
        name: own for name, own in message["properties"].items() if name not in ("patterns", "min_utility")
    }
    header["query"] = _of("object", "What was asked, by the names of the parameters.")
    pattern = message["properties"]["patterns"]["items"]["properties"]
    text, orders, money = _of("string"), _of("integer", "The orders that hold all the items."), _of("number")
    expected = _of("number", "How many such orders chance would give.")
    figures = {"transactions": _of("integer"), "support": orders, "expected": expected, "utility": money}
    member = _object(
        item=text,
        label=text,
        utility=_of("number", "Its part of the bundle's."),
        support=_of("integer", "The orders that hold it."),
        confidence=_of("number?", "The share of the orders with the other items that hold it too."),
    )
    lists = {
        "periods": _list(
            _object(start=_of("string", "The period's first day.") | {"format": "date"}, **figures)
        ),
        "streams": _list(_object(stream=text, **figures), "The most above chance first."),
        "members": _list(member),
        "filtered_out": _of("boolean", "Whether the filters keep it out of a list of patterns."),
    }
    rule = _object(
        **dict.fromkeys(["antecedent", "consequent", "antecedent_label", "consequent_label"], text),
        support=orders,
        confidence=_of("number", "Their share of the orders that hold the antecedent."),
        lift=_of("number"),
        expected=expected,
        utility=money,
        surplus=money,
        customers=_of("integer"),
    )
    own = {name: pattern[name] for name in column_names(Query(), "frame", True, False)}
    own["support"] = orders  # which can be 0 here
    return {
        "bundle": {"type": "object", "properties": header | own | lists, "required": ["items", *lists]},
        "rules": {"type": "object", "properties": header | {"rules": _list(rule)}, "required": ["rules"]},
    }


def _json(name: str) -> Schema:
    return {"application/json": {"schema": {"$ref": f"#/components/schemas/{name}"}}}


def _described(operation: Operation, needs_token: bool) -> Schema:
    can_be_saved = issubclass(next(reversed(operation.parameters), object), DownloadParameters)
    saved: Schema = {kind: {} for form, kind in MEDIA_TYPES.items() if form != "json" and can_be_saved}
    refusals = {
        status: {"description": about, "content": _json("error")} for status, about in _REFUSALS.items()
    }
    return {
        "operationId": operation.name,
        "summary": getdoc(operation.answer),
        "parameters": list(describe_parameters(operation.parameters)),
        "security": [{"token": []}] if needs_token else [],
        "responses": {
            "200": {"description": "The answer.", "content": _json(operation.name) | saved},
            **refusals,
        },
    }


def document(needs_token: bool) -> bytes:
    schemas, text = _schemas(), {"description": "Plain text.", "content": {"text/plain": {}}}
    paths = {one.path: _described(one, needs_token) for one in OPERATIONS if one.name in schemas}
    for path, about in _PROBES.items():
        statuses = ["200", "503"] if path == "/readyz" else ["200"]
        paths[path] = {"operationId": path[1:], "summary": about, "responses": dict.fromkeys(statuses, text)}
    about = "Which combinations of items earn the most, and what goes with a cart."
    return dumps(
        {
            "openapi": "3.1.0",
            "info": {"title": "iihum", "version": version("iihum"), "description": about},
            "paths": {path: {"get": operation} for path, operation in paths.items()},
            "components": {
                "schemas": schemas,
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            },
        }
    )
