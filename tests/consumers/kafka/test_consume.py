import json
import socket
import subprocess
import time
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import SerializationContext

from idestream_core.transport.clients import interface
from idestream_core.transport.encoding import encode_records
from idestream_core.transport.topics import COMPACTED
from tests.broker.fixtures import both_clients
from tests.broker.messages import create, raw_admin, raw_producer, read_all, read_table, send, wait_until
from tests.needs import need, need_data
from tests.schema_registry import LOGIN, schema_registry

pytestmark = pytest.mark.kafka

FILES = {
    "kdd99": "kddcup.data_10_percent.gz",
    "covertype": "covtype.data.gz",
    "power": "household_power_consumption.zip",
}
CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]


@pytest.mark.parametrize(
    "limit", [["--limit", 20_000], pytest.param([], marks=pytest.mark.soak)], ids=["20k", "all"]
)
@pytest.mark.parametrize("format", ["json", "arrow"])
@pytest.mark.parametrize("name", FILES)
def test_a_data_set_through_kafka_gives_what_run_gives(site, cli, tmp_path, name, format, limit):
    need_data(FILES[name])
    out, events = tmp_path / "out.parquet", tmp_path / "events.jsonl"
    assert cli("run", name, *limit, "--out", out, "--events", events).code == 0
    assert cli("produce", name, *limit, *site.arguments("produce")[1:5], "--format", format).code == 0

    site.drain()

    due, got = pa.parquet.read_table(out), read_table(site.connection, f"{site.group}.assignments")
    for column in {"row", "model", "cluster", "score", "outlier", "label"} & set(due.column_names):
        assert got[column].equals(due[column]), column
    told = [json.loads(line) for line in events.read_text().splitlines()]
    assert [(e["type"], e["row"]) for e in site.output("events")] == [(e["type"], e["row"]) for e in told]


@both_clients
def test_outputs_keep_the_key_partition_offset_and_format_of_their_input(site):
    site.create(2)
    [frame] = encode_records(pa.table({"a": [1.0, 2.0, 3.0]}), "arrow")
    site.send([(b"pump", {"a": 0.5}, []), (b"fan", frame.value, frame.headers)], partition=1)

    site.drain()

    plain, framed = read_all(site.connection, f"{site.group}.assignments")
    assert (plain.partition, plain.key, plain.headers) == (1, b"pump", [])
    assert (framed.partition, framed.key, framed.headers) == (1, b"fan", frame.headers)
    table = read_table(site.connection, f"{site.group}.assignments", 1).select(["row", "partition", "offset"])
    assert table.to_pydict() == {"row": [0, 1, 2, 3], "partition": [1] * 4, "offset": [0, 1, 1, 1]}
    with site.connection.admin() as admin:
        assert admin.topic_settings(f"{site.group}.checkpoints")["cleanup.policy"] == "compact"


@both_clients
def test_every_codec_is_read_and_written(site, monkeypatch):
    for codec in CODECS:
        send(site.connection, site.topic, site.messages(500), codec=codec)
        with monkeypatch.context() as patch:
            patch.setenv("IDESTREAM_KAFKA_COMPRESSION_TYPE", codec)
            site.drain()

    assert site.assert_undisturbed()["records"] == 500 * len(CODECS)


def test_an_independent_client_writes_the_input_and_reads_the_output(site):
    kcat = [need("kcat", "apt-get install kcat"), "-b", site.connection.bootstrap_servers]
    site.create()
    for codec in CODECS:
        lines = b"".join(message.value + b"\n" for message in site.messages(250))
        subprocess.run([*kcat, "-P", "-t", site.topic, "-z", codec], input=lines, check=True)

    site.drain()

    reading = ["-C", "-e", "-q", "-t", f"{site.group}.assignments", "-X", "isolation.level=read_committed"]
    outputs = list(map(json.loads, subprocess.check_output([*kcat, *reading]).splitlines()))
    assert [output["row"] for output in outputs] == list(range(1250))
    assert outputs == site.output("assignments")


