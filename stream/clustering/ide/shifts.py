"""Whether a shift in levels is news: not chance, not a known state's return, not part of a routine."""

from typing import NamedTuple

import msgspec
import numpy as np

from stream.arrays import Floats
from stream.clustering.ide.explanation import or_zero
from stream.clustering.ide.levels import BLOCK, EARLIER, LEAST_SHARE, describe_shift
from stream.clustering.ide.memory import AGE, FREE, HISTORY, NEVER, Memory, divisors, latest_places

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


def take_shift(memory: Memory, row: int, turns: list[Turn]) -> Shift | None:
    """The shift that the loop has signalled, if it is news. Either way it is not signalled again."""
    clock, clusters, width = memory.clock[0], memory.clusters, len(memory.scale)
    scale = int(clock["shifted_scale"])
    blocks, length = memory.levels[scale], BLOCK << scale
    surprise, before = np.empty((2, blocks.shape[1]))
    describe_shift(memory, scale, surprise, before)
    after = (blocks[HISTORY - 2].astype(np.float64) + blocks[HISTORY - 1]) / 2
    change = or_zero(after - before)
    shares_before = blocks[:EARLIER, width:].sum(axis=0) / EARLIER
    expected = (clusters["born"] > clock["seen"] - HISTORY * length / 2) | (clusters["patience"] >= REGULAR)
    taken = np.maximum(after[width:] - shares_before, 0.0)[expected].sum()
    accounted = taken > TAKEOVER * (1 + bool(clock["wandering"]))
    if not accounted:
        beyond_chance = change**2 * length > BY_CHANCE**2 * _variance(memory, after)
        if not (beyond_chance & (surprise > 1)).any():
            return None
    # One cause makes one event. But states are never still, so their other levels stay under watch.
    memory.levels[:, AGE, (surprise > INVOLVED) | (not clock["wandering"])] = -1
    if accounted:
        return None
    if turns and turns[-1].at > clock["seen"] - 3 * length:
        now, then = change[:width] / divisors(memory), turns[-1].change / divisors(memory)
        if (now * then).sum() > SAME_WAY * np.sqrt((now**2).sum() * (then**2).sum()):
            return None  # the last shift again, seen in other features at a longer scale

    # A block in which the change began lies that much of the way to the new level.
    leader, latest = surprise.argmax(), blocks[HISTORY - 1].astype(np.float64)
    parts = or_zero(blocks[EARLIER : HISTORY - 1, leader] - before[leader]) / (
        latest[leader] - before[leader]
    )
    rows = memory.rows[latest_places(memory, NEVER)]
    elapsed = (1 + parts.clip(0.0, 1.0).sum()) * length * (rows[-1] - rows[0]) / (len(rows) - 1)
    if parts[1] < WHOLE:
        after = latest
    moved = np.abs(change[width:]) > LEAST_SHARE
    concerned = (moved if moved.any() else after[width:] > LEAST_SHARE) & (clusters["status"] != FREE)
    return Shift(
        memory.origin + before[:width],
        memory.origin + after[:width],
        max(int(row - elapsed), 0),
        int(np.count_nonzero(shares_before >= COUNTED)),
        int(np.count_nonzero(after[width:] >= COUNTED)),
        clusters["id"][concerned].tolist(),
    )


def _variance(memory: Memory, level: Floats) -> Floats:
    """Of each channel from record to record, now: the stream may be more varied than its history says."""
    width, latest = len(memory.scale), latest_places(memory, BLOCK)
    values = memory.window[latest[memory.owners[latest] >= 0]]
    squares = or_zero((values - level[:width]) ** 2).sum(axis=0) / max(len(values), 1)
    return np.concatenate([squares, level[width:] * (1 - level[width:])])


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
