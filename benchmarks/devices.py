"""A worker with a model for each of 10,000 devices, beside one with a single model, on one JSON topic."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from benchmarks._cluster import cluster
from benchmarks.frame import Table, rate, ratio
from idestream_core.data.batch import Batch
from idestream_core.data.columnar import from_numpy

SLOW = True
ONE_CORE = False
DEVICES, FEATURES = 10_000, 10
ROUNDS = 260  # records from each device: enough to fill its model's window


def rounds() -> Iterator[Batch]:
    random = np.random.default_rng(0)
    levels = random.uniform(-50, 50, (FEATURES, DEVICES))
    for _ in range(ROUNDS):
        x = (levels + random.normal(size=levels.shape)).round(3)
        columns = {f"f{index}": from_numpy(column) for index, column in enumerate(x)}
        yield Batch.of(pa.table(columns | {"device": from_numpy(np.arange(DEVICES))}))


def tables() -> Iterator[Table]:
    with cluster() as kafka:
        topic = kafka.fill(rounds(), "json")
        single, each = kafka.drain(topic, "--ignore", "device"), kafka.drain(topic, "--by", "device")
    records = DEVICES * ROUNDS
    rows = [
        [name, rate(records / seconds), ratio(single.cpu_seconds, seconds), megabytes]
        for name, (seconds, megabytes) in {"One model": single, "`--by device`": each}.items()
    ]
    yield Table("devices", ["Worker", "Records per CPU-second", "Against one model", "Peak MB"], rows)
