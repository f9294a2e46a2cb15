"""`idestream consume` on a real broker: beside its peers, by partitions and workers, and over a long run.

Rates leave out the start of a process: what it takes on a short topic is subtracted.
"""

from __future__ import annotations

import math
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import pyarrow as pa

from benchmarks._cluster import Cluster, Usage, cluster, finish, start
from benchmarks.formats import avro_values
from benchmarks.frame import Table, rate, ratio
from idestream_core.data.batch import Batch
from idestream_core.transport.client import with_retries
from idestream_core.transport.wire import Format
from idestream_producers.generated import phases
from idestream_producers.sources import SourceOptions, open_source
from tests.broker.messages import send
from tests.schema_registry import LOGIN, schema_registry

ONE_CORE = False
SIZES: dict[Format, int] = {"json": 490_000, "arrow": 4_000_000}
KDD_RECORDS = 494_021
SHORT = 1_000  # records in a partition of the short topic
SLOW_SIZE = 60_000  # records for the programs that take tens of microseconds for each
PHASE = 50_000  # records between two changes of the generated stream
QUIX, LOOP = "Quix Streams, KMeans", "Bare copy loop"
# Quix Streams pins an older confluent-kafka than ours, so it gets an environment of its own.
_UV = str(Path(sys.executable).with_name("uv"))
QUIX_PYTHON = [_UV, "run", "--no-project", "--isolated", "--with", "quixstreams>=3,river", "python"]
HEADROOM = 0.5  # the share of a core that a worker should need, so that it can catch up


def kdd(size: int) -> Iterator[Batch]:
    return open_source("kdd99", SourceOptions(limit=size)).batches()


def generated(size: int, kind: str = "births") -> Iterator[Batch]:
    for index, (x, _) in enumerate(islice(phases(kind, 10, 7, PHASE), math.ceil(size / PHASE))):
        columns = x[: size - index * PHASE].round(3).T
        yield Batch.of(pa.table({f"f{at}": column for at, column in enumerate(columns)}))


def fill_avro(kafka: Cluster, batches: Iterator[Batch], registry: object) -> str:
    values = avro_values(pa.concat_tables(batch.table for batch in batches), registry)
    send(kafka.connection, topic := kafka.name(), values)
    return topic


class Load:
    """A short topic and a long one of the same stream."""

    def __init__(
        self,
        kafka: Cluster,
        source: Callable[[int], Iterator[Batch]],
        size: int,
        format: Format,
        partitions: int = 1,
        registry: object = None,
    ) -> None:
        self._sizes = (SHORT * partitions, size + SHORT * partitions)
        self._topics = [
            fill_avro(kafka, source(count), registry)
            if format == "avro"
            else kafka.fill(source(count), format, partitions)
            for count in self._sizes
        ]

    def pace(self, run: Callable[[str, int], Usage]) -> float:
        """Records per CPU-second."""
        short, long = (
            run(topic, size).cpu_seconds for topic, size in zip(self._topics, self._sizes, strict=True)
        )
        return (self._sizes[1] - self._sizes[0]) / (long - short)


def worker(kafka: Cluster, topic: str, _size: int, options: Sequence[str] = ()) -> Usage:
    return kafka.drain(topic, *options)


def peer(kafka: Cluster, name: str, topic: str, size: int) -> Usage:
    address = kafka.connection.bootstrap_servers
    python = QUIX_PYTHON if name == "quix" else [sys.executable]
    return finish(start("benchmarks._worker_peers", name, address, topic, kafka.name(), size, python=python))


def paces_beside_peers(
    kafka: Cluster, source: Callable[[int], Iterator[Batch]], frames: int
) -> dict[str, float]:
    subprocess.run([*QUIX_PYTHON, "-c", "import quixstreams, river.cluster"], check=True)  # installs them
    few, many = (Load(kafka, source, size, "json") for size in (SLOW_SIZE, SIZES["json"]))
    with schema_registry() as registry:
        with_registry = ["--schema-registry", registry.url, "--schema-registry-login", LOGIN]
        avro = Load(kafka, source, SIZES["json"], "avro", registry=registry)
        return {
            QUIX: few.pace(partial(peer, kafka, "quix")),
            LOOP: many.pace(partial(peer, kafka, "copy")),
            "Worker, JSON": many.pace(partial(worker, kafka)),
            "Worker, Avro": avro.pace(partial(worker, kafka, options=with_registry)),
            "Worker, Arrow": Load(kafka, source, frames, "arrow").pace(partial(worker, kafka)),
            "Worker, JSON, kafka-python": few.pace(
                partial(worker, kafka, options=["--client", "kafka-python"])
            ),
        }


