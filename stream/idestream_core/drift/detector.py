"""The compiled loop and its memory. It raises alarms, and knows neither names nor events."""

from __future__ import annotations

import math
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from idestream_core.arrays import Flags, Floats, Ints, Singles
from idestream_core.data.state import State
from idestream_core.drift import baselines, joining, loop, windows
from idestream_core.drift.figures import figures
from idestream_core.drift.kept import Kept
from idestream_core.drift.measuring import GAIN, NOISE, OF_LEVELS, OF_STEPS, RESIDUAL_SIZE, Baseline
from idestream_core.drift.partners import Evidence
from idestream_core.drift.robust import filled
from idestream_core.drift.sample import Sample
from idestream_core.drift.series import (
    BLOCK,
    CLUSTER,
    CLUSTERS,
    GROUPS,
    LEVEL,
    LEVELS,
    RESIDUAL,
    RESIDUAL_STEP,
    RESIDUALS,
    STEP,
    STEPS,
    layout,
    padded,
)
from idestream_core.models.base import Setup, Vector

OPENING = 128  # records from which the first baseline is taken
# Records before the first test that can raise an alarm: two blocks fill a window, and then the history grows.
LEAST_HISTORY = (windows.FEWEST_TESTS + 3) * BLOCK
SEASONED = 32  # tests that a scale must have had to stand in for the finer ones
SLOWEST_LEVELS, SLOWEST_STEPS = 5, 7  # scales that are never muted: windows of 1,024 and 4,096 records
UNTHINNED = 3  # muted scales, beyond which each halves the blocks that are measured: a window keeps 16
EASED = 16  # times the false alarms that are allowed to levels, in a stream that has so many drifts anyway
NAMING = 0.75  # of its limit, which a series must reach to be named once another has raised the alarm
PASSING = 4  # tests in which a step passes through a scale's window
GAIN_WORTH_A_FIT = 0.7  # new partners must cut some residual's variance to this, as they cost its windows
GAIN_WORTH_A_HISTORY = 0.2  # below this, the residuals' history would hide what they can now show
HIGHEST = 1e24  # of the squares in a verdict, which are infinite when a constant moves
HELD_BYTES = 2**20  # a stream of very wide records has fewer of them held
MOST_PARTNERED = 512  # features; the fit takes time and memory in the square of their number


class Capacity(NamedTuple):
    blocks: int  # that are held
    scales: int


FULL = Capacity(48, 10)  # windows of up to 16,384 records
COMPACT = Capacity(8, 6)  # for one device of many: up to 1,024


class Alarm(NamedTuple):
    series: int
    scale: int
    scores: Floats  # by series: its difference in standard errors
    excess: Floats  # by series: its difference over its limit
    differences: Floats  # by series, in the units of the baseline
    noises: Singles  # by series: the variance of one record's part, if records were independent

    @property
    def window(self) -> int:
        return 2 * BLOCK << self.scale

    @property
    def sign(self) -> float:
        return math.copysign(1.0, self.scores[self.series])


@cache
def _eligible(numbers: int, vectors: tuple[Vector, ...]) -> Ints:
    """The features that can have partners. A vector's components mean nothing one by one."""
    inside = [j for vector in vectors for j in range(vector.start, vector.stop)]
    return np.delete(np.arange(numbers), inside)[:MOST_PARTNERED]


@lru_cache(maxsize=256)
def _limits(rate: float, series: int, scales: int, muted: int, finest: int) -> tuple[Floats, Floats]:
    """[scale, group]: the normal limits, and the margins. The levels are muted below `finest` only."""
    limits = np.tile(windows.deviates(rate, series, muted, scales)[:, None], GROUPS)
    margins = np.full_like(limits, max(windows.deviates(rate, series, 0, 1)[0] / windows.NORMAL_PEAK, 1.0))
    if muted:
        limits[:, STEPS] = windows.deviates(rate, series, min(muted, SLOWEST_STEPS), scales)
        limits[:, LEVELS], margins[:, LEVELS] = windows.deviates(EASED * rate, series, finest, scales), 1.0
    return limits, margins


