"""Whether a shift in levels is news: not chance, not a known state's return, not part of a routine."""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from idestream_core.arrays import Floats
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import helper, hot_kernel
from idestream_core.models.clustering.ide.explanation import or_zero
from idestream_core.models.clustering.ide.levels import (
    BLOCK,
    EARLIER,
    LEAST_SHARE,
    level_after,
    level_before,
    surprise,
)
from idestream_core.models.clustering.ide.memory import (
    AGE,
    FREE,
    HISTORY,
    SCALES,
    Memory,
    divisors,
    latest,
    row_of,
)
from idestream_core.models.clustering.ide.novelty import has_changed

BY_CHANCE = 6.0  # standard errors of a block of independent records that a level must move
INVOLVED = 0.6  # share of the drift threshold at which a level counts as part of a shift
TAKEOVER = 0.25  # rise in share at which new or returning clusters account for a shift
REGULAR = 4.0  # the patience of a state that has come back from retirement twice
ROUTINE_TURNS = 3  # reversals that make a routine: two whole cycles
ROUTINE_WAIT = 6  # ... each within this many times the longest wait so far, which allows for weekends
UNDONE = 0.6  # share of a shift that may be left over by its reversal
SAME_WAY = 0.5  # cosine between two shifts
COUNTED = 0.01  # share from which a cluster counts towards k
WHOLE = 0.9  # share of the way at which a block lies wholly after the change
IN_VIEW = 2  # windows; most of the saved past lies before a change that is no older
REMEMBERED = 4


class Shift(NamedTuple):
    before: Floats
    after: Floats
    start_row: int
    k_before: int
    k_after: int
    clusters: list[int]  # those whose share moved, or else the main ones


class Turn(msgspec.Struct):
    change: list[float]
    at: int
    reversals: int = 0  # in a row, up to this one
    longest: int = 0  # records between two of those


@helper
def _earlier_share(memory: Memory, scale: int, slot: int) -> float:
    total = 0.0
    for block in range(EARLIER):
        total += memory.levels[scale, block, len(memory.origin) + slot]
    return total / EARLIER


@helper
def _is_takeover(memory: Memory, scale: int) -> bool:
    """Whether new clusters, or ones that often return, account for the shift."""
    clock, taken = memory.clock[0], 0.0
    for slot in range(len(memory.clusters)):
        cluster = memory.clusters[slot]
        if cluster.born > clock.seen - HISTORY * (BLOCK << scale) / 2 or cluster.patience >= REGULAR:
            share = level_after(memory.levels[scale], len(memory.origin) + slot)
            taken += max(share - _earlier_share(memory, scale, slot), 0.0)
    return bool(taken > TAKEOVER * (1 + clock.wandering))


@helper
def _variance(memory: Memory, channel: int, level: float) -> float:
    """From record to record, now: the stream may be more varied than its history says."""
    if channel >= len(memory.origin):
        return level * (1 - level)
    squares, count, end = 0.0, 0, memory.clock[0].seen % len(memory.owners)
    for place in range(end - BLOCK, end):
        if memory.owners[place] >= 0:
            square = (memory.window[place, channel] - level) ** 2
            squares, count = squares + (square if math.isfinite(square) else 0.0), count + 1
    return squares / max(count, 1)


@helper
def _start_afresh(memory: Memory, scale: int) -> None:
    """One cause makes one event. But states are never still, so their other levels stay under watch."""
    levels = memory.levels[scale]
    for channel in range(levels.shape[1]):
        involved = surprise(memory, levels, channel, level_before(levels, channel)) > INVOLVED
        for other in range(SCALES if involved or not memory.clock[0].wandering else 0):
            memory.levels[other, AGE, channel] = -1


