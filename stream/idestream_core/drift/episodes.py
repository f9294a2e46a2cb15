"""A drift that has been reported, and the test of whether it has ended."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats
from idestream_core.data.state import State
from idestream_core.drift.explanation import SHOWN, Explanation
from idestream_core.drift.figures import Figures, compare
from idestream_core.drift.groups import squares_to_nearest
from idestream_core.drift.kept import Kept, moved, renamed
from idestream_core.drift.robust import REACH, centred, filled, moments
from idestream_core.drift.sample import Sample
from idestream_core.drift.series import GAP, LEVEL, LEVELS, RESIDUALS, STEP, Layout

EARLIER = 32  # records kept from before a drift
MOST = 0.85  # of the records; the rest may be of clusters that those few do not show
FAINT = 0.6  # a size that the held records show only roughly
NEAR = 0.1  # of a standard deviation, or of the way that the drift went: no record so near is strange
STRANGE = 2.0  # times as far from those as they are from each other, at which records are of another kind
BACK = 1 / 3  # of the way that a drift went, which may be left when the stream counts as back
# Standard errors at which two figures differ: those of independent records, and those of the history.
CLEAR, BEYOND_USUAL = 4.0, 3.0


class Episode(NamedTuple):
    row: int
    age: int  # of the monitor at that row
    old: Figures
    new: Figures
    named: list[int]  # the series that it was told by, the largest first
    size: float  # of the first of these, its lead
    disturbed: list[int]  # the features that changed in more than their level
    widened: Floats  # by number, the factor by which its level now strays further
    earlier: Floats  # [number, record]: a few records from before it
    group: Floats | None  # if clusters alone showed it: the sign of the change in a share, and that centre
    leaves_a_drift: bool = False  # it took the stream back from one, so a return would be no recovery

    def direction(self, series: int) -> float:
        return float(np.sign(self.new.values[series] - self.old.values[series]))

    @property
    def can_end(self) -> bool:
        """Whether a return of its lead would be a recovery. A small cluster hardly moves a level."""
        return bool(self.named) and not self.leaves_a_drift and (self.group is None or self.size > FAINT)

    def rests_on_partners(self, layout: Layout) -> bool:
        return bool(self.named) and self.named[0] >= layout.bounds[RESIDUALS]

    def is_undone(self, now: Figures, watched: list[int], errors: Floats, layout: Layout) -> bool:
        """Whether the stream is `now` as it was before, in all levels and shares and the `watched` series.

        `errors` are the standard errors that the stream's history gives to the figures.
        """
        left, scores = compare(self.old, now, layout)
        differs = (abs(now.values - self.old.values) > BEYOND_USUAL * errors) & (abs(scores) > CLEAR)
        first, stop, leads = layout.bounds[LEVELS], layout.bounds[RESIDUALS], {self.named[0], *watched}
        far = (differs & (left > min(BACK * self.size, 1.0))).nonzero()[0].tolist()
        return not any(first <= series < stop or series in leads for series in far)

    def resembles(self, sample: Sample, layout: Layout) -> bool:
        """Whether most records lie near those from before. Other clusters may have the same means."""
        if not sample.width or self.old.wander(layout):  # then it need not pass by the same records again
            return True
        n, points = self.earlier.shape[1], np.hstack([self.earlier, sample.numbers[:, -2 * EARLIER :]])
        points[np.isnan(self.old.values[layout.of[LEVEL]])] = 0.0  # a feature that came later
        points = centred(points, 2 * REACH, gap=0.0)
        units = np.maximum(moments(points[:, :n])[1], NEAR * moments(points)[1] + 1e-200)
        points /= units[:, None]
        went = filled(self.new.values - self.old.values)[layout.of[LEVEL]] / np.maximum(units, 1e-100)
        nearest = squares_to_nearest(points, np.arange(n))
        own, theirs = (np.sort(part)[int(MOST * len(part))] for part in (nearest[:n], nearest[n:]))
        return bool(theirs <= STRANGE**2 * own + NEAR**2 * max(float(went @ went), 1.0))

    def is_nearer_to_before(self, now: Figures) -> bool:
        """Whether its lead is over halfway back, as it must be to end."""
        lead = self.named[0]
        present = now.values.item(lead)
        return abs(present - self.old.values.item(lead)) < abs(present - self.new.values.item(lead))

    def heads_for(self, home: Figures, layout: Layout) -> bool:
        """Whether the series that it was told by have gone over halfway to those figures."""
        before, after = (compare(home, side, layout)[0][self.named].sum() for side in (self.old, self.new))
        return bool(after < before / 2)

    def has_come_back(self, now: Figures, errors: Floats, layout: Layout) -> bool:
        """Whether its lead, which is nearer to before, has clearly gone most of the way back."""
        lead = self.named[0]
        if not abs(now.values[lead] - self.new.values[lead]) > BEYOND_USUAL * errors[lead]:
            return False
        is_clear = abs(compare(self.new, now, layout)[1][lead]) > CLEAR
        return bool(is_clear and compare(self.old, now, layout)[0][lead] < self.size / 2)

    def holds(self, now: Figures, earlier: Figures) -> bool:
        """Whether its lead is still nearer to where it went than to an `earlier` figure elsewhere."""
        if not self.named:
            return False
        old, new, present, other = (side.values[self.named[0]] for side in (self.old, self.new, now, earlier))
        return bool(abs(present - new) < abs(present - other) and abs(new - other) > abs(new - old) / 2)

    def is_reversed_by(self, change: Explanation) -> bool:
        """Whether a change takes its own lead back to where that was before this drift."""
        lead = change.findings[0].series
        old, before, after = (side.values[lead] for side in (self.old, change.old, change.new))
        return bool(abs(after - old) < BACK * abs(before - old))

    def is_undone_by(self, change: Explanation) -> bool:
        """Whether the share of the same cluster has gone back."""
        group = change.group
        if group is None or self.group is None or self.group[0] == group.sign:
            return False
        is_same = not (np.abs(self.group[1:] - group.centre) > 2 * group.deviation).any()
        return is_same and self.resembles(change.after, change.layout)

    def carried(self, kept: Kept) -> Episode:
        """For a monitor with other features. Of those that it was told by, the first that is left leads."""
        series, numbers, named = (
            kept.layout.bounds[-1],
            kept.layout.numbers.shape[1],
            renamed(self.named, kept.series),
        )
        old, new = (
            Figures(*moved(np.array(side), kept.series, series, np.nan)) for side in (self.old, self.new)
        )
        return self._replace(
            old=old,
            new=new,
            named=named,
            size=compare(old, new, kept.layout)[0].item(named[0]) if named else 0.0,
            disturbed=renamed(self.disturbed, kept.features),
            widened=moved(self.widened, kept.numbers, numbers, 1.0),
            earlier=moved(self.earlier.T, kept.numbers, numbers, np.nan).T.copy(),
            group=None
            if self.group is None
            else np.r_[self.group[0], moved(self.group[1:], kept.numbers, numbers, np.nan)],
        )

    @classmethod
    def of(cls, change: Explanation, row: int, age: int) -> Episode:
        findings, group = change.findings, change.group
        return cls(
            row,
            age,
            change.old,
            change.new,
            [finding.series for finding in findings],
            findings[0].size if findings else 0.0,
            [finding.feature for finding in findings if finding.change.what != "level"],
            _widening(change),
            change.before.numbers[:, :: -(-change.before.size // EARLIER)].copy(),
            np.array([group.sign, *group.centre]) if group else None,
        )

    @classmethod
    def restored(cls, state: State) -> Episode:
        return cls(**state)._replace(old=Figures(*state["old"]), new=Figures(*state["new"]))


def _widening(change: Explanation) -> Floats:
    """A level strays further if its spread has grown, and if the last reading stands in for more gaps."""
    steps, gaps = change.layout.of[STEP], change.layout.of[GAP]
    has_grown = (change.scores[steps] > SHOWN) & (change.alarm.scores[steps] > SHOWN)
    missing = np.minimum(np.fmax(change.new.values[gaps] - change.old.values[gaps], 0.0), 0.9)
    growth: Floats = np.exp(has_grown * change.sizes[steps] / math.sqrt(2))
    growth *= np.sqrt((1 + missing) / (1 - missing))
    return growth
