"""What a reader would get from the records on one side of a change, and how far apart two sides are."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.drift.baselines import fill_residual
from idestream_core.drift.measuring import Baseline, Partners
from idestream_core.drift.robust import USUAL, moments_of, quantile
from idestream_core.drift.sample import Sample, steps_of
from idestream_core.drift.series import GAP, LEVEL, RESIDUAL, RESIDUAL_STEP, STEP, STUCK, VALUES, Layout
from idestream_core.jit.kernels import helper, hot_kernel

ABSURD = 20.0  # usual deviations from the median, beyond which a reading may be a glitch or a placeholder
LONE, GLITCHES = 3, 1 / 200  # records, and a share of them; more absurd readings are part of the stream
RANGING = 1.3  # a standard deviation over a spread, which is 1 for independent records
FEW = 16  # records, which may agree by chance, so that their own spread says little
FINEST = 0.01  # of a change: the least spread that it is measured in, since a constant has none
LOG_SPREAD_NOISE = 0.75  # the variance that one step between independent normal values adds to that log


class Figures(NamedTuple):
    values: Floats  # by series: a mean, a spread or a share. NaN for clusters, and if no record has it.
    deviations: Floats  # by series: of a level or a residual, the standard deviation
    records: Floats  # by series: those that its figure rests on

    def wander(self, layout: Layout) -> bool:
        """Whether some level ranges further than its steps would take independent records."""
        return bool(
            np.count_nonzero(self.deviations[layout.of[LEVEL]] > RANGING * self.values[layout.of[STEP]])
        )


def without_absurd(*sides: Sample) -> list[Sample]:
    """Make gaps of absurd readings that are lone glitches, or a placeholder that the first side has too."""
    copies = [Sample(side.columns.copy(), side.ages, side.width) for side in sides]
    placeholders = np.full(sides[0].width, np.nan)
    for side in copies:
        _blank_absurd(side.columns, side is copies[0], placeholders, np.empty(side.size))
    return copies


@hot_kernel
def _blank_absurd(columns: Floats, is_first: bool, placeholders: Floats, room: Floats) -> None:
    """The first side finds the `placeholders`, one for each number or NaN."""
    for j in range(len(placeholders)):
        row = columns[j]
        _blank(row, placeholders[j])
        middle = quantile(row, 0.0, 0.5, True, room)
        limit, absurd = ABSURD * quantile(row, middle, USUAL if is_first else 0.5, False, room), 0
        for i in range(len(row)):
            absurd += abs(row[i] - middle) > limit
        if 0 < absurd <= min(LONE, len(row) / 4) + GLITCHES * len(row):
            for i in range(len(row)):
                row[i] = np.nan if abs(row[i] - middle) > limit else row[i]
        elif absurd and is_first:
            placeholders[j] = _majority(row, middle, limit, absurd)
            _blank(row, placeholders[j])


@helper
def _blank(row: Floats, placeholder: float) -> None:
    if placeholder == placeholder:
        for i in range(len(row)):
            row[i] = np.nan if row[i] == placeholder else row[i]


@helper
def _majority(row: Floats, middle: float, limit: float, absurd: int) -> float:
    """The value of most of the absurd readings, by Boyer and Moore's vote, or else NaN."""
    leader, lead, votes = np.nan, 0, 0
    for i in range(len(row)):
        if abs(row[i] - middle) > limit:
            leader = leader if lead else row[i]
            lead += 1 if row[i] == leader else -1
    for i in range(len(row)):
        votes += row[i] == leader
    return leader if 2 * votes > absurd else np.nan


def figures(side: Sample, baseline: Baseline, layout: Layout, residuals: Collection[int]) -> Figures:
    """Of the series of residuals, only those that are asked for get a figure."""
    table, numbers = np.empty((3, layout.bounds[-1])), np.ascontiguousarray(side.numbers)
    asked, room = np.array(residuals, np.int64), np.empty((2, side.size))
    places, _, partners, weights = baseline
    _describe(numbers, side.ages, layout.numbers, asked, places, partners, weights, room, table)
    if layout.values.size:
        for values, codes in zip(layout.values, side.codes, strict=True):
            table[0, values] = np.bincount(codes, minlength=VALUES) / side.size
    return Figures(table[0], table[1], table[2])


