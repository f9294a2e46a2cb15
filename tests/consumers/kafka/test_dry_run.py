import json

import pytest

from idestream_core.transport.topics import ensure_topic
from tests.broker.messages import raw_admin, raw_producer
from tests.streams import generate, records

pytestmark = pytest.mark.kafka


@pytest.fixture
def dry_run(cli, broker, connection, unique):
    def run(values, *options):
        with connection.admin() as admin:
            ensure_topic(admin, unique("tried"), 1, {})
        with raw_producer(connection) as producer:
            for value in values:
                producer.send(unique("tried"), value)
        return cli(
            "consume",
            "--dry-run",
            "--bootstrap-servers",
            broker.address,
            "--topic",
            unique("tried"),
            *options,
        )

    return run


def test_it_shows_format_columns_rejects_and_clusters_and_leaves_no_trace(dry_run, connection, unique):
    values = [
        json.dumps(row | {"note": "fine"}).encode() for row in records(generate("steady", 2_000, dims=2))
    ]
    values[::20] = [b"\xff"] * 100
    code, out, _ = dry_run(values, "--group", unique("untouched"))
    assert code == 0
    for expected in ("Format: json", "Reject rate: 5.0%", "f0, f1", "note", "4 live"):
        assert expected in out
    with raw_admin(connection) as admin:
        assert unique("untouched") not in f"{admin.list_topics()} {admin.list_groups()}"


def test_it_fails_on_a_topic_that_it_cannot_use(dry_run):
    code, out, _ = dry_run([b"not json"] * 30)
    assert code == 1
    assert "Reject rate: 100%" in out


def test_it_says_so_when_there_is_nothing_to_try(dry_run, monkeypatch):
    monkeypatch.setattr("idestream_consumers.kafka.dry_run.SECONDS", 0)
    code, _, err = dry_run([b'{"a": 1}'], "--from", "latest")
    assert code == 1
    assert "no message" in err