def beside_peers(kafka: Cluster) -> Table:
    found = [
        paces_beside_peers(kafka, kdd, KDD_RECORDS - SHORT),
        paces_beside_peers(kafka, generated, SIZES["arrow"]),
    ]

    def cell(paces: dict[str, float], name: str) -> str:
        against = f" ({ratio(paces[name], paces[QUIX])} Quix, {paces[name] / paces[LOOP]:.0%} of the loop)"
        return rate(paces[name]) + ("" if name in (QUIX, LOOP) else against)

    rows = [[name, *(cell(paces, name) for paces in found)] for name in found[0]]
    return Table(
        "worker-peers", ["Records per CPU-second", "KDD'99, 34 features", "Generated, 10 features"], rows
    )


def by_partitions(kafka: Cluster) -> Iterator[Table]:
    steady = partial(generated, kind="steady")  # else a partition of many would see its changes more often
    paces = {
        count: [
            Load(kafka, steady, size, format, count).pace(partial(worker, kafka))
            for format, size in SIZES.items()
        ]
        for count in (1, 8, 64)
    }
    rows = [[count, *(f"{1e6 / pace:.2f}" for pace in found)] for count, found in paces.items()]
    yield Table("worker-partitions", ["Partitions of one worker", "JSON, CPU µs a record", "Arrow"], rows)
    sizes = [
        [rate(need), *(math.ceil(need / pace / HEADROOM) for pace in paces[8])]
        for need in (1e4, 1e5, 1e6, 1e7, 1e8)
    ]
    yield Table(
        "worker-sizing", ["Records a second", "Workers for JSON (estimate)", "For Arrow (estimate)"], sizes
    )


def wall_pace(kafka: Cluster, topic: str, size: int, workers: int) -> float:
    """Messages a second over the last three quarters of a topic, when all workers have joined."""
    group = kafka.name()
    running = [kafka.start("consume", topic, "--group", group, "--until-idle", 1) for _ in range(workers)]
    marks = []
    with kafka.connection.admin() as admin:
        while not marks or marks[-1][1] < size:
            if all(process.poll() for process in running):
                raise RuntimeError("the workers failed")
            offsets = with_retries(lambda: admin.committed(group, topic, range(8))).values()
            if (done := sum(committed.offset for committed in offsets)) >= size / 4:
                marks.append((time.monotonic(), done))
            time.sleep(0.05)
    for process in running:
        process.wait()
    return (size - marks[0][1]) / (marks[-1][0] - marks[0][0])


def by_workers(kafka: Cluster) -> Table:
    size = 4 * SIZES["json"]
    topic = kafka.fill(generated(size), "json", 8)
    one, two = (wall_pace(kafka, topic, size, workers) for workers in (1, 2))
    rows = [[1, rate(one), ""], [2, rate(two), ratio(two, one)]]
    return Table("worker-count", ["Workers on 8 partitions", "JSON records a second", "Against one"], rows)


def over_a_long_run(kafka: Cluster) -> Table:
    sizes = (2_000_000, 20_000_000)
    begun, *runs = (kafka.drain(kafka.fill(generated(size), "arrow")) for size in (SHORT, *sizes))
    rows = [
        [size, used.peak_megabytes, f"{1e6 * (used.cpu_seconds - begun.cpu_seconds) / size:.2f}"]
        for size, used in zip(sizes, runs, strict=True)
    ]
    return Table("worker-endurance", ["Records, in Arrow frames", "Peak MB", "CPU µs a record"], rows)


def tables() -> Iterator[Table]:
    with cluster() as kafka:
        kafka.drain(kafka.fill(kdd(SHORT), "json"))  # so that no measured run has to compile
        yield beside_peers(kafka)
        yield from by_partitions(kafka)
        yield by_workers(kafka)
        yield over_a_long_run(kafka)
