import json
import signal
import subprocess
import sys
import time
from collections import Counter
from random import Random

import pyarrow as pa
import pytest

from idestream_core.errors import UserError
from idestream_core.transport.client import Connection
from idestream_core.transport.clients import interface
from idestream_core.transport.topics import ensure_topic, find_topic
from idestream_producers.kafka import publisher
from idestream_producers.kafka.publisher import Destination, open_publisher
from tests.broker.fixtures import both_clients
from tests.broker.messages import raw_producer, read_all
from tests.broker.node import free_ports
from tests.streams import generate, records, write_csv

pytestmark = pytest.mark.kafka
both_formats = pytest.mark.parametrize("format", ["json", "arrow"])


@pytest.fixture
def topic(unique):
    return unique("replay")


@pytest.fixture
def produce(cli, broker, topic, library):
    return lambda *arguments: cli(
        "produce", *arguments, "--bootstrap-servers", broker.address, "--topic", topic, "--client", library
    )


def contents(message):
    if message.headers:
        return pa.ipc.open_stream(message.value).read_all().to_pylist()
    return [json.loads(message.value)]


def written(connection, topic):
    return [record for message in read_all(connection, topic) for record in contents(message)]


def jsonl(path, rows):
    path.write_text("".join(f"{row if isinstance(row, str) else json.dumps(row)}\n" for row in rows))
    return path


@both_formats
@both_clients
def test_every_record_arrives_once_in_order_and_unchanged(produce, connection, topic, tmp_path, format):
    stream = generate("births", 4_500, dims=3)
    code, out, _ = produce(write_csv(tmp_path / "in.csv", stream, labelled=False), "--format", format)
    assert (code, out) == (0, f"4,500 records written to {topic} ({format}, 1 partition)\n")
    assert written(connection, topic) == records(stream, labelled=False)


@both_formats
def test_records_without_a_key_are_spread_evenly(produce, connection, topic, tmp_path, format):
    produce(
        jsonl(tmp_path / "in.jsonl", [{"n": n} for n in range(8_000)]), "--format", format, "--partitions", 4
    )
    sizes = Counter(message.partition for message in read_all(connection, topic) for _ in contents(message))
    assert sizes == dict.fromkeys(range(4), 2_000)


@both_formats
def test_a_key_keeps_its_order_in_the_partition_that_other_clients_choose(
    produce, connection, topic, tmp_path, format
):
    rows = [{"Device": f"{n % 11:03}", "n": n} for n in range(3_000)]
    produce(jsonl(tmp_path / "in.jsonl", rows), "--format", format, "--partitions", 3, "--key", "device")
    messages = read_all(connection, topic)
    with raw_producer(connection) as other:
        for key in {f"{n:03}" for n in range(11)}:
            own = [message for message in messages if message.key == key.encode()]
            assert [row for message in own for row in contents(message)] == [
                row for row in rows if row["Device"] == key
            ]
            assert {message.partition for message in own} == {
                other.send(topic, b"", key.encode()).get(10).partition
            }


def test_a_loop_is_cut_at_the_limit(produce, connection, topic, tmp_path):
    produce(jsonl(tmp_path / "in.jsonl", [{"n": n} for n in range(3)]), "--loop", "--limit", 7)
    assert [row["n"] for row in written(connection, topic)] == [0, 1, 2, 0, 1, 2, 0]


@pytest.mark.parametrize("pace", [("--rate", 4), ("--speed", 240, "--time", "at")])
def test_a_pace_spreads_the_records_over_time(produce, connection, topic, tmp_path, pace):
    rows = [{"at": f"2026-01-01T00:0{minute}:00", "n": minute} for minute in range(5)]
    started = time.time()
    produce(jsonl(tmp_path / "in.jsonl", rows), *pace)
    assert read_all(connection, topic)[4].timestamp / 1000 - started >= 0.99


