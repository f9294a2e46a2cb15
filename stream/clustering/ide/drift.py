"""Which changes are worth a person's attention, and what to say about them."""

import msgspec
import numpy as np

from stream.arrays import Floats, Ints, indices
from stream.clustering.ide import levels
from stream.clustering.ide.memory import (
    AGE,
    ANCHOR,
    CENTRE,
    FREE,
    HISTORY,
    LIVE,
    NEVER,
    PRECISION,
    Memory,
    latest_places,
)
from stream.clustering.ide.summaries import REFRESH
from stream.events import Event, FeatureChange

LASTING = 96  # records for which new clusters must last
RECHECK = 16  # records between two looks at whether they do
EPISODE = 1000  # new clusters this soon after a drift are part of it
UNSEEN = 10.0  # records that a cluster would have had earlier, had it been there, to count as new
MATURE = 3  # windows after which whatever was there from the start has been found
STEP = 2.0  # standard deviations that a known cluster must step aside
UPHEAVAL = 0.6  # share of the records that new clusters take when the whole stream has moved
BY_CHANCE = 6.0  # standard errors of a block of independent records that a level must move
INVOLVED = 0.6  # share of the drift threshold at which a level counts as part of a shift
ROUTINE_TURNS = 3  # reversals of one level that make a routine: two whole cycles
ROUTINE = 6  # ... each within this many times the longest wait so far, which allows for weekends
UNDONE = 0.6  # share of a shift that may be left over by its reversal
REMEMBERED_SHIFTS = 4
NO_SLOT = -9  # no record has this owner
MOST_FEATURES, MINOR = 8, 0.1  # features named, down to this share of the largest change


class Arrival(msgspec.Struct):
    """New clusters, or a known one's step away from `before`, that have yet to last."""

    ids: list[int]
    start: int
    start_row: int
    k_before: int
    before: list[float] | None = None
    precision: list[float] | None = None


class Shift(msgspec.Struct):
    change: list[float]
    at: int
    turns: int = 0  # reversals in a row that led up to it
    longest: int = 0  # records between two of those


