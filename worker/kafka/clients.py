"""Makes Kafka clients from a `Connection`, and turns their errors into plain ones without secrets."""

import logging
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from miner.errors import BadInput
from worker.errors import Failure
from worker.settings import DEFAULT_BROKERS, Connection

log = logging.getLogger("worker.kafka")

Client = TypeVar("Client")
Config = Mapping[str, Any]
_NONE: Config = {}

# What the delivery guarantee rests on. A user may repeat one of these values, but not change it.
_PRODUCER = {"enable.idempotence": "true", "acks": "all", "partitioner": "murmur2_random"}
_CONSUMER = {
    "isolation.level": "read_committed",
    "enable.auto.commit": "false",
    "enable.auto.offset.store": "false",
    "allow.auto.create.topics": "false",
    "group.protocol": "classic",
    "partition.assignment.strategy": "cooperative-sticky",
}
_OURS = {
    "group.id": "use --group",
    "auto.offset.reset": "use --start",
    "transaction.timeout.ms": "use --transaction-timeout",
    "transactional.id": "it comes from --group",
    "enable.partition.eof": "leave it out",
    "delivery.report.only.error": "leave it out",
    "default.topic.config": "give its settings one by one",
}
_ALIASES = {
    "request.required.acks": "acks",
    "auto.commit.enable": "enable.auto.commit",
    "metadata.broker.list": "bootstrap.servers",
    "sasl.mechanisms": "sasl.mechanism",
}
_SECRET = re.compile(r"password|secret|passphrase|jaas|token|key\.pem|private|oauthbearer\.config|user\.info")

_LASTING = (
    KafkaError.GROUP_MAX_SIZE_REACHED,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.INVALID_TIMESTAMP,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.RECORD_LIST_TOO_LARGE,
    KafkaError.UNSUPPORTED_VERSION,
)
_REFUSED_LOGIN = (KafkaError._AUTHENTICATION, KafkaError._SSL)
_REMEDIES = {
    KafkaError.INCONSISTENT_GROUP_PROTOCOL: "another kind of consumer uses this name; choose another --group",
    KafkaError.INVALID_SESSION_TIMEOUT: "the broker does not allow this --session-timeout",
    KafkaError.INVALID_TRANSACTION_TIMEOUT: "the broker does not allow this --transaction-timeout",
    KafkaError.MSG_SIZE_TOO_LARGE: "the topic's max.message.bytes or message.max.bytes is too small",
    KafkaError._AUTHENTICATION: "the login failed; check sasl.mechanism, the user name and the password",
    KafkaError._SSL: "the TLS handshake failed; check security.protocol, ssl.ca.location and the host name",
    KafkaError._RESOLVE: "the host name is not known; check --brokers",
    KafkaError._TRANSPORT: "no broker answers; check --brokers and security.protocol",
}

NO_KERBEROS = (
    ". GSSAPI is Kerberos, and is what an unset sasl.mechanism means. The confluent-kafka wheel is built "
    "without it: name another sasl.mechanism, or build against a librdkafka that has it with "
    "`pip install --force-reinstall --no-binary confluent-kafka confluent-kafka`"
)
_MSK_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")


def is_denied(error: KafkaError) -> bool:
    """Whether the user lacks a right."""
    return error.name().endswith("AUTHORIZATION_FAILED")


def is_lasting(error: KafkaError) -> bool:
    """Whether trying again would only bring the same refusal."""
    return is_denied(error) or error.code() in _LASTING


def _pair(line: str, place: str) -> tuple[str, str]:
    key, equals, value = map(str.strip, line.partition("="))
    if not equals or not re.fullmatch(r"[a-z][\w.]*", key):
        raise BadInput(f"{place} is not KEY=VALUE")  # it may be a password, so it is not shown
    return key, value


def _user_config(connection: Connection) -> dict[str, str]:
    pairs = []
    if path := connection.kafka_config:
        try:
            with open(path, encoding="utf-8-sig") as file:  # noqa: PTH123 - it may be given as text
                lines = [line.strip() for line in file]
        except (OSError, UnicodeDecodeError) as error:
            raise BadInput(f"cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8')}") from None
        pairs += [
            _pair(line, f"{path} line {n}") for n, line in enumerate(lines, 1) if line and line[0] not in "#!"
        ]
    pairs += [_pair(text, f"--kafka option {n}") for n, text in enumerate(connection.kafka, 1)]

    config, fixed = {}, _PRODUCER | _CONSUMER
    for key, value in pairs:
        bare = key.removeprefix("topic.")  # librdkafka takes topic settings with or without this prefix
        name = _ALIASES.get(bare, bare)
        if name in _OURS:
            raise BadInput(f"the Kafka setting {key} cannot be changed; {_OURS[name]}")
        if name == "group.instance.id":  # two clients with one id would fence each other for ever
            log.info("group.instance.id is left out: a worker's clients need no fixed identity")
        elif name not in fixed:
            config[_ALIASES.get(key, key)] = value
        elif value.lower().replace("-1", "all") != fixed[name]:
            raise BadInput(
                f"the Kafka setting {key} must stay {fixed[name]}, or delivery is not exactly once"
            )
    if connection.brokers != DEFAULT_BROKERS or "bootstrap.servers" not in config:
        config["bootstrap.servers"] = connection.brokers
    return config


