"""IDE-Stream's control: which signal from the loop leads to which search or event."""

import time
import warnings
from collections import deque
from typing import Annotated

import msgspec
import numpy as np

from idestream_core.arrays import Floats, Ints, indices
from idestream_core.data.state import State
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import kernel, random_state
from idestream_core.models.base import Parameters, Setup
from idestream_core.models.clustering.base import WARM_UP, Assignments, Clusterer
from idestream_core.models.clustering.ide import loop, schedule
from idestream_core.models.clustering.ide.drift import DriftWatch
from idestream_core.models.clustering.ide.entropy import WARNING_SHARE
from idestream_core.models.clustering.ide.levels import BLOCK
from idestream_core.models.clustering.ide.memory import (
    ALARM,
    CENTRE,
    CONFIRMATION,
    DORMANT,
    JOLT,
    LIVE,
    NEVER,
    RETIREMENT,
    REUNION,
    REVIEW,
    REVIVAL,
    SHIFT,
    SWELLING,
    VARIANCE,
    WARNING,
    WIDEST,
    Memory,
    count_live,
    divisors,
    link_live,
    new_memory,
    relink,
    row_of,
)
from idestream_core.models.clustering.ide.recent import recall
from idestream_core.models.clustering.ide.regrouping import regroup
from idestream_core.models.clustering.ide.revision import Revision
from idestream_core.models.clustering.ide.states import take_stock
from idestream_core.models.clustering.lineage import Lineage
from idestream_core.models.clustering.scaling import LARGEST, UNIT
from idestream_core.models.clustering.search import Search, find_groups
from idestream_core.models.clustering.search.geometry import Points, simplified_silhouette
from idestream_core.models.events import Event
from idestream_core.models.snapshot import ClusterView, Snapshot

# Rings are saved only as far as these counts have filled them.
RINGS = {"window": "seen", "owners": "seen", "rows": "seen", "past": "past_count"}
TRACE_LENGTH = 256  # signals remembered for the page's entropy chart


class IDEParameters(Parameters, frozen=True):
    alarm: Annotated[float, msgspec.Meta(ge=1, le=1e9)] = 12.0  # excess entropy; a misfit adds about 1
    fade: Annotated[float, msgspec.Meta(ge=10, le=1e12)] = 1000.0  # the paper's v, in records
    window: Annotated[int, msgspec.Meta(ge=BLOCK, le=100_000)] = 1024  # records that a search can see
    max_clusters: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 100  # live and dormant together
    generations: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 3  # of each evolution


@direct
@kernel
def _conclude(memory: Memory, points: Points, groups: Ints, count: int, alarm: bool, changed: bool) -> None:
    take_stock(memory)
    link_live(memory)
    if not alarm:
        memory.clock[0].silhouette = simplified_silhouette(points, groups, count)
    schedule.plan_next(memory.clock[0], alarm, changed)


