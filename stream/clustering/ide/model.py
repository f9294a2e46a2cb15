"""IDE-Stream's control: which signal leads to which search, and which outcome to which event."""

import time
import warnings
from typing import Annotated, Any

import msgspec
import numpy as np

from stream.arrays import Floats, Ints
from stream.clustering.base import WARM_UP, Assignments, Clusterer
from stream.clustering.ide import loop
from stream.clustering.ide.loop import Memory, Window
from stream.clustering.ide.recent import Recent, places, recall
from stream.clustering.ide.revision import regroup, revise, wake
from stream.clustering.ide.summaries import CENTRE, DORMANT, FREE, LIVE, VARIANCE, Summaries
from stream.clustering.lineage import Lineage
from stream.clustering.search import Search
from stream.events import Event, FeatureChange
from stream.features.scaling import LARGEST, new_scale
from stream.kernels import random_state
from stream.model import Parameters, Setup
from stream.snapshot import ClusterView, Snapshot
from stream.state import State

FIRST_GAP, LONGEST_GAP = 32, 16_384  # records between reviews; the gap doubles while nothing changes
GROWTH = 1.5  # a review searches inside the clusters that have grown by this factor ...
STALE = 1024  # ... or by this many records
SUSPECT = 0.25  # an alarm searches inside the clusters with this share of the entropy
HIGHEST_ALARM = 16.0  # each alarm that finds nothing doubles the level, up to this factor
CALMING = 8192  # records in which a raised level halves again
LASTING = 96  # records for which new clusters must last to count as drift
EPISODE = 1000  # new clusters this soon after a drift are part of it


class IDEParameters(Parameters):
    alarm: Annotated[float, msgspec.Meta(ge=1)] = 12.0
    fade: Annotated[float, msgspec.Meta(ge=10)] = 1000.0
    window: Annotated[int, msgspec.Meta(ge=WARM_UP, le=1_000_000)] = 1024
    max_clusters: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 100
    generations: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 3