@hot_kernel
def _describe(
    numbers: Floats,
    ages: Ints,
    series: Ints,
    asked: Ints,
    places: Floats,
    partners: Partners,
    weights: Singles,
    room: Floats,
    table: Floats,
) -> None:
    """Fill the rows of `table` as the fields of `Figures`: first for each number, then for the `asked`."""
    values, deviations, records, d = table[0], table[1], table[2], len(numbers)
    for s in range(len(values)):
        values[s], deviations[s], records[s] = np.nan, 0.0, len(ages)
    for turn in range(d + len(asked)):
        if turn < d:
            row, level, step = numbers[turn], series[LEVEL, turn], series[STEP, turn]
        else:
            level = step = asked[turn - d]
            if d == 0 or not series[RESIDUAL, 0] <= level <= series[RESIDUAL_STEP, d - 1]:
                continue
            of, j = divmod(level - series[RESIDUAL, 0], d)
            row = room[0]
            fill_residual(numbers, j, places, partners[of], weights[of], np.nan, row)
        steps_of(row, ages, room[1])
        mean, deviation, _, repeats = moments_of(room[1])
        values[step] = math.sqrt((mean * mean + deviation * deviation) / 2)  # as of independent records
        if turn < d or level < series[RESIDUAL_STEP, 0]:
            values[level], deviations[level], gaps, _ = moments_of(row)
            if turn < d:
                values[series[STUCK, turn]], values[series[GAP, turn]] = repeats, gaps
                for kind in range(len(series)):
                    if kind != GAP:
                        records[series[kind, turn]] *= 1 - gaps


def compare(before: Figures, after: Figures, layout: Layout) -> tuple[Floats, Floats]:
    """By series, the size of the change, and the change in standard errors if records are independent.

    A size is the Fisher-Rao distance: for a small shift, that in standard deviations.
    """
    sizes, scores = np.zeros(len(layout.kinds)), np.zeros(len(layout.kinds))
    _compare(*before, *after, layout.kinds, sizes, scores)  # numba is slow to dispatch on tuples
    return sizes, scores


@hot_kernel
def _compare(
    olds: Floats,
    old_deviations: Floats,
    old_records: Floats,
    news: Floats,
    new_deviations: Floats,
    new_records: Floats,
    kinds: Ints,
    sizes: Floats,
    scores: Floats,
) -> None:
    for s in range(len(kinds)):
        old, new, m, n = olds[s], news[s], old_records[s], new_records[s]
        if not (abs(new - old) > 0 and m * n > 0):
            continue
        if kinds[s] == LEVEL or kinds[s] == RESIDUAL:
            a, b = old_deviations[s], new_deviations[s]
            unit = max(max(a, b), FINEST * abs(new - old))
            sizes[s] = math.sqrt(8) * math.asinh(abs(new - old) / unit / math.sqrt(8))
            b = b if n > FEW else unit
            scores[s] = (new - old) / max(math.sqrt(a * a / m + b * b / n), FINEST * unit + 1e-300)
        elif kinds[s] != STEP and kinds[s] != RESIDUAL_STEP:
            pooled = (old * m + new * n) / (m + n)
            error = math.sqrt(pooled * (1 - pooled) * (1 / m + 1 / n))
            sizes[s], scores[s] = _share_size(old, new), (new - old) / max(error, 1e-9)
        elif old > 0 and new > 0:  # or else it is stuck, on one side
            growth = math.log(min(max(new / old, FINEST), 1 / FINEST))
            sizes[s], scores[s] = (
                math.sqrt(2) * abs(growth),
                growth / math.sqrt(LOG_SPREAD_NOISE * (1 / m + 1 / n)),
            )


def share_size(old: float, new: float) -> float:
    return 2 * abs(math.asin(math.sqrt(new)) - math.asin(math.sqrt(old)))


_share_size = helper(share_size)
