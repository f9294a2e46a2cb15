"""Changes that the stream makes anyway, though they take a series beyond its history."""

from __future__ import annotations

import numpy as np

from idestream_core.arrays import Floats
from idestream_core.drift.detector import Detector
from idestream_core.drift.explanation import Explanation
from idestream_core.drift.robust import clipped, filled, means
from idestream_core.drift.sample import Sample
from idestream_core.drift.series import BLOCK, LEVEL, RESIDUALS

BRIEFEST = 4 * BLOCK  # size times records, doubled for each muted scale
RUN = 8  # records on each side of a jump, whose means are compared
# In usual differences: that of those means, which chance does not reach, and the step, which no glide has.
LASTING, ABRUPT = 6.0, 2.5
BRIEF = 256  # records; the end of a state that lasted longer is worth a drift of its own
FURTHER = 2.5  # times the longest earlier hop, beyond which a change is news after all


def is_routine(change: Explanation, detector: Detector, since: int) -> bool:
    """`since` is the age at which the state before the change began."""
    findings, after = change.findings, change.since
    if detector.finest and (findings[0].size if findings else 0.0) * after.span < BRIEFEST << detector.finest:
        return True
    if any(finding.change.what != "level" for finding in findings):
        return False
    shift, layout, start = change.new.values - change.old.values, detector.layout, int(after.ages[0])
    moved = [finding.series for finding in findings]
    # Over longer spans, these levels wander as far.
    if not change.group and all(abs(shift[one]) < detector.reach(one, change.alarm.scale) for one in moved):
        return True
    if after.span > BRIEF or not after.width:
        return False
    hops = _Hops(detector.sample())
    # Partners mislead only in a state that is new.
    is_relative = max(moved, default=0) >= layout.bounds[RESIDUALS]
    if is_relative and hops.has_seen(after, but=[finding.feature for finding in findings]):
        return False
    return hops.explain(shift[layout.numbers[LEVEL]], since, start)


class _Hops:
    """A hop is a lasting jump, from one record to the next, in a good part of the features.

    A stream that hops among states may reach one that it has not shown yet. The windows know only how far
    each feature has jumped so far, but any feature may be the one that goes furthest next time.
    """

    def __init__(self, sample: Sample) -> None:
        numbers, at = sample.numbers, slice(RUN + 1, sample.size - RUN + 1)
        sums = filled(numbers - means(numbers)[:, None]).cumsum(axis=1)
        lasting = (sums[:, 2 * RUN :] - 2 * sums[:, RUN:-RUN] + sums[:, : -2 * RUN]) / RUN
        steps = sample.steps(numbers)[:, at]
        self._sample, self._gains, self._step_gains = sample, _inverse_usual(lasting), _inverse_usual(steps)
        jumps = np.abs(lasting) * self._gains[:, None]
        jumped = (jumps > LASTING) & (np.abs(steps) * self._step_gains[:, None] > ABRUPT)
        jumped &= np.abs(lasting - steps) < np.abs(steps) / 2  # a glitch comes straight back
        is_hop = jumped.sum(axis=0) >= (1 if sample.width < 4 else max(2, sample.width / 4))
        self._ages = sample.ages[at][is_hop]
        self._lengths = np.linalg.norm(jumps[:, is_hop], axis=0)

    def has_seen(self, after: Sample, but: list[int]) -> bool:
        """Whether most of these records have an earlier one like them, in all features `but` some."""
        gains = self._step_gains[:, None].copy()
        gains[but] = 0.0
        sides = self._sample.between(0, int(after.ages[0])).numbers, after.numbers[:, -2 * BLOCK :]
        earlier, later = (filled(side - means(after.numbers)[:, None]) * gains for side in sides)
        squares = (
            (earlier * earlier).sum(axis=0)[:, None] - 2 * earlier.T @ later + (later * later).sum(axis=0)
        )
        return bool(np.median(squares.min(axis=0)) <= ABRUPT**2 * np.count_nonzero(gains))

    def explain(self, shift: Floats, since: int, start: int) -> bool:
        """Whether hops are routine, and one went nearly as far as the levels did at `start`.

        They are if one has passed without an event `since` the last, or if that state was brief.
        """
        ages, lengths = self._ages[self._ages < start - RUN], self._lengths[self._ages < start - RUN]
        is_routine = ((ages > since + RUN) | (ages > start - BRIEF)).any()
        return bool(is_routine and (FURTHER * lengths > np.linalg.norm(filled(shift) * self._gains)).any())


def _inverse_usual(differences: Floats) -> Floats:
    usual = means(np.abs(clipped(differences)))
    return 1 / np.where(usual > 0, usual, np.inf)
