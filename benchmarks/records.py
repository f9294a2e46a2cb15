"""`predict_one` and `learn_one` on dicts, beside river's clusterers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from river import cluster

import idestream
from benchmarks.frame import Table, cpu_seconds, rate, ratio
from idestream_producers.generated import generate
from idestream_producers.sources import SourceOptions, open_source

SIZE = 60_000
PEER_SIZE = 5_000  # their cost per record does not fall with time
OURS = ("IDEStream", "Birch", "SOM", "Consensus")
PEERS: dict[str, Callable[[], Any]] = {
    "KMeans": partial(cluster.KMeans, n_clusters=5, halflife=0.05, mu=0.5, sigma=0.2, seed=0),
    "STREAMKMeans": partial(cluster.STREAMKMeans, chunk_size=100, n_clusters=5, mu=0.5, sigma=0.2, seed=0),
    "DBSTREAM": partial(cluster.DBSTREAM, clustering_threshold=1.0),
}


def streams() -> Iterator[tuple[str, np.ndarray]]:
    batches = open_source("kdd99", SourceOptions(limit=SIZE)).batches()
    yield (
        "KDD'99, 34 features",
        np.vstack([np.column_stack(b.table.drop_columns("label").columns) for b in batches]),
    )
    for dims in (2, 34, 256):
        yield f"generated, {dims} features", generate("births", SIZE // (1 + dims // 100), dims, seed=11).x


def records_per_second(make: Callable[[], Any], x: np.ndarray) -> float:
    names = [f"f{index}" for index in range(x.shape[1])]
    records = [dict(zip(names, row, strict=True)) for row in x.tolist()]

    def job() -> None:
        model = make()
        for record in records:
            model.predict_one(record)
            model.learn_one(record)

    return len(records) / cpu_seconds(job, repeats=2)


def tables() -> Iterator[Table]:
    rows = []
    for name, x in streams():
        # The peers do not scale their input, so that is done for them, off the clock.
        scaled = ((x - x.min(axis=0)) / np.maximum(np.ptp(x, axis=0), 1e-12))[
            : PEER_SIZE // (1 + x.shape[1] // 50)
        ]
        theirs, peer = max((records_per_second(make, scaled), peer) for peer, make in PEERS.items())
        ours = [records_per_second(getattr(idestream, model), x) for model in OURS]
        rows.append(
            [name, f"{rate(theirs)} ({peer})", *(f"{rate(one)} ({ratio(one, theirs)})" for one in ours)]
        )
    yield Table("records", ["Stream", "river's fastest", *OURS], rows)
