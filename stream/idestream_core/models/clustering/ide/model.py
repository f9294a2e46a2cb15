"""IDE-Stream's control: from what the loop signals to a search, and from its finding to events."""

from __future__ import annotations

import math
import time
from collections import deque
from dataclasses import replace
from functools import cache, partial
from typing import Annotated, ClassVar, Self

import numpy as np
from msgspec import Meta

from idestream_core.arrays import Floats, Ints, indices
from idestream_core.data.state import State
from idestream_core.jit.kernels import random_state
from idestream_core.models.base import Parameters, Setup
from idestream_core.models.clustering.base import WARM_UP, Assignments, Clusterer
from idestream_core.models.clustering.ide import loop, revision, suspects
from idestream_core.models.clustering.ide.entropy import WARNING_SHARE
from idestream_core.models.clustering.ide.features import searchable
from idestream_core.models.clustering.ide.fitting import fit
from idestream_core.models.clustering.ide.lifecycle import Naming
from idestream_core.models.clustering.ide.loop import ALARM, GROWN, REVIEW, SETTLE, STATUS, WARNING, Memory
from idestream_core.models.clustering.ide.mixture import LARGEST, LIVE, Mixture
from idestream_core.models.clustering.ide.resolution import FINEST, measure, read_steps
from idestream_core.models.clustering.ide.shaping import reshape
from idestream_core.models.clustering.ide.takeover import Columns
from idestream_core.models.clustering.ide.views import Summaries
from idestream_core.models.clustering.ide.window import Sample, Window, latest_rows
from idestream_core.models.clustering.lineage import Flows, Lineage
from idestream_core.models.clustering.search import Finding, Search, find, find_at_least
from idestream_core.models.clustering.search.space import NOISE, Metric, embed
from idestream_core.models.clustering.tuning import Tuning
from idestream_core.models.events import Event
from idestream_core.models.snapshot import Snapshot

SILENCE = math.log(10)  # times `fade`: the paper removes a cluster when its weight has faded to 0.1
WINDOW_VALUES = 32_768  # by default the window holds so many values, in 4,096 to 16,384 records
EXAMPLES = 3  # rows that come with a birth
TRACE_LENGTH = 256  # signals remembered for the page's entropy chart


class IDEParameters(Parameters, frozen=True):
    alarm: Annotated[float, Meta(ge=1, le=1e9)] = 12.0  # excess entropy in bits; a misfit adds 1
    fade: Annotated[float, Meta(ge=10, le=1e18)] = 1000.0  # the paper's v, in records
    window: Annotated[int, Meta(ge=256, le=100_000)] | None = None  # records that a search can see
    max_clusters: Annotated[int, Meta(ge=1, le=1000)] = 256  # live and dormant together
    generations: Annotated[int, Meta(ge=0, le=1000)] = 3  # of each evolution
    n_clusters: Annotated[int, Meta(ge=1, le=256)] | None = None  # fixes k


