"""Logins, certificates and the rights that docs/security.md lists, on a broker that enforces them."""

import base64
import json
import re
import socket
import sys
import time
from types import SimpleNamespace

import pytest
from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion

from tests.faults.checker import check
from tests.faults.secured import STORE_PASSWORD, SecuredBroker, make_certificate
from tests.faults.workers import Workers, require_failure
from tests.http.served import client_of
from tests.processes import ROOT, wait_for
from tests.shop import Shop
from tests.worker.running import Harness
from worker.errors import Failure
from worker.settings import Connection

pytestmark = pytest.mark.faults

DENIED = "lacks the right"


@pytest.fixture(scope="module")
def broker(own_broker):
    return own_broker(SecuredBroker)


def rights(shop, *titles):
    """The rights in the rows of the manual's tables that have these titles."""
    names = {
        "GROUP": shop.group,
        "INPUT": shop.input,
        "OUTPUT": shop.output,
        **{name: f"{shop.group}-{name.lower()}" for name in ("CHANGES", "ROWS", "CATALOG")},
    }
    lines = (ROOT / "docs" / "security.md").read_text().replace("`", "").splitlines()
    rows = [line.strip("| ").split(" | ") for line in lines if line.startswith("| ")]
    assert set(titles) <= {row[0] for row in rows}
    return [
        (kind, re.sub("[A-Z]+", lambda word: names[word[0]], name), operation)
        for _, kind, name, operations, *_ in (row for row in rows if row[0] in titles)
        for operation in operations.split(", ")
    ]


def each_weakened(granted):
    """The same rights, with each in turn cut down to Describe, or left out if it is that already."""
    for right in granted:
        weaker = [] if right[2] == "Describe" else [(*right[:2], "Describe")]
        yield [other for other in granted if other != right] + weaker


def test_the_worker_needs_exactly_the_listed_rights(broker, crew, shop):
    least = rights(shop, "run")
    login = broker.login(broker.new_user([*least, ("Topic", f"{shop.group}-*", "Describe")]))
    require_failure(
        crew.start(*login), f"{DENIED}.*--create --topic {shop.changelog} .*cleanup.policy=compact"
    )
    shop.create(shop.changelog, config={"cleanup.policy": "compact"})
    shop.create(shop.rejected)

    for fewer in each_weakened(least):
        crew.till.sell()
        require_failure(crew.start("--drain", *broker.login(broker.new_user(fewer))), DENIED)

    log = crew.start("--drain", *broker.login(broker.new_user(least))).finish().log
    check(shop)
    assert "cannot check that" in log
    assert "`iihum ask` will not work" in log
    assert "`iihum replay` will not work" in log


def test_features_and_other_commands_need_exactly_the_listed_rights(broker, shop, tmp_path):
    def prove(command, *arguments):
        granted = rights(shop, command)
        for fewer in each_weakened(granted):  # in the table's order, since a failed reset is half done
            require_failure(shop.start(command, *arguments, *broker.login(broker.new_user(fewer))), DENIED)
        return shop.iihum(command, *arguments, *broker.login(broker.new_user(granted)))

    shop.create()
    (orders := tmp_path / "orders.jsonl").write_text('{"items": {"tea": 2, "jam": 3}}\n' * 2)
    prove("produce", orders)
    shop.send([b"not JSON"])

    extras = "Creating its topics", "Checking its topics", "Answering ask", "Taking replays"
    worker = shop.worker("--top-k", 5, *broker.login(broker.new_user(rights(shop, "run", *extras))))
    shop.wait_for_set(2)
    assert '"jam"' in prove("watch", "--once", "--format", "jsonl").output
    assert '"jam"' in prove("ask", "--top-k", 5, "--format", "jsonl").output
    assert str(worker.popen.pid) in prove("status").output
    assert worker.stop() == 0
    assert "cannot" not in worker.log

    prove("replay")
    assert len(shop.read(f"{shop.group}-replays")) == 1
    prove("backup", tmp_path / "backup")
    prove("reset", "--yes")
    assert not shop.partitions(shop.changelog)
    assert shop.read(shop.output)[-1].value() is None
    shop.delete(shop.output)
    prove("restore", tmp_path / "backup")


def test_a_server_needs_exactly_the_listed_rights(broker, shop):
    def serve(granted):
        return shop.start("serve", "--port", 0, *broker.login(broker.new_user(granted)))

    shop.create()
    shop.send([{"items": {"tea": 2}}])
    shop.worker("--drain").finish()
    least = rights(shop, "serve")
    for fewer in each_weakened(least):
        require_failure(serve(fewer), DENIED)

    plain = serve(least)
    informed = serve([*least, *rights(shop, "A server's status")])
    for warning in ("are behind the input", "are running"):
        plain.wait_for(lambda warning=warning: warning in plain.log, "a warning")
    assert client_of(plain).json("patterns")["transactions"] == 1
    informed.wait_for(lambda: client_of(informed).json("status")["has_leader"] is False, "the status")
    assert "cannot" not in informed.log


