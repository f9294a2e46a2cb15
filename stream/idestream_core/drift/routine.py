"""Changes that the stream makes anyway, though they take a series beyond its history."""

from __future__ import annotations

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.drift.detector import Detector
from idestream_core.drift.explanation import Explanation
from idestream_core.drift.figures import figures, without_absurd
from idestream_core.drift.robust import filled, means, usual_size
from idestream_core.drift.sample import Sample, steps_of
from idestream_core.drift.series import BLOCK, LEVEL, RESIDUALS
from idestream_core.drift.windows import FEWEST_RECORDS
from idestream_core.jit.kernels import helper, hot_kernel

BRIEFEST = 4 * BLOCK  # size times records, doubled for each muted scale
RUN = 4  # records on each side of a jump, whose means are compared
# In usual differences: that of those means, which chance does not reach, and the step, which no glide has.
LASTING, LASTING_ALONE, ABRUPT = 4.5, 6.0, 2.0
ALIKE = 2.5  # usual steps per feature, within which two records are of one state
BRIEF = 256  # records; the end of a state that lasted longer is worth a drift of its own
LONGEST_STAY = 1024  # records; a state that lasts longer is no hop
FURTHER = 2.5  # times the longest earlier hop, beyond which a change is news after all


def may_yet_last(change: Explanation, detector: Detector) -> bool:
    """Whether it is too brief so far, but would be long enough before it has passed through the window."""
    return _lasts(change, change.alarm.window, detector) and not _lasts(
        change, change.all_after.span, detector
    )


def _lasts(change: Explanation, records: int, detector: Detector) -> bool:
    return not detector.finest or change.size * records >= BRIEFEST << detector.finest


def is_routine(change: Explanation, detector: Detector, present: Sample, reported: list[int]) -> bool:
    """`reported` are the ages at which the latest changes began that had an event.

    `present` are the held records since the last of them.
    """
    findings, after = change.findings, change.all_after
    if not _lasts(change, after.span, detector):
        return True
    if detector.finest and findings and _is_towards_the_norm(change, present):
        return True
    if any(finding.change.what != "level" for finding in findings):
        return False
    shift, layout, start = change.new.values - change.old.values, detector.layout, int(after.ages[0])
    moved = [finding.series for finding in findings]
    # Over longer spans, these levels wander as far.
    if not change.group and all(abs(shift[one]) < detector.reach(one, change.alarm.scale) for one in moved):
        return True
    if after.span > LONGEST_STAY or 2 * BLOCK << detector.finest >= BRIEF or not after.width:
        return False
    hops = _Hops(*without_absurd(detector.sample()))
    # Partners mislead in a state that they were not fitted to.
    for finding in findings:
        if finding.series >= layout.bounds[RESIDUALS] and hops.confirm(
            after, finding.feature, shift[finding.series]
        ):
            return False
    return hops.explain(shift[layout.of[LEVEL]], reported, start)


def _is_towards_the_norm(change: Explanation, present: Sample) -> bool:
    """Where changes must last to be reported, one may be the end of a state that never was.

    Such a state began after the last event. Older records, which may show reported drifts, are no norm.
    """
    lead, past = change.findings[0].series, present.between(0, int(change.after.ages[0]))
    norm = figures(past.evenly(), change.baseline, change.layout, [lead]).values[lead]
    return bool(abs(change.new.values[lead] - norm) < abs(change.old.values[lead] - norm))