def _grown(array: NDArray[Any], size: int) -> NDArray[Any]:
    if len(array) >= size:
        return array
    grown = np.zeros((size, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


_NO_BASELINE = baselines.blank(0)
_NO_SCALES, _NO_TABLES = np.zeros((0, GROUPS), windows.SCALE), np.zeros((0, 0, 0), np.float32)
_UNSET = -1  # in place of the surplus: the limits are to be set anew


class Detector:
    __slots__ = ("_capacity", "_eligible", "_room", "_setup", "finest", "layout", "memory")

    def __init__(self, setup: Setup, capacity: Capacity) -> None:
        self._setup, self._capacity, self._eligible = setup, capacity, _eligible(setup.numbers, setup.vectors)
        self.layout = layout(setup.numbers, setup.categories)
        self._room = (windows.SCORE + 1, self.layout.bounds[-1]), (BLOCK + 1, padded(setup.numbers))
        self.finest = 0  # the finest scale at which a level may raise an alarm
        clock = 0, 0, OPENING, -1, 0, 0, _UNSET, 0, setup.false_alarms, setup.numbers, self.layout.bounds
        self.memory = loop.Memory(
            np.array([clock], loop.CLOCK),
            np.zeros((OPENING // BLOCK, BLOCK, len(setup.features) + 2)),
            np.zeros(OPENING // BLOCK, np.int64),
            _NO_SCALES,
            _NO_TABLES,
            _NO_BASELINE,
        )

    def room(self) -> tuple[Singles, Singles]:
        """What the loop works in. It is not kept, since thousands of devices would each have one."""
        latest, steps = self._room
        return np.zeros(latest, np.float32), np.empty(steps, np.float32)

    @property
    def is_open(self) -> bool:
        """Whether it has taken its first baseline."""
        return len(self.memory.tables) > 0

    @property
    def age(self) -> int:
        """How many records it has seen."""
        return int(self.memory.clock["records"].item())

    @property
    def baseline(self) -> Baseline:
        return self.memory.baseline

    def sample(self, start: int = 0) -> Sample:
        return Sample.of(self.memory.held, self.memory.serials, self._setup.numbers, start)

    def alarm(self, latest: Singles) -> Alarm | None:
        """What stopped the loop, unless that was a review. `latest` is the first array of its `room`."""
        scale = self.memory.clock["alarm"].item()
        if scale < 0:
            return None
        verdict = latest[windows.DIFFERENCE :].astype(float)
        excess, score = np.sqrt(np.minimum(verdict[1:], HIGHEST))
        return Alarm(
            int(excess.argmax()), scale, np.copysign(score, verdict[0]), excess, verdict[0], latest[NOISE]
        )

    def resume(self, review: int, surplus: int) -> None:
        """Let the loop go on until the age `review`, or until the age has doubled and it needs more room.

        Each of `surplus` drifts mutes the finest scale of the levels, and two scales of all other series.
        """
        now, clock = self.age, self.memory.clock
        if not self.is_open:
            self._open()
        if (joined := clock["joined"].item()) and now < joined + OPENING:
            review = min(review, joined + OPENING)
        elif joined:
            joining.open_newcomers(self.memory, self.layout, self.sample(joined))
            clock["joined"] = 0
        self._grow(now)
        self._set_limits(max(surplus, 0))
        clock["review"] = min(review, 1 << now.bit_length())

    def _grow(self, age: int) -> None:
        memory = self.memory
        affordable = max(HELD_BYTES * len(memory.held) // memory.held.nbytes, 2 * OPENING // BLOCK)
        blocks = min(2 * age // BLOCK, self._capacity.blocks, affordable)
        scales = min((age // BLOCK).bit_length() - 1, self._capacity.scales)
        if len(memory.held) < blocks or len(memory.tables) < scales:
            memory.clock["surplus"] = _UNSET
            self.memory = memory._replace(
                held=_grown(memory.held, blocks),
                serials=_grown(memory.serials, blocks),
                scales=_grown(memory.scales, scales),
                tables=_grown(memory.tables, scales),
            )

    def _set_limits(self, surplus: int) -> None:
        clock, scales, finest = self.memory.clock, self.memory.scales, 0
        if surplus:
            seasoned = sum(tests >= SEASONED for tests in scales["tests"][:, LEVELS].tolist())
            finest = max(min(surplus, SLOWEST_LEVELS, seasoned - 1), 0)
        if (surplus, finest) == (clock["surplus"].item(), self.finest):
            return
        clock["surplus"], self.finest, muted = surplus, finest, 2 * surplus
        rate, series = self._setup.false_alarms, self.layout.size
        scales["z"], scales["margin"] = _limits(rate, series, len(scales), muted, finest)
        scales["alone"] = 0.0
        has_residuals = muted < len(scales) and self.baseline.weights.size > 0
        if has_residuals != clock["has_residuals"].item():
            clock["has_residuals"] = has_residuals
            self._empty(RESIDUALS, CLUSTERS, history_too=True)
        if passed := clock["thinning"].item():  # the scales below it have seen no blocks
            windows_so_far = self.memory.tables[:, : windows.VARIANCE]
            windows_so_far[:passed] = windows_so_far[passed]
        clock["thinning"] = max(finest - UNTHINNED, 0)

    def _open(self) -> None:
        """Take the first baseline from the records so far, and then go over them again."""
        sample, tables = self.sample(), np.zeros((0, windows.ROWS, self.layout.bounds[-1]), np.float32)
        self.memory = self.memory._replace(tables=tables, baseline=baselines.first(sample, self._eligible))
        self._grow(OPENING)
        memory = self.memory
        memory.clock["records"] = memory.serials[:] = 0
        self._set_limits(0)
        memory.scales["blocks"][:, CLUSTERS] = -OPENING  # a clusterer has no ids at first
        x = sample.columns[:CLUSTER].T.copy()
        loop.run(memory, *self.room(), x, sample.rows, sample.clusters, sample.ages < 0, 0, len(x))
        memory.scales["blocks"][:, CLUSTERS] = 0

    def continue_from(self, earlier: Detector, kept: Kept) -> None:
        """The features that are `kept` go on as they were, but for their partners. The others join later."""
        clock, old, now = self.memory.clock, earlier.memory.clock, earlier.age
        clock["records"], clock["place"], clock["thinning"] = now, old["place"], old["thinning"]
        clock["review"], clock["joined"] = min(old["review"].item(), now + OPENING), now
        self.memory, self.finest = joining.carried(earlier.memory, self.memory, kept), earlier.finest

    def newcomers(self, scale: int) -> Flags:
        """By series: whether it joined too recently to be tested at this scale."""
        is_waiting: Flags = np.isinf(self.memory.tables[scale, windows.PEAK])
        return is_waiting

    def refit(self, start: int, is_stale: bool) -> bool:
        """Fit partners to the records from that age on, and say whether they replace the old ones."""
        if len(self._eligible) < 2 or np.isinf(self.memory.scales["z"][-1, RESIDUALS]):
            return False
        old, evidence = self.baseline, Evidence(self.sample(start), self._eligible)
        new = baselines.with_partners(old, evidence)
        if new is old:
            return is_stale
        ratios = baselines.variance_ratios(new, old, evidence)
        if not (is_stale or ratios.min() < GAIN_WORTH_A_FIT):
            return False
        new.sizes[RESIDUAL_SIZE, : evidence.width] *= np.sqrt(ratios[OF_STEPS])
        self.memory = self.memory._replace(baseline=new)
        self.memory.clock["surplus"] = _UNSET
        history = self.memory.tables[:, windows.VARIANCE :, self.layout.of[RESIDUAL]]
        history *= np.maximum(ratios[OF_LEVELS], 1.0)
        is_better = evidence.spans_cycles and ratios[OF_LEVELS].min() < GAIN_WORTH_A_HISTORY
        self._empty(RESIDUALS, CLUSTERS, history_too=is_stale or is_better)
        return True

    def forget(self, present: Sample) -> None:
        """The stream is in a new state. Start the windows afresh, and keep the change out of the history."""
        self._empty(0, GROUPS)
        if not self.finest:
            baselines.centre_on(self.baseline, present.latest(baselines.ENOUGH))
            return
        # Long windows fill slowly, and would take a change that comes meanwhile for the state itself.
        present, levels = present.evenly(), slice(self.layout.of[LEVEL].start, self.layout.bounds[RESIDUALS])
        baselines.centre_on(self.baseline, present)
        values = filled(figures(present, self.baseline, self.layout, ()).values)
        values[self.layout.of[LEVEL]] = 0.0  # they are counted from the new centres
        scales = slice(min(self.finest + 1, SLOWEST_LEVELS) + 1)  # the event may mute one more
        self.memory.tables[scales, : windows.VARIANCE, levels] = values[levels]
        self.memory.scales["blocks"][scales, LEVELS] = 2

    def forget_clusters(self) -> None:
        self._empty(CLUSTERS, GROUPS)

    def accept(self, alarm: Alarm) -> None:
        """Let the change that raised the alarm pass into the history, so that its like is routine."""
        self.memory.scales["quiet"][: alarm.scale + 1] = PASSING

    def _empty(self, first: int, stop: int, history_too: bool = False) -> None:
        """The windows of the groups from `first` up to `stop`."""
        now, bounds, scales = self.age, self.layout.bounds, self.memory.scales[:, first:stop]
        tables = self.memory.tables[:, :, bounds[first] : bounds[stop]]
        scales["blocks"].T[:], scales["quiet"] = [-(now % (BLOCK << k) > 0) for k in range(len(scales))], 0
        if history_too:
            scales["tests"] = tables[:, windows.VARIANCE :] = 0
        tables[:, windows.NEXT_VARIANCE :] = tables[:, windows.VARIANCE : windows.NEXT_VARIANCE]

    def _variances(self, scale: int) -> tuple[Floats, int]:
        """The history at this scale, or at the coarsest that has one, and that scale."""
        known = sum(
            tests >= windows.FEWEST_TESTS for tests in self.memory.scales["tests"][:, LEVELS].tolist()
        )
        scale = max(min(scale, known - 1), 0)
        return self.memory.tables[scale, windows.VARIANCE].astype(float), scale

    def errors(self, scale: int) -> Floats:
        """By series, how far its mean over a window usually strays, in its own units; 0 for steps."""
        errors, gains = np.sqrt(self._variances(scale)[0]), self.baseline.places[GAIN, : self._setup.numbers]
        for level, step in (LEVEL, STEP), (RESIDUAL, RESIDUAL_STEP):
            errors[self.layout.of[level]] /= gains
            errors[self.layout.of[step]] = 0.0
        return errors

    def dispersion(self, alarm: Alarm) -> float:
        """How many records count as one: the levels' variance, over that which independent records give."""
        (variances, scale), levels = self._variances(alarm.scale), self.layout.of[LEVEL]
        white = alarm.noises[levels] * windows.STEADY / (BLOCK << scale)
        return float(np.maximum(variances[levels] / np.where(white > 0, white, np.inf), 1.0).mean())

    def reach(self, series: int, scale: int) -> float:
        """The largest difference that a number's level or residual has had at the scales above this one."""
        peaks = self.memory.tables[scale + 1 :, windows.PEAK, series].tolist()
        peak = max(filter(math.isfinite, peaks), default=0.0)
        return math.sqrt(peak) / float(self.baseline.places[GAIN, self.layout.feature_of(series)])

    def get_state(self) -> State:
        state = self.memory._asdict() | self.baseline._asdict()
        del state["baseline"]
        return state

    def set_state(self, state: State) -> None:
        arrays = {name: array.copy() for name, array in state.items()}
        baseline = Baseline(*(arrays.pop(name) for name in Baseline._fields))
        self.memory = loop.Memory(baseline=baseline, **arrays)
        clock = self.memory.clock
        if clock["false_alarms"] != self._setup.false_alarms:  # the limits are set at a review
            clock["false_alarms"], clock["surplus"] = self._setup.false_alarms, _UNSET
            clock["review"] = max(self.age, OPENING)
        self.finest = int(np.isinf(self.memory.scales["z"][:, LEVELS]).sum())