@helper
def is_news(memory: Memory, scale: int) -> bool:
    """Whether a shift at this scale is beyond chance, and not just clusters coming back or being born."""
    if _is_takeover(memory, scale):
        _start_afresh(memory, scale)
        return False
    levels = memory.levels[scale]
    for channel in range(levels.shape[1]):
        before, after = level_before(levels, channel), level_after(levels, channel)
        if surprise(memory, levels, channel, before) > 1:
            chance = BY_CHANCE**2 * _variance(memory, channel, after) / (BLOCK << scale)
            if (after - before) ** 2 > chance:
                return True
    return False


@direct
@hot_kernel
def _take(memory: Memory, scale: int, before: Floats, after: Floats, shares: Floats) -> int:
    """Fill in the channels' levels and the slots' earlier shares. Returns the most surprising channel."""
    levels, leader, most = memory.levels[scale], 0, 0.0
    for channel in range(len(before)):
        before[channel], after[channel] = level_before(levels, channel), level_after(levels, channel)
        found = surprise(memory, levels, channel, before[channel])
        leader, most = (channel, found) if found > most else (leader, most)
    for slot in range(len(shares)):
        shares[slot] = _earlier_share(memory, scale, slot)
    _start_afresh(memory, scale)
    return leader


def take_shift(memory: Memory, row: int, turns: list[Turn]) -> Shift | None:
    """The shift that the loop has signalled, unless it is the last one again. It is not signalled twice."""
    clock, clusters, width = memory.clock[0], memory.clusters, len(memory.origin)
    scale = int(clock["shifted_scale"])
    blocks, length = memory.levels[scale], BLOCK << scale
    (before, after), shares_before = np.empty((2, blocks.shape[1])), np.empty(len(clusters))
    leader = _take(memory, scale, before, after, shares_before)
    is_in_view = leader >= width and 2 * length <= IN_VIEW * len(memory.window) and not clock["wandering"]
    if is_in_view and not has_changed(memory, np.array([leader - width]), 2 * length):
        return None
    change = or_zero(after - before)
    if turns and turns[-1].at > clock["seen"] - 3 * length:
        now, then = change[:width] / divisors(memory), turns[-1].change / divisors(memory)
        if (now * then).sum() > SAME_WAY * np.sqrt((now**2).sum() * (then**2).sum()):
            return None  # seen in other features, at a longer scale

    # A block in which the change began lies that much of the way to the new level.
    last = blocks[HISTORY - 1].astype(np.float64)
    parts = or_zero(
        (blocks[EARLIER : HISTORY - 1, leader] - before[leader]) / (last[leader] - before[leader])
    )
    numbers = latest(memory)
    pace = (row - row_of(memory, numbers[0])) / (len(numbers) - 1)  # rows per record
    if parts[1] < WHOLE:
        after = last
    moved = np.abs(change[width:]) > LEAST_SHARE
    concerned = (moved if moved.any() else after[width:] > LEAST_SHARE) & (clusters["status"] != FREE)
    return Shift(
        memory.origin + before[:width],
        memory.origin + after[:width],
        max(int(row - (1 + parts.clip(0.0, 1.0).sum()) * length * pace), 0),
        int(np.count_nonzero(shares_before >= COUNTED)),
        int(np.count_nonzero(after[width:] >= COUNTED)),
        clusters["id"][concerned].tolist(),
    )


def is_routine(turns: list[Turn], memory: Memory, change: Floats) -> bool:
    """Add a change to `turns`, and say whether the levels keep going to and fro, as over weekends."""
    unit, seen = divisors(memory), int(memory.clock[0]["seen"])
    turn = Turn(or_zero(change).tolist(), seen)
    for earlier in reversed(turns):
        then, wait = earlier.change / unit, seen - earlier.at
        if ((turn.change / unit + then) ** 2).sum() < UNDONE**2 * (then**2).sum():
            turn.reversals = earlier.reversals + 1 if wait < ROUTINE_WAIT * earlier.longest else 1
            turn.longest = max(wait, earlier.longest)
            break
    turns[:] = [*turns[1 - REMEMBERED :], turn]
    return turn.reversals >= ROUTINE_TURNS
