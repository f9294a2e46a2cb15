"""Write and read whole topics."""

import io
import json
import time
from itertools import groupby

import pyarrow as pa
import pyarrow.json
from kafka import OffsetSpec, TopicPartition

from idestream_core.transport.client import patiently
from idestream_core.transport.reading import read_range
from idestream_core.transport.topics import ensure_topic, require_topic


def create(connection, topic, partitions=1, settings=None):
    with connection.admin() as admin:
        patiently(lambda: ensure_topic(admin, topic, partitions, settings or {}))


def send(connection, topic, values, partition=0, **producer_settings):
    """Each value is a dict to send as JSON, bytes, None, or a tuple of key, value and headers."""
    create(connection, topic, partition + 1)
    with connection.producer(**producer_settings) as producer:
        receipts = []
        for value in values:
            key, value, headers = (
                value if isinstance(value, tuple) else (b"" if value is None else None, value, [])
            )
            value = json.dumps(value).encode() if isinstance(value, dict) else value
            receipts.append(producer.send(topic, value, key, headers, partition))
        producer.flush()
        for receipt in receipts:
            receipt.get()


def read_chunks(connection, topic, partition):
    """Lists of the committed messages of one partition."""
    where = TopicPartition(topic, partition)
    with connection.admin() as admin, connection.consumer() as consumer:
        start = consumer.beginning_offsets([where])[where]
        end = admin.list_partition_offsets({where: OffsetSpec.LATEST})[where].offset
        yield from read_range(connection, consumer, where, start, end)


def read_all(connection, topic):
    """The committed messages, partition by partition."""
    with connection.admin() as admin:
        partitions = range(require_topic(admin, topic).partitions)
    return [message for p in partitions for chunk in read_chunks(connection, topic, p) for message in chunk]


def read_json(connection, topic):
    return [json.loads(message.value) for message in read_all(connection, topic)]


def read_table(connection, topic, partition=0):
    """The records of a partition, whether they came as JSON or in Arrow frames."""
    tables = []
    for chunk in read_chunks(connection, topic, partition):
        for framed, messages in groupby(chunk, lambda message: bool(message.headers)):
            values = [message.value for message in messages]
            if framed:
                tables += [pa.ipc.open_stream(value).read_all() for value in values]
            else:
                tables.append(pyarrow.json.read_json(io.BytesIO(b"\n".join(values))))
    return pa.concat_tables(tables, promote_options="permissive").combine_chunks() if tables else pa.table({})


def wait_until(condition, seconds=120):
    """The limit is generous, since it only ends a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain"
        time.sleep(0.1)
    return found
