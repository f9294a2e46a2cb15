"""`send_all` reaches into kafka-python's producer, so these tests hold it to what `send` does."""

import random
from contextlib import suppress
from itertools import repeat

import pytest
from kafka import errors

from idestream_core.transport.sending import SMALL_BYTES, send_all
from tests.broker.messages import create, read_all

pytestmark = pytest.mark.kafka

SMALL = (None, b"value", [])


@pytest.fixture
def topic(connection, unique):
    create(connection, unique("sent"), 3)
    return unique("sent")


def test_messages_of_every_size_arrive_in_order_at_the_offsets_of_their_receipts(connection, topic):
    choose = random.Random(0).choice
    values = [None, b"", b"small", b"x" * SMALL_BYTES, b"x" * (SMALL_BYTES + 1)]
    messages = [(b"%d" % number, choose(values), choose([[], [("a", b"b")]])) for number in range(2000)]
    partitions = [choose(range(3)) for _ in messages]

    with connection.producer() as producer:
        receipts = send_all(producer, topic, partitions, messages)
        places = [(done.partition, done.offset) for done in (receipt.get(60) for receipt in receipts)]

    read = {
        (one.partition, one.offset): (one.key, one.value, one.headers) for one in read_all(connection, topic)
    }
    assert read == dict(zip(places, messages, strict=True))
    assert [partition for partition, _ in places] == partitions
    assert sorted(places) == sorted(places, key=lambda place: place[0])


def test_every_message_belongs_to_the_open_transaction(connection, topic):
    with connection.producer(transactional_id=topic) as producer:
        producer.init_transactions()
        for key, end in ((b"aborted", producer.abort_transaction), (b"kept", producer.commit_transaction)):
            producer.begin_transaction()
            send_all(producer, topic, [0, 1, 2] * 10, repeat((key, b"value", [])))
            producer.flush()
            end()

    assert [message.key for message in read_all(connection, topic)] == [b"kept"] * 30


def test_messages_queued_after_a_fencing_fail_too(connection, topic):
    def fenced_half_way():
        yield SMALL
        producer.flush()
        with connection.producer(transactional_id=topic) as successor:
            successor.init_transactions()
        with suppress(errors.KafkaError):
            producer.send(topic, b"refused", partition=0).get(60)
        yield from [SMALL] * 10

    with connection.producer(transactional_id=topic) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        receipts = send_all(producer, topic, repeat(0), fenced_half_way())
        producer.flush(60)

    assert [receipt.failed() for receipt in receipts[1:]] == [True] * 10
    assert read_all(connection, topic) == []


def test_an_oversized_message_is_refused_after_small_ones(connection, topic):
    with connection.producer() as producer, pytest.raises(errors.MessageSizeTooLargeError):
        send_all(producer, topic, repeat(0), [SMALL, SMALL, (None, bytes(2 << 20), [])])
