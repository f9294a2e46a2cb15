"""A worker with a model for each of 10,000 devices, beside one with a single model, on one JSON topic."""

from __future__ import annotations

import os
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
import pyarrow as pa

from benchmarks.frame import Table, rate, ratio
from stream.columnar import from_numpy
from stream.transport.client import Connection
from stream.transport.wire import encode_records
from tests.broker.messages import create
from tests.broker.node import Broker

SLOW = True
ONE_CORE = False
DEVICES, FEATURES = 10_000, 10
ROUNDS = 260  # records from each device: enough to fill its model's window


def produce(connection: Connection, topic: str) -> None:
    random = np.random.default_rng(0)
    levels = random.uniform(-50, 50, (FEATURES, DEVICES))
    create(connection, topic)
    with connection.producer() as producer:
        for _ in range(ROUNDS):
            x = (levels + random.normal(size=levels.shape)).round(3)
            table = pa.table({f"f{index}": from_numpy(column) for index, column in enumerate(x)})
            for key, value, _headers in encode_records(table, "json", from_numpy(np.arange(DEVICES))):
                producer.send(topic, value, key)
            producer.flush()


def consume(address: str, topic: str, *options: str) -> tuple[float, int]:
    """Records per CPU-second and peak megabytes of a whole worker, its checkpoints included."""
    command = [sys.executable, "-m", "idestream", "consume", "--bootstrap-servers", address, "--topic", topic]
    command += ["--group", f"{topic}-{len(options)}", "--until-idle", "2", *options]
    worker = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(worker.pid, 0)
    if status:
        raise RuntimeError(f"the worker failed: {command}")
    return DEVICES * ROUNDS / (usage.ru_utime + usage.ru_stime), usage.ru_maxrss // 1024


def tables() -> Iterator[Table]:
    with ExitStack() as stack:
        address = os.environ.get("KAFKA_TEST_BROKER") or stack.enter_context(Broker()).address
        topic = f"devices-{uuid.uuid4().hex[:8]}"
        produce(Connection(address), topic)
        runs = {"One model": consume(address, topic), "`--by @key`": consume(address, topic, "--by", "@key")}
    single = runs["One model"][0]
    rows = [[name, rate(speed), ratio(speed, single), peak] for name, (speed, peak) in runs.items()]
    yield Table("devices", ["Worker", "Records per CPU-second", "Against one model", "Peak MB"], rows)
