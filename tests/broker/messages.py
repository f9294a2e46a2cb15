"""Write and read whole topics, and get at kafka-python's own clients for what the product never does."""

import io
import json
import time
from itertools import groupby, repeat
from typing import NamedTuple

import pyarrow as pa
import pyarrow.json
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer

from idestream_core.transport.client import Connection, with_retries
from idestream_core.transport.reading import read_range
from idestream_core.transport.topics import ensure_topic, grow_topic, require_topic


class Record(NamedTuple):
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    headers: list
    timestamp: int


def raw_admin(connection):
    return KafkaAdminClient(bootstrap_servers=connection.bootstrap_servers)


def raw_producer(connection, **settings):
    return KafkaProducer(bootstrap_servers=connection.bootstrap_servers, **settings)


def raw_consumer(connection, **settings):
    return KafkaConsumer(bootstrap_servers=connection.bootstrap_servers, enable_auto_commit=False, **settings)


def with_default_client(connection, properties=None):
    """The helpers use the faster library, whichever one is under test."""
    return Connection(connection.bootstrap_servers, properties or {})


def create(connection, topic, partitions=1, settings=None, replicas=1):
    """Or add partitions to it."""
    with with_default_client(connection).admin() as admin:
        made = with_retries(lambda: ensure_topic(admin, topic, partitions, settings or {}, replicas=replicas))
        grow_topic(admin, made, partitions)


def send(connection, topic, values, partition=0, codec="lz4"):
    """Each value is a dict to send as JSON, bytes, None, or a tuple of key, value and headers."""
    create(connection, topic, partition + 1)
    messages = [
        value if isinstance(value, tuple) else (b"" if value is None else None, value, []) for value in values
    ]
    encoded = [
        (key, json.dumps(v).encode() if isinstance(v, dict) else v, headers) for key, v, headers in messages
    ]
    with with_default_client(connection, {"compression.type": codec}).producer(900 << 20) as producer:
        producer.send(topic, partition, encoded)
        producer.flush(120)


def read_chunks(connection, topic, partition):
    """Lists of the committed messages of one partition."""
    with (
        with_default_client(connection).admin() as admin,
        with_default_client(connection).reader(topic) as reader,
    ):
        start, end = with_retries(
            lambda: [admin.offsets(topic, [partition], at)[partition] for at in ("earliest", "written")]
        )
        for found in read_range(reader, partition, start, end):
            headers = [each or [] for each in found.headers]
            yield list(
                map(
                    Record,
                    repeat(partition),
                    found.offsets,
                    found.keys,
                    found.values,
                    headers,
                    map(found.timestamp, range(len(found))),
                )
            )


def read_all(connection, topic):
    """The committed messages, partition by partition."""
    with with_default_client(connection).admin() as admin:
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