class _Hops:
    """A hop is a lasting jump, from one record to the next, in a good part of the features.

    A stream that hops among states may reach one that it has not shown yet. The windows know only how far
    each feature has jumped so far, but any feature may be the one that goes furthest next time.
    """

    def __init__(self, sample: Sample) -> None:
        quorum, least = (1, LASTING_ALONE) if sample.width < 4 else (max(2, sample.width / 4), LASTING)
        gains, jumps = np.empty((2, sample.width)), np.zeros((2, sample.size - 2 * RUN))
        deviations = sample.numbers - means(sample.numbers)[:, None]
        _find_jumps(sample.numbers, deviations, sample.ages, least, np.empty((4, sample.size)), gains, jumps)
        self._sample, (self._gains, self._step_gains), (jumped, squares) = sample, gains, jumps
        is_hop = jumped >= quorum
        # A burst that is too short to be a change is no hop either.
        is_hop &= np.convolve(is_hop, np.ones(2 * FEWEST_RECORDS - 1), "same") == 1
        self._ages = sample.ages[RUN + 1 : sample.size - RUN + 1][is_hop]
        self._lengths = np.sqrt(squares[is_hop])

    def confirm(self, after: Sample, number: int, shift: float) -> bool:
        """Whether earlier records match these in all other features, and show that this one has shifted."""
        gains, centre = self._step_gains[:, None].copy(), means(after.numbers)[:, None]
        gains[number] = 0.0
        earlier, later = self._sample.between(0, int(after.ages[0])).numbers, after.numbers[:, -4 * BLOCK :]
        old, new = filled(earlier - centre) * gains, filled(later - centre) * gains
        squares = (old * old).sum(axis=0)[:, None] - 2 * old.T @ new + (new * new).sum(axis=0)
        matched = means(later[[number]] - earlier[number, squares.argmin(axis=0)])[0]
        is_known = np.median(squares.min(axis=0)) <= ALIKE**2 * np.count_nonzero(gains)
        return bool(is_known and matched / shift > 1 / 3)

    def explain(self, shift: Floats, reported: list[int], start: int) -> bool:
        """Whether hops are routine, and one went nearly as far as the levels did at `start`.

        They are if one has passed without an event, or if the last state or three were brief.
        """
        ages, lengths = self._ages[self._ages < start - RUN], self._lengths[self._ages < start - RUN]
        has_passed = (np.abs(ages[:, None] - np.array(reported)) > BLOCK).all(axis=1)
        is_routine = (has_passed | (ages > start - BRIEF)).any() or (ages > start - LONGEST_STAY).sum() > 2
        return bool(is_routine and (FURTHER * lengths > np.linalg.norm(filled(shift) * self._gains)).any())


@hot_kernel
def _find_jumps(
    numbers: Floats, deviations: Floats, ages: Ints, least: float, room: Floats, gains: Floats, jumps: Floats
) -> None:
    """Fill `gains` by number: the inverse of the usual difference between two runs, and of the usual step.

    Add to `jumps`, by record: how many numbers jumped, and the sum of the squares of all their differences.
    """
    n = jumps.shape[1]
    sums, lasting, steps, spare = room[0], room[1, :n], room[2, RUN + 1 : RUN + 1 + n], room[3]
    for j in range(len(numbers)):
        row, total = numbers[j], 0.0
        for i in range(len(row)):
            total += deviations[j, i] if row[i] == row[i] else 0.0
            sums[i] = total
        for i in range(n):
            is_gap = row[i + RUN + 1] != row[i + RUN + 1]  # many would make the usual difference small
            lasting[i] = np.nan if is_gap else (sums[i + 2 * RUN] - 2 * sums[i + RUN] + sums[i]) / RUN
        steps_of(row, ages, room[2])
        gain, step_gain = gains[0, j], gains[1, j] = (
            _inverse_usual(lasting, spare),
            _inverse_usual(steps, spare),
        )
        for i in range(n):
            jump, step = abs(lasting[i]) * gain, abs(steps[i])
            jumps[0, i] += (
                (jump > least) & (step * step_gain > ABRUPT) & (abs(lasting[i] - steps[i]) < step / 2)
            )
            jumps[1, i] += jump * jump if jump == jump else 0.0


@helper
def _inverse_usual(differences: Floats, room: Floats) -> float:
    usual = usual_size(differences, room)[0]
    return 1 / usual if usual > 0 else 0.0
