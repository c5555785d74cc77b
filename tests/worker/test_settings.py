import pytest

from miner import BadInput
from miner.common.setting import parse_bytes
from tests.worker.running import settings
from worker.kafka.clients import Clients
from worker.settings import Connection, Topics


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"start": "yesterday"}, "earliest, latest, or a time"),
        ({"keyed": True, "stream_field": "store"}, "give one of them"),
        ({"changes_topic": "patterns"}, "already in use"),
        ({"spread": True, "window": 1000}, "window is a number of orders, which cannot be exact with spread"),
        ({"keyed": True, "total": True, "window": 1000}, "cannot be exact with keyed and total"),
        ({"spread": True, "keyed": True}, "for a single stream"),
        ({"spread": True, "stream_column": "store"}, "cannot be used with stream_column"),
        ({"keyed": True, "history": ("a.csv",)}, "needs stream_column"),
        ({"batch_size": 0}, "batch_size"),
        ({"publish_interval": float("nan")}, "publish_interval"),
        ({"metrics_top_patterns": 51}, "from 0 to 50"),
    ],
)
def test_bad_settings_are_named(given, named):
    with pytest.raises(BadInput, match=named):
        settings(**given)


@pytest.mark.parametrize(
    "given", [{"input_topic": "patterns"}, {"output_topic": "iihum-changelog"}, {"group": "a b"}]
)
def test_a_topic_cannot_have_two_jobs_or_an_illegal_name(given):
    with pytest.raises(BadInput):
        Topics(**given)


def test_sizes_are_read_as_containers_spell_them():
    assert list(map(parse_bytes, ["4G", "1.5GiB", "500 mb", "2Ki", "77"])) == [
        4 << 30,
        3 << 29,
        500 << 20,
        2048,
        77,
    ]
    with pytest.raises(BadInput):
        parse_bytes("lots")


@pytest.mark.parametrize(
    "pair",
    [
        "acks=1",
        "topic.request.required.acks=0",
        "enable.idempotence=false",
        "isolation.level=read_uncommitted",
        "auto.commit.enable=true",
        "auto.offset.reset=latest",
        "transactional.id=mine",
        "group.id=other",
    ],
)
def test_no_client_setting_can_switch_off_the_guarantee(pair):
    with pytest.raises(BadInput, match=pair.partition("=")[0]):
        Clients(Connection(kafka=(pair,)))


def test_a_providers_settings_file_works_as_it_is(tmp_path):
    path = tmp_path / "client.properties"
    path.write_bytes(
        b"\xef\xbb\xbf# a comment\r\nbootstrap.servers = there:9092\r\n\r\nacks=-1\r\nsasl.password=a=b\r\n"
    )
    assert Clients(Connection(kafka_config=path)).brokers == "there:9092"
    clients = Clients(Connection(kafka_config=path, brokers="here:9092"))
    assert (clients.brokers, clients.scrub("is a=b wrong?")) == ("here:9092", "is *** wrong?")


def test_a_secret_shows_in_no_error_or_repr():
    with pytest.raises(BadInput, match="--kafka option 1") as caught:
        Clients(Connection(kafka=("hunter2",)))
    assert "hunter2" not in str(caught.value) + repr(
        settings(connection=Connection(kafka=("sasl.password=hunter2",)))
    )


def test_kerberos_is_refused_with_the_way_to_get_it():
    clients = Clients(Connection(kafka=("security.protocol=SASL_SSL",)))
    with pytest.raises(BadInput, match=r"Kerberos.*--no-binary confluent-kafka"):
        clients.admin()
