"""The per-record loop: assign, learn, and stop when something needs a search or an event."""

import math

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import helper, hot_kernel, inlined
from idestream_core.models.clustering.base import Assignments
from idestream_core.models.clustering.ide.entropy import (
    DOUBTFUL,
    MISFIT,
    WARNING_SHARE,
    accumulate,
    membership_entropy,
)
from idestream_core.models.clustering.ide.levels import BLOCK, close_block
from idestream_core.models.clustering.ide.memory import (
    ALARM,
    CENTRE,
    CONFIRMATION,
    DORMANT,
    LIVE,
    NO_OWNER,
    RETIREMENT,
    REUNION,
    REVIEW,
    REVIVAL,
    SHIFT,
    STRANGER,
    VARIANCE,
    WARNING,
    WIDEST,
    Memory,
)
from idestream_core.models.clustering.ide.shifts import is_news
from idestream_core.models.clustering.ide.states import same_state
from idestream_core.models.clustering.ide.summaries import (
    absorb,
    fade,
    likeliest,
    nearest_to_misfit,
    sharpen,
)
from idestream_core.models.clustering.scaling import CHANGES, CLIP, LARGEST, MEAN, UNIT, is_sampled, observe

WARY = 1.5  # summed entropy; more than one stray record can raise
TICK = 64  # records between two fadings
REUNION_TICK = 512  # records between two looks at whether the current state has met another
ASIDE, ASIDE_SAMPLE = 1.0, 8  # of the records with this score in a state, one in so many may be a return
REVIVING_KNOCKS = 3.0  # records within a tick or two; stray noise does not wake a cluster
RUN_EVIDENCE = 8000.0  # records over which it is judged whether clusters come in runs


@inlined
def _is_plain(x: Floats, origin: Floats) -> bool:
    """Whether a record has no gap, and nothing that the window must clip."""
    plain = 0
    for j in range(len(x)):
        plain += abs(x[j] - origin[j]) < WIDEST
    return plain == len(x)


@helper
def _survey(x: Floats, units: Floats) -> tuple[bool, float]:
    """Whether a record is complete, and the share that it has of the features that have ever changed."""
    gaps = missed = varying = 0
    for j in range(len(x)):
        is_gap, varies = not abs(x[j]) < LARGEST, units[j] > 0
        gaps, missed, varying = gaps + is_gap, missed + (is_gap & varies), varying + varies
    return gaps == 0, 1.0 - missed / max(varying, 1)


@inlined
def _keep(kept: Singles, x: Floats, origin: Floats, is_plain: bool) -> None:
    for j in range(len(x)):
        kept[j] = x[j] - origin[j]
    for j in range(0 if is_plain else len(x)):
        offset = x[j] - origin[j] if abs(x[j]) < LARGEST else math.nan
        kept[j] = WIDEST if offset > WIDEST else -WIDEST if offset < -WIDEST else offset


@helper
def _follow_units(memory: Memory) -> None:
    for j in range(len(memory.origin)):
        if math.isnan(memory.origin[j]) and memory.scale[CHANGES, j] > 0:
            # A late feature starts so wide that it decides nothing until it has been learnt.
            memory.origin[j] = memory.scale[MEAN, j]
            for slot in range(len(memory.clusters)):
                memory.vectors[slot, CENTRE, j] = memory.scale[MEAN, j]
                memory.vectors[slot, VARIANCE, j] = (CLIP * memory.scale[UNIT, j]) ** 2
    for slot in range(len(memory.clusters)):
        sharpen(memory, slot)


@helper
def _sample(memory: Memory, x: Floats, place: int) -> None:
    """Let the units learn from a record, and save for longer the one whose `place` it is about to take."""
    clock = memory.clock[0]
    if observe(memory.scale, x, clock.scaled != 0):
        _follow_units(memory)
    if clock.seen >= len(memory.window):
        saved = memory.past[clock.past_count % len(memory.past)]
        for j in range(len(x)):
            saved[j] = memory.window[place, j]
        clock.past_count += 1


@helper
def _knock(memory: Memory, x: Floats, complete: bool, place: int, cost: float) -> None:
    """Offer a record to the dormant clusters; it has this `cost` in the live one that it fits best."""
    slot, reach, _ = likeliest(memory, x, complete, DORMANT)
    if slot < 0 or reach * reach + memory.clusters[slot].volume >= cost:
        return
    if (reach - memory.clusters[slot].reach) * memory.clusters[slot].strictness < MISFIT:
        memory.clusters[slot].knocks += 1.0
        memory.owners[place] = slot
        if memory.clusters[slot].knocks >= REVIVING_KNOCKS:
            memory.clock[0].signals |= REVIVAL


