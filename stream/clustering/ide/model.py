"""IDE-Stream's control: which signal from the loop leads to which search or event."""

import time
import warnings
from collections import deque
from typing import Annotated

import msgspec
import numpy as np

from stream.arrays import Floats, Ints, indices
from stream.clustering.base import WARM_UP, Assignments, Clusterer
from stream.clustering.ide import loop, schedule
from stream.clustering.ide.drift import DriftWatch
from stream.clustering.ide.entropy import WARNING_SHARE
from stream.clustering.ide.levels import BLOCK
from stream.clustering.ide.memory import (
    ALARM,
    CENTRE,
    CONFIRMATION,
    DORMANT,
    FREE,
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
    latest_places,
    link_live,
    new_memory,
    with_free_slots,
)
from stream.clustering.ide.recent import Recent, independence, recall, straighten
from stream.clustering.ide.regrouping import Regrouping
from stream.clustering.ide.revision import Revision
from stream.clustering.ide.states import take_stock
from stream.clustering.ide.summaries import LONG_RUN
from stream.clustering.lineage import Lineage
from stream.clustering.search import Search
from stream.clustering.search.borders import WITNESSES
from stream.clustering.search.geometry import simplified_silhouette
from stream.events import Event
from stream.features.scaling import LARGEST
from stream.kernels import random_state
from stream.model import Parameters, Setup
from stream.snapshot import ClusterView, Snapshot
from stream.state import State

RING = ("window", "owners", "rows")  # saved only as far as they are filled
TRACE_LENGTH = 256  # signals remembered for the page's entropy chart


class IDEParameters(Parameters, frozen=True):
    alarm: Annotated[float, msgspec.Meta(ge=1, le=1e9)] = 12.0  # excess entropy; a misfit adds about 1
    fade: Annotated[float, msgspec.Meta(ge=10, le=1e12)] = 1000.0  # the paper's v, in records
    window: Annotated[int, msgspec.Meta(ge=BLOCK, le=100_000)] = 1024  # records that a search can see
    max_clusters: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 100  # live and dormant together
    generations: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 3  # of each evolution


class IDEModel(Clusterer):
    name = "ide"
    parameter_type = IDEParameters

    def __init__(self, parameters: IDEParameters, setup: Setup) -> None:
        super().__init__(parameters, setup)
        self.parameters = parameters
        self.memory = new_memory(len(setup.features), parameters.window)
        clock = self.memory.clock[0]
        clock["scaled"], clock["fade"], clock["alarm_level"] = setup.scale, parameters.fade, parameters.alarm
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
        while done := loop.run(self.memory, x, rows, done, learn, *out):
            self._answer(int(rows[done - 1]))

    def settle(self) -> None:
        clock = self.memory.clock[0]
        if clock["seen"]:
            self.memory.clusters["searched"] = 0.0
            clock["review_gap"] = max(clock["review_gap"], self.parameters.window)
            self._search(int(self.memory.rows[latest_places(self.memory, 1)[0]]), alarm=False)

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
            link_live(memory)
        if signals & SHIFT and (drift := self.watch.confirm_shift(memory, row)):
            self.events.append(drift)
        if signals & (ALARM | REVIEW):
            started = time.perf_counter()
            self._search(row, alarm=bool(signals & ALARM))
            self.search_seconds += time.perf_counter() - started
        if signals & CONFIRMATION and (drift := self.watch.confirm(self.memory, row)):
            self.events.append(drift)

    def _search(self, row: int, alarm: bool) -> None:
        clock, slots = self.memory.clock[0], len(self.memory.clusters)
        k_before = count_live(self.memory)
        if self.opening is not None:
            self._fix_origin(self.opening[: clock["seen"]])
        recent = recall(self.memory, schedule.search_span(self.memory, alarm))
        search = Search(recent.points, self.rng, self.parameters.generations)
        steps = np.zeros((slots, len(recent.unit)))
        if slots:
            self._gauge_independence(recent)
            if not clock["wandering"]:  # a wanderer's past says as much about it as its present
                steps = straighten(recent.points, recent.owner, slots)
            since = max(len(recent.owner) - (clock["seen"] - clock["buffer_start"]), 0) if alarm else 0
            suspects = schedule.pick_suspects(self.memory, alarm)
            groups = Regrouping(self.memory, recent, search).regroup(suspects, since)
        else:
            groups = search.partition()

        changed = bool((groups != recent.owner).any())
        if changed:
            self._make_room(recent, groups, slots)
        revision = Revision(self.memory, self.lineage, row)
        if changed:
            revision.adopt(recent, groups, steps)
        if clock["wandering"]:
            revision.rejoin_states()
        take_stock(self.memory)
        link_live(self.memory)
        if not alarm:
            clock["silhouette"] = simplified_silhouette(recent.points, groups, int(groups.max()) + 1)
        if revision.events and slots:
            self.watch.note_clusters(self.memory, revision.events, k_before)
        self.events.extend(revision.events)
        schedule.plan_next(clock, self.parameters.alarm, alarm, bool(revision.events))

    def _fix_origin(self, opening: Floats) -> None:
        """The median of the first records: unlike the very first, it cannot be a glitch."""
        opening[~(np.abs(opening) < LARGEST)] = np.nan
        with warnings.catch_warnings(action="ignore"):  # a feature may have no value yet
            self.memory.origin[:] = (np.nanmedian if np.isnan(opening).any() else np.median)(opening, axis=0)
            self.memory.window[: len(opening)] = (opening - self.memory.origin).clip(-WIDEST, WIDEST)
        self.opening = None

    def _gauge_independence(self, recent: Recent) -> None:
        clusters = self.memory.clusters
        held, independent = independence(recent.points, recent.owner, len(clusters))
        pace = np.minimum(held / np.clip(clusters["count"], 1.0, LONG_RUN), 0.5) * (held >= WITNESSES)
        clusters["independence"] += pace * (independent - clusters["independence"])

    def _make_room(self, recent: Recent, groups: Ints, slots: int) -> None:
        """Find a slot for each new group. Those beyond `max_clusters` stay where they were."""
        sizes = np.bincount(groups + 1, minlength=slots + 1)[1:]
        new = slots + np.argsort(-sizes[slots:], kind="stable")[: np.count_nonzero(sizes[slots:])]
        self.memory = with_free_slots(self.memory, len(new), self.parameters.max_clusters, sizes[:slots] > 0)
        for group in new[np.count_nonzero(self.memory.clusters["status"] == FREE) :]:
            np.copyto(groups, recent.owner, where=groups == group)

    def snapshot(self) -> Snapshot:
        clock, clusters, vectors = self.memory.clock[0], self.memory.clusters, self.memory.vectors
        live, unit = indices(clusters["status"] == LIVE), self.memory.scale["unit"].copy()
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
        seen = self.memory.clock[0]["seen"]
        return {
            "memory": self.memory._asdict() | {name: getattr(self.memory, name)[:seen] for name in RING},
            "opening": self.opening,
            "rng": self.rng,
            "next_id": self.next_id,
            "watch": msgspec.to_builtins(self.watch),
        }

    def set_state(self, state: State) -> None:
        rings = {name: getattr(self.memory, name) for name in RING}
        for name, ring in rings.items():
            ring[: len(state["memory"][name])] = state["memory"][name]
        self.memory = Memory(**state["memory"] | rings)
        self.opening, self.rng = state["opening"], state["rng"]
        self.lineage.next_id = state["next_id"]
        self.watch = msgspec.convert(state["watch"], DriftWatch)
