"""`consume --dry-run`: what workers would make of a topic. It joins no group and writes nothing."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from kafka import KafkaConsumer, TopicPartition

from idestream_consumers.reporting import words
from idestream_consumers.reporting.monitor import Monitor
from idestream_consumers.reporting.summary import summarise
from idestream_core.errors import UserError
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.transport.positions import Start, find_offsets
from idestream_core.transport.reading import read_range
from idestream_core.transport.topics import require_topic

if TYPE_CHECKING:
    from idestream_core.data.batch import Batch
    from idestream_core.settings import Settings
    from idestream_core.transport.client import Connection
    from idestream_core.transport.decoding import Decoder

RECORDS = 10_000  # from each partition: enough for the first clusters to form
PARTITIONS = 4  # the fullest; enough to show whether partitions differ
SECONDS = 10  # for each partition if its model is slow, and to wait for messages if there are none


def dry_run(
    connection: Connection, topic: str, settings: Settings, decoder: Decoder, start: Start
) -> Iterator[str]:
    """Yield the lines of a report, and then fail if no record could be used."""
    with connection.admin() as admin:
        count = require_topic(admin, topic, "Read").partitions
    monitor, formats, columns = Monitor(topic), Counter[str](), {}
    rejected, failing = 0, None

    def batches(partition: TopicPartition, first: int, end: int) -> Iterator[Batch]:
        for messages in read_range(connection, consumer, partition, first, end):
            for decoded in decoder.decode(messages):
                formats[decoded.format] += 1
                yield decoded.batch

    with connection.consumer() as consumer:
        for partition, (first, end) in _stretches(consumer, topic, count, start).items():
            pipeline, deadline = Pipeline(settings), None
            for batch in batches(partition, first, end):
                result = pipeline.process(batch.slice(0, RECORDS - pipeline.rows))
                monitor.observe(pipeline, result, partition.partition)
                rejected += len(result.rejects)
                failing = failing or pipeline.failing
                deadline = deadline or time.monotonic() + SECONDS  # the first batch may have had to compile
                if pipeline.rows >= RECORDS or time.monotonic() > deadline:
                    break
            if pipeline.rows:
                pipeline.settle()
                columns[partition.partition] = pipeline.describe_columns()
    if not monitor.records:
        raise UserError(f"{topic} has no message to try; produce some, or give an earlier --from")

    yield f"Dry run on {len(columns)} of {words.counted(count, 'partition')}; nothing was written."
    yield f"Format: {words.listed([name for name, _ in formats.most_common()])}"
    yield f"Reject rate: {words.percent(rejected / monitor.records)}"
    alike = len(set(columns.values())) == 1
    yield from dict.fromkeys(
        text if alike else f"Partition {n}: {text}" for n, text in columns.items() if text
    )
    if failing:
        yield f"A worker would stop here, unless given --keep-going: {failing}"
    yield f"\n{summarise(monitor)}"
    if rejected == monitor.records:
        raise UserError(f"no record of {topic} could be used")


def _stretches(
    consumer: KafkaConsumer, topic: str, count: int, start: Start
) -> dict[TopicPartition, tuple[int, int]]:
    """The first and the end offset of each partition to try."""
    partitions = [TopicPartition(topic, number) for number in range(count)]
    firsts, ends = (find_offsets(consumer, partitions, where) for where in (start, "latest"))
    if start == "latest" or firsts == ends:
        time.sleep(SECONDS)
        ends = find_offsets(consumer, partitions, "latest")
    fullest = sorted(partitions, key=lambda partition: firsts[partition] - ends[partition])[:PARTITIONS]
    return {partition: (firsts[partition], ends[partition]) for partition in sorted(fullest)}
