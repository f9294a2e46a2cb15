"""The drift monitor: it turns the detector's alarms into `drift` and `recovered` events."""

from __future__ import annotations

import math

from idestream_core.arrays import Flags, Floats, Ints
from idestream_core.data.state import State
from idestream_core.drift import loop
from idestream_core.drift.detector import FULL, LEAST_HISTORY, Alarm, Capacity, Detector
from idestream_core.drift.diagnosis import diagnose
from idestream_core.drift.episodes import Episode
from idestream_core.drift.explanation import Explanation
from idestream_core.drift.figures import without_absurd
from idestream_core.drift.kept import Kept
from idestream_core.drift.open_drifts import OpenDrifts
from idestream_core.drift.routine import is_routine, may_yet_last
from idestream_core.drift.sample import Sample
from idestream_core.drift.series import BLOCK, CLUSTERS, ROW
from idestream_core.models.base import KEPT_EVENTS, Setup
from idestream_core.models.events import Event

KEPT_STARTS = 16  # more than the held records can show
FIRST_FIT, LATER_FIT = 512, 8192  # records after the start, and after a change, at which partners are chosen
LONGEST_WAIT = 2**18  # records between two fits, whose distance grows fourfold until then
TALLY_MEMORY = 2**20  # records over which the count of drifts fades
# Drifts are rare while there are a few, or one for each doubling of the stream's age from so many records on.
FEW, USUAL_FROM = 2.0, 128
SMALL_SHARE = 0.04  # too few such records are held to be sure, so a longer window may ask again


