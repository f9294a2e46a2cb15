"""Whether new clusters are new to the stream, or only to the model.

Counts, prices and codes form many small clusters, which searches come upon one by one. So the records from
before a supposed change are put to today's clusters too. If they fall as those since do, nothing drifted.
"""

import math

import numpy as np

from stream.arrays import Floats, Ints, Singles
from stream.clustering.ide.entropy import MISFIT
from stream.clustering.ide.memory import LIVE, Memory
from stream.clustering.ide.summaries import likeliest
from stream.direct import direct
from stream.kernels import helper, kernel

ARRIVAL = 4.0  # times their earlier share, for clusters too small to give evidence
EVIDENCE = 20.0  # 4.5 standard deviations; the start was chosen to make the change look large


@helper
def _count(memory: Memory, offsets: Singles, record: Floats, tally: Floats) -> None:
    """Add a record to its cluster's tally, if it fits one, and to the total in the last place."""
    present = 0
    for j in range(len(record)):
        record[j] = memory.origin[j] + offsets[j]
        present += not math.isnan(record[j])
    slot, reach, _ = likeliest(memory, record, present == len(record), LIVE)
    cluster = memory.clusters[slot]
    tally[slot] += (reach - cluster.reach) * cluster.strictness < MISFIT
    tally[-1] += 1.0


@helper
def _deviance(count: float, total: float, share: float) -> float:
    inside = count * math.log(count / (total * share)) if count else 0.0
    rest = total - count
    return 2.0 * (inside + (rest * math.log(rest / (total * (1.0 - share))) if rest else 0.0))


@helper
def _differs(before: float, all_before: float, since: float, all_since: float) -> bool:
    """The G test of two shares."""
    share = (before + since) / (all_before + all_since)
    return _deviance(before, all_before, share) + _deviance(since, all_since, share) >= EVIDENCE


@direct
@kernel
def has_changed(memory: Memory, newcomers: Ints, age: int) -> bool:
    """Whether the `newcomers` arrived `age` records ago, or some cluster's share changed then."""
    clock, slots, record = memory.clock[0], len(memory.clusters), np.empty(len(memory.origin))
    before, since = np.empty(slots + 1), np.empty(slots + 1)
    for slot in range(slots + 1):
        before[slot] = since[slot] = 0.0
    for place in range(min(clock.past_count, len(memory.past))):
        _count(memory, memory.past[place], record, before)
    for number in range(max(clock.seen - len(memory.window), 0), clock.seen):
        tally = before if number < clock.seen - age else since
        _count(memory, memory.window[number % len(memory.window)], record, tally)
    new_before = new_since = 0.0
    for slot in newcomers:
        new_before, new_since = new_before + before[slot], new_since + since[slot]
    changed = new_since * before[-1] >= ARRIVAL * new_before * since[-1]
    changed |= _differs(new_before, before[-1], new_since, since[-1])
    for slot in range(slots):
        changed |= _differs(before[slot], before[-1], since[slot], since[-1])
    return bool(changed)