def test_keyed_streams_over_scram_leak_no_secret_even_when_debugging(broker, shop):
    crew, more = Workers(shop, keyed=True), ("--rows-topic", "--catalog-topic")
    shop.create(f"{shop.group}-catalog")
    shop.send([{"label": "Tea"}], f"{shop.group}-catalog", key="tea")
    user = broker.new_user(
        rights(
            shop,
            "run",
            "Creating its topics",
            "Several shards",
            "Their totals and clock",
            "--changes-topic",
            *more,
        )
    )
    password = broker.passwords[user]
    method = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
    shop.admin.alter_user_scram_credentials([UserScramCredentialUpsertion(user, method, password.encode())])
    wait_for(lambda: user in shop.admin.describe_user_scram_credentials().result(), "the credentials")

    login = broker.login(user, sasl_mechanism="SCRAM-SHA-512", debug="all")
    worker = crew.lead(
        *(f"--{job}-topic={shop.group}-{job}" for job in ("changes", "rows", "catalog")),
        *login,
    )
    pages = [worker.get(path)[1] for path in ("/metrics", "/healthz", "/readyz")]
    assert worker.stop() == 0
    assert "sasl.password" in worker.log  # the settings were logged
    for text in (worker.log, worker.output, *pages):
        assert password not in text
        assert base64.b64encode(password.encode()).decode() not in text

    crew.drain("--window=9000d", "--shorten-window", "--reconfigure", *broker.login(user))  # one clock
    granted = [*rights(shop, "reset"), ("Topic", f"{shop.group}-keys", "Delete")]
    shop.iihum("reset", "--yes", *broker.login(broker.new_user(granted)))


def test_a_transaction_timeout_over_the_brokers_limit_stops_a_standby_at_its_start(broker, shop):
    shop.create()
    with Harness(shop) as work:
        work.start().wait_until_leading()
        standby = work.start(transaction_timeout=600)
        standby.wait_for(lambda: standby.has_ended or standby.metric("shards", role="standby"), "a verdict")
        with pytest.raises(Failure, match="does not allow this --transaction-timeout"):
            standby.stop()


def test_amazon_msk_logs_in_with_tokens_from_its_signer(broker, shop, monkeypatch):
    def sign(region):
        expiry = time.time() + 600
        parts = {"alg": "none"}, {"sub": region, "iat": expiry - 610, "exp": expiry}
        spelled = [base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts]
        return ".".join([*spelled, ""]), expiry * 1000

    signer = SimpleNamespace(generate_auth_token=sign)
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer.MSKAuthTokenProvider", signer)
    monkeypatch.setenv("AWS_REGION", "eu-north-1")
    broker.grant("eu-north-1", rights(shop, "run", "Creating its topics"))
    shop.create()
    shop.send([{"items": {"tea": 1}}])
    login = "sasl.mechanism=AWS_MSK_IAM", f"ssl.ca.location={broker.certificate}"
    with Harness(shop) as work:
        work.drain(connection=Connection(brokers=broker.secure_address, kafka=login))
    assert shop.sets()[-1]["transactions"] == 1


def test_a_client_certificate_logs_in(broker, shop, tmp_path):
    shop.create()
    broker.grant("CN=broker", rights(shop, "produce"))
    (orders := tmp_path / "orders.jsonl").write_text('{"items": {"tea": 2}}\n')
    settings = {
        "security.protocol": "SSL",
        "ssl.ca.location": broker.certificate,
        "ssl.keystore.location": broker.store,
        "ssl.keystore.password": STORE_PASSWORD,
        "debug": "all",
    }
    options = [f"--kafka={name}={value}" for name, value in settings.items()]
    assert (
        STORE_PASSWORD not in shop.iihum("produce", orders, "--brokers", broker.mutual_address, *options).log
    )
    assert len(shop.read(shop.input)) == 1


@pytest.fixture
def nowhere():
    """An address that is ours, and refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


def test_wrong_addresses_and_logins_get_plain_errors(broker, nowhere, tmp_path):
    user = broker.new_user([])
    secret, wrong = broker.passwords[user], "not-the-password"
    _, stranger = make_certificate(tmp_path, "stranger")
    brief = "--connect-timeout", 3
    jaas = f'org.apache.kafka.common.security.plain.PlainLoginModule required password="{secret}";'
    cases = [
        (("--brokers", nowhere, *brief), 1, f"{nowhere}: no broker answers"),
        (("--brokers", broker.secure_address, *brief), 1, "security.protocol"),
        (broker.login(user, sasl_password=wrong, debug="all"), 1, "the login failed"),
        (broker.login(user, sasl_mechanism="SCRAM-SHA-256"), 1, "the login failed; check sasl.mechanism"),
        (broker.login(user, ssl_ca_location=stranger), 1, "TLS handshake failed.*ssl.ca.location"),
        (broker.login(user), 1, f"cannot use the topic .*{DENIED}"),
        (broker.login(user, sasl_pasword=wrong), 2, "sasl.pasword"),
        (broker.login(user, sasl_jaas_config=jaas), 2, "JAAS"),
        (broker.login(user, acks=1), 2, "acks must stay all"),
        ((*broker.login(user), "--kafka", f"sasl.password {wrong}"), 2, "not KEY=VALUE"),
    ]
    with Shop(broker.address, tmp_path) as shop:
        for worker, (_, status, complaint) in zip(
            [shop.worker(*case[0]) for case in cases], cases, strict=True
        ):
            require_failure(worker, complaint, status)
            assert secret not in worker.log
            assert wrong not in worker.log