class Monitor:
    """Watches a stream for changes in level, spread, stuck values, gaps, links and shares.

    >>> import numpy as np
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
        self._open = OpenDrifts(self._detector)
        self._starts = [0]  # the ages at which the stream's latest states began
        self._fit_at = FIRST_FIT
        self._tally, self._told_at = 0.0, 0  # the faded count of drifts, and the age at the last
        self._relabels = 0  # alarms that came of new ids alone

    @property
    def is_ready(self) -> bool:
        """Whether it has seen enough records to report a change."""
        return self._detector.age >= LEAST_HISTORY

    def observe(
        self, x: Floats, rows: Ints, cluster: Ints, outlier: Flags, start: int = 0, stop: int | None = None
    ) -> None:
        """Take in records, in order, with a clusterer's answers. All arrays are C-ordered and writable."""
        detector, stop = self._detector, len(x) if stop is None else stop
        latest, steps = detector.room()
        while (last := loop.run(detector.memory, latest, steps, x, rows, cluster, outlier, start, stop)) >= 0:
            self._attend(detector.alarm(latest), rows.item(last))
            start = last + 1

    def continue_from(self, earlier: Monitor) -> None:
        """Take over the history and the open drifts of the features that both monitors watch."""
        if _watched(self._setup) == _watched(earlier._setup):
            self.set_state(earlier.get_state())
        elif earlier._detector.is_open and (kept := Kept.of(self._setup, earlier._setup)).features.size:
            self._detector.continue_from(earlier._detector, kept)
            self._open.episodes = [episode.carried(kept) for episode in earlier._open.episodes]
            for name in self._COUNTS:
                setattr(self, name, getattr(earlier, name))
            self._fit_at = self._detector.age + FIRST_FIT

    def renumber(self) -> None:
        """Rows count from 0 again, in a stream that is to be compared with all that came so far."""
        self._detector.memory.held[:, :, ROW] = 0
        self._open.episodes, self.events = [], []

    def get_state(self) -> State:
        counts = [getattr(self, name) for name in self._COUNTS]
        episodes = [episode._asdict() for episode in self._open.episodes]
        return {"detector": self._detector.get_state(), "open": episodes, "counts": counts}

    def set_state(self, state: State) -> None:
        self._detector.set_state(state["detector"])
        self._open.episodes = [Episode.restored(episode) for episode in state["open"]]
        for name, count in zip(self._COUNTS, state["counts"], strict=True):
            setattr(self, name, count)

    @property
    def _since(self) -> int:
        return self._starts[-1]

    def _attend(self, alarm: Alarm | None, row: int) -> None:
        detector, now = self._detector, self._detector.age
        if alarm:
            self._answer(alarm, row)
        elif self._open.episodes:
            self._look_back(row)
        review = self._fit_at if now < self._fit_at else self._refit()
        if episodes := self._open.episodes:
            review = min(review, now + max(now - episodes[-1].age, 4 * BLOCK << detector.finest))
        usual = max(math.log2(now / USUAL_FROM), FEW)
        detector.resume(review, surplus=math.ceil(self._recent_drifts() - usual))

    def _recent_drifts(self) -> float:
        return self._tally * math.exp((self._told_at - self._detector.age) / TALLY_MEMORY)

    def _refit(self) -> int:
        """Return the age at which the next fit is due."""
        now = self._detector.age
        if not self._open.need_partners() and self._detector.refit(self._since, bool(self._open.disturbed)):
            self._open.forget_partners()
        self._fit_at = now + min(3 * (now - self._since) // BLOCK * BLOCK, LONGEST_WAIT)
        return self._fit_at

    def _answer(self, alarm: Alarm, row: int) -> None:
        """A change that is left undecided raises the alarm again."""
        present = self._detector.sample(self._since)
        change = diagnose(alarm, present, self._setup, self._detector, self._open)
        if change is None:
            self._dismiss(alarm)
        elif change.group and not change.group.is_certain:
            return
        elif ended := self._open.ended_by(change):
            self._end(ended, row, change.all_after)
        elif may_yet_last(change, self._detector):
            return
        elif self._open.continued_by(change, present) or not self._is_news(change, present):
            self._detector.accept(alarm)
        else:
            self._begin(change, row)

    def _dismiss(self, alarm: Alarm) -> None:
        """The records show no change. Ids that keep changing all the same become routine."""
        detector = self._detector
        if alarm.series < detector.layout.bounds[CLUSTERS] or self._relabels > 4 * math.log2(detector.age):
            detector.accept(alarm)
        elif abs(alarm.differences[alarm.series]) > SMALL_SHARE:
            self._relabels += 1
            detector.forget_clusters()

    def _is_news(self, change: Explanation, present: Sample) -> bool:
        return not is_routine(change, self._detector, present, self._starts)

    def _look_back(self, row: int) -> None:
        """A return raises no alarm if it is slow, or comes before the windows have filled again."""
        detector = self._detector
        span = max((detector.age - self._since) // 4, 2 * BLOCK << detector.finest)
        recent = detector.sample(max(detector.age - span, self._since))
        if detector.finest:
            recent = recent.evenly()
        scale = (span // (2 * BLOCK)).bit_length() - 1
        # Cleaning takes the most time, and is needed only to make sure.
        if self._open.ended_in(recent, scale) and (
            ended := self._open.ended_in(without_absurd(recent)[0], scale)
        ):
            present = detector.sample(self._since)
            self._end(ended, row, present.between(self._open.date_end(ended, present) or int(recent.ages[0])))

    def _begin(self, change: Explanation, row: int) -> None:
        self._tally, self._told_at = self._recent_drifts() + 1, self._detector.age
        self._open.add(Episode.of(change, row, self._detector.age))
        self._report(change.event(row, self._model), change.all_after)

    def _end(self, episode: Episode, row: int, after: Sample) -> None:
        self._open.close(episode)
        event = Event("recovered", row, self._model, start_row=int(after.rows[0]), drift_row=episode.row)
        self._report(event, after)

    def _report(self, event: Event, after: Sample) -> None:
        """The stream is in a new state, which the records `after` the change show from its start."""
        self.events.append(event)
        del self.events[:-KEPT_EVENTS]
        self._starts = [*self._starts, int(after.ages[0])][-KEPT_STARTS:]
        self._fit_at = self._detector.age + (LATER_FIT << self._detector.finest)
        self._detector.forget(after)


def _watched(setup: Setup) -> tuple[object, ...]:
    return setup.features, setup.categories, setup.vectors
