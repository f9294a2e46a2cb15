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
from idestream_core.drift.hops import BRIEF, Hops
from idestream_core.drift.sample import Sample
from idestream_core.drift.series import BLOCK, CLUSTERS, LEVEL, RESIDUAL, RESIDUALS, ROW, STEP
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
            surplus = self._recent_drifts() - max(math.log2(now / 128), 2.0)
            look_at = (
                now + max(now - self._open[-1].age, 4 * BLOCK << detector.finest)
                if self._open
                else self._fit_at
            )
            detector.review_at(min(self._fit_at, look_at), math.ceil(surplus))

    def _recent_drifts(self) -> float:
        return self._tally * math.exp((self._told_at - self._detector.age) / TALLY_MEMORY)

    def _refit(self) -> None:
        detector, now = self._detector, self._detector.age
        rests = [episode.rests_on_partners(detector.layout) for episode in self._open]
        is_needed = any(now - episode.age < PATIENCE for episode in compress(self._open, rests))
        is_stale = any(episode.disturbed for episode in self._open)
        if not is_needed and detector.refit(detector.sample(self._since), is_stale):
            self._open = [
                old._replace(disturbed=[]) for old, lost in zip(self._open, rests, strict=True) if not lost
            ]
        self._fit_at = now + min(3 * (now - self._since) // BLOCK * BLOCK, LONGEST_WAIT)

    def _trace(self, sample: Sample, series: int) -> Trace:
        return Trace(sample, series, self._detector.memory.baseline, self._detector.layout)

    def _answer(self, alarm: Alarm, row: int) -> None:
        detector, now = self._detector, self._detector.age
        present = detector.sample(self._since)
        recent = present.between(now - 6 * alarm.window)
        split = Trace(
            recent.evenly() if detector.is_slowed else recent,
            alarm.series,
            detector.memory.baseline,
            detector.layout,
            alarm.scores,
        ).split(alarm.sign)
        if split is None:
            detector.accept(alarm)
            return
        before = present.between(split.age - max(8 * alarm.window, 32 * BLOCK), split.age)
        for episode in self._open:  # a noisier feature's level strays further than its history says
            alarm.excess[detector.layout.numbers[LEVEL]] /= episode.widened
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
        if ended is None and (self._goes_on(change, present) or not self._is_news(change, alarm.scale)):
            detector.accept(alarm)
            return
        if ended is None:
            self._begin(change, row)
        else:
            self._end(ended, row, change.after)
        self._restart(change.after)

    def _restart(self, after: Sample) -> None:
        """The stream is in a new state, which these records show from its start."""
        self._since, self._fit_at = int(after.ages[0]), self._detector.age + LATER_FIT
        self._detector.forget(after)

    def _dismiss(self, alarm: Alarm) -> None:
        """The records show no change. Ids that keep changing all the same become routine."""
        detector = self._detector
        if alarm.series >= detector.layout.bounds[CLUSTERS] and self._relabels < 4 * math.log2(detector.age):
            self._relabels += 1
            detector.forget_clusters()
        else:
            detector.accept(alarm)

    def _is_news(self, change: Explanation, scale: int) -> bool:
        """Whether levels have moved further than they wander or hop anyway."""
        if self._detector.is_slowed and max(
            [finding.size for finding in change.findings], default=0
        ) * change.after.span < 2 * (2 * BLOCK << self._detector.finest):
            return False
        if any(finding.change.what != "level" for finding in change.findings):
            return True
        detector, shift, start = self._detector, change.new.values - change.old.values, change.after.ages[0]
        moved = [finding.series for finding in change.findings]
        if (
            moved
            and not change.group
            and all(abs(shift[series]) < detector.reach(series, scale) for series in moved)
        ):
            return False
        if change.after.span > BRIEF:
            return True
        hops = Hops(detector.sample())
        if any(series >= detector.layout.bounds[RESIDUALS] for series in moved) and not hops.has_one_at(
            start
        ):
            return True
        return not hops.explain(shift[detector.layout.numbers[LEVEL]], self._since, start)

    def _goes_on(self, change: Explanation, present: Sample) -> bool:
        """Whether the last drift is still under way: the change follows at once, or a line fits well."""
        if not (self._open and change.findings):
            return False
        last, lead = self._open[-1], change.findings[0]
        if lead.feature not in map(self._detector.layout.feature_of, last.named):
            return False
        sign = float(np.sign(change.scores[lead.series]))
        if last.direction(lead.series) == sign and change.after.ages[0] < last.age + 2 * BLOCK:
            return True
        trace = self._trace(present, lead.series)
        split = trace.split(sign)
        if split is None or trace.slope(sign) <= LINE_FITS * split.fit or last.direction(lead.series) != sign:
            return False
        self._open[-1] = last._replace(disturbed=sorted({*last.disturbed, lead.feature}))
        return True

    def _begin(self, change: Explanation, row: int) -> None:
        now, steps, group = self._detector.age, self._detector.layout.numbers[STEP], change.group
        self._report(change.event(row, self._model))
        self._tally, self._told_at = self._recent_drifts() + 1, now
        widened = np.where(change.scores[steps] > SHOWN, np.exp(change.sizes[steps] / math.sqrt(2)), 1.0)
        named = [finding.series for finding in change.findings]
        disturbed = [finding.feature for finding in change.findings if finding.change.what != "level"]
        place = np.array([group.sign, *group.centre]) if group else None
        episode = Episode(row, now, change.old, change.new, named, disturbed, widened, place)
        self._open = [*self._open, episode][-MOST_OPEN:]

    def _end(self, index: int, row: int, after: Sample) -> None:
        """Report the end of an open drift and of all later ones."""
        episode = self._open[index]
        self._report(
            Event("recovered", row, self._model, start_row=int(after.rows[0]), drift_row=episode.row)
        )
        del self._open[index:]

    def _report(self, event: Event) -> None:
        self.events.append(event)
        del self.events[:-KEPT_EVENTS]

    def _undone(self, now: Figures, moved: list[int], scale: int) -> int | None:
        """The earliest open drift before which the stream was as it is `now`."""
        errors = self._detector.errors(scale)
        for index, episode in enumerate(self._open):
            watched = moved + [later.named[0] for later in self._open[index:] if later.named]
            if episode.is_undone(now, watched, errors, self._detector.layout):
                return index
        return None

    def _look_back(self, row: int) -> None:
        """A return raises no alarm if it is slow, or comes before the windows have filled again."""
        detector = self._detector
        span = max((detector.age - self._since) // 4, 2 * BLOCK << detector.finest)
        recent = detector.sample(max(detector.age - span, self._since))
        now = figures(recent, detector.memory.baseline, detector.layout)
        ended = self._undone(now, [], (span // (2 * BLOCK)).bit_length() - 1)
        if ended is None:
            return
        present, lead = detector.sample(self._since), self._open[ended].named[0]
        split = self._trace(present, lead).split(-self._open[ended].direction(lead))
        after = present.between(split.age) if split else recent
        self._end(ended, row, after)
        self._restart(after)
