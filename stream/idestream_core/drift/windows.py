"""The test: is the latest window further from the records before it than this stream makes plausible?

It is made at several scales. Each has blocks twice as long as the one below, and a window is two blocks.
"""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from idestream_core.arrays import Floats, Singles
from idestream_core.drift.measuring import BOUND, MEAN, NOISE
from idestream_core.drift.series import BLOCK
from idestream_core.jit.kernels import helper, inlined
from idestream_core.jit.simd import WIDTH, Pack, any_set, larger, load, store, where, zeros

REFERENCE = 5  # blocks over which the reference fades; it is as steady as a plain mean of nine
STEADY = 1 / 2 + 1 / (2 * REFERENCE - 1)  # the variance of a difference, in that of independent blocks
NORMAL_PEAK = 3.3  # standard errors: about the largest difference that a normal series has in its history
FEWEST_RECORDS = 8  # that it takes to make a change, however far off they are
FEWEST_TESTS = 10  # in the history of a scale that may raise an alarm
BORROWED = 64  # tests that the next finer scale is worth, where it predicts this one's variance
CALM = 1 / 3  # of the limit: a smaller difference is no part of a change
SKEWED = 2  # times as often as a normal one, that the mean of skewed values or a share passes its limit
JOINED = 32  # tests that the history counts for, at most, when series join it
WATCHED = 2 * JOINED  # tests from which they raise alarms. Until then their peak is infinite.
HORIZON = 2**16  # tests beyond which the history grows no longer
TINY = 1e-15  # smaller figures count as 0, since arithmetic on subnormal numbers is slow

# The rows of a scale's table, which has a column for each series.
LAST, BEFORE = 0, 1  # the means of the last block and of the reference
VARIANCE, PEAK = 2, 3  # the history: the mean square of the differences, and the largest square
NEXT_VARIANCE, NEXT_PEAK = 4, 5  # the same up to now; they await a calm test, or a change would hide itself
ROWS = 6
# After the rows of a measurement come those of a verdict.
DIFFERENCE = 3  # the window less the reference
EXCESS, SCORE = 4, 5  # its square, over that of the limit and over the variance

SCALE = np.dtype(  # of one group of series
    [
        ("blocks", "i4"),  # since it last started afresh; below 0 while a block has records from before that
        ("tests", "i4"),  # in the history
        ("quiet", "i4"),  # tests to come that raise no alarm
        ("z", "f4"),  # see `deviates`
        ("margin", "f4"),  # times the largest earlier difference, which a change must exceed too
        ("alone", "f4"),  # the inverse square of Student's limit, without and with the finer scale's tests
        ("helped", "f4"),
    ]
)


def deviates(false_alarms: float, series: int, finest: int, scales: int) -> Floats:
    """By scale, the normal limit that gives so many false alarms per million records.

    They are spread evenly over the series, and each scale has 0.7 of the share of the one below.
    Those below `finest` have none, so their limit is infinite.
    """
    k = np.arange(scales)
    shares = (1 - 2**-0.5) * 2 ** ((finest - k) / 2)
    chances = np.clip(false_alarms * 1e-6 * (BLOCK << k) * shares / series / SKEWED, 1e-15, 0.01)
    return np.where(k < finest, np.inf, [-NormalDist().inv_cdf(chance / 2) for chance in chances])


@helper
def _squared_t(z: float, tests: float) -> float:
    """Student's limit with the tail of `z`, by Wallace's formula. Two overlapping tests count as one."""
    freedom = max(tests, FEWEST_TESTS) / 2
    return freedom * math.expm1(z * z * (freedom - 1.5) / ((freedom - 1) * (freedom - 1)))


@inlined
def _flushed(values: Pack) -> Pack:
    return where(abs(values) > TINY, values, 0.0)


@inlined
def _write_verdict(out: Singles, s: int, difference: Pack, excess: Pack, score: Pack) -> None:
    store(out, (DIFFERENCE, s), difference)
    store(out, (EXCESS, s), excess)
    store(out, (SCORE, s), score)


@helper
def _set_limits(scale: Any, k: int) -> None:
    z = scale.z if scale.z < 10.0 else 10.0
    scale.alone = 1 / _squared_t(z, float(scale.tests))
    scale.helped = 1 / _squared_t(z, float(scale.tests + min(scale.tests << k, BORROWED)))


