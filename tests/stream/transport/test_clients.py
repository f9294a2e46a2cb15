"""What both adapters promise, and the traps in their libraries that they avoid."""

from contextlib import closing

import pytest
from kafka import OffsetAndMetadata, TopicPartition

from idestream_core.errors import UserError
from idestream_core.transport.checkpoints import CommitMetadata
from idestream_core.transport.client import Connection, with_retries
from idestream_core.transport.clients.failures import KafkaFailure, OffsetsGone, Retriable, UnpackingLimit
from idestream_core.transport.clients.interface import Offset
from idestream_core.transport.layout import Layout
from idestream_core.transport.reading import read_range
from idestream_core.transport.topics import COMPACTED, ensure_topic
from idestream_core.transport.transaction import PartitionWrites, Writer
from tests.broker.fixtures import LIBRARIES, both_clients
from tests.broker.messages import create, raw_admin, raw_consumer, raw_producer, read_all, send, wait_until

pytestmark = [pytest.mark.kafka, both_clients]

MESSAGE = (b"key", b"value", [("a", b"b")])


@pytest.fixture
def layout(connection, unique):
    layout = Layout.of(unique("g"), unique("in"))
    for topic in (layout.topic, layout.assignments, layout.checkpoints):
        create(connection, topic)
    with connection.admin() as admin:
        with_retries(lambda: admin.committed(layout.group, layout.topic, [0]))
    return layout


def writer(connection, layout):
    return closing(Writer(connection, layout, "w", 1 << 20))


def writes(layout, *messages):
    return {
        0: PartitionWrites({layout.assignments: list(messages)}, [(b"key", b"state")], 7, CommitMetadata(0))
    }


def values(connection, topic, start, end):
    with connection.reader(topic) as reader:
        return [value for messages in read_range(reader, 0, start, end) for value in messages.values]


def assert_nothing_committed(connection, layout):
    with writer(connection, layout) as successor, connection.admin() as admin:
        successor.fence().result(60)
        assert admin.committed(layout.group, layout.topic, [0]) == {}
    assert read_all(connection, layout.assignments) == []


def test_a_topic_looks_the_same_to_both(connection, layout, library):
    with (
        connection.admin() as ours,
        Connection(connection.bootstrap_servers, {}, LIBRARIES[1]).admin() as other,
    ):
        assert ours.topic(layout.topic) == other.topic(layout.topic)
    with raw_admin(connection) as admin, connection.admin() as ours:  # as release 0.1.0 stored the id
        assert ours.topic(layout.topic).id == str(admin.describe_topics([layout.topic])[0]["topic_id"])


def test_a_transaction_holds_messages_state_and_offsets(connection, layout):
    with writer(connection, layout) as ours, connection.admin() as admin:
        assert ours.commit(writes(layout, MESSAGE), None).result(60) == {0: 0}
        [(offset, note)] = wait_until(lambda: admin.committed(layout.group, layout.topic, [0])).values()

    assert (offset, CommitMetadata.decode(note).writer) == (7, "w")
    assert [(one.key, one.value, one.headers) for one in read_all(connection, layout.assignments)] == [
        MESSAGE
    ]


def test_notes_of_any_length_are_read_whoever_wrote_them(connection, layout):
    create(connection, layout.topic, 32)
    notes = {number: CommitMetadata(0, writer="w" * number) for number in range(32)}

    def read():
        return {
            number: CommitMetadata.decode(at.metadata)
            for number, at in ours.committed(layout.group, layout.topic, notes).items()
        }

    with connection.admin() as ours, raw_admin(connection) as as_in_the_first_release:
        offsets = {
            TopicPartition(layout.topic, n): OffsetAndMetadata(1, note.encode()) for n, note in notes.items()
        }
        as_in_the_first_release.alter_group_offsets(layout.group, offsets)
        assert read() == notes
        for library in LIBRARIES:
            with Connection(connection.bootstrap_servers, {}, library).admin() as other:
                other.commit(
                    layout.group, layout.topic, {n: Offset(2, note.encode()) for n, note in notes.items()}
                )
            assert read() == notes


def test_a_message_that_is_too_large_fails_its_transaction(connection, layout):
    with writer(connection, layout) as ours, pytest.raises(UserError, match="nothing was committed"):
        ours.commit(writes(layout, MESSAGE, (None, bytes(2 << 20), [])), None).result(60)
    assert_nothing_committed(connection, layout)