class IDEModel(Clusterer):
    name = "ide"
    parameter_type = IDEParameters

    def __init__(self, parameters: IDEParameters, setup: Setup) -> None:
        super().__init__(parameters, setup)
        self.parameters = parameters
        width, size = len(setup.features), parameters.window
        clock = np.zeros(1, loop.CLOCK)
        clock[["scaled", "fade", "alarm_level", "review_at"]] = (
            setup.scale,
            parameters.fade,
            parameters.alarm,
            WARM_UP,
        )
        window = Window(
            np.zeros((size, width), np.float32),
            np.zeros(size, np.int16),
            np.zeros(size, np.int64),
            np.full(width, np.nan),
        )
        self.memory = Memory(clock, new_scale(width), Summaries.empty(0, width), window)
        self.first = np.zeros((WARM_UP, width))
        self.rng = random_state(setup.seed)
        self.lineage = Lineage(self.name)
        self.notes: dict[str, Any] = {
            "gap": WARM_UP,
            "searched_at": 0,
            "drift_at": -EPISODE,
            "pending": None,
            "searches": 0,
            "alarms": 0,
            "silhouette": 0.0,
        }
        self.search_seconds = 0.0

    @property
    def next_id(self) -> int:
        return self.lineage.next_id

    def skip_ids(self, next_id: int) -> None:
        self.lineage.next_id = max(self.lineage.next_id, next_id)

    @property
    def seen(self) -> int:
        return int(self.memory.clock["seen"][0])

    def assign(self, x: Floats, rows: Ints, learn: bool, out: Assignments) -> None:
        if learn and len(self.first):
            head = x[: WARM_UP - self.seen]
            self.first[self.seen : self.seen + len(head)] = head
        done = 0
        while done < len(x):
            done = loop.run(self.memory, x, rows, done, learn, *out)
            if signals := int(self.memory.clock["signals"][0]):
                self.memory.clock["signals"] = 0
                self._answer(signals, int(rows[done - 1]))

    def settle(self) -> None:
        if self.seen:
            self._search(int(self.memory.window.row[places(self.memory)[-1]]), alarm=False)

    def _answer(self, signals: int, row: int) -> None:
        clock, clusters = self.memory.clock, self.memory.summaries.cluster
        if signals & loop.WARNING:
            clock["warned"] = 1
            self.events.append(Event("warning", row, self.name))
        if signals & loop.REVIVAL:
            slot = int((clusters["knocks"] * (clusters["status"] == DORMANT)).argmax())
            wake(self.memory, slot)
            self.events.append(self.lineage.event("revived", row, int(clusters["id"][slot])))
        if signals & loop.RETIREMENT:
            live = np.flatnonzero(clusters["status"] == LIVE)
            for slot in live[np.argsort(clusters["last"][live], kind="stable")][:-1].tolist():
                if loop.is_faded(
                    clusters["last"][slot], clusters["patience"][slot], self.seen, self.parameters.fade
                ):
                    clusters["status"][slot] = DORMANT
                    self.memory.window.owner[self.memory.window.owner == slot] = -1
                    self.events.append(self.lineage.event("retired", row, int(clusters["id"][slot])))
        if signals & (loop.ALARM | loop.REVIEW):
            started = time.perf_counter()
            self._search(row, alarm=bool(signals & loop.ALARM))
            self.search_seconds += time.perf_counter() - started

    def _end_warm_up(self) -> None:
        first, window = self.first[: self.seen], self.memory.window
        first[~(np.abs(first) < LARGEST)] = np.nan
        with warnings.catch_warnings(action="ignore"):
            window.origin[:] = np.nanmedian(first, axis=0)
            window.values[: len(first)] = first - window.origin
        self.first = first[:0].copy()

    def _make_room(self, needed: int) -> None:
        clusters, vectors, usual = self.memory.summaries
        lacking = needed - np.count_nonzero(clusters["status"] == FREE)
        dormant = np.flatnonzero(clusters["status"] == DORMANT)
        forgotten = dormant[np.argsort(clusters["last"][dormant], kind="stable")][
            : max(min(lacking, len(clusters) + lacking - self.parameters.max_clusters), 0)
        ]
        clusters["status"][forgotten] = FREE
        if lacking > len(forgotten):
            more = Summaries.empty(lacking - len(forgotten), len(usual))
            grown = Summaries(
                np.concatenate([clusters, more.cluster]), np.concatenate([vectors, more.vectors]), usual
            )
            self.memory = self.memory._replace(summaries=grown)

    def _search(self, row: int, alarm: bool) -> None:
        notes, clock = self.notes, self.memory.clock
        starting = len(self.first) > 0
        if starting:
            self._end_warm_up()
        recent = recall(self.memory)
        clusters, _, usual = self.memory.summaries
        size = len(recent.owner)
        search = Search(
            recent.points,
            self.rng,
            usual / np.where(recent.unit > 0, recent.unit**2, 1),
            self.parameters.generations,
        )
        since = max(size - (self.seen - int(clock["buffer_start"][0])), 0) if alarm else 0
        if starting:
            groups = search.partition()
        else:
            suspects = (clusters["count"] >= GROWTH * clusters["searched"]) | (
                clusters["count"] >= clusters["searched"] + STALE
            )
            if alarm:
                suspects = clusters["doubt"] >= SUSPECT * clusters["doubt"].sum()
            suspects &= clusters["status"] == LIVE
            clusters["searched"][suspects] = clusters["count"][suspects]
            groups = regroup(search, recent, suspects, since)
        clusters["doubt"] = 0.0
        notes["searches"] += 1
        notes["alarms"] += alarm
        events = []
        if groups.max() >= 0:
            k_before = int(np.count_nonzero(clusters["status"] == LIVE))
            self._make_room(
                max(int(groups.max()) + 1 - np.count_nonzero(np.bincount(recent.owner + 1)[1:]), 0) + 2
            )
            events, owner = revise(self.memory, recent, groups, self.lineage, row)
            self.events.extend(events)
            self._judge_drift(recent, owner, events, row, k_before, since)
        level = self.parameters.alarm
        calmed = max(
            float(clock["alarm_level"][0]) * 0.5 ** ((self.seen - notes["searched_at"]) / CALMING), level
        )
        if events:
            notes["gap"] = FIRST_GAP
            clock[["alarm_level", "entropy", "warned"]] = (level, 0.0, 0)
            clock["usual_entropy"] /= 2
        elif alarm:
            clock["alarm_level"] = min(2 * calmed, HIGHEST_ALARM * level)
            if 2 * calmed > HIGHEST_ALARM * level:
                clock["entropy"] = 0.0
        else:
            notes["gap"] = min(2 * notes["gap"], LONGEST_GAP)
            clock["alarm_level"] = calmed
        if events or not alarm:
            clock["review_at"] = self.seen + notes["gap"]
        notes["searched_at"] = self.seen

    def _judge_drift(
        self, recent: Recent, owner: Ints, events: list[Event], row: int, k_before: int, since: int
    ) -> None:
        notes, clusters, size = self.notes, self.memory.summaries.cluster, len(owner)
        ids = np.where(owner >= 0, clusters["id"][owner], -1)
        for event in events:
            if event.type in ("born", "split") and self.seen - notes["drift_at"] >= EPISODE:
                mine = np.flatnonzero(ids == event.cluster)
                start = int(mine[len(mine) // 8])
                expected = len(mine) / (size - start) * start
                if notes["pending"]:
                    notes["pending"]["ids"].append(event.cluster)
                elif expected > 16 + 4 * len(mine) // 8 or (self.seen > 3000 and event.type == "split"):
                    start = int(mine[mine >= min(since, mine[-1])][0])
                    notes["pending"] = {
                        "ids": [event.cluster],
                        "start": self.seen - size + start,
                        "k": k_before,
                        "at": self.seen,
                        "row": int(self.memory.window.row[places(self.memory)[start]]),
                    }
        pending = notes["pending"]
        if pending and self.seen > pending["at"] and self.seen - pending["start"] >= LASTING:
            new = np.isin(ids, pending["ids"])
            if new[max(size - (self.seen - pending["start"]) // 3, 0) :].any():
                start = max(size - (self.seen - pending["start"]), size // 8)
                before, after = recent.points[:start].mean(axis=0), recent.points[start:].mean(axis=0)
                order = np.argsort(-np.abs(after - before), kind="stable")[:5]
                features = [
                    FeatureChange(
                        self.setup.features[j],
                        float(recent.zero[j] + before[j] * recent.unit[j]),
                        float(recent.zero[j] + after[j] * recent.unit[j]),
                    )
                    for j in order
                ]
                self.events.append(
                    Event(
                        "drift",
                        row,
                        self.name,
                        cause="clusters",
                        start_row=pending["row"],
                        k_before=pending["k"],
                        k_after=int(np.count_nonzero(clusters["status"] == LIVE)),
                        clusters=pending["ids"],
                        features=features,
                        size=float(np.abs(after - before).max()),
                    )
                )
                notes["drift_at"], notes["pending"] = self.seen, None
            elif self.seen - pending["start"] > EPISODE:
                notes["pending"] = None

    def snapshot(self) -> Snapshot:
        clock, (clusters, vectors, _) = self.memory.clock[0], self.memory.summaries
        live, unit = np.flatnonzero(clusters["status"] == LIVE), self.memory.scale["unit"].copy()
        total = clusters["weight"][live].sum() or 1.0
        squared_unit = np.where(unit > 0, unit**2, np.inf)
        views = tuple(
            ClusterView(
                int(clusters["id"][slot]),
                float(clusters["weight"][slot]),
                float(clusters["weight"][slot] / total),
                float(np.sqrt((vectors[slot, VARIANCE] / squared_unit).sum())),
                vectors[slot, CENTRE].copy(),
                np.sqrt(vectors[slot, VARIANCE]),
            )
            for slot in live[np.argsort(clusters["id"][live])]
        )
        gauges = {
            "entropy": float(clock["entropy"]),
            "entropy_warning": float(loop.WARNING_SHARE * clock["alarm_level"]),
            "entropy_alarm": float(clock["alarm_level"]),
            "buffer_fill": float(
                clock["warned"] * min((clock["seen"] - clock["buffer_start"]) / self.parameters.window, 1.0)
            ),
            "silhouette": self.notes["silhouette"],
        }
        counters = {
            "searches": self.notes["searches"],
            "alarms": self.notes["alarms"],
            "search_seconds": self.search_seconds,
        }
        return Snapshot(self.setup.features, unit, views, gauges, counters)

    def get_state(self) -> State:
        clock, scale, summaries, window = self.memory
        return {
            "clock": clock,
            "scale": scale,
            "summaries": summaries._asdict(),
            "window": window._asdict(),
            "first": self.first,
            "rng": self.rng,
            "next_id": self.next_id,
            "notes": self.notes,
        }

    def set_state(self, state: State) -> None:
        self.memory = Memory(
            state["clock"], state["scale"], Summaries(**state["summaries"]), Window(**state["window"])
        )
        self.first, self.rng, self.notes = state["first"], state["rng"], state["notes"]
        self.lineage.next_id = state["next_id"]
