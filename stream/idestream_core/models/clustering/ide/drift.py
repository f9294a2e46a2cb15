"""Which changes are drift: new clusters that last, a cluster's step aside, and shifts in levels."""

from bisect import bisect_left

import msgspec
import numpy as np

from idestream_core.arrays import Floats
from idestream_core.models.clustering.ide.explanation import around_arrival, explain, mean_of, or_zero
from idestream_core.models.clustering.ide.memory import (
    AGE,
    ANCHOR,
    CENTRE,
    NEVER,
    PRECISION,
    Memory,
    count_live,
    records_of,
    row_of,
    slots_of,
)
from idestream_core.models.clustering.ide.novelty import has_changed
from idestream_core.models.clustering.ide.shifts import Turn, is_routine, take_shift
from idestream_core.models.clustering.ide.summaries import REFRESH
from idestream_core.models.events import Event

LASTING = 96  # records for which new clusters must last
RECHECK = 16  # records, at least, between two looks at whether they do
EPISODE = 1000  # changes this soon after a drift are part of it
UNSEEN = 10.0  # records that a cluster would have had earlier, had it been there, to count as new
MATURE = 3072  # records after which whatever was there from the start has been found
STEP = 2.0  # standard deviations that a known cluster must step aside
STEP_WAIT = 3  # times the records in which it began to move, so that it has arrived
SWOLLEN_KEPT = 4


class Candidate(msgspec.Struct):
    """New clusters, or a known one's step away from `before`, that have yet to last."""

    ids: list[int]
    start: int
    start_row: int
    k_before: int
    before: list[float] | None = None
    precision: list[float] | None = None


class DriftWatch(msgspec.Struct):
    model: str
    features: tuple[str, ...]
    candidate: Candidate | None = None
    last_drift: int = -EPISODE
    turns: list[Turn] = []
    swollen: list[int] = []  # clusters that have lately widened, as they do before a real split

    def note_clusters(self, memory: Memory, events: list[Event], k_before: int) -> None:
        """Take note of the clusters that a search has just made."""
        clock = memory.clock[0]
        seen = int(clock["seen"])
        for event in events:
            if event.type not in ("born", "split") or seen - self.last_drift < EPISODE:
                continue
            assert event.cluster is not None
            if self.candidate and self.candidate.before is None:
                self.candidate.ids.append(event.cluster)
                continue
            mine = records_of(memory, event.cluster).tolist()
            if not mine:
                continue
            strays = len(mine) // 3  # early members may be noise, or a neighbour's tail
            density = len(mine) / (seen - mine[strays])
            start = mine[bisect_left(mine, mine[strays] - 2 * strays / density)]
            in_view = mine[strays] - max(seen - len(memory.owners), 0)
            sudden = density * in_view - 2 * strays > UNSEEN and start > LASTING
            if sudden or (seen > MATURE and set(event.related or ()) <= set(self.swollen)):
                self.candidate = Candidate([event.cluster], start, row_of(memory, start), k_before)
                clock["confirm_at"] = max(start + LASTING, seen + RECHECK)

    def note_swelling(self, memory: Memory, slot: int) -> None:
        self.swollen = [*self.swollen[1 - SWOLLEN_KEPT :], int(memory.clusters[slot]["id"])]

    def note_jolt(self, memory: Memory, slot: int) -> None:
        """A cluster at rest has begun to move, or its records have."""
        clock, vectors = memory.clock[0], memory.vectors[slot]
        seen, cluster = int(clock["seen"]), int(memory.clusters[slot]["id"])
        is_free = not self.candidate and seen - self.last_drift >= EPISODE
        if is_free and len(mine := records_of(memory, cluster)):
            start, earlier = int(mine[-REFRESH:][0]), mine[: -2 * REFRESH]
            # The centre has already set off, so its earlier records say better where it was.
            rest = mean_of(memory, earlier) if len(earlier) >= 2 * REFRESH else vectors[ANCHOR]
            before, precision, k = rest.tolist(), vectors[PRECISION].tolist(), count_live(memory)
            self.candidate = Candidate([cluster], start, row_of(memory, start), k, before, precision)
            clock["confirm_at"] = seen + min(STEP_WAIT * (seen - start), EPISODE)
        vectors[ANCHOR] = vectors[CENTRE]

    def confirm(self, memory: Memory, row: int) -> Event | None:
        """The candidate's drift, if it has lasted."""
        clock, candidate = memory.clock[0], self.candidate
        if candidate is None or clock["seen"] < clock["confirm_at"]:
            return None
        event = Event("drift", row, self.model, start_row=candidate.start_row, k_before=candidate.k_before)
        if candidate.before is not None:
            return self._confirm_step(memory, event, candidate)
        seen, slots = int(clock["seen"]), slots_of(memory, candidate.ids)
        age, last = seen - candidate.start, memory.clusters["last"][slots]
        if not ((last > memory.clusters["born"][slots]) & (seen - last < age / 3)).any():
            clock["confirm_at"] = seen + max(RECHECK, age // 4)
            if age > EPISODE + len(memory.owners) or not len(slots):
                self._drop_candidate(memory)
            return None
        self._drop_candidate(memory)
        if not has_changed(memory, slots, age):
            return None
        if not clock["wandering"]:
            memory.levels[:, AGE] = -1
        event.cause, event.clusters = "clusters", memory.clusters["id"][slots].tolist()
        return self._report(event, memory, *around_arrival(memory, slots, age))

    def confirm_shift(self, memory: Memory, row: int) -> Event | None:
        shift = take_shift(memory, row, self.turns)
        if shift is None or is_routine(self.turns, memory, shift.after - shift.before):
            return None
        if not memory.clock[0]["wandering"]:
            self._drop_candidate(memory)  # the same change, seen another way
        event = Event("drift", row, self.model, cause="levels", start_row=shift.start_row)
        event.k_before, event.k_after, event.clusters = shift.k_before, shift.k_after, shift.clusters
        return self._report(event, memory, shift.before, shift.after)

    def _confirm_step(self, memory: Memory, event: Event, step: Candidate) -> Event | None:
        self._drop_candidate(memory)
        since = records_of(memory, step.ids[0], int(memory.clock[0]["seen"] - step.start) // 2)
        before, after = np.array(step.before), mean_of(memory, since)
        moved = or_zero((after - before) ** 2 * step.precision).sum()
        if moved < STEP**2 + 2 * len(before) / max(len(since), 1):  # the latter is twice what chance gives
            return None
        if not has_changed(memory, slots_of(memory, step.ids), int(memory.clock[0]["seen"] - step.start)):
            return None
        memory.levels[:, AGE] = -1
        if is_routine(self.turns, memory, after - before):
            return None
        event.cause, event.clusters = "levels", step.ids
        return self._report(event, memory, before, after)

    def _drop_candidate(self, memory: Memory) -> None:
        self.candidate, memory.clock[0]["confirm_at"] = None, NEVER

    def _report(self, event: Event, memory: Memory, before: Floats, after: Floats) -> Event:
        self.last_drift = int(memory.clock[0]["seen"])
        return explain(event, memory, self.features, before, after)