def test_a_fenced_writer_never_reports_success(connection, layout):
    with writer(connection, layout) as old, writer(connection, layout) as new, pytest.raises(Retriable):
        old.commit(writes(layout, MESSAGE), None, lambda: new.fence().result(60)).result(60)
    assert_nothing_committed(connection, layout)


def test_a_member_that_has_left_commits_nothing(connection, layout):
    with closing(connection.clients.membership(layout.group, layout.topic)) as membership:
        assignment = wait_until(membership.poll)
        assert (assignment.partitions, membership.poll()) == ({0}, assignment)
    with writer(connection, layout) as late, pytest.raises(Retriable):
        late.commit(writes(layout, MESSAGE), assignment.group_metadata).result(60)
    assert_nothing_committed(connection, layout)


def test_offsets_that_are_gone_are_not_skipped(connection, layout):
    send(connection, layout.topic, [b"x"] * 10)
    with raw_admin(connection) as admin:
        admin.delete_records({TopicPartition(layout.topic, 0): 5})
    with pytest.raises(OffsetsGone):
        values(connection, layout.topic, 0, 10)


def test_reading_creates_no_topic(connection, unique):
    with connection.reader(unique("absent")) as reader, connection.admin() as admin:
        reader.read_from(0, 0)
        try:
            assert not any(reader.poll(1, 0.1) for _ in range(5))
        except KafkaFailure as failure:
            assert isinstance(failure, Retriable)  # noqa: PT017
        assert admin.topic(unique("absent")) is None


def test_an_empty_marker_left_by_compaction_is_read_past(connection, unique):
    """kafka-python raises on one. If it no longer does after an upgrade, the workaround can go."""
    topic = unique("compacted")
    eager = {"segment.ms": "50", "delete.retention.ms": "1", "min.cleanable.dirty.ratio": "0"}
    create(connection, topic, 1, COMPACTED | eager)
    send(connection, topic, [(b"first", b"kept", [])])
    with raw_producer(connection, transactional_id=topic) as crashed:
        crashed.init_transactions()
        crashed.begin_transaction()
        crashed.send(topic, b"aborted", b"first").get()
        with raw_producer(connection, transactional_id=topic) as successor:
            successor.init_transactions()

    def raises():
        send(connection, topic, [(b"last", b"kept", [])])
        with raw_consumer(connection, isolation_level="read_committed") as consumer:
            consumer.assign([TopicPartition(topic, 0)])
            consumer.seek(TopicPartition(topic, 0), 1)
            try:
                consumer.poll(500)
            except RuntimeError:
                return True

    wait_until(raises, 30)
    due = read_all(connection, topic)
    assert set(values(connection, topic, 0, due[-1].offset + 1)) == {b"kept"}
    assert [message.key for message in due][:2] == [b"first", b"last"]


@pytest.mark.parametrize("codec", ["zstd", "gzip", "lz4"])
def test_a_batch_that_unpacks_past_the_limit_is_refused_after_what_precedes_it(
    connection, unique, library, codec
):
    if library == "confluent" and codec != "zstd":
        pytest.skip("librdkafka has a limit for zstd only")
    create(connection, topic := unique("packed"))
    send(connection, topic, [b"small"])
    send(connection, topic, [bytes(30 << 20)], codec=codec)
    limited = Connection(connection.bootstrap_servers, {"receive.message.max.bytes": str(16 << 20)}, library)

    with limited.reader(topic) as reader:
        stretch = read_range(reader, 0, 0, 2)
        assert next(stretch).values == [b"small"]
        with pytest.raises(UnpackingLimit, match="16 MB"):
            next(stretch)
    assert len(values(connection, topic, 1, 2)[0]) == 30 << 20


def test_a_setting_that_the_cluster_forbids_is_given_up_and_the_others_kept(connection, unique):
    wanted = COMPACTED | {"segment.bytes": "1"}
    with connection.admin() as admin:
        ensure_topic(admin, unique("wished"), 1, wanted)
        settings = admin.topic_settings(unique("wished"))
        with pytest.raises(UserError, match="cannot create"):
            ensure_topic(admin, unique("demanded"), 1, {"cleanup.policy": "never"})
    assert {name for name, value in wanted.items() if settings[name] != value} == {"segment.bytes"}
