"""A drift that has been reported, and the test of whether it has ended."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats
from idestream_core.data.state import State
from idestream_core.drift.explanation import SHOWN
from idestream_core.drift.figures import Figures, compare
from idestream_core.drift.groups import Group
from idestream_core.drift.series import RESIDUALS, Layout

BACK = 1 / 3  # of the way that a drift went, which may be left when the stream counts as back
CLEAR = 6.0  # standard errors at which a difference needs no alarm to count


class Episode(NamedTuple):
    row: int
    age: int  # of the monitor at that row
    old: Figures
    new: Figures
    named: list[int]  # the series that it was told by, the largest first
    disturbed: list[int]  # the features that changed in more than their level
    widened: Floats  # by number, the factor by which the history of its level was raised
    is_rare: bool
    group: Floats | None  # if clusters alone showed it: the sign of the change in a share, and that centre

    def direction(self, series: int) -> float:
        return float(np.sign(self.new.values[series] - self.old.values[series]))

    def rests_on_partners(self, layout: Layout) -> bool:
        return bool(self.named) and self.named[0] >= layout.bounds[RESIDUALS]

    def is_undone(self, now: Figures, moved: list[int], errors: Floats, layout: Layout) -> bool:
        """Whether the stream is `now` as it was before. The series `moved` have just raised an alarm.

        `errors` are by series, in the standard errors of independent records.
        """
        if not self.named:
            return False
        lead = self.named[0]
        returned = -self.direction(lead) * compare(self.new, now, layout)[1][lead]
        if not returned > (SHOWN if lead in moved else CLEAR * errors[lead]):
            return False
        went, (left, scores) = compare(self.old, self.new, layout)[0][lead], compare(self.old, now, layout)
        matters = np.abs(scores) > CLEAR * errors
        matters[[lead, *moved]] = True
        matters[layout.bounds[RESIDUALS] :] &= self.rests_on_partners(layout)
        is_real = (np.abs(scores) > SHOWN * errors) | (left > went / 2)
        return not (matters & is_real & (left > min(BACK * went, 1.0))).any()

    def is_undone_by(self, group: Group) -> bool:
        """Whether the share of the same cluster has gone back."""
        if self.group is None or self.group[0] == group.sign:
            return False
        return not (np.abs(self.group[1:] - group.centre) > 2 * group.deviation).any()

    @classmethod
    def of(cls, state: State) -> Episode:
        return cls(**state)._replace(old=Figures(*state["old"]), new=Figures(*state["new"]))
