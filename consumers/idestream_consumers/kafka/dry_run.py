"""`consume --dry-run`: what workers would make of a topic. It joins no group and writes nothing."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from idestream_consumers.reporting import words
from idestream_consumers.reporting.monitor import Monitor
from idestream_consumers.reporting.summary import summarise
from idestream_core.errors import UserError
from idestream_core.transport.positions import Start, find_offsets
from idestream_core.transport.reading import read_range
from idestream_core.transport.topics import require_topic

if TYPE_CHECKING:
    from idestream_consumers.kafka.job import Job
    from idestream_core.data.batch import Batch
    from idestream_core.transport.client import Connection
    from idestream_core.transport.clients.interface import Admin, Topic

RECORDS = 10_000  # from each partition: enough for the first clusters to form
PARTITIONS = 4  # the fullest; enough to show whether partitions differ
SECONDS = 10  # for each partition if its model is slow, and to wait for messages if there are none


def dry_run(connection: Connection, topic: str, job: Job, start: Start) -> Iterator[str]:
    """Yield the lines of a report, and then fail if no record could be used."""
    with connection.admin() as admin:
        found = require_topic(admin, topic, "Read")
        stretches = _stretches(admin, found, start)
    monitor, formats, columns = Monitor(topic), Counter[str](), {}
    rejected, failing = 0, None

    def batches(partition: int, first: int, end: int) -> Iterator[Batch]:
        for messages in read_range(reader, partition, first, end):
            for decoded in job.decoder.decode(messages):
                formats[decoded.format] += 1
                yield decoded.batch

    with connection.reader(topic) as reader:
        for partition, (first, end) in stretches.items():
            pipeline, deadline, left = job.new_pipeline(), None, RECORDS
            for batch in batches(partition, first, end):
                result = pipeline.process(batch.slice(0, left), job.learn)
                left -= result.size
                monitor.observe(pipeline, result, partition)
                rejected += len(result.rejects)
                failing = failing or pipeline.failing
                deadline = deadline or time.monotonic() + SECONDS  # the first batch may have had to compile
                if not left or time.monotonic() > deadline:
                    break
            if left < RECORDS:
                pipeline.settle()
                columns[partition] = pipeline.describe_columns()
    if not monitor.records:
        raise UserError(f"{topic} has no message to try; produce some, or give an earlier --from")

    yield f"Dry run on {len(columns)} of {words.counted(found.partitions, 'partition')}; nothing was written."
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


def _stretches(admin: Admin, topic: Topic, start: Start) -> dict[int, tuple[int, int]]:
    """The first and the end offset of each partition to try."""
    partitions = range(topic.partitions)
    firsts, ends = (find_offsets(admin, topic.name, partitions, where) for where in (start, "latest"))
    if start == "latest" or firsts == ends:
        time.sleep(SECONDS)
        ends = find_offsets(admin, topic.name, partitions, "latest")
    fullest = sorted(partitions, key=lambda partition: firsts[partition] - ends[partition])[:PARTITIONS]
    return {partition: (firsts[partition], ends[partition]) for partition in sorted(fullest)}
