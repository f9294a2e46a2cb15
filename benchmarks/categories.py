"""What three categories cost the pipeline, beside three more numbers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from benchmarks.frame import Table, cpu_seconds, rate
from idestream_core.data.batch import Batch
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.settings import Settings

SIZES = (2000, 1_000_000)
BATCH = 20_000


def answer(table: pa.Table) -> None:
    pipeline = Pipeline(Settings())
    for start in range(0, table.num_rows, BATCH):
        pipeline.process(Batch.of(table.slice(start, BATCH)))


def tables() -> Iterator[Table]:
    random, rows = np.random.default_rng(0), []
    for size in SIZES:
        state = random.integers(3, size=size)
        shared = {f"f{index}": random.normal(8 * state * (index % 2)) for index in range(5)}
        numbers = {name: random.normal(size=size) for name in "xyz"}
        words = {name: random.choice(["north", "south", "east", "west", "centre"], size) for name in "xyz"}
        plain, mixed = (cpu_seconds(partial(answer, pa.table(shared | more))) for more in (numbers, words))
        rows.append([size, rate(size / plain), rate(size / mixed), f"{mixed / plain:.2f}x"])
    yield Table("categories", ["Records", "Numbers, per CPU-second", "With categories", "Cost"], rows)
