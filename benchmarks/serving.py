"""What the live page and the metrics cost: the same records with and without them, in CPU time."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from urllib.request import urlopen

from benchmarks.frame import Table, rate
from consumers.monitor import Monitor
from consumers.server import serve
from producers.base import SourceOptions
from producers.sources import open_source
from stream.batch import Batch
from stream.pipeline import Pipeline
from stream.settings import Settings

ROUNDS = 3  # the two kinds of run take turns, and the best of each counts
SMALL_BATCH = 500
Batches = Callable[[], Iterable[Batch]]


def watch(address: str, stop: threading.Event, spent: list[float]) -> None:
    """Ask as an open page does, and scrape as often: five times as much as the compose stack.

    Seconds are those of the CPU, so that a busy machine does not ask more of the same work.
    """
    began, due = time.thread_time(), time.process_time() + 0.5
    while not stop.wait(0.1):
        if time.process_time() >= due:
            due += 1
            for path in ("sheet", "metrics"):
                with urlopen(address + path) as reply:
                    reply.read()
    spent.append(time.thread_time() - began)


def records_per_second(batches: Batches, settings: Settings, served: bool) -> float:
    pipeline, monitor = Pipeline(settings), Monitor("benchmark", views=served)
    stop, clients_time = threading.Event(), list[float]()
    with ExitStack() as stack:
        if served:
            address = stack.enter_context(serve(monitor, "127.0.0.1", 0))
            client = threading.Thread(target=watch, args=(address, stop, clients_time))
            client.start()
            stack.callback(client.join)
            stack.callback(stop.set)
        began = time.process_time()
        for batch in batches():
            monitor.observe(pipeline, pipeline.process(batch))
            monitor.tick()
    return monitor.records / (time.process_time() - began - sum(clients_time))


def tables() -> Iterator[Table]:
    source = open_source("kdd99", SourceOptions())
    settings = source.complete(Settings())
    whole = list(source.batches())
    small = [batch.slice(at, at + SMALL_BATCH) for batch in whole for at in range(0, batch.size, SMALL_BATCH)]
    cases: dict[str, Batches] = {
        "Read from its file": lambda: chain(source.batches(), source.batches()),
        "From memory, in large batches": lambda: whole * 4,
        f"From memory, in batches of {SMALL_BATCH}": lambda: small * 2,
    }
    rows = []
    for name, batches in cases.items():
        rates = [[records_per_second(batches, settings, on) for on in (False, True)] for _ in range(ROUNDS)]
        plain, served = map(max, zip(*rates, strict=True))
        rows.append([name, rate(plain), rate(served), f"{plain / served - 1:+.1%}"])
    yield Table("serving", ["KDD'99", "Records/s, not served", "Served and watched", "CPU time"], rows)