class IDEModel(Clusterer):
    name = "ide"
    parameter_type: ClassVar[type[Parameters]] = IDEParameters
    tuning = Tuning()

    def __init__(self, parameters: IDEParameters, setup: Setup) -> None:
        super().__init__(parameters, setup)
        self.options = parameters
        self.is_whole = parameters.n_clusters is not None  # whether each search looks at all the clusters
        self.opening, self.opening_rows = np.empty((0, len(setup.features))), np.empty(0, np.int64)
        self.memory: Memory | None = None  # until the warm-up ends
        self.steps = np.zeros((2, setup.numbers))
        self.steps[FINEST] = np.inf
        self.rng = random_state(setup.seed)
        self.lineage = Lineage(self.name)
        self.live: set[int] = set()
        self.search_seconds = 0.0
        self.trace: deque[tuple[float, float, float, float]] = deque(maxlen=TRACE_LENGTH)

    @property
    def next_id(self) -> int:
        return self.lineage.next_id

    def skip_ids(self, next_id: int) -> None:
        self.lineage.next_id = max(self.lineage.next_id, next_id)

    def assign_span(
        self, x: Floats, rows: Ints, start: int, learnt: int, stop: int, out: Assignments
    ) -> None:
        if self.memory is None:
            start = self._warm_up(x, rows, start, learnt, stop, out)
        while self.memory is not None and (
            start := self._run(self.memory, x, rows, start, learnt, stop, out)
        ):
            self._attend(self.memory, rows.item(start - 1))

    _run = staticmethod(loop.run)

    def settle(self) -> None:
        if self.memory is not None:
            entries, clock = self.memory.window.entries, self.memory.clock[0]
            clock["due"] = REVIEW | SETTLE
            self._attend(self.memory, int(entries["row"][(clock["written"] - 1) % len(entries)]))
        elif len(self.opening):
            self._open()

    def _warm_up(self, x: Floats, rows: Ints, start: int, learnt: int, stop: int, out: Assignments) -> int:
        """Return where the warm-up ends, if it does."""
        out.cluster[start:stop], out.score[start:stop], out.outlier[start:stop] = -1, 0.0, False
        end = min(learnt, start + WARM_UP - len(self.opening))
        self.opening = np.vstack([self.opening, x[start:end]])
        self.opening_rows = np.append(self.opening_rows, rows[start:end])
        if len(self.opening) == WARM_UP:
            self._open()
        return end

    def _open(self) -> None:
        """Put the warm-up's records in one component of no cluster, and search them."""
        values, rows = np.where(np.abs(self.opening) < LARGEST, self.opening, np.nan), self.opening_rows
        self.opening, self.opening_rows, size = self.opening[:0].copy(), rows[:0].copy(), len(rows)
        readings = np.vstack([values, np.full((WARM_UP - size, values.shape[1]), np.nan)])
        mixture = Mixture.empty(self.setup.numbers, self.setup.categories).resized(1)
        memory = self.begin(mixture, Window.empty(self.window_size, readings), size, size)
        entries, first = memory.window.entries[:size], np.zeros(size, np.int64)
        entries["component"], entries["row"], entries["lot"] = 0, rows, np.arange(size) / size
        resolution = np.zeros(self.setup.numbers)
        fit(mixture, first[:1], values, first.astype(np.int32), resolution, self.tuning, True, self.rng)
        mixture.table["status"], mixture.table["cluster"] = LIVE, -1
        self._search(memory, Sample(values, first, first > 0, np.arange(size)), int(rows[-1]), REVIEW)

    @property
    def window_size(self) -> int:
        return self.options.window or WINDOW_VALUES // min(max(len(self.setup.features), 2), 8)

    def begin(self, mixture: Mixture, window: Window, seen: int, written: int) -> Memory:
        clock = np.zeros(1, loop.CLOCK)
        clock["seen"], clock["written"], clock["read"], clock["rate"] = seen, written, written, 1.0
        clock["buffer_start"], clock["review_at"] = seen, seen + self.tuning.buffer
        self.memory = Memory(clock, mixture, window)
        self._configure(self.memory)
        return self.memory

    def _configure(self, memory: Memory) -> None:
        clock, options = memory.clock[0], self.options
        clock["fade"], clock["patience"] = (
            options.fade,
            np.inf if options.n_clusters else SILENCE * options.fade,
        )
        for name in loop.TUNED:
            clock[name] = getattr(self.tuning, name)
        if clock["lowest_alarm"] != options.alarm:
            clock["lowest_alarm"] = clock["alarm"] = options.alarm

    def _attend(self, memory: Memory, row: int) -> None:
        clock = memory.clock[0]
        due, clock["due"] = int(clock["due"]), 0
        if due & (WARNING | ALARM | REVIEW):
            level = float(clock["alarm"])
            self.trace.append((row, float(clock["entropy"]), WARNING_SHARE * level, level))
        if due & WARNING:
            self.events.append(Event("warning", row, self.name))
        if due & STATUS:
            self._note_status(memory, row)
        if due & (REVIEW | ALARM | GROWN):
            started = time.perf_counter()
            self._search(memory, self._sample(memory, due), row, due)
            self.search_seconds += time.perf_counter() - started

    def _sample(self, memory: Memory, due: int) -> Sample:
        size, growth, is_alarm = int(self.tuning.buffer), self.tuning.growth, bool(due & ALARM)
        if self.is_whole:
            size = size * max(len(self.live), 4) // 2 * (2 if due & REVIEW else 1)
        elif due & REVIEW:
            return suspects.draw(memory, True, False, len(memory.window.entries), growth)
        return suspects.draw(memory, self.is_whole, is_alarm, size, growth)

    def _find(self, search: Search, sample: Sample) -> Finding:
        if not self.options.n_clusters:
            return find(search)
        # There cannot be more clusters than distinct records, which a random sum of their values tells apart.
        sums = np.nansum(sample.values * np.resize(NOISE, sample.values.shape[1]), axis=1)
        sums -= sums[0]
        distinct = len(np.unique(np.round(sums / (1e-4 * np.quantile(np.abs(sums), 0.9) or 1.0))))
        return find_at_least(search, min(self.options.n_clusters, distinct))

    def _search(self, memory: Memory, sample: Sample, row: int, due: int) -> None:
        clock, tuning, size, events = memory.clock[0], self.tuning, len(sample.values), []
        if size >= tuning.least_size or not self.live:
            read_steps(np.sort(memory.window.readings[:, : self.setup.numbers].T.copy()), self.steps)
            metric, _ = self._measure(memory)
            points = embed(*searchable(sample, memory.mixture, metric, tuning), NOISE, tuning, self.rng)
            clusters = memory.mixture.table["cluster"][sample.components]
            # In runs, one sample may miss a state's best days, so its border is given up less readily.
            habit = tuning.habit * (1.0 - math.log(clock["rate"]))
            search = Search(
                points, clusters, self.options.generations, tuning._replace(habit=habit), self.rng
            )
            finding = self._find(search, sample)
            if due & REVIEW:
                clock["silhouette"] = finding.silhouette
            events = self._adopt(memory, sample, finding, metric, row, due)
        clock["searches"] += 1
        if due & REVIEW:
            gap = min((tuning.growth - 1) * clock["seen"], tuning.thrift * max(size, tuning.buffer))
            clock["review_at"] = clock["seen"] + max(gap, WARM_UP)
        if due & ALARM:
            clock["alarms"] += 1
            clock["alarm"] *= tuning.fatigue if events else 2.0
        if due & (ALARM | REVIEW):
            clock["entropy"], clock["buffer_start"], clock["warned"] = 0.0, clock["seen"], 0
            clock["buffer_written"] = clock["written"]

    def _measure(self, memory: Memory) -> tuple[Metric, Floats]:
        """The fewer records are independent, the coarser the detail that they can show."""
        grain = self.tuning.grain / memory.clock[0]["rate"] ** self.tuning.coarsening
        return measure(memory.mixture, self.steps, grain, self.tuning.span, self.setup.scale)

    def _adopt(
        self, memory: Memory, sample: Sample, finding: Finding, metric: Metric, row: int, due: int
    ) -> list[Event]:
        tuning, is_whole = self.tuning, bool(self.options.n_clusters) or not self.live
        plan = revision.plan(
            memory.mixture.table, sample, finding, bool(due & REVIEW), is_whole, tuning.least_size
        )
        if not len(plan.groups):
            return []
        flows = revision.cluster_flows(memory.mixture.table, plan.flows)
        mixture, slots = revision.with_room(memory.mixture, len(plan.groups))
        self.memory = memory = memory._replace(mixture=mixture)
        fit(mixture, slots, sample.values, plan.labels, metric.floor, tuning, bool(due & SETTLE), self.rng)
        revision.succeed(memory, sample, plan, slots, due, tuning.buffer, tuning.growth)
        naming, replaced = Naming(mixture), indices(plan.replaced).tolist()
        naming.continue_clusters(
            slots, plan.groups.tolist(), flows, replaced, tuning.overlap, bool(due & REVIEW)
        )
        return self.conclude(memory, naming, flows, row)

    def conclude(self, memory: Memory, naming: Naming, flows: Flows, row: int) -> list[Event]:
        """End a change to the components, and tell of it."""
        naming.limit(self.options.n_clusters or self.options.max_clusters, memory.window)
        events = naming.conclude(self.lineage, flows, row)
        metric, variances = self._measure(memory)
        reshape(memory, metric, variances, self.tuning.ridge)
        if births := [event for event in events if event.type != "merged"]:
            snapshot = cache(partial(Summaries.of(memory.mixture, variances).snapshot, self.setup))
            written, rows = int(memory.clock[0]["written"]), np.empty(EXAMPLES, np.int64)
            for event in births:
                first = latest_rows(memory.window, written, memory.mixture.table, event.cluster or 0, rows)
                event.examples, event.snapshot = rows[first:].tolist(), snapshot
        self.events.extend(events)
        self.live |= {event.cluster for event in births if event.cluster is not None}
        self.live -= {event.cluster for event in events if event.type == "merged"}
        self._note_status(memory, row)
        return events

    def _note_status(self, memory: Memory, row: int) -> None:
        before, self.live = self.live, _live_ids(memory)
        if self.live != before:
            self.events.extend(self.lineage.event("revived", row, one) for one in sorted(self.live - before))
            self.events.extend(self.lineage.event("retired", row, one) for one in sorted(before - self.live))

    def continue_from(self, earlier: Self) -> None:
        super().continue_from(earlier)
        columns = Columns(earlier.setup, self.setup)
        if not (columns.sources >= 0).any():
            return
        self.rng, self.steps = earlier.rng.copy(), columns.steps(earlier.steps, self.steps)
        self.opening, self.opening_rows = columns.records(earlier.opening), earlier.opening_rows
        if earlier.memory is None:
            return
        clock = earlier.memory.clock.copy()
        window, clock["written"] = columns.window(
            earlier.memory.window, int(clock["written"][0]), self.window_size
        )
        self.memory = Memory(clock, columns.mixture(earlier.memory.mixture), window)
        self.live = set(earlier.live)
        self._configure(self.memory)
        if (
            self.setup.features != earlier.setup.features
            or self.options.n_clusters != earlier.options.n_clusters
        ):
            clock["review_at"] = clock["seen"] + self.tuning.buffer
            if (columns.sources < 0).any():  # records that lack a feature are not sampled again
                window.entries["lot"] = 1.0
        self.conclude(self.memory, Naming(self.memory.mixture), {}, int(window.entries["row"].max()))

    def snapshot(self) -> Snapshot:
        if self.memory is None:
            clock = np.zeros(1, loop.CLOCK)[0]
            clock["alarm"] = self.options.alarm
            units = np.append(np.zeros(self.setup.numbers), np.ones(self.setup.categories))
            clusters = Snapshot(self.setup.features, units)
        else:
            clock, variances = self.memory.clock[0], self._measure(self.memory)[1]
            clusters = Summaries.of(self.memory.mixture, variances).snapshot(self.setup)
        buffered = (clock["seen"] - clock["buffer_start"]) * clock["warned"]
        gauges = {
            "entropy": float(clock["entropy"]),
            "entropy_warning": float(WARNING_SHARE * clock["alarm"]),
            "entropy_alarm": float(clock["alarm"]),
            "buffer_fill": float(min(buffered / self.window_size, 1.0)),
            "silhouette": float(clock["silhouette"]),
        }
        counters = {
            "searches": float(clock["searches"]),
            "alarms": float(clock["alarms"]),
            "search_seconds": self.search_seconds,
        }
        return replace(clusters, gauges=gauges, counters=counters, trace=tuple(self.trace))

    def get_state(self) -> State:
        state: State = {"opening": self.opening, "opening_rows": self.opening_rows, "memory": None}
        if self.memory is not None:
            clock, mixture, window = self.memory
            filled = {name: getattr(window, name)[: clock["written"][0]] for name in ("entries", "offsets")}
            state["memory"] = {
                "clock": clock,
                "mixture": mixture.get_state(),
                "readings": window.readings,
            } | filled
        return state | {"steps": self.steps, "rng": self.rng, "next_id": self.next_id}

    def set_state(self, state: State) -> None:
        self.opening, self.opening_rows = state["opening"], state["opening_rows"]
        self.steps, self.rng, self.lineage.next_id = state["steps"], state["rng"], state["next_id"]
        if saved := state["memory"]:
            window, count = Window.empty(self.window_size, saved["readings"]), len(saved["entries"])
            window.entries[:count], window.offsets[:count] = saved["entries"], saved["offsets"]
            self.memory = Memory(saved["clock"], Mixture.of_state(saved["mixture"]), window)
            self._configure(self.memory)
            self.live = _live_ids(self.memory)


def _live_ids(memory: Memory) -> set[int]:
    table = memory.mixture.table
    return set(table["cluster"][table["status"] == LIVE].tolist())
