"""PostgreSQL, Kafka Connect and Debezium as real processes, for tests."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.broker import JAVA, VERSION, NoBroker, fetch_jars
from tests.processes import Process, free_port, wait_for

DEBEZIUM = "3.4.3.Final"
ARTIFACTS = (
    f"org.apache.kafka:connect-runtime:{VERSION}",
    f"org.apache.kafka:connect-file:{VERSION}",
    f"io.debezium:debezium-connector-postgres:{DEBEZIUM}",
)
JSON = "org.apache.kafka.connect.json.JsonConverter"


def _postgres_folder():
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
    if not any(found):
        raise NoBroker("PostgreSQL's server is not installed")
    return Path(next(filter(None, found))).resolve().parent


@contextmanager
def postgres():
    """The port of a server on loopback, which trusts the user `postgres`. It will not run as root."""
    programs, port = _postgres_folder(), free_port()
    user = {"user": "nobody", "group": pwd.getpwnam("nobody").pw_gid} if os.getuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        if user:
            shutil.chown(folder, "nobody")
        data, how = Path(folder, "data"), {"cwd": folder, "stdout": log, "stderr": log, **user}
        command = [
            programs / "initdb",
            "--auth=trust",
            "--username=postgres",
            "--encoding=UTF8",
            "--no-sync",
            data,
        ]
        subprocess.run(command, check=True, **how)
        settings = "listen_addresses=127.0.0.1", "unix_socket_directories=", "wal_level=logical", "fsync=off"
        command = [programs / "postgres", "-D", data, f"--port={port}", *(f"--{one}" for one in settings)]
        with subprocess.Popen(command, **how) as server:
            try:
                ready = [programs / "pg_isready", "--quiet", "--host=127.0.0.1", f"--port={port}"]
                wait_for(
                    lambda: server.poll() is not None or not subprocess.run(ready).returncode, "PostgreSQL"
                )
                assert server.poll() is None, Path(folder, "log").read_text()
                yield port
            finally:
                server.send_signal(signal.SIGQUIT)


def connect(shop, *connectors):
    """Start Kafka Connect with these connectors' settings. A later one goes on from the offsets of this."""
    jars = fetch_jars(f"connect-{VERSION}-debezium-{DEBEZIUM}", ARTIFACTS)
    worker = {
        "bootstrap.servers": shop.address,
        "listeners": f"http://127.0.0.1:{free_port()}",
        "key.converter": JSON,
        "value.converter": JSON,
        "offset.storage.file.filename": shop.folder / "connect.offsets",
        "offset.flush.interval.ms": 1000,
        "plugin.discovery": "service_load",
    }
    paths = [shop.folder / f"connect-{number}.properties" for number in range(1 + len(connectors))]
    for path, settings in zip(paths, (worker, *connectors), strict=True):
        path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    command = [*JAVA, "-cp", f"{jars}/*", "org.apache.kafka.connect.cli.ConnectStandalone", *paths]
    shop.processes.append(process := shop.enter_context(Process(command, shop.folder)))
    return process


def as_a_sink_sees(shop, topic, count):
    """The first values of a topic after Connect's JsonConverter, which also reads each key.

    Each is text such as `Struct{rank=1,utility=7.20}`, or `null` for a tombstone.
    """
    path = shop.folder / "sunk.txt"
    path.write_text("")
    sink = {"name": f"{shop.group}-sink", "topics": topic, "file": path}
    process = connect(
        shop, sink | {"connector.class": "org.apache.kafka.connect.file.FileStreamSinkConnector"}
    )

    def lines():
        assert "Task is being killed" not in process.log, process
        return found[:count] if len(found := path.read_text().split("\n")[:-1]) >= count else None

    try:
        return process.wait_for(lines, f"{count} rows in the sink")
    finally:
        process.kill()