@helper
def _start_to_watch(table: Singles, start: int, stop: int) -> None:
    for s in range(start, stop):
        if table[NEXT_PEAK, s] == np.inf:
            table[PEAK, s] = table[NEXT_PEAK, s] = NORMAL_PEAK * NORMAL_PEAK * table[NEXT_VARIANCE, s]


@inlined
def test(
    scale: Any, tables: Singles, k: int, thinning: int, start: int, stop: int, out: Singles, is_heard: bool
) -> bool:
    """Move some series of scale `k` on by the block in `out`, and say whether one raises an alarm.

    The block's means become the window's. The verdict is written if it `is_heard`: if an alarm at this scale
    would be answered.
    """
    behind, discount, following = scale.blocks - 1, 1.0, 1 / REFERENCE  # blocks in the reference
    if behind < 2 * REFERENCE - 1:
        discount = math.sqrt(STEADY / (1 / 2 + 1 / behind)) if behind > 0 else 0.0
        following = 1.0 / min(max(scale.blocks, 1), REFERENCE)
        scale.blocks += 1
    silent = scale.z == np.inf or scale.quiet > 0 or scale.tests < FEWEST_TESTS
    if scale.alone == 0 or scale.tests < BORROWED or scale.tests & 31 == 1:  # later the limit hardly moves
        _set_limits(scale, k)
    if scale.tests == WATCHED:
        _start_to_watch(tables[k], start, stop)
    # The history fades with the stream's age, so that a rough start is forgotten.
    rate, kept = 0.0, 1.0
    if behind > 0:
        scale.tests, scale.quiet = min(scale.tests + 1, HORIZON), max(scale.quiet - 1, 0)
        rate = 2 / (scale.tests + 1)
        kept = 1 - rate / 2
    per_record = 1 / (BLOCK << k - thinning)
    independent, fewest = STEADY * per_record, FEWEST_RECORDS / 2 * per_record
    finer, inherited = max(k - 1, 0), 0.5 if k else 0.0
    alone, help_, calm = scale.alone, scale.helped - scale.alone, np.inf if silent else CALM * CALM
    highest, margin = zeros(), scale.margin * scale.margin
    for s in range(start, stop, WIDTH):
        mean, last, before = load(out, (MEAN, s)), load(tables, (k, LAST, s)), load(tables, (k, BEFORE, s))
        next_peak = load(tables, (k, NEXT_PEAK, s))
        if not any_set(abs(mean) + abs(last) + abs(before) + next_peak):  # such as the gaps of most streams
            if is_heard:
                _write_verdict(out, s, zeros(), zeros(), zeros())
            continue
        window = 0.5 * (mean + last)
        difference = _flushed(discount * (window - before))
        square = difference * difference
        store(out, (MEAN, s), window)
        store(tables, (k, LAST, s), mean)
        store(tables, (k, BEFORE, s), _flushed(last + (1 - following) * (before - last)))

        next_variance = load(tables, (k, NEXT_VARIANCE, s))
        next_variance += rate * (square - next_variance)
        next_peak = larger(kept * next_peak, square)
        store(tables, (k, NEXT_VARIANCE, s), next_variance)
        store(tables, (k, NEXT_PEAK, s), next_peak)
        if silent and not is_heard:  # most tests of a stream that changes all the time
            store(tables, (k, VARIANCE, s), next_variance)
            store(tables, (k, PEAK, s), next_peak)
            continue

        noise, share = load(out, (NOISE, s)), 0.75 * before + 0.25 * window
        white = independent * where(noise < 0.0, share * (1.0 - share), noise)
        predicted = larger(larger(white, inherited * load(tables, (finer, VARIANCE, s))), TINY * TINY)
        seen, peak = load(tables, (k, VARIANCE, s)), load(tables, (k, PEAK, s))
        precision, least = 1.0 / larger(seen, predicted), fewest * load(out, (BOUND, s))
        student = 1.0 / (precision * (alone + help_ * (predicted * precision)))
        excess = square / larger(student, larger(margin * peak, least * least))
        highest = larger(excess, highest)
        if is_heard:
            _write_verdict(out, s, difference, excess, square * precision)
        store(tables, (k, VARIANCE, s), where(excess < calm, next_variance, seen))
        store(tables, (k, PEAK, s), where(excess < calm, next_peak, peak))
    return not silent and bool(any_set(highest > 1.0))