def test_bytes_that_are_not_utf8_and_a_tombstone_are_rejected_with_reasons(site):
    site.send([{"a": 1}, b"\xff\xfesecret", None, {"a": 2}])

    site.drain()
    site.drain("--reject-payloads", group=site.group + "-open")

    assert [output["offset"] for output in site.output("assignments")] == [0, 3]
    rejects = site.output("rejects")
    assert [(reject["row"], reject["partition"], reject["offset"]) for reject in rejects] == [
        (1, 0, 1),
        (2, 0, 2),
    ]
    assert len({reject["reason"] for reject in rejects}) == 2
    assert "secret" not in str(rejects)
    assert site.output("rejects", site.group + "-open")[0]["payload"] == r"\xff\xfesecret"


def test_poison_messages_leave_the_other_assignments_as_they_were(site):
    site.create(2, {"max.message.bytes": str(80 << 20)})
    [frame] = site.messages(250, partition=9, format="arrow")
    poison = [
        b"",
        b"plain words",
        b'{"f0": "\xff"}',
        b"[1, 2]",
        b'{"f0": "high", "f1": [1], "f2": null, "f3": {}}',
        b'{"f0": 1, "pad": "' + b"x" * (65 << 20) + b'"}',
        b'{"f0":' * 100_000 + b"1" + b"}" * 100_000,
        (None, frame.value[:-500], frame.headers),
        (b"k" * (2 << 20), b'{"f0": 1}', []),
    ]
    sound = site.messages(4500)
    site.send(sound, partition=1)
    for index, message in enumerate(poison):
        send(site.connection, site.topic, [*sound[500 * index :][:500], message])
        if index == 4:
            site.drain()

    assert site.assert_undisturbed()["rejects"] == len(poison)
    poisoned, clean = (read_table(site.connection, f"{site.group}.assignments", p) for p in (0, 1))
    assert poisoned.select(["cluster", "score"]) == clean.select(["cluster", "score"])


def test_frames_that_unpack_to_more_than_a_transaction_should_hold_are_spread_over_several(site, monkeypatch):
    site.send(
        [m for _ in range(4) for format in ("arrow", "json") for m in site.messages(250, format=format)]
    )
    with monkeypatch.context() as patch:
        patch.setattr("idestream_consumers.kafka.partition.TRANSACTION_BYTES", 1)
        site.drain()

    keys = [message.key for message in read_all(site.connection, f"{site.group}.checkpoints")]
    assert keys.count(b"progress") >= 8
    assert site.assert_undisturbed()["records"] == 2000


def test_sigterm_commits_a_checkpoint_so_that_the_next_start_replays_nothing(site):
    site.feed(2000)
    worker = site.spawn()
    wait_until(lambda: site.offsets() == {0: 2000})
    worker.wait_ready()
    assert "idestream_records_total" in worker.get("metrics")[1]
    worker.stop()
    assert "2,000 records" in worker.log

    site.delete_input_before(2000)
    site.feed(250)
    site.drain()
    assert [output["row"] for output in site.output("assignments")] == list(range(2250))


@both_clients
def test_aborted_input_is_skipped_and_markers_at_the_end_are_not_mistaken_for_lost_records(site, unique):
    site.create()
    for end in ("commit", "abort", "commit", "abort"):
        with raw_producer(site.connection, transactional_id=unique("upstream")) as producer:
            producer.init_transactions()
            producer.begin_transaction()
            for message in site.messages(250):
                producer.send(site.topic, message.value)
            producer.flush()
            getattr(producer, f"{end}_transaction")()
    wait_until(lambda: site.ends() == {0: 1004})

    site.drain()
    site.delete_input_before(1004)
    site.drain()

    assert [output["offset"] for output in site.output("assignments")] == [*range(250), *range(502, 752)]


@both_clients
def test_from_places_a_new_group_only(site):
    site.feed(250)
    time.sleep(0.01)
    between = datetime.now(UTC).isoformat()
    site.feed(250)
    site.drain("--from", between, group=site.group + "-timed")
    site.drain("--from", "latest")
    site.create(2)
    site.feed(250)
    site.feed(250, partition=1)
    site.drain("--from", "latest")

    assert [output["offset"] for output in site.output("assignments", site.group + "-timed")] == [
        *range(250, 500)
    ]
    assert [output["offset"] for output in site.output("assignments")] == [*range(500, 750), *range(250)]