class IDEModel(Clusterer):
    name = "ide"
    parameter_type = IDEParameters

    def __init__(self, parameters: IDEParameters, setup: Setup) -> None:
        super().__init__(parameters, setup)
        self.parameters = parameters
        self.memory = new_memory(len(setup.features), parameters.window)
        clock = self.memory.clock[0]
        clock["scaled"], clock["fade"] = setup.scale, parameters.fade
        clock["lowest_alarm"] = clock["alarm_level"] = parameters.alarm
        clock["review_at"], clock["review_gap"], clock["confirm_at"] = WARM_UP, WARM_UP, NEVER
        self.opening: Floats | None = np.zeros((WARM_UP, len(setup.features)))  # until there is an origin
        self.rng = random_state(setup.seed)
        self.lineage = Lineage(self.name)
        self.watch = DriftWatch(self.name, setup.features)
        self.search_seconds = 0.0
        self.trace: deque[tuple[float, float, float, float]] = deque(maxlen=TRACE_LENGTH)

    @property
    def next_id(self) -> int:
        return self.lineage.next_id

    def skip_ids(self, next_id: int) -> None:
        self.lineage.next_id = max(self.lineage.next_id, next_id)

    def assign(self, x: Floats, rows: Ints, learn: bool, out: Assignments) -> None:
        if self.opening is not None and learn:
            free = self.opening[self.memory.clock[0]["seen"] :]
            free[: len(x)] = x[: len(free)]
        done = 0
        while done := loop.run(self.memory, x, rows, done, learn, out):
            self._answer(int(rows[done - 1]))

    def settle(self) -> None:
        clock = self.memory.clock[0]
        if clock["seen"]:
            self.memory.clusters["searched"] = 0.0
            clock["review_gap"] = max(clock["review_gap"], self.parameters.window)
            self._search(row_of(self.memory, clock["seen"] - 1), alarm=False)

    def _answer(self, row: int) -> None:
        memory, clock = self.memory, self.memory.clock[0]
        signals, clock["signals"] = int(clock["signals"]), 0
        if signals & (WARNING | ALARM | REVIEW):
            level = float(clock["alarm_level"])
            self.trace.append((row, float(clock["entropy"]), WARNING_SHARE * level, level))
        if signals & WARNING:
            clock["warned"] = 1
            self.events.append(Event("warning", row, self.name))
        if signals & (WARNING | SWELLING):
            schedule.hasten_review(memory, clock["previous"])
        if signals & SWELLING:
            self.watch.note_swelling(memory, clock["previous"])
        at_rest = memory.clusters[clock["previous"]]["rested"] if signals & WARNING else False
        if signals & JOLT or (at_rest and not clock["wandering"]):
            self.watch.note_jolt(memory, clock["previous"])
        if signals & (REVIVAL | RETIREMENT | REUNION):
            revision = Revision(memory, self.lineage, row)
            if signals & REVIVAL:
                revision.wake(
                    int((memory.clusters["knocks"] * (memory.clusters["status"] == DORMANT)).argmax())
                )
            if signals & RETIREMENT:
                revision.retire(int(clock["retiring"]))
            if signals & REUNION:
                revision.rejoin_states()
            self.events.extend(revision.events)
            relink(memory)
        if signals & SHIFT and (drift := self.watch.confirm_shift(memory, row)):
            self.events.append(drift)
        if signals & (ALARM | REVIEW):
            started = time.perf_counter()
            self._search(row, alarm=bool(signals & ALARM))
            self.search_seconds += time.perf_counter() - started
        if signals & CONFIRMATION and (drift := self.watch.confirm(self.memory, row)):
            self.events.append(drift)

    def _search(self, row: int, alarm: bool) -> None:
        clock, slots, k_before = self.memory.clock[0], len(self.memory.clusters), count_live(self.memory)
        if self.opening is not None:
            self._fix_origin(self.opening[: clock["seen"]])
        recent, suspects = recall(self.memory, alarm)
        if slots:
            search = Search(recent.points, recent.owner, slots, self.rng, self.parameters.generations)
            since = max(len(recent.owner) - int(clock["seen"] - clock["buffer_start"]), 0) if alarm else 0
            regroup(self.memory, recent, search, suspects, since)
            groups, count = search.groups, search.count
        else:
            groups = find_groups(recent.points, self.rng, self.parameters.generations)
            count = int(groups.max()) + 1

        revision = Revision(self.memory, self.lineage, row)
        if groups.tobytes() != recent.owner.tobytes():
            revision.adopt(recent, groups, count, self.parameters.max_clusters)
            self.memory = revision.memory
        if revision.wandering:
            revision.rejoin_states()
        _conclude(self.memory, recent.points, groups, count, alarm, bool(revision.events))
        if revision.events and slots:
            self.watch.note_clusters(self.memory, revision.events, k_before)
        self.events.extend(revision.events)

    def _fix_origin(self, opening: Floats) -> None:
        """The median of the first records: unlike the very first, it cannot be a glitch."""
        opening[~(np.abs(opening) < LARGEST)] = np.nan
        with warnings.catch_warnings(action="ignore"):  # a feature may have no value yet
            self.memory.origin[:] = (np.nanmedian if np.isnan(opening).any() else np.median)(opening, axis=0)
            self.memory.window[: len(opening)] = (opening - self.memory.origin).clip(-WIDEST, WIDEST)
        self.opening = None

    def snapshot(self) -> Snapshot:
        clock, clusters, vectors = self.memory.clock[0], self.memory.clusters, self.memory.vectors
        live, unit = indices(clusters["status"] == LIVE), self.memory.scale[UNIT].copy()
        live = live[np.argsort(clusters["id"][live])]
        weights, spreads = clusters["weight"][live], np.sqrt(vectors[live, VARIANCE])
        radii = np.sqrt(((spreads / divisors(self.memory)) ** 2).sum(axis=1))
        figures = (clusters["id"][live], weights, weights / (weights.sum() or 1.0), radii)
        views = map(ClusterView, *(column.tolist() for column in figures), vectors[live, CENTRE], spreads)
        buffered = (clock["seen"] - clock["buffer_start"]) * clock["warned"]
        gauges = {
            "entropy": float(clock["entropy"]),
            "entropy_warning": float(WARNING_SHARE * clock["alarm_level"]),
            "entropy_alarm": float(clock["alarm_level"]),
            "buffer_fill": float(min(buffered / self.parameters.window, 1.0)),
            "silhouette": float(clock["silhouette"]),
        }
        counters = {
            "searches": float(clock["searches"]),
            "alarms": float(clock["alarms"]),
            "search_seconds": self.search_seconds,
        }
        return Snapshot(self.setup.features, unit, tuple(views), gauges, counters, trace=tuple(self.trace))

    def get_state(self) -> State:
        clock = self.memory.clock[0]
        rings = {name: getattr(self.memory, name)[: clock[count]] for name, count in RINGS.items()}
        return {
            "memory": self.memory._asdict() | rings,
            "opening": self.opening,
            "rng": self.rng,
            "next_id": self.next_id,
            "watch": msgspec.to_builtins(self.watch),
        }

    def set_state(self, state: State) -> None:
        rings = {name: getattr(self.memory, name) for name in RINGS}
        for name, ring in rings.items():
            ring[: len(state["memory"][name])] = state["memory"][name]
        self.memory = Memory(**state["memory"] | rings)
        self.opening, self.rng = state["opening"], state["rng"]
        self.lineage.next_id = state["next_id"]
        self.watch = msgspec.convert(state["watch"], DriftWatch)
