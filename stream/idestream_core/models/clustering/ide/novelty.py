"""Whether a change is new to the stream, or only to the model.

Counts, prices and codes form many small clusters, which searches come upon, join and redraw one by one. So
the records from before a supposed change are put to today's clusters. If they fall as those since do,
nothing has drifted.
"""

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import helper, hot_kernel
from idestream_core.models.clustering.ide.entropy import MISFIT
from idestream_core.models.clustering.ide.memory import CENTRE, LIVE, PRECISION, Memory
from idestream_core.models.clustering.ide.summaries import likeliest

ARRIVAL = 4.0  # times their earlier share, for clusters too small to give evidence, once there is some past
EVIDENCE = 16.0  # 4 standard deviations; the start was chosen to make the change look large
ASIDE = 1.0  # standard deviations by which the records of a cluster must have moved
CONCERNED, ALL = -2, -1


class Period(NamedTuple):
    counts: Floats  # by slot; then those of the clusters concerned, and all records
    total: Floats  # of the records of the clusters concerned


@helper
def _count(memory: Memory, offsets: Singles, concerned: Ints, record: Floats, period: Period) -> None:
    present = 0
    for j in range(len(record)):
        record[j] = memory.origin[j] + offsets[j]
        present += not math.isnan(record[j])
    slot, reach, _ = likeliest(memory, record, present == len(record), LIVE)
    period.counts[ALL] += 1.0
    if (reach - memory.clusters[slot].reach) * memory.clusters[slot].strictness >= MISFIT:
        return
    period.counts[slot] += 1.0
    for other in concerned:
        if other == slot:
            period.counts[CONCERNED] += 1.0
            for j in range(len(record)):
                centred = record[j] - memory.vectors[slot, CENTRE, j]
                scaled = centred * math.sqrt(memory.vectors[slot, PRECISION, j])
                period.total[j] += scaled if scaled == scaled else 0.0


@helper
def _deviance(count: float, total: float, share: float) -> float:
    inside = count * math.log(count / (total * share)) if count else 0.0
    rest = total - count
    return 2.0 * (inside + (rest * math.log(rest / (total * (1.0 - share))) if rest else 0.0))


@helper
def _differ(before: Floats, since: Floats) -> bool:
    """Whether the G test tells any share in one period from that in the other."""
    for k in range(len(before) - 1):
        share = (before[k] + since[k]) / (before[ALL] + since[ALL])
        if _deviance(before[k], before[ALL], share) + _deviance(since[k], since[ALL], share) >= EVIDENCE:
            return True
    return False


def has_changed(memory: Memory, concerned: Ints, age: int) -> bool:
    """Whether the slots `concerned` arrived or moved `age` records ago, or any share changed then."""
    width, counts = len(memory.origin), len(memory.clusters) + 2
    before, since = (Period(np.zeros(counts), np.zeros(width)) for _ in range(2))
    return _compare(memory, concerned, age, before, since, np.empty(width))


@direct
@hot_kernel
def _compare(
    memory: Memory, concerned: Ints, age: int, before: Period, since: Period, record: Floats
) -> bool:
    clock = memory.clock[0]
    for place in range(min(clock.past_count, len(memory.past))):
        _count(memory, memory.past[place], concerned, record, before)
    for number in range(max(clock.seen - len(memory.window), 0), clock.seen):
        period = before if number < clock.seen - age else since
        _count(memory, memory.window[number % len(memory.window)], concerned, record, period)
    earlier, later, moved = before.counts[CONCERNED], since.counts[CONCERNED], 0.0
    for j in range(len(record)):
        moved += (since.total[j] / later - before.total[j] / earlier) ** 2
    by_chance = (2 * len(record) + EVIDENCE) * (1 / earlier + 1 / later)
    arrived = later / since.counts[ALL] >= ARRIVAL * (earlier + 1) / before.counts[ALL]
    arrived &= clock.past_count >= len(memory.past) // 4
    return bool(arrived or moved > ASIDE**2 + by_chance or _differ(before.counts, since.counts))