@both_clients
def test_topics_made_beforehand_are_used_and_a_large_checkpoint_is_split_to_fit(site, unique):
    names = {role: unique(f"corp.{role}") for role in ("assignments", "events", "rejects", "checkpoints")}
    options = [word for role, name in names.items() for word in (f"--{role}-topic", name)]
    for role, name in names.items():
        create(
            site.connection,
            name,
            1,
            (COMPACTED if role == "checkpoints" else {}) | {"max.message.bytes": "4000"},
        )
    for _ in range(2):
        site.feed(1500)
        site.drain(*options)
    site.drain(group=site.group + "-undisturbed")

    assert read_table(site.connection, names["assignments"]).to_pylist() == site.output(
        "assignments", site.group + "-undisturbed"
    )
    assert b"main/1" in {message.key for message in read_all(site.connection, names["checkpoints"])}
    with raw_admin(site.connection) as admin:
        assert not [topic for topic in admin.list_topics() if topic.startswith(site.group + ".")]


def test_a_checkpoint_holds_only_the_devices_that_changed(site):
    def feed(*devices, each=500):
        messages = site.messages(500 * len(devices))[: each * len(devices)]
        site.send([(devices[i % len(devices)], m.value, []) for i, m in enumerate(messages)])
        site.drain("--by", "@key")
        return read_all(site.connection, f"{site.group}.checkpoints")

    before = feed(b"pump", b"fan", b"lift")
    after = feed(b"fan", each=3)[len(before) :]  # too few for the others to count as silent
    feed(b"pump", b"lift")

    def parts(messages):
        return {message.key.rpartition(b"/")[0] for message in messages} - {b"", b"main"}

    assert (len(parts(before)), len(parts(after))) == (3, 1)
    site.assert_undisturbed("--by", "@key")


def test_a_change_of_format_stops_the_worker_before_it_drains_the_topic(site):
    site.send(
        [*site.messages(500), b"stray", *site.messages(500), *[b"<reading/>"] * 300, *site.messages(250)]
    )

    for _ in range(2):
        stopped = site.consume()
        assert stopped.code == 1
        assert "offset 1001" in stopped.err
        assert "--keep-going" in stopped.err
        assert site.offsets() == {0: 1001}
        assert len(site.output("rejects")) == 1

    counts = site.assert_undisturbed("--keep-going")
    assert (counts["records"], counts["rejects"]) == (1250, 301)


@both_clients
def test_an_unreachable_broker_gets_one_line(cli, monkeypatch, library):
    monkeypatch.setattr(interface, "CONNECT_SECONDS", 0.5)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        finished = cli(
            "consume", "--bootstrap-servers", address, "--topic", "t", "--group", "g", "--client", library
        )

    assert finished.code == 1
    [line] = finished.err.splitlines()
    assert f"cannot reach Kafka at {address}" in line


def test_a_registry_outage_pauses_the_worker_and_rejects_nothing(site):
    with schema_registry() as registry:
        fields = [{"name": "a", "type": "double"}]
        schemas = SchemaRegistryClient({"url": registry.url, "basic.auth.user.info": LOGIN})
        avro = AvroSerializer(schemas, json.dumps({"type": "record", "name": "R", "fields": fields}))
        site.send([avro({"a": row % 2}, SerializationContext("t", "value")) for row in range(300)])
        registry.down = True
        worker = site.spawn("--schema-registry", registry.url, "--schema-registry-login", LOGIN)
        wait_until(lambda: registry.reads > 2)
        assert worker.get("readyz")[0] == 503
        assert site.offsets() == {}
        registry.down = False
        wait_until(lambda: site.offsets() == {0: 300})
        worker.stop()

    assert len(site.output("assignments")) == 300
    assert site.output("rejects") == []
    assert worker.log.count("waiting to try again") == 1
    assert LOGIN.partition(":")[2] not in worker.log


def test_protobuf_without_a_schema_is_refused_by_name(site):
    site.send([(None, b"\x08\x01", [("content-type", b"application/x-protobuf")])])

    assert "Protobuf" in site.consume().err
    assert site.offsets() == {}
    site.drain("--keep-going")
    assert len(site.output("rejects")) == 1
