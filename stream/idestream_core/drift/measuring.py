"""Turn a block of records into one figure for each series. Eight features are measured at once."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.drift.series import (
    BLOCK,
    CLUSTER,
    CLUSTER_SERIES,
    CLUSTERS,
    LARGEST,
    LEVELS,
    RESIDUALS,
    VALUES,
)
from idestream_core.jit.kernels import inlined
from idestream_core.jit.simd import (
    WIDTH,
    Pack,
    larger,
    load,
    load_first,
    root,
    smaller,
    store,
    to_double,
    to_single,
    where,
    zeros,
)
from idestream_core.models.base import CODES

CLIP = 4.0  # usual deviations or steps at which one is clipped: 3.2 standard deviations of a normal value
LOOSE = 4.0  # times that, for the values of a residual, which needs them linear
LOOSE_KEPT = 1 - 1 / 256  # per block, so that the loose limit spans the states that the stream visits
TRACKING = 0.25  # of the way to a block's mean: fast enough that a trend is never clipped for long
ADAPTING = 1 / 32  # the same for the usual sizes, which a change should hardly touch before it is found
FAR = 1e12  # in units; squares of all that lies within are safe in single precision
STEP_TO_VARIANCE = math.pi / 4  # of independent normal values, from the square of their mean step
ROOT_STEP_NOISE = 0.207  # the relative variance that one such step adds to the root of their mean
FEW_PARTNERS = 16  # of a pack; with more, only half the records have their residual steps measured
SHARE = -1.0  # in place of a noise: the series is a share, whose noise follows from its value

# The rows of `Baseline.places`, in the feature's own units. A value is at (value - CENTRE) * GAIN.
CENTRE, GAIN = 0, 1
ORIGIN = 2  # from which levels are counted; unlike the centre, it stands still
READING = 3  # the last, which stands in for a gap
# The rows of `Baseline.sizes`.
DEVIATION, LOOSE_LIMIT = 0, 1
STEP_SIZE, MOVING = 2, 3  # the mean of the steps that are not 0, and their share
RESIDUAL_SIZE, RESIDUAL_MOVING = 4, 5
PARTNERED = 6  # this row and the next: 1 if the feature's level has partners, and if its steps have
SIZES = 8
# The rows of a measurement, which has a column for each series.
MEAN = 0
NOISE = 1  # the variance of one record's part in it, if records were independent
BOUND = 2  # the most that one record's part can be
OF_LEVELS, OF_STEPS = 0, 1  # the two sets of partners

Partners = NDArray[np.int32]


class Baseline(NamedTuple):
    """What records are measured against. It follows the stream."""

    places: Floats
    sizes: Singles
    partners: Partners  # [set, pack, k]: the features that predict any of these eight, and then -1
    weights: Singles  # [set, pack, k, feature of the pack]


@inlined
def _write(out: Singles, series: int, mean: Pack, noise: Pack, bound: Pack) -> None:
    store(out, (MEAN, series), mean)
    store(out, (NOISE, series), noise)
    store(out, (BOUND, series), bound)


@inlined
def _step_limit(size: Pack) -> Pack:
    return where(size, CLIP * size, FAR)


@inlined
def _follow_steps(sizes: Singles, row: int, j: int, total: Pack, moves: Pack) -> tuple[Pack, Pack, Pack]:
    """Return the series of a block's steps, its noise, and the noise of the level that takes such steps.

    The series is the root of their mean, which is nearly as likely to stray up as down.
    """
    size, moving = load(sizes, (row, j)), load(sizes, (row + 1, j))
    mean = (total + size) / larger(moves + (size > 0.0), 1.0)  # the usual step counts as one more
    size = where(size, size + ADAPTING * (mean - size), mean)
    moving = larger(moving + ADAPTING * (moves / BLOCK - moving), 1e-3)
    store(sizes, (row, j), size)
    store(sizes, (row + 1, j), moving)
    return root(mean), ROOT_STEP_NOISE * size / moving, STEP_TO_VARIANCE * size * size * moving


@inlined
def _level_limit(sizes: Singles, j: int) -> Pack:
    """A reading that seldom moves has hardly any deviation, and gets room for one step."""
    step = load(sizes, (STEP_SIZE, j)) * (1.0 - load(sizes, (MOVING, j)))
    return smaller(larger(CLIP * load(sizes, (DEVIATION, j)), step), FAR)


@inlined
def _measure_plain(
    baseline: Baseline, block: Floats, d: int, j: int, levels: int, steps: Singles, out: Singles
) -> None:
    places, sizes = baseline.places, baseline.sizes
    centre, gain = load(places, (CENTRE, j)), to_single(load(places, (GAIN, j)))
    limit, step_limit = _level_limit(sizes, j), _step_limit(load(sizes, (STEP_SIZE, j)))
    loose_limit = larger(LOOSE * limit, LOOSE_KEPT * load(sizes, (LOOSE_LIMIT, j)))
    absurd = LOOSE * loose_limit
    last = to_single(load(places, (READING, j)) - centre)
    level = loose = deviation = total = moves = present = zeros()
    for i in range(BLOCK):
        value = to_single(load_first(block, (i, j), d - j) - centre)
        present += abs(value) < LARGEST
        value = where(abs(value) < LARGEST, value, last)
        step, last = (value - last) * gain, value
        store(steps, (i, j), step)
        total += smaller(abs(step), step_limit)
        moves += abs(step) > 0.0
        value = value * gain
        loose += where(abs(value) < absurd, larger(smaller(value, loose_limit), 0.0 - loose_limit), 0.0)
        value = larger(smaller(value, limit), 0.0 - limit)
        level += value
        deviation += abs(value)
    offset = larger(smaller(to_single(centre - load(places, (ORIGIN, j))) * gain, FAR), -FAR)
    store(steps, (BLOCK, j), offset + loose / BLOCK)
    reading = load_first(block, (BLOCK - 1, j), d - j)
    store(places, (READING, j), where(abs(reading) < LARGEST, reading, centre + to_double(last)))
    store(places, (CENTRE, j), centre + to_double(level * (TRACKING / BLOCK) / gain))
    usual = load(sizes, (DEVIATION, j))
    usual = larger(usual + ADAPTING * (deviation / BLOCK - usual), 1 / FAR)
    store(sizes, (DEVIATION, j), where(limit, usual, 0.0))
    store(sizes, (LOOSE_LIMIT, j), loose_limit)
    step, step_noise, noise = _follow_steps(sizes, STEP_SIZE, j, total, moves)
    _write(out, j, step, step_noise, zeros())
    _write(out, d + j, (present - moves) / BLOCK, zeros() + SHARE, zeros() + 1.0)
    _write(out, levels + j, offset + level / BLOCK, smaller(noise, usual * limit), limit)
    _write(out, levels + d + j, 1.0 - present / BLOCK, zeros() + SHARE, zeros() + 1.0)


@inlined
def _measure_residuals(baseline: Baseline, d: int, j: int, first: int, steps: Singles, out: Singles) -> None:
    sizes, partners, weights = baseline.sizes, baseline.partners, baseline.weights
    pack, limit = j // WIDTH, _step_limit(load(sizes, (RESIDUAL_SIZE, j)))
    total = moves = zeros()
    stride = 4 if partners.shape[2] <= FEW_PARTNERS else 8
    for i in range(0, BLOCK, stride):  # four records share the loading of each weight
        a, b = load(steps, (i, j)), load(steps, (i + 1, j))
        c, e = load(steps, (i + 2, j)), load(steps, (i + 3, j))
        for k in range(partners.shape[2]):
            if partners[OF_STEPS, pack, k] < 0:
                break
            other, weight = np.uint64(partners[OF_STEPS, pack, k]), load(weights, (OF_STEPS, pack, k, 0))
            a, b = a - weight * steps[i, other], b - weight * steps[i + 1, other]
            c, e = c - weight * steps[i + 2, other], e - weight * steps[i + 3, other]
        total += (
            smaller(abs(a), limit) + smaller(abs(b), limit) + smaller(abs(c), limit) + smaller(abs(e), limit)
        )
        moves += (abs(a) > 0.0) + (abs(b) > 0.0) + (abs(c) > 0.0) + (abs(e) > 0.0)
    residual = load(steps, (BLOCK, j))
    for k in range(partners.shape[2]):  # an unused place has no weight
        residual -= load(weights, (OF_LEVELS, pack, k, 0)) * steps[BLOCK, partners[OF_LEVELS, pack, k]]
    step, step_noise, noise = _follow_steps(sizes, RESIDUAL_SIZE, j, total, moves)
    # With no partners the series would repeat a plain one, so it gets a bound that no difference passes.
    bound = where(load(sizes, (PARTNERED + OF_LEVELS, j)), limit, np.inf)
    _write(out, first + j, residual, noise * (stride / 4), bound)
    _write(out, first + d + j, step, step_noise, where(load(sizes, (PARTNERED + OF_STEPS, j)), 0.0, np.inf))


@inlined
def _clear_shares(out: Singles, start: int, stop: int) -> None:
    for series in range(start, stop, WIDTH):
        _write(out, series, zeros(), zeros() + SHARE, zeros() + 1.0)


@inlined
def measure(
    baseline: Baseline, block: Floats, d: int, bounds: Ints, has_residuals: bool, steps: Singles, out: Singles
) -> None:
    """Fill `out` for a block with `d` numbers. The groups of series lie between the `bounds`.

    `steps` is room for the block's steps, and in a last row for its loosely clipped means.
    The last pack of a kind of series runs over into the next kind, so it is written before the first.
    """
    levels, residuals, clusters = bounds[LEVELS], bounds[RESIDUALS], bounds[CLUSTERS]
    last = baseline.sizes.shape[1] - WIDTH
    for j in range(last, -1, -WIDTH):
        _measure_plain(baseline, block, d, j, levels, steps, out)
    _clear_shares(out, levels + 2 * d, residuals)
    if has_residuals:
        for j in range(last, -1, -WIDTH):
            _measure_residuals(baseline, d, j, residuals, steps, out)
    _clear_shares(out, clusters, clusters + CLUSTER_SERIES)
    share, cluster = np.float32(1 / BLOCK), block.shape[1] + CLUSTER
    for i in range(BLOCK):
        for j in range(d, cluster):
            code = int(block[i, j]) if 0 <= block[i, j] < CODES else CODES
            out[MEAN, levels + 2 * d + (j - d) * VALUES + code] += share
        own = np.int64(block[i, cluster])
        series = 0 if own < 0 else 1 + np.int64(np.uint64(own) % np.uint64(CLUSTER_SERIES - 1))
        out[MEAN, clusters + series] += share