def test_unreadable_records_are_named_counted_and_kept_out(produce, connection, topic, tmp_path):
    code, out, err = produce(jsonl(tmp_path / "in.jsonl", [{"n": 1}, "{broken", {"n": 2}]))
    assert code == 0
    assert "1 unreadable skipped (1 not_json)" in out
    assert "line 2" in err
    assert written(connection, topic) == [{"n": 1}, {"n": 2}]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [(["{broken"], (), "no record"), ([{"n": 1}], ("--key", "m"), "no column 'm'")],
)
def test_a_mistake_creates_no_topic(produce, connection, topic, tmp_path, rows, options, message):
    code, _, err = produce(jsonl(tmp_path / "in.jsonl", rows), *options)
    assert code == 1
    assert message in err
    with connection.admin() as admin:
        assert find_topic(admin, topic) is None


def test_a_topic_keeps_its_partitions(produce, connection, topic, tmp_path):
    source = jsonl(tmp_path / "in.jsonl", [{"n": 1}])
    produce(source, "--partitions", 2)
    code, _, err = produce(source, "--partitions", 3)
    assert (code, len(written(connection, topic))) == (1, 1)
    assert "exists with 2 partitions" in err
    assert "2 partitions" in produce(source).out


@both_formats
@both_clients
def test_a_record_of_megabytes_fits_a_new_topic(produce, connection, topic, tmp_path, format):
    rows = [{"text": "a"}, {"text": Random(0).randbytes(1_500_000).hex()}, {"text": "c"}]
    produce(jsonl(tmp_path / "in.jsonl", rows), "--format", format)
    assert written(connection, topic) == rows


@both_clients
def test_a_record_that_the_broker_refuses_fails_the_run(produce, connection, topic, tmp_path):
    with connection.admin() as admin:
        ensure_topic(admin, topic, 1, {"max.message.bytes": "10000"})
    code, _, err = produce(
        jsonl(
            tmp_path / "in.jsonl", [{"text": "a"}, {"text": Random(0).randbytes(20_000).hex()}, {"text": "c"}]
        )
    )
    assert code == 1
    assert "max.message.bytes" in err


def test_an_unreachable_broker_gets_one_line(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(interface, "CONNECT_SECONDS", 0.3)
    address = f"127.0.0.1:{free_ports(1)[0]}"
    code, out, err = cli(
        "produce", jsonl(tmp_path / "in.jsonl", [{"n": 1}]), "--bootstrap-servers", address, "--topic", "t"
    )
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert f"cannot reach Kafka at {address}" in err


@both_clients
def test_when_the_broker_goes_the_queue_stays_bounded_and_the_error_says_what_is_safe(
    own_broker, topic, monkeypatch, library
):
    monkeypatch.setattr(publisher, "QUEUE_BYTES", 1 << 20)
    table, queued = pa.table({"text": ["x" * 1000] * 100}), []

    def replay():
        with open_publisher(Connection(own_broker.address, library=library), Destination(topic)) as sender:
            sender.send(table)
            sender.finish()
            monkeypatch.setattr(publisher, "PATIENCE_SECONDS", 0.5)
            own_broker.stop()
            try:
                while True:
                    queued.append(table.nbytes)
                    sender.send(table)
            finally:
                own_broker.start()

    with pytest.raises(UserError, match=r"cannot reach.*The first 100 records are written"):
        replay()
    assert 0 < sum(queued) < 1 << 20


def test_an_endless_replay_ends_cleanly_at_sigterm(broker, connection, topic, tmp_path):
    source = jsonl(tmp_path / "in.jsonl", [{"n": n} for n in range(50)])
    with connection.admin() as admin:
        ensure_topic(admin, topic, 1, {})
    command = [
        "produce",
        source,
        "--loop",
        "--rate",
        "500",
        "--bootstrap-servers",
        broker.address,
        "--topic",
        topic,
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "idestream", *command], stdout=subprocess.PIPE, text=True
    ) as process:
        while process.poll() is None and not read_all(connection, topic):
            time.sleep(0.2)
        process.send_signal(signal.SIGTERM)
        out = process.communicate(timeout=60)[0]
    assert process.returncode == 0
    assert out.startswith(f"{len(written(connection, topic)):,} records written")