class DriftJudge(msgspec.Struct):
    model: str
    features: tuple[str, ...]
    arrival: Arrival | None = None
    last_drift: int = -EPISODE
    shifts: list[Shift] = []
    swollen: list[int] = []  # clusters that have lately widened, as before a split

    def consider(self, memory: Memory, events: list[Event], k_before: int) -> None:
        """Take note of the clusters that a search has just made."""
        clock = memory.clock[0]
        seen, places = int(clock["seen"]), latest_places(memory, NEVER)
        for event in events:
            if event.type not in ("born", "split") or seen - self.last_drift < EPISODE:
                continue
            assert event.cluster is not None
            if self.arrival and self.arrival.before is None:
                self.arrival.ids.append(event.cluster)
                continue
            mine = indices(memory.owners[places] == _slots(memory, [event.cluster]).max(initial=NO_SLOT))
            if not len(mine):
                continue
            strays = len(mine) // 8  # early members may be noise, or a neighbour's tail
            first = int(mine[strays])
            unseen = len(mine) / (len(places) - first) * first - 4 * strays
            late = seen > MATURE * len(memory.owners) and set(event.related or ()) <= set(self.swollen)
            if (unseen > UNSEEN and seen - len(places) + first > LASTING) or late:
                first = int(mine[(mine >= first - 2 * strays * (len(places) - first) / len(mine)).argmax()])
                start = seen - len(places) + first
                self.arrival = Arrival([event.cluster], start, int(memory.rows[places[first]]), k_before)
                clock["confirm_at"] = max(start + LASTING, seen + RECHECK)

    def note_swelling(self, memory: Memory, slot: int) -> None:
        self.swollen = [*self.swollen[-REMEMBERED_SHIFTS:], int(memory.clusters[slot]["id"])]

    def note_jolt(self, memory: Memory, slot: int) -> None:
        """A cluster at rest has begun to move."""
        clock, cluster, vectors = memory.clock[0], memory.clusters[slot], memory.vectors[slot]
        seen, places = int(clock["seen"]), latest_places(memory, NEVER)
        if not self.arrival and seen - self.last_drift >= EPISODE:
            first = int(indices(memory.owners[places] == slot)[-REFRESH:][0])
            live = int(np.count_nonzero(memory.clusters["status"] == LIVE))
            start, start_row = seen - len(places) + first, int(memory.rows[places[first]])
            before = vectors[ANCHOR].tolist()
            self.arrival = Arrival(
                [int(cluster["id"])], start, start_row, live, before, vectors[PRECISION].tolist()
            )
            clock["confirm_at"] = seen + min(3 * (seen - start), EPISODE)
        vectors[ANCHOR] = vectors[CENTRE]

    def confirm(self, memory: Memory, row: int) -> Event | None:
        """The drift, if the new clusters are still taking records."""
        clock, arrival = memory.clock[0], self.arrival
        assert arrival is not None
        seen, slots = int(clock["seen"]), _slots(memory, arrival.ids)
        age, last = seen - arrival.start, memory.clusters["last"][slots]
        if arrival.before is not None:
            return self._confirm_step(memory, row, arrival, slots)
        if not ((last > memory.clusters["born"][slots]) & (seen - last < age / 3)).any():
            clock["confirm_at"] = seen + max(RECHECK, age // 4)
            if age > EPISODE + len(memory.owners) or not len(slots):
                self.arrival, clock["confirm_at"] = None, NEVER
            return None
        self.arrival, self.last_drift, clock["confirm_at"] = None, seen, NEVER
        memory.levels[:, AGE] = -1
        event = Event("drift", row, self.model, cause="clusters", start_row=arrival.start_row)
        event.k_before, event.clusters = arrival.k_before, memory.clusters["id"][slots].tolist()
        return self._explain(event, memory, *_around_arrival(memory, slots, age))

    def _confirm_step(self, memory: Memory, row: int, step: Arrival, slots: Ints) -> Event | None:
        clock = memory.clock[0]
        self.arrival, clock["confirm_at"] = None, NEVER
        places = latest_places(memory, (clock["seen"] - step.start) // 2)
        places = places[memory.owners[places] == slots.max(initial=NO_SLOT)]
        before, after = np.array(step.before), _mean(memory, places)
        moved = _or_zero((after - before) ** 2 * step.precision)
        by_chance = np.count_nonzero(step.precision) * 2 / max(len(places), 1)
        if moved.sum() < STEP**2 + by_chance or clock["wandering"]:
            return None
        memory.levels[:, AGE] = -1
        if self._is_routine(memory, after - before):
            return None
        self.last_drift = int(clock["seen"])
        event = Event("drift", row, self.model, cause="levels", start_row=step.start_row)
        event.k_before, event.clusters = step.k_before, step.ids
        return self._explain(event, memory, before, after)

    def judge_shift(self, memory: Memory, row: int) -> Event | None:
        """The drift, unless the levels that moved are doing what they did before."""
        scale, width = int(memory.clock[0]["shifted_scale"]), len(memory.scale)
        surprise, before = np.empty((2, memory.levels.shape[2]))
        levels.describe_shift(memory, scale, surprise, before)
        after = memory.levels[scale, HISTORY - 2 : HISTORY].mean(axis=0, dtype=np.float64)
        skipped, change = memory.levels[scale, levels.EARLIER], _or_zero(after - before)
        # The stream may have grown more varied than its history says.
        latest = latest_places(memory, levels.BLOCK)
        latest = latest[memory.owners[latest] >= 0]
        shares = np.clip(after[width:], 0.0, 1.0)
        squares = (memory.window[latest] - after[:width]) ** 2
        variance = np.append(np.nansum(squares, axis=0) / max(len(latest), 1), shares * (1 - shares))
        if not ((surprise > 1) & (change**2 * (levels.BLOCK << scale) > BY_CHANCE**2 * variance)).any():
            return None
        leader, involved = int(surprise.argmax()), surprise > INVOLVED
        involved |= not memory.clock[0]["wandering"]  # one cause, so one event; but states are never still
        memory.levels[:, AGE, involved] = -1
        seen = int(memory.clock[0]["seen"])
        if self.arrival or self._is_routine(memory, change[:width]):
            return None
        self.last_drift = seen
        # The skipped block lies as far towards the new level as the change began before its end.
        part = _or_zero((skipped[leader] - before[leader]) / (change[leader] or np.nan))
        elapsed = (2 + np.clip(part, 0.0, 1.0)) * (levels.BLOCK << scale)
        known = memory.rows[latest_places(memory, NEVER)]
        start_row = max(int(row - elapsed * (known[-1] - known[0]) / (len(known) - 1)), 0)
        shares = memory.levels[scale, : levels.EARLIER, width:].mean(axis=0)
        event = Event("drift", row, self.model, cause="levels", start_row=start_row)
        event.k_before = int(np.count_nonzero((shares > 0) | (memory.clusters["status"] == LIVE)))
        moved = (np.abs(change[width:]) > levels.LEAST_SHARE) & (memory.clusters["status"] != FREE)
        event.clusters = memory.clusters["id"][moved if moved.any() else shares > levels.LEAST_SHARE].tolist()
        return self._explain(event, memory, memory.origin + before[:width], memory.origin + after[:width])

    def _is_routine(self, memory: Memory, change: Floats) -> bool:
        """Whether the levels keep going to and fro, as with shifts and weekends."""
        unit, seen = _units(memory), int(memory.clock[0]["seen"])
        shift = Shift(_or_zero(change).tolist(), seen)
        now = shift.change / unit
        for earlier in reversed(self.shifts):
            then = earlier.change / unit
            if ((now + then) ** 2).sum() < UNDONE**2 * (then**2).sum():
                shift.turns = earlier.turns + 1 if seen - earlier.at < ROUTINE * earlier.longest else 1
                shift.longest = max(seen - earlier.at, earlier.longest)
                break
        self.shifts = [*self.shifts[1 - REMEMBERED_SHIFTS :], shift]
        return shift.turns >= ROUTINE_TURNS

    def _explain(self, event: Event, memory: Memory, before: Floats, after: Floats) -> Event:
        size = _or_zero(np.abs(after - before) / _units(memory))
        largest = np.argsort(-size, kind="stable")[:MOST_FEATURES]
        named = largest[(size[largest] >= MINOR * size.max()) & np.isfinite(after - before)[largest]]
        event.features = [FeatureChange(self.features[j], float(before[j]), float(after[j])) for j in named]
        event.size = float(size.max())
        event.k_after = _active(memory, event.row - (event.start_row or 0))
        return event


def _or_zero(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, 0.0)


def _units(memory: Memory) -> Floats:
    """To divide by: a feature that has never changed counts for nothing."""
    return np.where(memory.scale["unit"] > 0, memory.scale["unit"], np.inf)


def _slots(memory: Memory, ids: list[int]) -> Ints:
    clusters = memory.clusters
    return indices((clusters["id"][:, None] == ids).any(axis=1) & (clusters["status"] != FREE))


def _active(memory: Memory, records: int) -> int:
    """How many clusters are live, less those whose silence in the latest `records` is no accident."""
    clusters = memory.clusters[memory.clusters["status"] == LIVE]
    silence = memory.clock[0]["seen"] - clusters["last"]
    gone = (silence > records / 2) & (silence * clusters["share"] > UNSEEN / 2)
    return max(int(np.count_nonzero(~gone)), 1)


def _around_arrival(memory: Memory, slots: Ints, age: int) -> tuple[Floats, Floats]:
    """Before and after: the whole stream's means if it all moved, else a new cluster and its neighbour."""
    places = latest_places(memory, NEVER)
    owners, start = memory.owners[places], max(len(places) - age, 0)
    taken = np.count_nonzero(owners[start:, None] == slots) / max(np.count_nonzero(owners[start:] >= 0), 1)
    known = memory.clusters["status"] != FREE
    known[slots] = False
    old = indices(known)
    if len(old) and (taken < UPHEAVAL or start < LASTING // 3):
        new = memory.vectors[slots[memory.clusters["count"][slots].argmax()], CENTRE]
        gaps = (memory.vectors[old, CENTRE] - new) / _units(memory)
        return memory.vectors[old[(gaps**2).sum(axis=1).argmin()], CENTRE], new
    return _mean(memory, places[:start]), _mean(memory, places[start:])


def _mean(memory: Memory, places: Ints) -> Floats:
    """Of the window's records at `places`, without the misfits; NaN for a feature that has no value."""
    values = memory.window[places[memory.owners[places] >= 0]]
    with np.errstate(invalid="ignore"):
        offset: Floats = np.nansum(values, axis=0, dtype=np.float64) / np.isfinite(values).sum(axis=0)
    return memory.origin + offset
