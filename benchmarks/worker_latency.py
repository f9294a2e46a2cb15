"""The time from `produce` handing a JSON record over until a read_committed reader has its assignment."""

from __future__ import annotations

import time
from collections.abc import Iterator

import confluent_kafka
import numpy as np

from benchmarks._cluster import cluster, finish
from benchmarks.frame import Table
from benchmarks.worker import kdd
from tests.broker.messages import read_chunks

ONE_CORE = False
RATE = 10_000
WARM_UP, MEASURED = 5 * RATE, 20 * RATE  # the first seconds go to the broker's own compiler
PATIENCE_SECONDS = 60


def tables() -> Iterator[Table]:
    with cluster() as kafka:
        topic, group = kafka.fill(kdd(RATE), "json"), kafka.name()
        finish(kafka.start("consume", topic, "--group", group, "--until-idle", 0.1))
        worker = kafka.start("consume", topic, "--group", group)
        reader = confluent_kafka.Consumer(
            {
                "bootstrap.servers": kafka.connection.bootstrap_servers,
                "group.id": kafka.name(),
                "fetch.wait.max.ms": 10,
            }
        )
        reader.assign([confluent_kafka.TopicPartition(f"{group}.assignments", 0, 0)])
        producer = kafka.start("produce", topic, "kdd99", "--rate", RATE, "--limit", WARM_UP + MEASURED)
        arrivals: list[float] = []
        try:
            while len(arrivals) < RATE + WARM_UP + MEASURED:
                count = len(reader.consume(RATE, 0.005))
                arrivals += [time.time()] * count
                if arrivals and time.time() - arrivals[-1] > PATIENCE_SECONDS:
                    raise RuntimeError("no more assignments come")
        finally:
            reader.close()
            for process in (producer, worker):
                process.terminate()
                process.wait()
        sent = [message.timestamp for chunk in read_chunks(kafka.connection, topic, 0) for message in chunk]
    waits = (1000 * np.array(arrivals) - sent)[-MEASURED:]
    reached = 1000 * MEASURED / (sent[-1] - sent[-MEASURED])
    row = [round(reached), *(round(value) for value in np.percentile(waits, [50, 99, 100]))]
    yield Table("worker-latency", ["JSON records a second", "Median, ms", "p99, ms", "Worst, ms"], [row])
