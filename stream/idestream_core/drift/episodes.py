"""A drift that has been reported, and the test of whether it has ended."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats
from idestream_core.data.state import State
from idestream_core.drift.figures import Figures, compare
from idestream_core.drift.groups import Group
from idestream_core.drift.series import LEVELS, RESIDUALS, Layout

BACK = 1 / 3  # of the way that a drift went, which may be left when the stream counts as back
# Standard errors at which two figures differ: those of independent records, and those of the stream's history.
CLEAR, BEYOND_USUAL = 4.0, 3.0


class Episode(NamedTuple):
    row: int
    age: int  # of the monitor at that row
    old: Figures
    new: Figures
    named: list[int]  # the series that it was told by, the largest first
    disturbed: list[int]  # the features that changed in more than their level
    widened: Floats  # by number, the factor by which its spread grew
    group: Floats | None  # if clusters alone showed it: the sign of the change in a share, and that centre

    def direction(self, series: int) -> float:
        return float(np.sign(self.new.values[series] - self.old.values[series]))

    def rests_on_partners(self, layout: Layout) -> bool:
        return bool(self.named) and self.named[0] >= layout.bounds[RESIDUALS]

    def is_undone(self, now: Figures, watched: list[int], errors: Floats, layout: Layout) -> bool:
        """Whether the stream is `now` as it was before: in all levels and shares, and in the `watched` series.

        `errors` are the standard errors that the stream's history gives to the figures.
        """
        if not self.named:
            return False
        lead = self.named[0]
        returned = -self.direction(lead) * (now.values[lead] - self.new.values[lead])
        if not (
            returned > BEYOND_USUAL * errors[lead] and abs(compare(self.new, now, layout)[1][lead]) > CLEAR
        ):
            return False
        went, (left, scores) = compare(self.old, self.new, layout)[0][lead], compare(self.old, now, layout)
        differs = (np.abs(now.values - self.old.values) > BEYOND_USUAL * errors) & (np.abs(scores) > CLEAR)
        matters = np.zeros(len(left), np.bool_)
        matters[[lead, *watched]] = matters[layout.bounds[LEVELS] : layout.bounds[RESIDUALS]] = True
        matters[layout.bounds[RESIDUALS] :] &= self.rests_on_partners(layout)
        is_back = abs(now.values[lead] - self.old.values[lead]) < returned and left[lead] < went / 2
        return bool(is_back and not (matters & differs & (left > min(BACK * went, 1.0))).any())

    def is_undone_by(self, group: Group) -> bool:
        """Whether the share of the same cluster has gone back."""
        if self.group is None or self.group[0] == group.sign:
            return False
        return not (np.abs(self.group[1:] - group.centre) > 2 * group.deviation).any()

    @classmethod
    def of(cls, state: State) -> Episode:
        return cls(**state)._replace(old=Figures(*state["old"]), new=Figures(*state["new"]))
