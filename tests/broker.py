"""A real Apache Kafka broker for tests. `python -m tests.broker` runs one on localhost:9092."""

import argparse
import base64
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.processes import Process, free_port

VERSION = "4.1.1"
IMAGE = "confluentinc/cp-kafka:7.9.2"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "iihum" / f"kafka-{VERSION}"

POM = """<project>
  <modelVersion>4.0.0</modelVersion><groupId>iihum</groupId><artifactId>jars</artifactId><version>1</version>
  <dependencies>{}</dependencies>
</project>"""
DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"

# The quick compiler and the serial collector leave the cores to the code under test.
JAVA = [
    "java",
    "-Xmx768m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
]

ONE_QUICK_NODE = {
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 16 << 20,
    "log.cleaner.backoff.ms": 1000,
    "log.segment.delete.delay.ms": 1000,
    "file.delete.delay.ms": 1000,
}
REPLICAS = [f"{kind}.replication.factor" for kind in ("default", "offsets.topic", "transaction.state.log")]

# A killed broker cannot come back until its old session has run out.
QUICK_RESTART = {"broker.session.timeout.ms": 3000, "broker.heartbeat.interval.ms": 300}


class NoBroker(Exception):
    """No broker can be had here. The message says what is missing."""


@dataclass(frozen=True)
class Remote:
    """A broker that tests use but do not control."""

    address: str


def fetch_jars(name=CACHE.name, artifacts=(f"org.apache.kafka:kafka_2.13:{VERSION}",)):
    """The folder with these artifacts and all that they need, which Maven fills on first use."""
    if not shutil.which("java"):
        raise NoBroker("Java 17 or later is not installed")
    if (folder := CACHE.parent / name).exists():
        return folder
    if not shutil.which("mvn"):
        raise NoBroker("Maven, which fetches the Kafka jars, is not installed")
    folder.parent.mkdir(parents=True, exist_ok=True)
    wanted = [DEPENDENCY.format(*one.split(":")) for one in (*artifacts, "org.slf4j:slf4j-simple:1.7.36")]
    with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
        Path(draft, "pom.xml").write_text(POM.format("".join(wanted)))
        command = ["mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies", "-DoutputDirectory=jars"]
        done = subprocess.run(command, cwd=draft, capture_output=True, text=True)
        if done.returncode:
            raise NoBroker(f"Maven could not fetch {name}: {done.stdout[-500:]}")
        if not folder.exists():  # another run may have been quicker
            Path(draft, "jars").rename(folder)
    return folder


class JarBroker:
    """One node that is both broker and controller. It keeps its data and address across restarts."""

    def __init__(self, folder, port=None, settings=None, listeners=None):
        """`listeners` maps each further security protocol, such as SASL_SSL, to its port."""
        self.java = [*JAVA, "-cp", f"{fetch_jars()}/*"]
        self.folder = Path(folder)
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.process = None
        self.cluster_id = base64.b64encode(uuid.uuid4().bytes, b"AB").decode().rstrip("=")
        self.controller = f"127.0.0.1:{free_port()}"
        ports = {"PLAINTEXT": self.port} | (listeners or {})
        advertised = ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items())
        self.settings = (
            ONE_QUICK_NODE
            | {
                "node.id": 1,
                "process.roles": "broker,controller",
                "log.dirs": self.folder / "data",
                "listeners": f"{advertised},CONTROLLER://{self.controller}",
                "advertised.listeners": advertised,
                "listener.security.protocol.map": ",".join(
                    [*(f"{p}:{p}" for p in ports), "CONTROLLER:PLAINTEXT"]
                ),
                "controller.listener.names": "CONTROLLER",
                "controller.quorum.voters": f"1@{self.controller}",
                "share.coordinator.state.topic.replication.factor": 1,
                "share.coordinator.state.topic.min.isr": 1,
            }
            | (settings or {})
        )

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        properties = self.folder / "server.properties"
        properties.write_text("".join(f"{name}={value}\n" for name, value in self.settings.items()))
        if not (self.folder / "data").exists():
            command = [
                *self.java,
                "kafka.tools.StorageTool",
                "format",
                "-t",
                self.cluster_id,
                "-c",
                properties,
            ]
            with Process(command, self.folder) as formatter:
                formatter.finish()
        self.process = Process([*self.java, "kafka.Kafka", properties], self.folder)
        self.process.wait_for_log("Kafka Server started", seconds=180)

    def stop(self, how=signal.SIGKILL):
        if self.process:
            self.process.stop(how)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder / "data", ignore_errors=True)


@contextmanager
def jar_cluster(folder, size, settings):
    """Nodes that each hold a copy of every topic, and go on while a majority of them runs."""
    nodes = [JarBroker(Path(folder, f"kafka-{number}"), settings=settings) for number in range(size)]
    shared = {
        "controller.quorum.voters": ",".join(f"{n}@{node.controller}" for n, node in enumerate(nodes)),
        **dict.fromkeys(REPLICAS, size),
        **dict.fromkeys(["min.insync.replicas", "transaction.state.log.min.isr"], size // 2 + 1),
    }
    with ExitStack() as stack:
        for number, node in enumerate(nodes):
            node.cluster_id = nodes[0].cluster_id
            node.settings |= shared | {"node.id": number}
            stack.push(node)
        with ThreadPoolExecutor(size) as pool:  # none can finish starting alone
            list(pool.map(JarBroker.start, nodes))
        yield nodes


def docker_answers():
    import docker

    try:
        return docker.from_env(timeout=5).ping()
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def container_broker(port):
    from testcontainers.community.kafka import KafkaContainer

    container = KafkaContainer(IMAGE).with_kraft()
    for name, value in ONE_QUICK_NODE.items():
        container.with_env("KAFKA_" + name.upper().replace(".", "_"), str(value))
    if port:
        container.with_bind_ports(container.port, ("127.0.0.1", port))
    try:
        yield Remote(container.start(timeout=180).get_bootstrap_server())
    finally:
        container.stop()


def new_broker(folder, port=None):
    """A context manager for a broker: in Docker where an engine answers, else from the jars."""
    return container_broker(port) if docker_answers() else JarBroker(folder, port)


def main():
    parser = argparse.ArgumentParser(description="Run a Kafka broker until Ctrl-C. Its data is not kept.")
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) == 0:
            raise SystemExit(f"Port {port} is in use. Stop what listens there, or give another with --port.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), tempfile.TemporaryDirectory() as folder, new_broker(folder, port):
            print(
                f"Kafka is listening on localhost:{port}. Ctrl-C stops it and deletes its data.", flush=True
            )
            signal.pause()
    except NoBroker as error:
        raise SystemExit(f"No Docker engine answers, and {error}.") from None


if __name__ == "__main__":
    main()
