"""The work on each record. It stops for the caller when a search or an event is due."""

import math
from typing import Any, NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import helper, hot_kernel, inlined
from idestream_core.models.clustering.base import Assignments
from idestream_core.models.clustering.ide.assigning import Match, explain, match
from idestream_core.models.clustering.ide.entropy import WARNING_SHARE, accumulate, choice_entropy
from idestream_core.models.clustering.ide.mixture import (
    CENTRE,
    DORMANT,
    LIVE,
    PRECISION,
    TRAVEL,
    Mixture,
    Records,
    rank,
    squared_distance,
    standard_score,
)
from idestream_core.models.clustering.ide.window import Window, adapt_rate, lot, store
from idestream_core.models.clustering.tuning import Tuning

WARNING, ALARM, GROWN, REVIEW, STATUS = 1, 2, 4, 8, 16  # what is due
UPKEEP = 128  # records between two fadings
RETURN_VISITS = 3  # one record that fits a dormant component may be chance
TRAVEL_BLOCK = 16  # records between two tests of whether a component has moved
RECENT = 64  # records over which a component's travel is averaged, and that the window takes of a new one
CALM = 8192  # records after which a raised alarm level has halved
RESTED = 65_536  # records after which a component is as good as one that has never moved

CLOCK = np.dtype(
    [
        ("seen", "i8"),
        ("written", "i8"),  # to the window
        ("read", "i8"),  # to its readings
        ("previous", "i8"),  # the last record's component
        ("due", "i8"),
        ("log_stride", "f8"),  # of the records for each that is independent of those before
        ("rate", "f8"),  # at which records are sampled
        ("stickiness", "f8"),  # what the previous record's component has taken off its cost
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
    ]
)


class Memory(NamedTuple):
    clock: Records  # one CLOCK
    mixture: Mixture
    window: Window
    tuning: Tuning


@helper
def _travel(mixture: Mixture, k: int, seen: int, threshold: float) -> None:
    """Move a centre to the mean of its recent records, if that is further off than chance allows."""
    component, centre, total = mixture.table[k], mixture.vectors[k, CENTRE], mixture.vectors[k, TRAVEL]
    for j in range(len(centre)):
        total[j] = centre[j] + total[j] / component.summed
    score = standard_score(component, math.sqrt(component.summed * squared_distance(mixture, k, total)))
    # A false move would smear the window, so the longer a component has rested, the more it must show.
    has_moved = score > threshold + 0.5 * math.log(min(seen - component.moved, RESTED) / RECENT)
    component.summed = 0.0 if has_moved else min(component.summed, RECENT)
    component.moved = seen if has_moved else component.moved
    for j in range(len(centre)):
        mean, total[j] = total[j], (total[j] - centre[j]) * component.summed
        centre[j] = mean if has_moved else centre[j]


@inlined
def _remember(memory: Memory, x: Floats, row: int, k: int, fits: bool) -> None:
    """The window takes sampled records, misfits, and a new component's first. Only the sampled teach."""
    clock, mixture, window, tuning = memory.clock[0], memory.mixture, memory.window, memory.tuning
    component, drawn = mixture.table[k], lot(clock.seen)
    if drawn >= clock.rate and fits and component.count >= RECENT:
        return
    place = clock.written % len(window.entries)
    entry, offsets = window.entries[place], window.offsets[place]
    entry.row, entry.lot, entry.component, entry.fits = row, drawn, k, fits
    store(offsets, x, mixture.vectors[k, CENTRE])
    clock.written += 1
    component.count += 1.0
    if component.count >= component.due:
        clock.due |= GROWN
    if drawn >= clock.rate:
        return
    reading = window.readings[clock.read % len(window.readings)]
    for j in range(len(x)):
        reading[j] = x[j]
    clock.read += 1
    if clock.read % 4 == 0:
        adapt_rate(clock, window.readings, mixture.vectors[k, PRECISION], tuning)
    if fits:
        total = mixture.vectors[k, TRAVEL]
        for j in range(len(total)):
            total[j] += offsets[j] if offsets[j] == offsets[j] else 0.0
        component.summed += 1.0
        if int(component.summed) % TRAVEL_BLOCK == 0:
            _travel(mixture, k, clock.seen, tuning.travel)


