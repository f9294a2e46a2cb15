"""The compiled loop and its memory. It raises alarms, and knows neither names nor events."""

from __future__ import annotations

import math
from copy import deepcopy
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from idestream_core.arrays import Floats, Ints
from idestream_core.data.state import State
from idestream_core.drift import baselines, loop, measuring, windows
from idestream_core.drift.measuring import Baseline
from idestream_core.drift.partners import SHORTEST_SPAN
from idestream_core.drift.sample import Sample
from idestream_core.drift.series import (
    BLOCK,
    CLUSTER,
    CLUSTERS,
    GROUPS,
    LEVELS,
    RESIDUAL,
    LEVEL,
    RESIDUAL_STEP,
    STEP,
    RESIDUALS,
    layout,
)
from idestream_core.models.base import Setup, Vector

OPENING = 128  # records from which the first baseline is taken
# Records before the first test that can raise an alarm: two blocks fill a window, and then the history grows.
LEAST_HISTORY = (windows.FEWEST_TESTS + 3) * BLOCK
SEASONED = 32  # tests that a scale must have had to stand in for the finer ones
SLOWEST = 5  # the scale at which levels may always raise an alarm: its window has 1,024 records
EASED = 16  # times the false alarms that are allowed to levels, in a stream that has so many drifts anyway
PASSING = 4  # tests in which a step passes through a scale's window
GAIN_WORTH_A_FIT = 0.7  # new partners must cut some residual's variance to this, as they cost its windows
GAIN_WORTH_A_HISTORY = 0.2  # below this, the residuals' history would hide what they can now show
MOST_PARTNERED = 512  # features; the fit takes time and memory in the square of their number


class Capacity(NamedTuple):
    blocks: int  # that are held
    scales: int


FULL = Capacity(48, 10)  # windows of up to 16,384 records
COMPACT = Capacity(10, 6)  # for one device of many: up to 1,024


class Alarm(NamedTuple):
    series: int
    scale: int
    scores: Floats  # by series: its difference in standard errors
    excess: Floats  # by series: its difference over its limit

    @property
    def window(self) -> int:
        return 2 * BLOCK << self.scale

    @property
    def sign(self) -> float:
        return float(np.sign(self.scores[self.series]))


@cache
def _eligible(numbers: int, vectors: tuple[Vector, ...]) -> Ints:
    """The features that can have partners. A vector's components mean nothing one by one."""
    inside = [j for vector in vectors for j in range(vector.start, vector.stop)]
    return np.delete(np.arange(numbers), inside)[:MOST_PARTNERED]


