"""A stand-in for a Schema Registry, and messages in its wire format."""

import io
import json
import threading
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import fastavro
from google.protobuf import descriptor_pool, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message_factory import GetMessageClass


def record(name, /, **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": key, "type": kind} for key, kind in fields.items()],
    }


def prefix(schema_id):
    return b"\0" + schema_id.to_bytes(4)


def body(schema, content):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, content)
    return out.getvalue()


def proto_file(name, imports=(), **messages):
    """A file of proto3 messages, each given as {field: type}, where a type may start with "repeated"."""
    file = FileDescriptorProto(
        name=name, package=name.removesuffix(".proto"), syntax="proto3", dependency=imports
    )
    for message, fields in messages.items():
        members = file.message_type.add(name=message).field
        for number, (field, words) in enumerate(fields.items(), 1):
            *repeated, kind = words.split()
            text = f'type_name: ".{kind}"' if "." in kind else f"type: TYPE_{kind.upper()}"
            text_format.Parse(text, members.add(name=field, number=number, label=3 if repeated else 1))
    descriptor_pool.Default().Add(file)
    return file


def proto_class(name):
    return GetMessageClass(descriptor_pool.Default().FindMessageTypeByName(name))


def proto_answer(file, **more):
    """A registry gives a descriptor only when asked for that format, and else the schema's text."""
    serialized = b64encode(file.SerializeToString()).decode()
    return {"schemaType": "PROTOBUF", "schema": 'syntax = "proto3";', "serialized": serialized} | more


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        server.asked.append((url.path, self.headers["Authorization"]))
        server.queries.append(query := dict(parse_qsl(url.query)))
        status, answer = 404, {"error_code": 40403, "message": "none"}
        if found := server.answers.get(url.path):
            status, answer = 200, found | {"schema": found.get(query.get("format"), found["schema"])}
        status, answer = server.trouble.get(url.path) or (status, answer)
        if status:
            self.send_response(status)
            self.end_headers()
            self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def stand_in(answers):
    """`trouble` maps a path to another status and answer; status 0 hangs up."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.asked, server.queries, server.trouble = answers, [], [], {}
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
