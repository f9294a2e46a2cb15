"""The drift monitor: it turns the detector's alarms into `drift` and `recovered` events."""

from __future__ import annotations

import math
from itertools import compress

import numpy as np

from idestream_core.arrays import Flags, Floats, Ints
from idestream_core.data.state import State
from idestream_core.drift import loop
from idestream_core.drift.dating import Trace
from idestream_core.drift.detector import FULL, LEAST_HISTORY, Alarm, Capacity, Detector
from idestream_core.drift.episodes import Episode
from idestream_core.drift.explanation import SHOWN, Explanation
from idestream_core.drift.figures import Figures, figures
from idestream_core.drift.sample import Sample
from idestream_core.drift.series import BLOCK, CLUSTERS, LEVEL, RESIDUAL, ROW, STEP
from idestream_core.models.base import KEPT_EVENTS, Setup
from idestream_core.models.events import Event

MOST_OPEN = 4  # drifts whose end is looked for; an older one has become the way things are
FIRST_FIT, LATER_FIT = 512, 2048  # records after the start, and after a change, at which partners are chosen
LONGEST_WAIT = 2**18  # records between two fits, whose distance grows fourfold until then
PATIENCE = 2**15  # records for which partners are kept because only they can show that a drift has ended
TALLY_MEMORY = 2**20  # records over which the count of drifts fades
LINE_FITS = 0.9  # of what a step explains; a line explains 0.87 of a step, and 1.15 of a ramp


