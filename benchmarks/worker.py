"""`idestream consume` on a real broker: beside its peers, by partitions and workers, and over a long run.

Rates leave out the start of a process: what it takes on a short topic is subtracted.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import pyarrow as pa

from benchmarks._cluster import Cluster, Usage, cluster, finish, start
from benchmarks.frame import Table, rate, ratio
from idestream_core.data.batch import Batch
from idestream_core.transport.client import patiently
from idestream_core.transport.wire import Format
from idestream_producers.generated import phases
from idestream_producers.sources import SourceOptions, open_source

ONE_CORE = False
SIZES: dict[Format, int] = {"json": 200_000, "arrow": 4_000_000}
KDD_RECORDS = 494_021
SHORT = 1_000  # records in a partition of the short topic
PHASE = 50_000  # records between two changes of the generated stream
HEADROOM = 0.5  # the share of a core that a worker should need, so that it can catch up


def kdd(size: int) -> Iterator[Batch]:
    return open_source("kdd99", SourceOptions(limit=size)).batches()


def generated(size: int, kind: str = "births") -> Iterator[Batch]:
    for index, (x, _) in enumerate(islice(phases(kind, 10, 7, PHASE), math.ceil(size / PHASE))):
        columns = x[: size - index * PHASE].round(3).T
        yield Batch.of(pa.table({f"f{at}": column for at, column in enumerate(columns)}))


class Load:
    """A short topic and a long one of the same stream."""

    def __init__(
        self,
        kafka: Cluster,
        source: Callable[[int], Iterator[Batch]],
        size: int,
        format: Format,
        partitions: int = 1,
    ) -> None:
        self._sizes = (SHORT * partitions, size + SHORT * partitions)
        self._topics = [kafka.fill(source(count), format, partitions) for count in self._sizes]

    def pace(self, run: Callable[[str, int], Usage]) -> float:
        """Records per CPU-second."""
        short, long = (
            run(topic, size).cpu_seconds for topic, size in zip(self._topics, self._sizes, strict=True)
        )
        return (self._sizes[1] - self._sizes[0]) / (long - short)


def worker(kafka: Cluster, topic: str, _size: int) -> Usage:
    return kafka.drain(topic)


def peer(kafka: Cluster, name: str, topic: str, size: int) -> Usage:
    address = kafka.connection.bootstrap_servers
    return finish(start("benchmarks._worker_peers", name, address, topic, kafka.name(), size))


def beside_peers(kafka: Cluster) -> Table:
    rows = []
    for name, source, frames in (
        ("KDD'99, 34 features", kdd, KDD_RECORDS - SHORT),
        ("generated, 10 features", generated, SIZES["arrow"]),
    ):
        messages = Load(kafka, source, SIZES["json"], "json")
        quix, copy = (messages.pace(partial(peer, kafka, which)) for which in ("quix", "copy"))
        json, arrow = (
            load.pace(partial(worker, kafka)) for load in (messages, Load(kafka, source, frames, "arrow"))
        )
        against = f"{ratio(json, quix)} Quix, {ratio(json, copy)} the loop"
        rows.append(
            [
                name,
                rate(quix),
                rate(copy),
                f"{rate(json)} ({against})",
                f"{rate(arrow)} ({ratio(arrow, quix)} Quix)",
            ]
        )
    header = [
        "Records per CPU-second",
        "Quix Streams, KMeans",
        "Bare copy loop",
        "Worker, JSON",
        "Worker, Arrow",
    ]
    return Table("worker-peers", header, rows)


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
            offsets = patiently(lambda: admin.list_group_offsets(group))[group].values()
            if (done := sum(committed.offset for committed in offsets)) >= size / 4:
                marks.append((time.monotonic(), done))
            time.sleep(0.05)
    for process in running:
        process.wait()
    return (size - marks[0][1]) / (marks[-1][0] - marks[0][0])


def by_workers(kafka: Cluster) -> Table:
    size = 2 * SIZES["json"]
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
        yield beside_peers(kafka)
        yield from by_partitions(kafka)
        yield by_workers(kafka)
        yield over_a_long_run(kafka)