@inlined
def _blame(component: Any, bits: float, clock: Any) -> None:
    component.blame = bits + (component.blame if component.blamed > clock.buffer_start else 0.0)
    component.blamed = clock.seen


@inlined
def _watch(memory: Memory, found: Match) -> None:
    """A record's entropy is that of two choices: whether it is in any cluster, and in which of two."""
    clock, table = memory.clock[0], memory.mixture.table
    strangeness = choice_entropy(2.0 * (memory.tuning.misfit - found.score))
    doubt = choice_entropy(0.5 * found.lead)
    accumulate(clock, strangeness + doubt)
    if clock.entropy > 0:
        _blame(table[found.component], strangeness + doubt, clock)
        if found.rival >= 0:
            _blame(table[found.rival], doubt, clock)
        if clock.entropy >= WARNING_SHARE * clock.alarm and not clock.warned:
            clock.due, clock.warned = clock.due | WARNING, 1
        if clock.entropy >= clock.alarm:
            clock.due |= ALARM


@helper
def _upkeep(memory: Memory) -> None:
    clock, table = memory.clock[0], memory.mixture.table
    kept = math.exp(-UPKEEP / clock.fade)
    for k in range(len(table)):
        component = table[k]
        component.weight *= kept
        is_silent = clock.seen - component.last > clock.patience * component.patience
        if is_silent and component.status == LIVE and k != clock.previous:
            component.status, component.visits = DORMANT, 0
            clock.due |= STATUS
    clock.alarm = max(clock.lowest_alarm, clock.alarm * 0.5 ** (UPKEEP / CALM))
    rank(memory.mixture, memory.tuning.rare)


@inlined
def _learn(memory: Memory, x: Floats, row: int, found: Match) -> None:
    clock, component = memory.clock[0], memory.mixture.table[found.component]
    fits = found.score < memory.tuning.misfit
    clock.seen += 1
    component.weight += 1.0
    component.total += 1.0
    if component.status == DORMANT:
        component.visits = 1 + (component.visits if clock.seen - component.last < clock.patience else 0)
        if component.visits == RETURN_VISITS:
            component.status, component.patience = LIVE, 2.0 * component.patience
            clock.due |= STATUS
            rank(memory.mixture, memory.tuning.rare)
    if fits:
        component.last = clock.seen
    if component.status == LIVE:
        clock.previous = found.component
    _remember(memory, x, row, found.component, fits)
    _watch(memory, found)
    if clock.seen % UPKEEP == 0:
        _upkeep(memory)
    if clock.seen >= clock.review_at:
        clock.due |= REVIEW


@direct
@hot_kernel
def run(memory: Memory, x: Floats, rows: Ints, start: int, learn: bool, out: Assignments) -> int:
    """Assign from `start` on. Return how many records are done if something is due, and otherwise 0."""
    clock, mixture, misfit = memory.clock[0], memory.mixture, memory.tuning.misfit
    for i in range(start, len(x)):
        found = match(mixture, x[i], clock.previous, clock.stickiness, misfit)
        component = mixture.table[found.component]
        out.cluster[i], out.outlier[i] = component.cluster, found.score >= misfit
        out.score[i] = found.score + component.rarity * max(misfit - found.score, 0.0)
        if found.score >= misfit:
            explain(mixture, found.component, x[i], out.evidence[i])
        if learn:
            _learn(memory, x[i], rows[i], found)
            if clock.due:
                return i + 1
    return 0


@hot_kernel
def refresh(memory: Memory) -> None:
    """For after a change to the components."""
    rank(memory.mixture, memory.tuning.rare)
    clock = memory.clock[0]
    if memory.mixture.table[clock.previous].status != LIVE:
        clock.previous = memory.mixture.order[0]
