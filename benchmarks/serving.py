"""What the live page and the metrics cost: the same records with and without them, in CPU time."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from urllib.request import urlopen

from benchmarks.frame import Table, rate
from idestream_consumers.monitoring.server import serve
from idestream_consumers.reporting.monitor import Monitor
from idestream_core.data.batch import Batch
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.settings import Settings
from idestream_producers.base import SourceOptions
from idestream_producers.sources import open_source

SECONDS = 6  # of CPU time for the served run
SMALL_BATCH = 500


def answering_seconds(address: str) -> float:
    """The server's time for what an open page asks and for a scrape, without this client's."""
    began = time.process_time() - time.thread_time()
    for path in ("sheet", "metrics"):
        with urlopen(address + path) as reply:
            reply.read()
    return time.process_time() - time.thread_time() - began


def rates(batches: Callable[[], Iterable[Batch]], settings: Settings) -> list[float]:
    """Not served, and served. They take turns at each batch, as the machine's speed varies more than this."""
    runs = [(Pipeline(settings), Monitor("benchmark", views=views)) for views in (False, True)]
    seconds, order, due = [0.0, 0.0], [0, 1], 0.5
    with serve(runs[1][1], "127.0.0.1", 0) as address:
        while seconds[1] < SECONDS:
            began = time.process_time()
            for batch in batches():
                reading = time.process_time() - began
                order.reverse()  # the second finds the batch in the cache
                for index in order:
                    (pipeline, monitor), began = runs[index], time.process_time()
                    monitor.observe(pipeline, pipeline.process(batch))
                    monitor.tick()
                    seconds[index] += reading + time.process_time() - began
                if seconds[1] >= due:
                    seconds[1], due = seconds[1] + answering_seconds(address), due + 1
                began = time.process_time()
    return [monitor.records / spent for (_, monitor), spent in zip(runs, seconds, strict=True)]


def tables() -> Iterator[Table]:
    source = open_source("kdd99", SourceOptions())
    settings = source.complete(Settings())
    whole = list(source.batches())
    small = [batch.slice(at, at + SMALL_BATCH) for batch in whole for at in range(0, batch.size, SMALL_BATCH)]
    cases = {
        "Read from its file": source.batches,
        "From memory, in large batches": lambda: whole,
        f"From memory, in batches of {SMALL_BATCH}": lambda: small,
    }
    rates(lambda: whole, settings)  # loads the kernels and the templates
    rows = []
    for name, batches in cases.items():
        plain, served = rates(batches, settings)
        rows.append([name, rate(plain), rate(served), f"{plain / served - 1:+.1%}"])
    yield Table("serving", ["KDD'99", "Records/s, not served", "Served and watched", "CPU time"], rows)