@inlined
def _watch(memory: Memory, slot: int, entropy: float) -> None:
    clock = memory.clock[0]
    by_chance = memory.clusters[clock.previous].share
    clock.stays += (slot == clock.previous) - by_chance
    clock.chances += 1.0 - by_chance
    clock.previous = slot
    memory.clusters[slot].doubt += entropy
    accumulate(clock, entropy)
    if clock.entropy >= clock.alarm_level:
        clock.signals |= ALARM
    if clock.entropy >= WARNING_SHARE * clock.alarm_level and not clock.warned:
        clock.signals |= WARNING


@helper
def _tick(memory: Memory) -> None:
    clock = memory.clock[0]
    if clock.chances > RUN_EVIDENCE:
        clock.stays, clock.chances = clock.stays * RUN_EVIDENCE / clock.chances, RUN_EVIDENCE
    faded = fade(memory, TICK)
    if faded >= 0:
        clock.retiring = faded
        clock.signals |= RETIREMENT
    if clock.wandering and clock.seen % REUNION_TICK == 0:
        clock.signals |= REUNION * (same_state(memory, clock.previous) >= 0)
    if clock.seen % BLOCK == 0:
        clock.shifted_scale = close_block(memory)
        clock.signals |= SHIFT * (clock.shifted_scale >= 0 and is_news(memory, clock.shifted_scale))


@direct
@hot_kernel
def run(memory: Memory, x: Floats, rows: Ints, start: int, learn: bool, out: Assignments) -> int:
    """Assign, and then learn, the records from `start`.

    Returns 0 when all are done, or else how many are done when one of them has set a signal.
    """
    clock, (ids, scores, outliers, _) = memory.clock[0], out
    place = clock.seen % len(memory.owners)
    for i in range(start, len(x)):
        record = x[i]
        is_plain = _is_plain(record, memory.origin)
        complete, share = (True, 1.0) if is_plain else _survey(record, memory.scale[UNIT])
        slot, reach, lead = likeliest(memory, record, complete, LIVE)
        ids[i], scores[i], score = -1, 0.0, 0.0
        if slot >= 0:
            cluster = memory.clusters[slot]
            expected = cluster.reach if complete else cluster.reach * math.sqrt(share)
            ids[i], score = cluster.id, (reach - expected) * cluster.strictness
            if score >= MISFIT:
                ids[i], scores[i] = memory.clusters[nearest_to_misfit(memory, record)].id, score
            else:  # the records of a rare cluster are unusual too, though never outliers for that alone
                scores[i] = MISFIT - (MISFIT - score) * cluster.commonness
        outliers[i] = score >= MISFIT
        if not learn:
            continue

        if is_sampled(clock.seen):
            _sample(memory, record, place)
        _keep(memory.window[place], record, memory.origin, is_plain)
        memory.rows[place] = rows[i]
        # While something is up, doubtful records go to the buffer too: they would drag their cluster along.
        fits = score < (DOUBTFUL if clock.entropy > WARY and not clock.wandering else MISFIT)
        memory.owners[place] = slot if fits else NO_OWNER if score < 2 * MISFIT else STRANGER
        if slot >= 0:
            if fits:
                absorb(memory, slot, record, complete, reach if share == 1 else math.nan)
            if score >= MISFIT:
                _knock(memory, record, complete, place, math.inf)
            elif clock.wandering and score > ASIDE and clock.seen % ASIDE_SAMPLE == 0:
                # States are wide: a returning one may fit its neighbour, and would drag it along.
                _knock(memory, record, complete, place, reach * reach + memory.clusters[slot].volume)
            _watch(memory, slot, membership_entropy(lead, score))
        clock.seen += 1
        place = place + 1 if place + 1 < len(memory.owners) else 0
        if clock.seen % TICK == 0:
            _tick(memory)
        clock.signals |= REVIEW * (clock.seen >= clock.review_at)
        clock.signals |= CONFIRMATION * (clock.seen >= clock.confirm_at)
        if clock.signals:
            return i + 1
    return 0
