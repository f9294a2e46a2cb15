"""A broker, topics and measured processes, for the benchmarks on Kafka."""

from __future__ import annotations

import os
import subprocess
import sys
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from idestream_core.data.batch import Batch
from idestream_core.transport.client import Connection
from idestream_core.transport.wire import Format
from idestream_producers.kafka.publisher import Destination
from idestream_producers.kafka.replay import replay
from tests.broker.messages import raw_admin
from tests.broker.node import Broker


class Usage(NamedTuple):
    cpu_seconds: float
    peak_megabytes: int


class Cluster(NamedTuple):
    connection: Connection
    prefix: str

    def name(self) -> str:
        """For a new topic or group."""
        return f"{self.prefix}-{uuid.uuid4().hex[:8]}"

    def fill(self, batches: Iterable[Batch], format: Format, partitions: int = 1) -> str:
        """A new topic of these records."""
        replay(batches, self.connection, Destination(topic := self.name(), partitions, format))
        return topic

    def start(self, command: str, topic: str, *options: object) -> subprocess.Popen[bytes]:
        where = ["--bootstrap-servers", self.connection.bootstrap_servers, "--topic", topic]
        return start("idestream", command, *where, *options)

    def drain(self, topic: str, *options: object) -> Usage:
        """Run one worker of a new group through a topic."""
        return finish(self.start("consume", topic, "--group", self.name(), "--until-idle", 0.1, *options))


@contextmanager
def cluster() -> Iterator[Cluster]:
    """A broker of its own, or the one at KAFKA_TEST_BROKER, from which its topics are deleted afterwards."""
    with ExitStack() as stack:
        connection = Connection(os.environ.get("KAFKA_TEST_BROKER") or stack.enter_context(Broker()).address)
        prefix = f"bench-{uuid.uuid4().hex[:8]}"
        try:
            yield Cluster(connection, prefix)
        finally:
            with raw_admin(connection) as admin:
                admin.delete_topics([topic for topic in admin.list_topics() if topic.startswith(prefix)])


def start(
    module: str, *arguments: object, python: Sequence[str] = (sys.executable,)
) -> subprocess.Popen[bytes]:
    command = [*python, "-m", module, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def finish(process: subprocess.Popen[bytes]) -> Usage:
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise RuntimeError(f"this failed: {process.args!r}")
    return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024)
