"""The drifts that have been reported and have not ended, oldest first."""

from __future__ import annotations

import numpy as np

from idestream_core.drift.dating import Trace
from idestream_core.drift.detector import Detector
from idestream_core.drift.episodes import Episode
from idestream_core.drift.explanation import Explanation
from idestream_core.drift.figures import Figures, figures
from idestream_core.drift.sample import Sample
from idestream_core.drift.series import BLOCK

MOST_OPEN = 4  # drifts whose end is looked for: the first and the latest
PATIENCE = 2**15  # records for which partners are kept because only they can show that a drift has ended
LINE_FITS = 0.9  # of what a step explains; a line explains 0.87 of a step, and 1.15 of a ramp


class OpenDrifts:
    __slots__ = ("_detector", "episodes")

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self.episodes: list[Episode] = []

    def add(self, episode: Episode) -> None:
        """The first is always kept, since all others end with it."""
        if self.episodes and episode.heads_for(self.episodes[0].old, self._detector.layout):
            episode = episode._replace(leaves_a_drift=True)
        self.episodes.append(episode)
        del self.episodes[1 : 1 - MOST_OPEN]

    def close(self, episode: Episode) -> None:
        """With it end all later ones."""
        self.episodes = [earlier for earlier in self.episodes if earlier.age < episode.age]

    def leads(self, first: int = 0) -> list[int]:
        return [episode.named[0] for episode in self.episodes[first:] if episode.named]

    @property
    def disturbed(self) -> list[int]:
        return [feature for episode in self.episodes for feature in episode.disturbed]

    def need_partners(self) -> bool:
        now, layout = self._detector.age, self._detector.layout
        return any(now - old.age < PATIENCE and old.rests_on_partners(layout) for old in self.episodes)

    def forget_partners(self) -> None:
        """There are new ones, so a drift that only the old ones showed cannot be seen to end."""
        kept = (old for old in self.episodes if not old.rests_on_partners(self._detector.layout))
        self.episodes = [old._replace(disturbed=[]) for old in kept]

    def continued_by(self, change: Explanation, present: Sample) -> bool:
        """Whether the last drift is still under way: the change follows at once, or a line fits well."""
        if not (self.episodes and change.findings):
            return False
        last, lead, layout = self.episodes[-1], change.findings[0], self._detector.layout
        sign = float(np.sign(change.scores[lead.series]))
        if lead.feature not in map(layout.feature_of, last.named) or last.direction(lead.series) == -sign:
            return False
        if change.after.ages[0] < last.age + 2 * BLOCK:
            return True
        trace = Trace.of(present, lead.series, self._detector.baseline, layout)
        split = trace.split(sign)
        if split is None or trace.slope(sign) <= LINE_FITS * split.fit:
            return False
        self.episodes[-1] = last._replace(disturbed=sorted({*last.disturbed, lead.feature}))
        return True

    def ended_by(self, change: Explanation) -> Episode | None:
        """The earliest that this change undoes."""
        if change.group or not self.episodes:
            return next((old for old in self.episodes if old.is_undone_by(change)), None)
        return self._ended(change.after, change.new, change.alarm.scale, change)

    def ended_in(self, sample: Sample, scale: int) -> Episode | None:
        """The earliest before which the stream was as in these records, which span a window of that scale."""
        now = figures(sample, self._detector.baseline, self._detector.layout, self.leads())
        return self._ended(sample, now, scale, None)

    def date_end(self, first: Episode, present: Sample) -> int | None:
        """The age at which the last came back of the drifts that end with `first`."""
        baseline, layout, ages = self._detector.baseline, self._detector.layout, []
        earlier = figures(
            present.between(0, int(present.ages[0]) + 2 * BLOCK), baseline, layout, self.leads()
        )
        for old in self.episodes:
            if old.age >= first.age and old.can_end and not old.is_nearer_to_before(earlier):
                lead = old.named[0]
                if split := Trace.of(present, lead, baseline, layout).split(-old.direction(lead)):
                    ages.append(split.age)
        return max(ages, default=None)

    def _ended(self, sample: Sample, now: Figures, scale: int, change: Explanation | None) -> Episode | None:
        errors, layout = None, self._detector.layout
        moved = [finding.series for finding in change.findings] if change else []
        for index, old in enumerate(self.episodes):
            if not (old.can_end and old.is_nearer_to_before(now)) or any(
                later.holds(now, old.old) for later in self.episodes[index + 1 :]
            ):
                continue
            errors = self._detector.errors(scale) if errors is None else errors
            is_back = old.has_come_back(now, errors, layout) or (change and old.is_reversed_by(change))
            watched = moved + self.leads(index)
            if is_back and old.is_undone(now, watched, errors, layout) and old.resembles(sample, layout):
                return old
        return None
