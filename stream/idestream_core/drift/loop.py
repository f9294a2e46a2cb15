"""The monitor's work on each record: hold it, and at the end of a block, measure and test."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from idestream_core.arrays import Flags, Floats, Ints, Singles
from idestream_core.drift.measuring import READING, Baseline, measure
from idestream_core.drift.series import BLOCK, CLUSTER, GROUPS, LARGEST, LEVELS, OUTLIER, RESIDUALS, ROW
from idestream_core.drift.windows import test
from idestream_core.jit.direct import direct
from idestream_core.jit.gil import acquire_gil, release_gil
from idestream_core.jit.kernels import hot_kernel, inlined
from idestream_core.jit.simd import WIDTH, load, prefetch, store

LONGEST_STRIDE = 256  # blocks between two of the oldest that are held
MOST_PLACES = 64

CLOCK = np.dtype(
    [
        ("records", "i8"),
        ("place", "i8"),  # of the block that is being filled
        ("review", "i8"),  # the number of records at which the loop returns, alarm or not
        ("alarm", "i8"),  # the scale that raised one, or -1
        ("joined", "i8"),  # the age at which features were added that have no baseline yet, or 0
        ("thinning", "i8"),  # only one block in two to this power is held and measured
        ("surplus", "i8"),  # of drifts, which the limits were set for
        ("has_residuals", "i8"),  # whether they are measured and tested
        ("false_alarms", "f8"),  # that the limits were set for
        ("numbers", "i8"),
        ("bounds", "i8", GROUPS + 1),
    ]
)


class Memory(NamedTuple):
    clock: NDArray[Any]  # one CLOCK
    held: Floats  # [place, record, column]: all the latest blocks, and ever fewer of the older ones
    serials: Ints  # of the held blocks, counted from 1; 0 for a free place
    scales: NDArray[Any]  # [scale, group] of SCALE
    tables: Singles  # [scale, row, series]
    baseline: Baseline


@inlined
def _spare_place(serials: Ints, now: int) -> int:
    """A free place, or else that of the block that is oldest for its rank.

    A block's rank is the largest power of two that divides its serial. The search has no branches.
    """
    most = 0
    for place in range(len(serials)):
        serial = serials[place]
        rank = trailing_zeros(serial | LONGEST_STRIDE)
        overdue = (now - serial) * LONGEST_STRIDE >> rank if serial else 2**50 - place
        most = max(most, overdue * MOST_PLACES + place)
    return most % MOST_PLACES


@inlined
def _test_block(memory: Memory, serial: int, latest: Singles, steps: Singles) -> int:
    """Return the finest scale that raises an alarm, whose verdict is kept, or else -1."""
    clock, scales, tables, alarm = memory.clock[0], memory.scales, memory.tables, -1
    bounds, has_residuals, thinning = clock.bounds, clock.has_residuals, clock.thinning
    measure(memory.baseline, memory.held[clock.place], clock.numbers, bounds, has_residuals, steps, latest)
    for k in range(thinning, len(tables)):
        is_heard = alarm < 0 and scales[k, LEVELS].z < np.inf  # levels are the last to be muted
        for group in range(GROUPS):
            if group != RESIDUALS or has_residuals:
                start, stop = bounds[group], bounds[group + 1]
                if test(scales[k, group], tables, k, thinning, start, stop, latest, is_heard) and is_heard:
                    alarm = k
        if serial >> k & 1:
            break
    return alarm


@inlined
def _hold(block: Floats, first: int, x: Floats, start: int, count: int, period: int) -> None:
    """Copy records into a block from its place `first` on, and fetch wide ones a `period` ahead."""
    d = x.shape[1]
    if d < WIDTH:
        for j in range(d):
            for k in range(count):
                block[np.uint64(first + k), j] = x[np.uint64(start + k), j]
        return
    for k in range(count):
        to, i, ahead = np.uint64(first + k), np.uint64(start + k), min(start + k + period, len(x) - 1)
        for j in range(0, d - WIDTH, WIDTH):
            prefetch(x, (ahead, j))
            store(block, (to, j), load(x, (i, j)))
        prefetch(x, (ahead, d - WIDTH))
        store(block, (to, d - WIDTH), load(x, (i, d - WIDTH)))


@inlined
def _pass_over(memory: Memory, x: Floats, start: int, stop: int, ahead: int) -> int:
    """Go towards a block so many records `ahead`, whose first step is from the one before. Return how far."""
    clock, count = memory.clock[0], min(ahead, stop - start)
    if count == ahead:
        for j in range(clock.numbers):
            if abs(x[start + count - 1, j]) < LARGEST:
                memory.baseline.places[READING, j] = x[start + count - 1, j]
    clock.records += count
    return count


@direct
@hot_kernel
def run(
    memory: Memory,
    latest: Singles,
    steps: Singles,
    x: Floats,
    rows: Ints,
    cluster: Ints,
    outlier: Flags,
    start: int,
    stop: int,
) -> int:
    """Go from `start` to `stop`. Return the index of one that ends in an alarm or a review, or else -1.

    `latest` is room for the rows of a measurement and of a verdict, and `steps` for those of a block.
    """
    clock, held, d = memory.clock[0], memory.held, x.shape[1]
    thread, last = release_gil(stop - start), -1
    while start < stop:
        period = BLOCK << clock.thinning
        ahead = period - BLOCK - (clock.records & period - 1)
        if ahead > 0:
            start += _pass_over(memory, x, start, stop, ahead)
            continue
        first = clock.records % BLOCK
        if first == 0:
            clock.place = _spare_place(memory.serials, clock.records // BLOCK)
            memory.serials[clock.place] = clock.records // BLOCK + 1
        block, count = held[clock.place], min(BLOCK - first, stop - start)
        _hold(block, first, x, start, count, period)
        for k in range(count):
            to, i = np.uint64(first + k), np.uint64(start + k)
            block[to, np.uint64(d + 2 + CLUSTER)] = OUTLIER if outlier[i] else cluster[i]
            block[to, np.uint64(d + 2 + ROW)] = rows[i]
        clock.records += count
        start += count
        if first + count == BLOCK:
            clock.alarm = (
                _test_block(memory, clock.records // BLOCK, latest, steps) if len(memory.tables) else -1
            )
            if clock.alarm >= 0 or clock.records >= clock.review:
                last = start - 1
                break
    acquire_gil(thread)
    return last
