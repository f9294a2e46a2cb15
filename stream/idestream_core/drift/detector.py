"""The compiled loop and its memory. It raises alarms, and knows neither names nor events."""

from __future__ import annotations

from copy import deepcopy
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from idestream_core.arrays import Floats, Ints
from idestream_core.data.state import State
from idestream_core.drift import baselines, loop, measuring, windows
from idestream_core.drift.measuring import Baseline
from idestream_core.drift.sample import Sample
from idestream_core.drift.series import (
    BLOCK,
    CLUSTER,
    CLUSTERS,
    GROUPS,
    LEVEL,
    RESIDUAL,
    RESIDUALS,
    layout,
)
from idestream_core.models.base import Setup, Vector

OPENING = 128  # records from which the first baseline is taken
# Records before the first test that can raise an alarm: two blocks fill a window, and then the history grows.
LEAST_HISTORY = (windows.FEWEST_TESTS + 3) * BLOCK
PASSING = 4  # tests in which a step passes through a scale's window
GAIN_WORTH_A_FIT = 0.7  # new partners must cut some residual's variance to this, as they cost its windows
MOST_PARTNERED = 512  # features; the fit takes time and memory in the square of their number


class Capacity(NamedTuple):
    blocks: int  # that are held
    scales: int


FULL = Capacity(48, 12)  # windows of up to 65,536 records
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
    __slots__ = ("capacity", "eligible", "layout", "memory", "numbers")

    def __init__(self, setup: Setup, capacity: Capacity) -> None:
        numbers, categories = setup.numbers, setup.categories
        self.eligible = _eligible(numbers, setup.vectors)
        self.numbers, self.layout, self.capacity = numbers, layout(numbers, categories), capacity
        bounds, z = self.layout.bounds, windows.deviate(setup.false_alarms, self.layout.size)
        none = np.zeros((0, 0), np.float32)
        self.memory = loop.Memory(
            np.array([(0, 0, BLOCK, -1, z, numbers, bounds)], loop.CLOCK),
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

    def sample(self, start: int = 0) -> Sample:
        return Sample.of(self.memory.held, self.memory.serials, self.numbers, start)

    def alarm(self) -> Alarm | None:
        """What stopped the loop, unless that was a review."""
        scale = int(self.memory.clock[0]["alarm"])
        if scale < 0:
            return None
        difference, excess, score = self.memory.latest[windows.DIFFERENCE : windows.SCORE + 1].astype(float)
        return Alarm(int(excess.argmax()), scale, np.sign(difference) * np.sqrt(score), np.sqrt(excess))

    def review_at(self, age: int) -> None:
        """Let the loop stop then, or sooner if it needs more room: at each doubling of the age."""
        now, memory = self.age, self.memory
        if now == OPENING and not len(memory.tables):
            self._open()
        blocks = min(max(2 * now // BLOCK, OPENING // BLOCK), self.capacity.blocks)
        scales = min((now // BLOCK).bit_length(), self.capacity.scales) if now >= OPENING else 0
        self._grow(blocks, scales)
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
        memory = self.memory
        memory.clock[0]["records"] = memory.serials[:] = 0
        memory.scales["blocks"][:, CLUSTERS] = -OPENING  # a clusterer has no ids at first
        records, clusters = sample.columns[:CLUSTER].T.copy(), sample.clusters.astype(np.int64)
        loop.run(memory, records, sample.rows.astype(np.int64), clusters, clusters < 0, 0)
        self.forget_clusters()

    def refit(self, sample: Sample) -> bool:
        """Choose partners anew, and say whether they were worth taking."""
        old = self.memory.baseline
        new = baselines.with_partners(old, sample, self.eligible)
        levels, steps = baselines.variance_ratios(new, old, sample)
        if not (np.minimum(levels, steps) < GAIN_WORTH_A_FIT).any():
            return False
        new.sizes[measuring.RESIDUAL_SIZE, : self.numbers] *= np.sqrt(steps)
        self.memory = self.memory._replace(baseline=new)
        self._empty_windows(slice(RESIDUALS, RESIDUALS + 1))
        # A fit flatters the records that it was made on, so only half its gain is trusted.
        self.scale_history(self.layout.numbers[RESIDUAL], np.maximum(np.minimum(2 * levels, 1.0), levels))
        return True

    def dispersion(self, scale: int) -> Floats:
        """By series, the variance that its differences have had, over that of independent records."""
        memory = self.memory
        scale = min(scale, max(int((memory.scales["tests"][:, 0] >= windows.FEWEST_TESTS).sum()) - 1, 0))
        table, noise = memory.tables[scale].astype(float), memory.latest[measuring.NOISE]
        share = table[windows.BEFORE]
        white = np.where(noise < 0, share * (1 - share), noise) * windows.STEADY / (BLOCK << scale)
        ratios: Floats = table[windows.VARIANCE] / np.where(white > 0, white, np.inf)
        return ratios.clip(min=1.0)

    def usual_jumps(self) -> Floats:
        """By number, how far it may be expected to jump, since the typical number has; 0 if that has not."""
        memory, levels = self.memory, self.layout.numbers[LEVEL]
        noise, (variance, peak) = memory.latest[measuring.NOISE, levels], memory.tables[0, 2:4, levels].T
        jumps = np.where((peak > 4 * variance) & (noise > 0), peak / np.where(noise > 0, noise, 1), 0.0)
        typical = np.sqrt(np.median(jumps))
        return np.asarray(
            np.sqrt(noise)
            / memory.baseline.places[measuring.GAIN, : self.numbers]
            * (typical if typical > 1.5 else 0.0)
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
        z = self.memory.clock[0]["z"]
        arrays: State = deepcopy(state)
        self.memory = loop.Memory(**arrays)._replace(baseline=Baseline(**arrays["baseline"]))
        self.memory.clock[0]["z"] = z