def _grown(array: NDArray[Any], size: int) -> NDArray[Any]:
    grown = np.zeros((size, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


class Detector:
    __slots__ = ("capacity", "eligible", "false_alarms", "finest", "layout", "memory", "numbers")

    def __init__(self, setup: Setup, capacity: Capacity) -> None:
        numbers, categories = setup.numbers, setup.categories
        self.eligible = _eligible(numbers, setup.vectors)
        self.numbers, self.layout, self.capacity = numbers, layout(numbers, categories), capacity
        bounds, self.false_alarms = self.layout.bounds, setup.false_alarms
        self.finest = 0  # the finest scale at which a level may raise an alarm
        none = np.zeros((0, 0), np.float32)
        self.memory = loop.Memory(
            np.array([(0, 0, BLOCK, -1, numbers, bounds)], loop.CLOCK),
            np.zeros((1, BLOCK, numbers + categories + 2)),
            np.zeros(1, np.int64),
            np.zeros((0, GROUPS), windows.SCALE),
            np.zeros((0, windows.ROWS, bounds[-1]), np.float32),
            none,
            Baseline(
                np.zeros((0, 0)),
                none,
                np.zeros((2, 0, 0), np.int32),
                np.zeros((2, 0, 0, 0), np.float32),
                none,
            ),
        )

    @property
    def age(self) -> int:
        """How many records it has seen."""
        return int(self.memory.clock[0]["records"])

    @property
    def is_slowed(self) -> bool:
        return self.finest > 0

    def sample(self, start: int = 0) -> Sample:
        return Sample.of(self.memory.held, self.memory.serials, self.numbers, start)

    def alarm(self) -> Alarm | None:
        """What stopped the loop, unless that was a review."""
        scale = int(self.memory.clock[0]["alarm"])
        if scale < 0:
            return None
        difference, excess, score = self.memory.latest[windows.DIFFERENCE : windows.SCORE + 1].astype(float)
        return Alarm(int(excess.argmax()), scale, np.sign(difference) * np.sqrt(score), np.sqrt(excess))

    def review_at(self, age: int, surplus: int) -> None:
        """Let the loop stop then, or sooner if it needs more room: at each doubling of the age."""
        now, memory = self.age, self.memory
        if now == OPENING and not len(memory.tables):
            self._open()
        blocks = min(max(2 * now // BLOCK, OPENING // BLOCK), self.capacity.blocks)
        scales = min((now // BLOCK).bit_length(), self.capacity.scales) if now >= OPENING else 0
        self._grow(blocks, scales)
        self._set_limits(surplus)
        self.memory.clock[0]["review"] = min(age, max(1 << now.bit_length(), OPENING))

    def _grow(self, blocks: int, scales: int) -> None:
        memory = self.memory
        if len(memory.held) < blocks:
            memory = memory._replace(held=_grown(memory.held, blocks), serials=_grown(memory.serials, blocks))
        if len(memory.tables) < scales:
            memory = memory._replace(
                tables=_grown(memory.tables, scales), scales=_grown(memory.scales, scales)
            )
        self.memory = memory

    def _open(self) -> None:
        """Take the first baseline from the records so far, and then go over them again."""
        sample, rows = self.sample(), windows.SCORE + 1 + windows.VERDICT_ROWS
        latest = np.zeros((rows, self.layout.bounds[-1]), np.float32)
        self.memory = self.memory._replace(baseline=baselines.first(sample, self.eligible), latest=latest)
        self._grow(0, (OPENING // BLOCK).bit_length())
        self._set_limits(0)
        memory = self.memory
        memory.clock[0]["records"] = memory.serials[:] = 0
        memory.scales["blocks"][:, CLUSTERS] = -OPENING  # a clusterer has no ids at first
        records, clusters = sample.columns[:CLUSTER].T.copy(), sample.clusters.astype(np.int64)
        loop.run(memory, records, sample.rows.astype(np.int64), clusters, clusters < 0, 0)
        self.forget_clusters()

    def refit(self, sample: Sample, is_stale: bool) -> bool:
        """Choose partners anew, and say whether they were taken. They are if the old ones are stale."""
        old = self.memory.baseline
        new = baselines.with_partners(old, sample, self.eligible)
        levels, steps = baselines.variance_ratios(new, old, sample)
        if not (is_stale or (np.minimum(levels, steps) < GAIN_WORTH_A_FIT).any()):
            return False
        new.sizes[measuring.RESIDUAL_SIZE, : self.numbers] *= np.sqrt(steps)
        self.memory = self.memory._replace(baseline=new)
        self._empty_windows(slice(RESIDUALS, RESIDUALS + 1))
        self.scale_history(self.layout.numbers[RESIDUAL], np.maximum(levels, 1.0))
        if is_stale or (sample.span >= SHORTEST_SPAN and (levels < GAIN_WORTH_A_HISTORY).any()):
            self.memory.scales["tests"][:, RESIDUALS] = 0
            self.scale_history(self.layout.numbers[RESIDUAL:], np.zeros(self.numbers))
        return True

    def _variances(self, scale: int) -> tuple[Floats, int]:
        """The history at this scale, or at the coarsest that has one, and that scale."""
        known = int((self.memory.scales["tests"][:, LEVELS] >= windows.FEWEST_TESTS).sum())
        scale = max(min(scale, known - 1), 0)
        return self.memory.tables[scale, windows.VARIANCE].astype(float), scale

    def errors(self, scale: int) -> Floats:
        """By series, how far its mean over a window usually strays, in its own units; 0 for those of steps."""
        errors, numbers = np.sqrt(self._variances(scale)[0]), self.layout.numbers
        errors[numbers[[LEVEL, RESIDUAL]]] /= self.memory.baseline.places[measuring.GAIN, : self.numbers]
        errors[numbers[[STEP, RESIDUAL_STEP]]] = 0.0
        return errors

    def dispersion(self, scale: int) -> float:
        """How many records count as one: the levels' variance, over that which independent records give."""
        (variances, scale), levels = self._variances(scale), self.layout.numbers[LEVEL]
        white = self.memory.latest[measuring.NOISE, levels] * windows.STEADY / (BLOCK << scale)
        return float(np.maximum(variances[levels] / np.where(white > 0, white, np.inf), 1.0).mean())

    def reach(self, series: int, scale: int) -> float:
        """The largest difference that a number's level or residual has had at the scales above this one."""
        peak = self.memory.tables[scale + 1 :, windows.PEAK, series].max(initial=0.0)
        return math.sqrt(peak) / float(
            self.memory.baseline.places[measuring.GAIN, self.layout.feature_of(series)]
        )

    def forget(self, present: Sample) -> None:
        """The stream is in a new state. Start the windows afresh, and keep the change out of the history."""
        self._empty_windows(slice(None))
        baselines.centre_on(self.memory.baseline, present)

    def forget_clusters(self) -> None:
        self._empty_windows(slice(CLUSTERS, CLUSTERS + 1))

    def accept(self, alarm: Alarm) -> None:
        """Let the change that raised the alarm pass into the history, so that its like is routine."""
        self.memory.scales["quiet"][: alarm.scale + 1] = PASSING

    def _set_limits(self, surplus: int) -> None:
        """Each of `surplus` drifts mutes the finest scale of the levels, and two scales of all other series."""
        scales, series = self.memory.scales, self.layout.size
        seasoned = int(np.count_nonzero(scales["tests"][:, LEVELS] >= SEASONED))
        self.finest = max(min(surplus, SLOWEST, seasoned - 1), 0)
        limits = windows.deviates(self.false_alarms, series, max(2 * surplus, 0), len(scales))[:, None]
        scales["z"], scales["margin"], scales["alone"] = limits, windows.MARGIN, 0.0
        if surplus > 0:
            scales["z"][:, LEVELS] = windows.deviates(
                EASED * self.false_alarms, series, self.finest, len(scales)
            )
            scales["margin"][:, LEVELS] = 1.0

    def scale_history(self, series: Ints, factors: Floats) -> None:
        self.memory.tables[:, windows.VARIANCE :, series] *= factors

    def _empty_windows(self, groups: slice) -> None:
        scales, bounds = self.memory.scales, self.layout.bounds[groups.start : (groups.stop or GROUPS) + 1]
        under_way = self.age % (BLOCK << np.arange(len(scales))) > 0
        scales["blocks"][:, groups], scales["quiet"][:, groups] = -1 * under_way[:, None], 0
        tables = self.memory.tables[:, :, bounds[0] : bounds[-1]]
        tables[:, windows.NEXT_VARIANCE :] = tables[:, windows.VARIANCE : windows.NEXT_VARIANCE]

    def get_state(self) -> State:
        return self.memory._asdict() | {"baseline": self.memory.baseline._asdict()}

    def set_state(self, state: State) -> None:
        arrays: State = deepcopy(state)
        self.memory = loop.Memory(**arrays)._replace(baseline=Baseline(**arrays["baseline"]))
        self.finest = int(np.isinf(self.memory.scales["z"][:, LEVELS]).sum())
