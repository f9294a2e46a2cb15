"""The work on each record. It stops for the caller when a search or an event is due."""

import math
from typing import Any, NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.jit.direct import direct
from idestream_core.jit.gil import acquire_gil, release_gil
from idestream_core.jit.kernels import helper, hot_kernel, inlined
from idestream_core.jit.simd import WIDTH
from idestream_core.models.clustering.base import WARM_UP, Assignments
from idestream_core.models.clustering.ide.assigning import (
    BEST,
    LEAST,
    REMOTENESS,
    RIVAL,
    RIVAL_COST,
    SCORE,
    Run,
    explain,
    match,
    rightful_owner,
)
from idestream_core.models.clustering.ide.entropy import (
    USUAL_RECORDS,
    WARNING_SHARE,
    accumulate,
    choice_entropy,
)
from idestream_core.models.clustering.ide.mixture import (
    CENTRE,
    DORMANT,
    LIVE,
    PRECISION,
    TRAVEL,
    Mixture,
    Records,
    pool,
    rank,
    squared_distance,
    standard_score,
)
from idestream_core.models.clustering.ide.window import Window, adapt_rate, store
from idestream_core.models.clustering.sampling import lot

WARNING, ALARM, GROWN, REVIEW, STATUS, SETTLE = 1, 2, 4, 8, 16, 32  # what is due
UPKEEP = 128  # records between two fadings
RETURN_VISITS = 3  # one record that fits a dormant component may be chance
TRAVEL_BLOCK = 16  # records between two tests of whether a component has moved
RECENT = 64  # records over which a component's travel is averaged, and that the window takes of a new one
CHANCE_BONUS = 0.3  # that shuffled records earn now and then
LEAP = 2.0  # squared standard deviations
RESTED = 65_536  # records after which a component is as good as one that has never moved

# The constants that the loop needs.
TUNED = ("calm", "misfit", "travel", "remote", "stickiness", "independence", "most_stride")
CLOCK = np.dtype(
    [
        ("seen", "i8"),
        ("written", "i8"),  # to the window
        ("read", "i8"),  # to its readings
        ("previous", "i8"),  # the last record's component
        ("due", "i8"),
        ("log_stride", "f8"),  # of the records for each that is independent of those before
        ("rate", "f8"),  # at which records are sampled
        ("leaving", "f8"),  # share of the records that went to another component than the one before
        ("bonus", "f8"),  # what the previous record's component has taken off its cost
        ("fade", "f8"),
        ("patience", "f8"),  # records of silence after which a component goes dormant
        ("entropy", "f8"),  # summed
        ("usual_entropy", "f8"),
        ("lowest_alarm", "f8"),
        ("alarm", "f8"),
        ("warned", "i8"),
        ("buffer_start", "i8"),  # `seen` when the entropy left 0
        ("buffer_written", "i8"),  # ... and `written`
        ("review_at", "i8"),
        ("searches", "i8"),
        ("alarms", "i8"),
        ("silhouette", "f8"),
        *((name, "f8") for name in TUNED),
    ]
)


class Memory(NamedTuple):
    clock: Records  # one CLOCK
    mixture: Mixture
    window: Window


@helper
def _travel(mixture: Mixture, k: int, seen: int, rate: float, threshold: float) -> None:
    """Move a centre to the mean of its recent records, if that is further off than chance allows."""
    component, centre, total = mixture.table[k], mixture.vectors[k, CENTRE], mixture.vectors[k, TRAVEL]
    for j in range(len(centre)):
        total[j] = centre[j] + total[j] / component.summed
    square = squared_distance(mixture.vectors[k], component.factors, total)
    score = standard_score(component, math.sqrt(component.summed * square))
    # A false move would smear the window, so the longer a component has rested, the more it must show.
    has_moved = score > threshold + 0.5 * math.log(min(seen - component.moved, RESTED) / RECENT)
    # In runs, a long step is no travel but a visit to another state, which a search must tell apart.
    has_moved &= (square - len(centre) / component.summed) * (1.0 - rate) <= LEAP
    component.summed = 0.0 if has_moved else min(component.summed, RECENT)
    component.moved = seen if has_moved else component.moved
    for j in range(len(centre)):
        mean, total[j] = total[j], (total[j] - centre[j]) * component.summed
        centre[j] = mean if has_moved else centre[j]


@inlined
def _remember(memory: Memory, x: Floats, row: int, k: int, fits: bool) -> None:
    """Put a record in the window. Only the sampled ones teach."""
    clock, mixture, window = memory.clock[0], memory.mixture, memory.window
    component, drawn = mixture.table[k], lot(clock.seen)
    place = np.uint64(clock.written) % np.uint64(len(window.entries))
    entry, offsets = window.entries[place], window.offsets[place]
    entry.row, entry.lot, entry.component, entry.fits = row, drawn, k, fits
    store(offsets, x, mixture.vectors[k, CENTRE])
    clock.written += 1
    component.count += 1.0
    if component.count >= component.due:
        clock.due |= GROWN
    if drawn >= clock.rate:
        return
    reading = window.readings[clock.read % WARM_UP]
    for j in range(len(x)):
        reading[j] = x[j]
    clock.read += 1
    if clock.read % 4 == 0:
        adapt_rate(clock, window.readings, mixture.vectors[k, PRECISION])
    if fits:
        total = mixture.vectors[k, TRAVEL]
        for j in range(len(total)):
            total[j] += offsets[j] if offsets[j] == offsets[j] else 0.0
        component.summed += 1.0
        if int(component.summed) % TRAVEL_BLOCK == 0:
            _travel(mixture, k, clock.seen, clock.rate, clock.travel)


