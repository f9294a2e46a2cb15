"""Which changes are worth a person's attention, and what to say about them."""

import msgspec
import numpy as np

from stream.arrays import Floats, Ints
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
INVOLVED = 0.6  # share of the drift threshold at which a level counts as part of a shift
ROUTINE = 3  # a change is routine if it repeats one that was undone, within this many times its length
ALIKE = 1.5  # ... and is no more than this much larger
REMEMBERED_SHIFTS = 16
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
    channel: int
    change: float
    at: int
    routine_until: int


class DriftJudge(msgspec.Struct):
    model: str
    features: tuple[str, ...]
    arrival: Arrival | None = None
    last_drift: int = -EPISODE
    shifts: list[Shift] = []

    def consider(self, memory: Memory, events: list[Event], k_before: int) -> None:
        """Take note of the clusters that a search has just made."""
        clock, clusters = memory.clock[0], memory.clusters
        seen, places = int(clock["seen"]), latest_places(memory, NEVER)
        for event in events:
            if event.type not in ("born", "split") or seen - self.last_drift < EPISODE:
                continue
            assert event.cluster is not None
            if self.arrival and self.arrival.before is None:
                self.arrival.ids.append(event.cluster)
                continue
            mine = np.flatnonzero(np.isin(memory.owners[places], _slots(memory, [event.cluster])))
            if not len(mine):
                continue
            strays = len(mine) // 8  # early members may be noise, or a neighbour's tail
            first = int(mine[strays])
            unseen = len(mine) / (len(places) - first) * first - 4 * strays
            age = seen - clusters["born"][_slots(memory, event.related or [])].max(initial=0)
            if unseen > UNSEEN or age > MATURE * len(memory.owners):
                first = int(mine[(mine >= first - 2 * strays * (len(places) - first) / len(mine)).argmax()])
                start = seen - len(places) + first
                self.arrival = Arrival([event.cluster], start, int(memory.rows[places[first]]), k_before)
                clock["confirm_at"] = max(start + LASTING, seen + RECHECK)

    def note_jolt(self, memory: Memory, slot: int) -> None:
        """A cluster at rest has begun to move."""
        clock, cluster, vectors = memory.clock[0], memory.clusters[slot], memory.vectors[slot]
        seen, places = int(clock["seen"]), latest_places(memory, NEVER)
        if not self.arrival and seen - self.last_drift >= EPISODE:
            first = int(np.flatnonzero(memory.owners[places] == slot)[-REFRESH:][0])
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
            clock["confirm_at"] = seen + RECHECK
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
        places = places[np.isin(memory.owners[places], slots)]
        before, after = np.array(step.before), _mean(memory, places)
        moved = np.nan_to_num((after - before) ** 2 * step.precision)
        by_chance = np.count_nonzero(step.precision) * 2 / max(len(places), 1)
        if moved.sum() < STEP**2 + by_chance or clock["wandering"]:
            return None
        memory.levels[:, AGE] = -1
        leader = int(moved.argmax())
        if self._is_routine(leader, after[leader] - before[leader], int(clock["seen"])):
            return None
        self.last_drift = int(clock["seen"])
        event = Event("drift", row, self.model, cause="levels", start_row=step.start_row)
        event.k_before, event.clusters = step.k_before, step.ids
        return self._explain(event, memory, before, after)

    def judge_shift(self, memory: Memory, row: int) -> Event | None:
        """The drift, unless the levels that moved are doing what they did before."""
        scale, width = int(memory.clock[0]["shifted_scale"]), len(memory.scale)
        channels = range(memory.levels.shape[2])
        surprise = np.array([levels.surprise(memory, scale, channel) for channel in channels])
        before = np.array([levels.level_before(memory, scale, channel) for channel in channels])
        after = memory.levels[scale, HISTORY - 2 : HISTORY].mean(axis=0, dtype=np.float64)
        skipped, change = memory.levels[scale, levels.EARLIER], np.nan_to_num(after - before)
        leader, involved = int(surprise.argmax()), surprise > INVOLVED
        involved |= not memory.clock[0]["wandering"]  # one cause, so one event; but states are never still
        memory.levels[:, AGE, involved] = -1
        seen = int(memory.clock[0]["seen"])
        routine = [
            self._is_routine(channel, change[channel], seen) for channel in np.flatnonzero(surprise > 1)
        ]
        if self.arrival or any(routine):
            return None
        self.last_drift = seen
        # The skipped block lies as far towards the new level as the change began before its end.
        part = np.nan_to_num((skipped[leader] - before[leader]) / (change[leader] or np.nan))
        elapsed = (2 + np.clip(part, 0.0, 1.0)) * (levels.BLOCK << scale)
        known = memory.rows[latest_places(memory, NEVER)]
        start_row = max(int(row - elapsed * (known[-1] - known[0]) / (len(known) - 1)), 0)
        shares = memory.levels[scale, : levels.EARLIER, width:].mean(axis=0)
        event = Event("drift", row, self.model, cause="levels", start_row=start_row)
        event.k_before = int(np.count_nonzero((shares > 0) | (memory.clusters["status"] == LIVE)))
        moved = (np.abs(change[width:]) > levels.LEAST_SHARE) & (memory.clusters["status"] != FREE)
        event.clusters = memory.clusters["id"][moved if moved.any() else shares > levels.LEAST_SHARE].tolist()
        return self._explain(event, memory, memory.origin + before[:width], memory.origin + after[:width])

    def _is_routine(self, channel: int, change: float, seen: int) -> bool:
        earlier = next((shift for shift in self.shifts if shift.channel == channel), None)
        routine, until = False, 0
        if earlier:
            self.shifts.remove(earlier)
            if earlier.change * change < 0 and abs(change) <= ALIKE * abs(earlier.change):
                routine = seen < earlier.routine_until
                until = max(seen + ROUTINE * (seen - earlier.at), earlier.routine_until)
        self.shifts = [*self.shifts[1 - REMEMBERED_SHIFTS :], Shift(int(channel), float(change), seen, until)]
        return routine

    def _explain(self, event: Event, memory: Memory, before: Floats, after: Floats) -> Event:
        unit = memory.scale["unit"]
        size = np.nan_to_num(np.abs(after - before) / np.where(unit > 0, unit, np.inf))
        largest = np.argsort(-size, kind="stable")[:MOST_FEATURES]
        named = largest[(size[largest] >= MINOR * size.max()) & np.isfinite(after - before)[largest]]
        event.features = [FeatureChange(self.features[j], float(before[j]), float(after[j])) for j in named]
        event.size = float(size.max())
        event.k_after = _active(memory, event.row - (event.start_row or 0))
        return event


