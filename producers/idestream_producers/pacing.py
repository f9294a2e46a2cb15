"""Holds records back until they are due."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator

import numpy as np

from idestream_core.arrays import Floats
from idestream_core.data.batch import Batch

TICK = 0.02  # seconds between deliveries: short beside any latency target, long enough to form batches
LONGEST_BACKLOG = 1.0  # seconds; time lost to a longer stall is not made up, which would be a burst
LONGEST_SLEEP = 60.0  # the system refuses absurdly long ones


def at_rate(batches: Iterable[Batch], rate: float) -> Iterator[Batch]:
    return _paced((batch, np.full(batch.size, 1 / rate)) for batch in batches)


def as_recorded(
    batches: Iterable[Batch], speed: float, columns: tuple[str, ...], time_format: str | None
) -> Iterator[Batch]:
    """`speed` times as fast as the records' own times. A step backwards, as in a loop, takes no time."""
    from idestream_core.columns.times import NO_TIME, TimeReader

    def with_waits() -> Iterator[tuple[Batch, Floats]]:
        reader = TimeReader(columns, time_format)
        previous = None
        for batch in batches:
            micros = reader.read(batch.table, batch.size).micros
            timed = np.flatnonzero(micros != NO_TIME)
            waits = np.zeros(batch.size)
            if len(timed):
                steps = np.diff(micros[timed], prepend=micros[timed[0]] if previous is None else previous)
                waits[timed] = np.maximum(steps, 0) / 1e6 / speed
                previous = micros[timed[-1]]
            yield batch, waits

    return _paced(with_waits())


def _paced(batches: Iterable[tuple[Batch, Floats]]) -> Iterator[Batch]:
    """Each batch comes with the seconds to wait before each of its records."""
    clock = None  # when the last record was due
    for batch, waits in batches:
        if clock is None:
            clock = time.monotonic() - waits[0]
        due = clock + np.cumsum(waits)
        start = 0
        while start < batch.size:
            late = time.monotonic() - due[start]
            if late > LONGEST_BACKLOG:
                due += late
            elif late < 0:
                time.sleep(min(max(-late, TICK), LONGEST_SLEEP))
            stop = int(np.searchsorted(due, time.monotonic(), side="right"))
            if stop > start:
                yield batch.slice(start, stop)
            start = stop
        clock = due[-1]
