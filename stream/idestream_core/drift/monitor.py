"""The drift monitor: it turns the detector's alarms into `drift` and `recovered` events."""

from __future__ import annotations

import math

import numpy as np

from idestream_core.arrays import Flags, Floats, Ints
from idestream_core.data.state import State
from idestream_core.drift import loop
from idestream_core.drift.dating import Trace
from idestream_core.drift.detector import FULL, LEAST_HISTORY, Alarm, Capacity, Detector
from idestream_core.drift.episodes import Episode
from idestream_core.drift.explanation import Explanation
from idestream_core.drift.figures import Figures, figures, without_absurd
from idestream_core.drift.routine import is_routine
from idestream_core.drift.sample import Sample
from idestream_core.drift.series import BLOCK, CLUSTERS, LEVEL, ROW
from idestream_core.models.base import KEPT_EVENTS, Setup
from idestream_core.models.events import Event

MOST_OPEN = 4  # drifts whose end is looked for; an older one has become the way things are
KEPT_STARTS = 16  # more than the held records can show
FIRST_FIT, LATER_FIT = 512, 8192  # records after the start, and after a change, at which partners are chosen
LONGEST_WAIT = 2**18  # records between two fits, whose distance grows fourfold until then
PATIENCE = 2**15  # records for which partners are kept because only they can show that a drift has ended
TALLY_MEMORY = 2**20  # records over which the count of drifts fades
# Drifts are rare while there are a few, or one for each doubling of the stream's age from so many records on.
FEW, USUAL_FROM = 2.0, 128
DATED_WINDOWS = 6  # within which a change is looked for: the last, and those that weigh in the reference
BEFORE_WINDOWS, FEWEST_BEFORE = 8, 512  # from which the figures before a change are taken, and in records
SMALL_SHARE = 0.04  # too few such records are held to be sure, so a longer window may ask again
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

    _COUNTS = ("_starts", "_fit_at", "_tally", "_told_at", "_relabels")
    __slots__ = ("_detector", "_model", "_open", "_setup", "events", *_COUNTS)

    def __init__(self, setup: Setup, model: str, capacity: Capacity = FULL) -> None:
        self._setup, self._model = setup, model
        self._detector = Detector(setup, capacity)
        self.events: list[Event] = []
        self._open: list[Episode] = []
        self._starts = [0]  # the ages at which the stream's latest states began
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
        self._open = [Episode.restored(episode) for episode in state["open"]]
        for name, count in zip(self._COUNTS, state["counts"], strict=True):
            setattr(self, name, count)

    @property
    def _since(self) -> int:
        return self._starts[-1]

    def _attend(self, row: int) -> None:
        detector, now = self._detector, self._detector.age
        if alarm := detector.alarm():
            self._answer(alarm, row)
        elif self._open:
            self._look_back(row)
        review = self._fit_at if now < self._fit_at else self._refit()
        if self._open:
            review = min(review, now + max(now - self._open[-1].age, 4 * BLOCK << detector.finest))
        usual = max(math.log2(now / USUAL_FROM), FEW)
        detector.resume(review, surplus=math.ceil(self._recent_drifts() - usual))

    def _recent_drifts(self) -> float:
        return self._tally * math.exp((self._told_at - self._detector.age) / TALLY_MEMORY)

    def _refit(self) -> int:
        """Return the age at which the next fit is due."""
        now, layout = self._detector.age, self._detector.layout
        is_needed = any(now - old.age < PATIENCE and old.rests_on_partners(layout) for old in self._open)
        if not is_needed and self._detector.refit(self._since, any(old.disturbed for old in self._open)):
            self._open = [
                old._replace(disturbed=[]) for old in self._open if not old.rests_on_partners(layout)
            ]
        self._fit_at = now + min(3 * (now - self._since) // BLOCK * BLOCK, LONGEST_WAIT)
        return self._fit_at

    def _answer(self, alarm: Alarm, row: int) -> None:
        detector, present = self._detector, self._detector.sample(self._since)
        change = self._explain(alarm, present)
        if change is None:
            self._dismiss(alarm)
        elif change.group and not change.group.is_certain:
            return
        elif (ended := self._ended_by(change)) is not None:
            self._end(ended, row, change.since)
        elif self._goes_on(change, present) or not self._is_news(change):
            detector.accept(alarm)
        else:
            self._begin(change, row)

    def _explain(self, alarm: Alarm, present: Sample) -> Explanation | None:
        detector, layout = self._detector, self._detector.layout
        recent = present.between(detector.age - DATED_WINDOWS * alarm.window)
        recent = recent.evenly() if detector.finest else recent
        split = Trace.of_alarm(recent, alarm.series, alarm.scores, detector.baseline, layout).split(
            alarm.sign
        )
        if split is None:
            return None
        for episode in self._open:  # a noisier feature's level strays further than its history says
            alarm.excess[layout.numbers[LEVEL]] /= episode.widened
        change = self._explain_at(split.age, alarm, present)
        if change and not change.group and (lead := change.findings[0].series) != alarm.series:
            # The surest series need not have changed most, or at the same time as the one that did.
            again = Trace.of(recent, lead, detector.baseline, layout).split(np.sign(change.scores[lead]))
            if again and abs(again.age - split.age) > max(BLOCK, change.since.span / 8):
                return self._explain_at(again.age, alarm, present) or change
        return change

    def _explain_at(self, start: int, alarm: Alarm, present: Sample) -> Explanation | None:
        before = present.between(start - max(BEFORE_WINDOWS * alarm.window, FEWEST_BEFORE), start)
        change = Explanation(
            self._setup, self._detector, alarm, (before, present.between(start)), self._leads()
        )
        return change if change.find([j for episode in self._open for j in episode.disturbed]) else None

    def _leads(self, first: int = 0) -> list[int]:
        return [episode.named[0] for episode in self._open[first:] if episode.named]

    def _dismiss(self, alarm: Alarm) -> None:
        """The records show no change. Ids that keep changing all the same become routine."""
        detector = self._detector
        if alarm.series < detector.layout.bounds[CLUSTERS] or self._relabels > 4 * math.log2(detector.age):
            detector.accept(alarm)
        elif abs(alarm.differences[alarm.series]) > SMALL_SHARE:
            self._relabels += 1
            detector.forget_clusters()

    def _is_news(self, change: Explanation) -> bool:
        return not is_routine(change, self._detector, self._starts)

    def _goes_on(self, change: Explanation, present: Sample) -> bool:
        """Whether the last drift is still under way: the change follows at once, or a line fits well."""
        if not (self._open and change.findings):
            return False
        last, lead, detector = self._open[-1], change.findings[0], self._detector
        sign = float(np.sign(change.scores[lead.series]))
        if (
            lead.feature not in map(detector.layout.feature_of, last.named)
            or last.direction(lead.series) == -sign
        ):
            return False
        if change.after.ages[0] < last.age + 2 * BLOCK:
            return True
        trace = Trace.of(present, lead.series, detector.baseline, detector.layout)
        split = trace.split(sign)
        if split is None or trace.slope(sign) <= LINE_FITS * split.fit:
            return False
        self._open[-1] = last._replace(disturbed=sorted({*last.disturbed, lead.feature}))
        return True

    def _ended_by(self, change: Explanation) -> int | None:
        """The earliest open drift that this change undoes."""
        if change.group:
            return next((k for k, old in enumerate(self._open) if old.is_undone_by(change)), None)
        return self._ended(change.after, change.new, change.alarm.scale, change) if self._open else None

    def _ended(
        self, sample: Sample, now: Figures, scale: int, change: Explanation | None = None
    ) -> int | None:
        detector = self._detector
        errors, layout = detector.errors(scale), detector.layout
        moved = [finding.series for finding in change.findings] if change else []
        for index, old in enumerate(self._open):
            is_back = old.named and (
                old.has_come_back(now, errors, layout) or (change and old.is_reversed_by(change))
            )
            if (
                is_back
                and old.is_undone(now, moved + self._leads(index), errors, layout)
                and old.resembles(sample, layout)
            ):
                return index
        return None

    def _look_back(self, row: int) -> None:
        """A return raises no alarm if it is slow, or comes before the windows have filled again."""
        detector, layout = self._detector, self._detector.layout
        span = max((detector.age - self._since) // 4, 2 * BLOCK << detector.finest)
        recent = detector.sample(max(detector.age - span, self._since))
        recent, scale = recent.evenly() if detector.finest else recent, (span // (2 * BLOCK)).bit_length() - 1

        def ended_in(sample: Sample) -> int | None:
            return self._ended(sample, figures(sample, detector.baseline, layout, self._leads()), scale)

        # Cleaning takes the most time, and is needed only to make sure.
        ended = None if ended_in(recent) is None else ended_in(*without_absurd(recent))
        if ended is not None:
            present, lead = detector.sample(self._since), self._open[ended].named[0]
            trace = Trace.of(present, lead, detector.baseline, layout)
            split = trace.split(-self._open[ended].direction(lead))
            self._end(ended, row, present.between(split.age if split else int(recent.ages[0])))

    def _begin(self, change: Explanation, row: int) -> None:
        now = self._detector.age
        self._tally, self._told_at = self._recent_drifts() + 1, now
        self._open = [*self._open, Episode.of(change, row, now)][-MOST_OPEN:]
        self._report(change.event(row, self._model), change.since)

    def _end(self, index: int, row: int, after: Sample) -> None:
        """Report the end of an open drift, and so of all later ones."""
        event = Event(
            "recovered", row, self._model, start_row=int(after.rows[0]), drift_row=self._open[index].row
        )
        del self._open[index:]
        self._report(event, after)

    def _report(self, event: Event, after: Sample) -> None:
        """The stream is in a new state, which the records `after` the change show from its start."""
        self.events.append(event)
        del self.events[:-KEPT_EVENTS]
        self._starts = [*self._starts, int(after.ages[0])][-KEPT_STARTS:]
        self._fit_at = self._detector.age + LATER_FIT
        self._detector.forget(after)
