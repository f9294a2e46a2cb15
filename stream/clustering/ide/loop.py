"""The per-record loop: assign, learn, and stop when something needs a search or an event."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream.arrays import Flags, Floats, Ints
from stream.clustering.ide.entropy import MISFIT, accumulate, membership_entropy
from stream.clustering.ide.summaries import (
    CENTRE,
    DORMANT,
    LIVE,
    VARIANCE,
    Summaries,
    absorb,
    partial_distance,
    sharpen,
    squared_distance,
)
from stream.features.scaling import CLIP, LARGEST, Scale, is_sampled, observe
from stream.kernels import helper, hot_kernel

CLOCK = np.dtype(
    [
        ("seen", "i8"),  # records learnt
        ("slots", "i8"),  # summaries in use are among the first this many
        ("scaled", "i8"),
        ("fade", "f8"),
        ("entropy", "f8"),  # summed above its usual level
        ("usual_entropy", "f8"),
        ("alarm_level", "f8"),
        ("warned", "i8"),
        ("buffer_start", "i8"),
        ("review_at", "i8"),
        ("signals", "i8"),  # why the loop stopped
    ]
)
WARNING, ALARM, REVIEW, RETIREMENT, REVIVAL = (1 << bit for bit in range(5))

WARNING_SHARE = 0.5  # of the alarm level
TICK = 64  # records between two fadings
RETIRING_WEIGHT = 0.1  # as in the paper
REVIVING_KNOCKS = 3.0  # records within a tick or two; stray noise does not wake a cluster
RAREST = 0.02  # share below which a cluster's records are not held to be any less likely
NO_OWNER = -1


class Window(NamedTuple):
    """The latest records, as a ring. The drift buffer is its part since `clock.buffer_start`."""

    values: NDArray[np.float32]  # as offsets from `origin`, so that single precision is enough
    owner: NDArray[np.int16]  # slot of the cluster that each fitted
    row: Ints
    origin: Floats  # NaN for a feature that has not been seen


class Memory(NamedTuple):
    clock: NDArray[Any]  # one CLOCK record
    scale: Scale
    summaries: Summaries
    window: Window


@helper
def _nearest(memory: Memory, x: Floats, complete: bool, status: int) -> tuple[int, float, float]:
    """The likeliest cluster, the distance to it, and its lead over the next."""
    clusters, vectors = memory.summaries.cluster, memory.summaries.vectors
    best, distance, least, second = -1, 0.0, np.inf, np.inf
    for slot in range(memory.clock[0].slots):
        if clusters[slot].status != status:
            continue
        if complete:
            squared, volume = squared_distance(vectors, slot, x), clusters[slot].volume
        else:
            squared, volume = partial_distance(vectors, slot, x, memory.scale)
        squared = min(squared, LARGEST)
        cost = squared + volume + clusters[slot].rarity
        second = min(second, max(cost, least))
        if cost < least or best < 0:
            best, distance, least = slot, squared, cost
    return best, math.sqrt(distance), second - least


@helper
def _follow_units(memory: Memory) -> None:
    scale, summaries, origin = memory.scale, memory.summaries, memory.window.origin
    for j in range(len(origin)):
        if math.isnan(origin[j]) and scale[j].changes > 0:
            # A late feature starts so wide that it decides nothing until it has been learnt.
            origin[j] = scale[j].mean
            for slot in range(memory.clock[0].slots):
                summaries.vectors[slot, CENTRE, j] = origin[j]
                summaries.vectors[slot, VARIANCE, j] = (CLIP * scale[j].unit) ** 2
    for slot in range(memory.clock[0].slots):
        sharpen(summaries, slot, scale)


@helper
def _fade(memory: Memory) -> None:
    clock, clusters = memory.clock[0], memory.summaries.cluster
    fading, total, live = math.exp(-TICK / clock.fade), 1e-9, 0
    for slot in range(clock.slots):
        clusters[slot].weight *= fading
        clusters[slot].knocks *= 0.5
        total += clusters[slot].weight
        live += clusters[slot].status == LIVE
    for slot in range(clock.slots):
        cluster = clusters[slot]
        if cluster.status == LIVE:
            cluster.rarity = -2.0 * math.log(cluster.weight / total + RAREST)
            if live > 1 and is_faded(cluster.last, cluster.patience, clock.seen, clock.fade):
                clock.signals |= RETIREMENT


@hot_kernel
def is_faded(last: int, patience: float, now: int, fade: float) -> bool:
    """The paper's rule: exp(-(T - t) / v) has fallen below 0.1."""
    return now - last > -math.log(RETIRING_WEIGHT) * fade * patience


@helper
def _learn(memory: Memory, x: Floats, complete: bool, slot: int, reach: float, score: float) -> int:
    """Returns the slot that takes the record, if any does."""
    clock, clusters = memory.clock[0], memory.summaries.cluster
    if score < MISFIT:
        absorb(memory.summaries, slot, x, complete, reach, memory.scale)
        clusters[slot].last = clock.seen
        return slot
    slot, reach, _ = _nearest(memory, x, complete, DORMANT)
    if slot >= 0 and (reach - clusters[slot].reach) * clusters[slot].strictness < MISFIT:
        clusters[slot].knocks += 1.0
        if clusters[slot].knocks >= REVIVING_KNOCKS:
            clock.signals |= REVIVAL
    return NO_OWNER


@hot_kernel
def run(
    memory: Memory, x: Floats, rows: Ints, start: int, learn: bool, ids: Ints, scores: Floats, outliers: Flags
) -> int:
    """Assign, and then learn, the records from `start` until one sets a signal. Returns where it stopped."""
    clock, clusters, window = memory.clock[0], memory.summaries.cluster, memory.window
    width = x.shape[1]
    place = clock.seen % len(window.owner)
    for i in range(start, len(x)):
        record = x[i]
        present = 0
        for j in range(width):
            present += abs(record[j]) < LARGEST
        complete = present == width
        slot, reach, lead = _nearest(memory, record, complete, LIVE)
        score = -math.inf
        if slot >= 0:
            expected = clusters[slot].reach * (1.0 if complete else math.sqrt(present / width))
            score = (reach - expected) * clusters[slot].strictness
        ids[i] = clusters[slot].id if slot >= 0 else -1
        scores[i] = score if slot >= 0 else 0.0
        outliers[i] = score >= MISFIT
        if not learn:
            continue

        if is_sampled(clock.seen) and observe(memory.scale, record, clock.scaled != 0):
            _follow_units(memory)
        for j in range(width):
            window.values[place, j] = record[j] - window.origin[j] if abs(record[j]) < LARGEST else math.nan
        window.row[place] = rows[i]
        window.owner[place] = NO_OWNER
        if slot >= 0:
            window.owner[place] = _learn(memory, record, complete, slot, reach, score)
            entropy = membership_entropy(lead, score)
            clusters[slot].doubt += entropy
            accumulate(clock, entropy)
            if clock.entropy >= clock.alarm_level:
                clock.signals |= ALARM
            elif clock.entropy >= WARNING_SHARE * clock.alarm_level and not clock.warned:
                clock.signals |= WARNING
            elif clock.entropy == 0.0:
                clock.warned = 0
        clock.seen += 1
        place = place + 1 if place + 1 < len(window.owner) else 0
        if clock.seen % TICK == 0:
            _fade(memory)
        if clock.seen >= clock.review_at:
            clock.signals |= REVIEW
        if clock.signals:
            return i + 1
    return len(x)
