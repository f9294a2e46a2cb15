"""Ways in which kafka-python can lose or repeat records on a real broker, each beside our way round it.

If the first half of a test fails after an upgrade, the client is mended and the way round can go.
"""

import threading
import time
from contextlib import closing, suppress

import pytest
from kafka import (
    ConsumerGroupMetadata,
    ConsumerRebalanceListener,
    KafkaConsumer,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)

from idestream_core.errors import UserError
from idestream_core.transport.client import Connection, patiently
from idestream_core.transport.layout import Layout
from idestream_core.transport.member import Member
from idestream_core.transport.topics import COMPACTED
from idestream_core.transport.transaction import Writer
from tests.broker.messages import create, read_all, send, wait_until

pytestmark = pytest.mark.kafka

MESSAGE = (b"key", b"value", [])


@pytest.fixture
def topic(connection, unique):
    create(connection, unique("traps"), 2)
    return unique("traps")


def transactional(connection, name):
    producer = connection.producer(transactional_id=name)
    producer.init_transactions()
    producer.begin_transaction()
    return producer


def writer(connection, name):
    made = Writer(connection, name, 1 << 20)
    made.begin()
    return closing(made)


def committed(connection, group):
    with connection.admin() as admin:
        return {source.partition: at.offset for source, at in admin.list_group_offsets(group)[group].items()}


def test_the_defaults_would_skip_and_repeat_records(connection):
    risky = ["enable_auto_commit", "auto_offset_reset", "isolation_level"]

    assert [KafkaConsumer.DEFAULT_CONFIG[name] for name in risky] == [
        True,
        "latest",
        "read_uncommitted",
    ]
    with connection.consumer() as consumer:
        assert [consumer.config[name] for name in risky] == [False, "none", "read_committed"]


def test_a_client_creates_topics_though_told_not_to(broker, connection, unique):
    told = KafkaConsumer(bootstrap_servers=broker.address, allow_auto_create_topics=False)
    with connection.admin() as admin, connection.consumer() as ours, told:
        for consumer, topic in ((ours, unique("ours")), (told, unique("told"))):
            with suppress(errors.KafkaTimeoutError):
                consumer.end_offsets([TopicPartition(topic, 0)], 300)
        wait_until(lambda: unique("told") in admin.list_topics())
        assert unique("ours") not in admin.list_topics()


def test_offsets_of_an_aborted_transaction_come_back_with_the_next(connection, topic):
    evicted = ConsumerGroupMetadata(topic, 1, "evicted")
    with connection.admin() as admin:
        patiently(lambda: admin.alter_group_offsets(topic, {TopicPartition(topic, 1): OffsetAndMetadata(0)}))
    with transactional(connection, topic) as producer:
        with pytest.raises(errors.KafkaError):
            producer.send_offsets_to_transaction({TopicPartition(topic, 0): OffsetAndMetadata(7)}, evicted)
        producer.abort_transaction()
        producer.begin_transaction()
        producer.send_offsets_to_transaction({TopicPartition(topic, 1): OffsetAndMetadata(1)}, topic)
        producer.commit_transaction()

    wait_until(lambda: committed(connection, topic)[1] == 1)
    assert committed(connection, topic) == {0: 7, 1: 1}


def test_a_transaction_commits_without_a_message_that_was_too_large(connection, topic):
    with transactional(connection, topic) as producer:
        producer.send(topic, b"small", partition=0)
        with pytest.raises(errors.MessageSizeTooLargeError):
            producer.send(topic, bytes(2 << 20), partition=0)
        producer.commit_transaction()
    with writer(connection, topic) as ours, pytest.raises(UserError, match="nothing was committed"):
        ours.send(topic, 0, [MESSAGE, (None, bytes(2 << 20), [])])

    with writer(connection, topic):
        assert [message.value for message in read_all(connection, topic)] == [b"small"]


def test_a_fenced_writer_never_reports_success(connection, topic):
    with writer(connection, topic) as old:
        old.send(topic, 0, [MESSAGE])
        time.sleep(0.2)  # so that the broker knows of the transaction, and aborts it
        with writer(connection, topic), pytest.raises(errors.KafkaError):
            old.commit(topic, [(b"key", b"state")], TopicPartition(topic, 0), 1, "", topic).result(60)

    with writer(connection, topic):
        assert read_all(connection, topic) == []


def test_an_empty_marker_left_by_compaction_makes_a_poll_raise(connection, unique):
    topic, eager = (
        unique("compacted"),
        {"segment.ms": "50", "delete.retention.ms": "1", "min.cleanable.dirty.ratio": "0"},
    )
    create(connection, topic, 1, COMPACTED | eager)
    send(connection, topic, [(b"first", b"kept", [])])
    with transactional(connection, topic) as producer:
        producer.send(topic, b"aborted", b"first").get()
        transactional(connection, topic).close()  # as after a crash: the marker is all that stays of it

    def raises():
        send(connection, topic, [(b"last", b"kept", [])])
        with connection.consumer() as consumer:
            consumer.assign([TopicPartition(topic, 0)])
            consumer.seek(TopicPartition(topic, 0), 1)
            try:
                consumer.poll(500)
            except RuntimeError:
                return True

    wait_until(raises, 30)
    assert {message.key: message.value for message in read_all(connection, topic)} == {
        b"first": b"kept",
        b"last": b"kept",
    }


def test_short_polls_with_work_between_never_finish_a_join(connection, topic):
    with connection.consumer(group_id=topic + "-hasty") as hasty:
        hasty.subscribe([topic])
        for _ in range(20):
            hasty.poll(0)
            time.sleep(0.05)
        assert hasty.assignment() == set()

    with closing(Member(connection, Layout.of(topic, topic))) as member:
        wait_until(lambda: member.gather(1) is None and member.partitions == {0, 1})


def test_listeners_run_on_the_io_thread_where_blocking_calls_raise(connection, topic):
    seen = []

    class Listener(ConsumerRebalanceListener):
        def on_partitions_revoked(self, revoked):
            pass

        def on_partitions_assigned(self, assigned):
            with pytest.raises(RuntimeError):
                consumer.committed(TopicPartition(topic, 0))
            seen.append(threading.current_thread())

    with connection.consumer(group_id=topic, auto_offset_reset="earliest") as consumer:
        consumer.subscribe([topic], listener=Listener())
        wait_until(lambda: consumer.poll(500) or seen)

    assert seen[0] is not threading.current_thread()


@pytest.mark.soak
def test_without_a_broker_the_queue_grows_and_a_commit_waits_past_every_timeout(own_broker, unique):
    brief = {"request_timeout_ms": 1000, "max_block_ms": 2000, "delivery_timeout_ms": 3000}
    create(Connection(own_broker.address), topic := unique("away"))
    producer = Connection(own_broker.address).producer(transactional_id=topic, **brief)
    wait_until(lambda: producer.init_transactions() is None)
    producer.begin_transaction()
    producer.send(topic, b"sent").get()
    idempotent = Connection(own_broker.address).producer()
    idempotent.send(topic, b"sent").get()
    own_broker.stop(kill=True)
    try:
        assert not any(idempotent.send(topic, bytes(1 << 19)).is_done for _ in range(200))
        commit = threading.Thread(target=producer.commit_transaction, daemon=True)
        commit.start()
        commit.join(10)
        assert commit.is_alive()
    finally:
        own_broker.start()
    idempotent.close()
    producer.close(10)