class Clients:
    """Makes clients that share one connection's settings.

    `tuning` holds defaults that the user's settings override; `fixed` overrides the user's.
    """

    def __init__(self, connection: Connection) -> None:
        self._config = _user_config(connection)
        self._timeout = connection.connect_timeout
        self._admin_client: Callable[..., AdminClient] = connection.admin_client or AdminClient
        secrets = {value for key, value in self._config.items() if value and _SECRET.search(key)}
        self._secrets = sorted(secrets, key=len, reverse=True)
        self.brokers = self._config["bootstrap.servers"]
        self.client_id = self._config.get("client.id", "iihum")
        self.restamped: set[str] = set()  # the topics that refuse a message's own, older timestamp
        self._login = token_login(self._config)
        self._lost_connection: KafkaError | None = None  # the latest cause that any client gave for one

    def producer(self, tuning: Config = _NONE, fixed: Config = _NONE) -> Producer:
        tuning = {"compression.type": "lz4", **tuning}
        return self._make(Producer, tuning, {**_PRODUCER, **fixed})

    def plain_producer(self, tuning: Config = _NONE, fixed: Config = _NONE) -> Producer:
        """For messages that are asked again if they are lost, and may come twice. It sends them at once."""
        tuning = {
            "linger.ms": 0,
            "message.timeout.ms": 10_000,
            "queue.buffering.max.kbytes": 65_536,
            **tuning,
        }
        return self.producer(
            tuning, {"enable.idempotence": False, "allow.auto.create.topics": False, **fixed}
        )

    def consumer(self, group: str, tuning: Config = _NONE, fixed: Config = _NONE) -> Consumer:
        """A `read_committed` consumer that commits nothing, and fails on an offset that is gone."""
        tuning = {"fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 100, "check.crcs": True, **tuning}
        return self._make(
            Consumer, tuning, {**_CONSUMER, "group.id": group, "auto.offset.reset": "error", **fixed}
        )

    def admin(self) -> AdminClient:
        return self._make(self._admin_client, {}, {"allow.auto.create.topics": "false"})

    def _make(self, kind: Callable[..., Client], tuning: Config, fixed: Config) -> Client:
        common = {"client.id": "iihum", "socket.keepalive.enable": True}
        # Even a new client waits half the shortest backoff between its first and second connection.
        common |= {"reconnect.backoff.ms": 20, "reconnect.backoff.max.ms": 1000}
        callbacks = {"error_cb": self._note, "logger": self}
        try:
            return kind({**common, **tuning, **self._config, **self._login, **fixed, **callbacks})
        except (KafkaException, TypeError, ValueError) as error:
            cause = error.args[0].str() if isinstance(error, KafkaException) else str(error)
            remedy = NO_KERBEROS if "GSSAPI" in cause else ""
            raise BadInput(f"the Kafka settings are wrong: {self.scrub(cause)}{remedy}") from None

    def _note(self, error: KafkaError) -> None:
        if error.code() in _REMEDIES:
            self._lost_connection = error

    def log(self, level: int, template: str, *arguments: object) -> None:
        """Takes librdkafka's log lines. They repeat each error many times, so they show only with `debug`."""
        log.log(logging.INFO if "debug" in self._config else logging.DEBUG, self.scrub(template % arguments))

    def scrub(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def check(self, stop: threading.Event | None = None) -> None:
        """Return once a broker answers, or `stop` is set. Else raise a `Failure` that names the cause."""
        admin, deadline = self.admin(), time.monotonic() + self._timeout
        while not (stop and stop.is_set()):
            try:
                admin.list_topics(timeout=1)
                return
            except KafkaException as error:
                admin.poll(0)
                if self.is_refused or time.monotonic() > deadline:
                    raise self.failure(error.args[0], f"connect to Kafka at {self.brokers}") from None

    @property
    def is_refused(self) -> bool:
        """Whether a broker was reached, but would not let this client in."""
        return self._lost_connection is not None and self._lost_connection.code() in _REFUSED_LOGIN

    def describe(self, error: KafkaError) -> str:
        """The cause of `error` in plain words."""
        vague = (KafkaError._TRANSPORT, KafkaError._TIMED_OUT, KafkaError._MSG_TIMED_OUT)
        if error.code() in vague and self._lost_connection:
            error = self._lost_connection
        remedy = "this user lacks the right" if is_denied(error) else _REMEDIES.get(error.code())
        return self.scrub(f"{remedy} ({error.str()})" if remedy else error.str())

    def failure(self, error: KafkaError, doing: str) -> Failure:
        return Failure(f"cannot {doing}: {self.describe(error)}")

    @contextmanager
    def explained(self, doing: str) -> Iterator[None]:
        """Turn a `KafkaException` into a `Failure`. `doing` follows "cannot", as in "read the topic x"."""
        try:
            yield
        except KafkaException as error:
            raise self.failure(error.args[0], doing) from None


def token_login(config: Mapping[str, str]) -> dict[str, Any]:
    """The client settings that `sasl.mechanism=AWS_MSK_IAM` stands for. Empty for any other mechanism."""
    if config.get("sasl.mechanism") != "AWS_MSK_IAM":
        return {}
    try:
        signer = import_module("aws_msk_iam_sasl_signer.MSKAuthTokenProvider")
    except ImportError:
        raise BadInput("sasl.mechanism=AWS_MSK_IAM needs an extra: pip install 'iihum[msk]'") from None
    host = _MSK_HOST.search(config["bootstrap.servers"])
    region = host[1] if host else os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if not region:
        raise BadInput("sasl.mechanism=AWS_MSK_IAM needs AWS_REGION, since --brokers does not name a region")

    def token(_: str | None) -> tuple[str, float]:
        try:
            text, expires_at = signer.generate_auth_token(region)
        except Exception as error:  # whatever the AWS SDK raises
            raise BadInput(f"cannot sign in to Amazon MSK: {error}") from None
        return text, expires_at / 1000

    return {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER", "oauth_cb": token}