@inlined
def _blame(component: Any, bits: float, clock: Any) -> None:
    component.blame = bits + (component.blame if component.blamed > clock.buffer_start else 0.0)
    component.blamed = clock.seen


@inlined
def _watch(memory: Memory, component: Any, i: int) -> None:
    """A record's entropy is that of two choices: whether it is in any cluster, and in which of two."""
    clock, block = memory.clock[0], memory.mixture.block
    strangeness = choice_entropy(2.0 * (clock.misfit - block[SCORE, i]))
    doubt = choice_entropy(0.5 * (block[RIVAL_COST, i] - block[LEAST, i]))
    accumulate(clock, strangeness + doubt)
    if clock.entropy > 0:
        _blame(component, strangeness + doubt, clock)
        if doubt:
            _blame(memory.mixture.table[np.uint64(int(block[RIVAL, i]))], doubt, clock)
        if clock.entropy >= WARNING_SHARE * clock.alarm and not clock.warned:
            clock.due, clock.warned = clock.due | WARNING, 1
        if clock.entropy >= clock.alarm:
            clock.due |= ALARM


@helper
def _wake(memory: Memory, k: int) -> None:
    clock, component = memory.clock[0], memory.mixture.table[k]
    component.status, component.patience, component.last = LIVE, 2.0 * component.patience, clock.seen
    clock.due |= STATUS
    rank(memory.mixture)


@helper
def _upkeep(memory: Memory, x: Floats) -> None:
    clock, table = memory.clock[0], memory.mixture.table
    owner = rightful_owner(memory.mixture, x, clock.previous, clock.misfit)
    if owner >= 0:
        _wake(memory, owner)
    kept = math.exp(-UPKEEP / clock.fade)
    for k in range(len(table)):
        component = table[k]
        component.weight *= kept
        is_silent = clock.seen - component.last > clock.patience * component.patience
        if is_silent and component.status == LIVE and k != clock.previous:
            component.status, component.visits = DORMANT, 0
            clock.due |= STATUS
    clock.alarm = max(clock.lowest_alarm, clock.alarm * 0.5 ** (UPKEEP * math.sqrt(clock.rate) / clock.calm))
    if clock.seen % USUAL_RECORDS == 0:
        pool(memory.mixture)
    # The odds of staying in a component, over those that shuffled records would have.
    by_chance = (1.0 - rank(memory.mixture)) * (1.0 - math.exp(-clock.seen / USUAL_RECORDS))
    odds = (by_chance + 1.0 / USUAL_RECORDS) / (clock.leaving + 1.0 / USUAL_RECORDS)
    clock.bonus = min(max(2.0 * math.log(odds) - CHANCE_BONUS, 0.0), clock.stickiness)


@inlined
def _learn(memory: Memory, x: Floats, rows: Ints, first: int, stop: int, learnt: int) -> int:
    """From the block's records before `learnt`. Returns how far its matches hold."""
    clock, block = memory.clock[0], memory.mixture.block
    for i in range(min(stop, learnt) - first):
        k, fits = int(block[BEST, i]), block[SCORE, i] < clock.misfit
        component = memory.mixture.table[np.uint64(k)]
        clock.seen += 1
        component.weight += 1.0
        component.total += 1.0
        if component.status == DORMANT:
            component.visits = 1 + (component.visits if clock.seen - component.last < clock.patience else 0)
            if component.visits == RETURN_VISITS:
                _wake(memory, k)
        if fits:
            component.last = clock.seen
        if component.status == LIVE:
            clock.leaving += ((k != clock.previous) - clock.leaving) * (1.0 / USUAL_RECORDS)
            clock.previous = k
        # The window takes sampled records, misfits, and a new component's first.
        if lot(clock.seen) < clock.rate or not fits or component.count < RECENT:
            _remember(memory, x[first + i], rows[first + i], k, fits)
        _watch(memory, component, i)
        if clock.seen >= clock.review_at:
            clock.due |= REVIEW
        # A match depends on the centres, and on the counts of dormant components.
        if clock.due or component.moved == clock.seen or component.status == DORMANT:
            return first + i + 1
    return stop


@inlined
def _answer(memory: Memory, x: Floats, first: int, stop: int, out: Assignments) -> None:
    clock, mixture = memory.clock[0], memory.mixture
    block, misfit, remote = mixture.block, clock.misfit, clock.remote
    for i in range(stop - first):
        k, score, record = int(block[BEST, i]), block[SCORE, i], np.uint64(first + i)
        out.cluster[record], out.outlier[record] = mixture.table[np.uint64(k)].cluster, score >= misfit
        # A record that fits a cluster far from all others is stranger than one that fits a central one.
        pull = remote * block[REMOTENESS, i] ** 2
        out.score[record] = score + (misfit - score) * (pull / (1.0 + pull))
        if score >= misfit:
            out.score[record] = score
            explain(mixture, k, x[record], out.evidence[record])


@direct
@hot_kernel
def run(memory: Memory, x: Floats, rows: Ints, start: int, learnt: int, stop: int, out: Assignments) -> int:
    """`Clusterer.assign_span`, until something is due. Return where that was, or else 0."""
    clock, thread = memory.clock[0], release_gil(stop - start)
    while start < stop and not clock.due:
        # An upkeep changes the costs, so no block reaches past one.
        end = min(stop, start + WIDTH - (clock.seen % WIDTH if start < learnt else 0))
        match(memory.mixture, x, start, end, Run(clock.previous, clock.bonus, learnt), clock.misfit)
        _answer(memory, x, start, end, out)
        if start < learnt:
            end = _learn(memory, x, rows, start, end, learnt)
            if clock.seen % UPKEEP == 0:
                _upkeep(memory, x[end - 1])
        start = end
    acquire_gil(thread)
    return start if clock.due else 0