class Monitor:
    """Watches a stream for changes in level, spread, stuck values, gaps, links and shares.

    >>> x = np.random.default_rng(0).normal(size=(3000, 2))
    >>> x[2000:, 1] += 8
    >>> monitor = Monitor(Setup(("flow", "heat")), "ide")
    >>> monitor.observe(x, np.arange(3000), np.zeros(3000, np.int64), np.zeros(3000, bool))
    >>> [(event.start_row, event.features[0].name) for event in monitor.events]
    [(2000, 'heat')]
    """

    _COUNTS = ("_since", "_fit_at", "_tally", "_told_at", "_relabels")
    __slots__ = ("_detector", "_model", "_open", "_setup", "events", *_COUNTS)

    def __init__(self, setup: Setup, model: str, capacity: Capacity = FULL) -> None:
        self._setup, self._model = setup, model
        self._detector = Detector(setup, capacity)
        self.events: list[Event] = []
        self._open: list[Episode] = []
        self._since = 0  # the age at which the stream's present state began
        self._fit_at = FIRST_FIT
        self._tally, self._told_at = 0.0, 0  # the faded count of drifts, and the age at the last
        self._relabels = 0  # alarms that came of new ids alone

    @property
    def is_ready(self) -> bool:
        """Whether it has seen enough records to report a change."""
        return self._detector.age >= LEAST_HISTORY

    def observe(self, x: Floats, rows: Ints, cluster: Ints, outlier: Flags) -> None:
        """Take in records, in order, with a clusterer's answers. All arrays are C-ordered and writable."""
        last = loop.run(self._detector.memory, x, rows, cluster, outlier, 0)
        while last >= 0:
            self._attend(int(rows[last]))
            last = loop.run(self._detector.memory, x, rows, cluster, outlier, last + 1)

    def renumber(self) -> None:
        """Rows count from 0 again, in a stream that is to be compared with all that came so far."""
        self._detector.memory.held[:, :, ROW] = 0
        self._open, self.events = [], []

    def get_state(self) -> State:
        counts = [getattr(self, name) for name in self._COUNTS]
        episodes = [episode._asdict() for episode in self._open]
        return {"detector": self._detector.get_state(), "open": episodes, "counts": counts}

    def set_state(self, state: State) -> None:
        self._detector.set_state(state["detector"])
        self._open = [Episode.of(episode) for episode in state["open"]]
        for name, count in zip(self._COUNTS, state["counts"], strict=True):
            setattr(self, name, count)

    def _attend(self, row: int) -> None:
        detector, now = self._detector, self._detector.age
        with np.errstate(over="ignore", invalid="ignore"):  # absurd readings may overflow
            if alarm := detector.alarm():
                self._answer(alarm, row)
            elif self._open:
                self._look_back(row)
            if now >= self._fit_at:
                self._refit()
            look_at = now + max(now - self._open[-1].age, 4 * BLOCK) if self._open else self._fit_at
            detector.review_at(min(self._fit_at, look_at))

    def _refit(self) -> None:
        detector, now = self._detector, self._detector.age
        rests = [episode.rests_on_partners(detector.layout) for episode in self._open]
        is_needed = any(now - episode.age < PATIENCE for episode in compress(self._open, rests))
        if not is_needed and detector.refit(detector.sample(self._since)):
            self._open = [
                old._replace(disturbed=[]) for old, lost in zip(self._open, rests, strict=True) if not lost
            ]
        self._fit_at = now + min(3 * (now - self._since) // BLOCK * BLOCK, LONGEST_WAIT)

    def _trace(self, sample: Sample, series: int) -> Trace:
        return Trace(sample, series, self._detector.memory.baseline, self._detector.layout)

    def _answer(self, alarm: Alarm, row: int) -> None:
        detector, now = self._detector, self._detector.age
        present = detector.sample(self._since)
        split = self._trace(present.between(now - 6 * alarm.window), alarm.series).split(alarm.sign)
        if split is None or self._goes_on(alarm, present, split.age):
            detector.accept(alarm)
            return
        before = present.between(split.age - max(8 * alarm.window, 32 * BLOCK), split.age)
        disturbed = [j for episode in self._open for j in episode.disturbed]
        change = Explanation(self._setup, detector, alarm, before, present.between(split.age), disturbed)
        if not (change.findings or change.group):
            self._dismiss(alarm)
            return
        if change.group:
            ended = next(
                (k for k, episode in enumerate(self._open) if episode.is_undone_by(change.group)), None
            )
        else:
            ended = self._undone(change.new, [finding.series for finding in change.findings], alarm.scale)
        if ended is None and not self._is_news(change):
            detector.accept(alarm)
            return
        is_rare = self._begin(change, row) if ended is None else self._end(ended, row, change.after)
        self._since, self._fit_at = split.age, now + LATER_FIT
        if is_rare:
            detector.forget(change.after)
        else:
            detector.accept(alarm)

    def _dismiss(self, alarm: Alarm) -> None:
        """The records show no change. Ids that keep changing all the same become routine."""
        detector = self._detector
        if alarm.series >= detector.layout.bounds[CLUSTERS] and self._relabels < 4 * math.log2(detector.age):
            self._relabels += 1
            detector.forget_clusters()
        else:
            detector.accept(alarm)

    def _is_news(self, change: Explanation) -> bool:
        """A stream that hops among states may reach one that it has not shown yet."""
        if not self._setup.numbers or any(finding.change.what != "level" for finding in change.findings):
            return True
        jumps, levels = self._detector.usual_jumps(), self._detector.layout.numbers
        if self._detector.age > 3072 and any(
            finding.series in levels[RESIDUAL] for finding in change.findings
        ):
            return True
        return bool((np.abs(change.new.values - change.old.values)[levels[LEVEL]] >= 4 * jumps).any())

    def _goes_on(self, alarm: Alarm, present: Sample, start: int) -> bool:
        """Whether the last drift is still under way: the alarm follows at once, or a line fits well."""
        layout = self._detector.layout
        if not self._open or layout.feature_of(alarm.series) not in map(
            layout.feature_of, self._open[-1].named
        ):
            return False
        if self._open[-1].direction(alarm.series) == alarm.sign and start < self._open[-1].age + 2 * BLOCK:
            return True
        trace = self._trace(present, alarm.series)
        split = trace.split(alarm.sign)
        return split is not None and trace.slope(alarm.sign) > LINE_FITS * split.fit

    def _begin(self, change: Explanation, row: int) -> bool:
        """Report a drift, and say whether drifts are still rare in this stream."""
        now, steps, group = self._detector.age, self._detector.layout.numbers[STEP], change.group
        self._report(change.event(row, self._model))
        self._tally, self._told_at = self._tally * math.exp((self._told_at - now) / TALLY_MEMORY) + 1, now
        is_rare = self._tally <= math.log2(now / 256) + 1
        widened = np.where(change.scores[steps] > SHOWN, np.exp(math.sqrt(2) * change.sizes[steps]), 1.0)
        self._widen(widened)
        named = [finding.series for finding in change.findings]
        disturbed = [finding.feature for finding in change.findings if finding.change.what != "level"]
        place = np.array([group.sign, *group.centre]) if group else None
        episode = Episode(row, now, change.old, change.new, named, disturbed, widened, is_rare, place)
        self._open = [*self._open, episode][-MOST_OPEN:]
        return is_rare

    def _end(self, index: int, row: int, after: Sample) -> bool:
        """Report the end of an open drift and of all later ones, and say whether it was rare."""
        episode = self._open[index]
        self._report(
            Event("recovered", row, self._model, start_row=int(after.rows[0]), drift_row=episode.row)
        )
        self._widen(1 / np.prod([later.widened for later in self._open[index:]], axis=0))
        del self._open[index:]
        return episode.is_rare

    def _widen(self, factors: Floats) -> None:
        """A noisier feature's level strays further."""
        self._detector.scale_history(self._detector.layout.numbers[[LEVEL, RESIDUAL]], factors)

    def _report(self, event: Event) -> None:
        self.events.append(event)
        del self.events[:-KEPT_EVENTS]

    def _undone(self, now: Figures, moved: list[int], scale: int) -> int | None:
        """The earliest open drift before which the stream was as it is `now`."""
        errors, layout = np.sqrt(self._detector.dispersion(scale)), self._detector.layout
        return next(
            (k for k, old in enumerate(self._open) if old.is_undone(now, moved, errors, layout)), None
        )

    def _look_back(self, row: int) -> None:
        """A return raises no alarm if it is slow, or comes before the windows have filled again."""
        detector = self._detector
        span = max((detector.age - self._since) // 4, 2 * BLOCK)
        recent = detector.sample(max(detector.age - span, self._since))
        now = figures(recent, detector.memory.baseline, detector.layout)
        ended = self._undone(now, [], (span // (2 * BLOCK)).bit_length() - 1)
        if ended is None:
            return
        present, lead = detector.sample(self._since), self._open[ended].named[0]
        split = self._trace(present, lead).split(-self._open[ended].direction(lead))
        self._since = split.age if split else int(recent.ages[0])
        if self._end(ended, row, present.between(self._since)):
            detector.forget(recent)