def _slots(memory: Memory, ids: list[int]) -> Ints:
    clusters = memory.clusters
    return np.flatnonzero((clusters["id"][:, None] == ids).any(axis=1) & (clusters["status"] != FREE))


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
    taken = np.count_nonzero(np.isin(owners[start:], slots)) / max(np.count_nonzero(owners[start:] >= 0), 1)
    old = np.setdiff1d(np.flatnonzero(memory.clusters["status"] != FREE), slots)
    if len(old) and (taken < UPHEAVAL or start < LASTING // 3):
        unit = memory.scale["unit"]
        new = memory.vectors[slots[memory.clusters["count"][slots].argmax()], CENTRE]
        gaps = (memory.vectors[old, CENTRE] - new) / np.where(unit > 0, unit, np.inf)
        return memory.vectors[old[(gaps**2).sum(axis=1).argmin()], CENTRE], new
    return _mean(memory, places[:start]), _mean(memory, places[start:])


def _mean(memory: Memory, places: Ints) -> Floats:
    """Of the window's records at `places`, without the misfits; NaN for a feature that has no value."""
    values = memory.window[places[memory.owners[places] >= 0]]
    with np.errstate(invalid="ignore"):
        offset: Floats = np.nansum(values, axis=0, dtype=np.float64) / np.isfinite(values).sum(axis=0)
    return memory.origin + offset
