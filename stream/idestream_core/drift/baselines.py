"""Fit the baseline to held records, and read it."""

from __future__ import annotations

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.drift import partners
from idestream_core.drift.measuring import (
    CENTRE,
    DEVIATION,
    FAR,
    GAIN,
    MOVING,
    OF_LEVELS,
    OF_STEPS,
    ORIGIN,
    PARTNERED,
    READING,
    RESIDUAL_MOVING,
    RESIDUAL_SIZE,
    SIZES,
    STEP_SIZE,
    Baseline,
)
from idestream_core.drift.sample import Sample, clipped, filled, means, quantiles
from idestream_core.drift.series import BLOCK, padded
from idestream_core.jit.simd import WIDTH


def first(sample: Sample, eligible: Ints) -> Baseline:
    """A baseline with which to measure the `sample` itself, from its first record on."""
    d, values = sample.width, sample.numbers
    columns = padded(d)
    baseline = Baseline(
        np.zeros((READING + 1, columns)),
        np.zeros((SIZES, columns), np.float32),
        np.zeros((2, columns // WIDTH, 0), np.int32),
        np.zeros((2, columns // WIDTH, 0, WIDTH), np.float32),
        np.zeros((BLOCK + 1, columns), np.float32),
    )
    median = quantiles(values, 0.5)
    unit = np.abs(filled(clipped(values - median))).mean(axis=1)
    unit = np.where(unit > 0, unit, np.abs(median[:, 0]))
    baseline.places[GAIN] = 1.0
    baseline.places[GAIN, :d] = 1 / np.where(unit > 1e-200, unit, 1.0)
    baseline = with_partners(baseline, sample, eligible)
    centre_on(baseline, sample)
    baseline.places[READING, :d] = np.where(np.isnan(values[:, 0]), median[:, 0], values[:, 0])
    return baseline


def centre_on(baseline: Baseline, sample: Sample) -> None:
    """Set the centres and usual sizes to those of the `sample`, where it shows them."""
    d, places, sizes = sample.width, baseline.places, baseline.sizes
    gains, median, steps = places[GAIN, :d], quantiles(sample.numbers, 0.5), sample.steps(sample.numbers)
    residual_steps = residuals(baseline, filled(steps), OF_STEPS) + 0 * steps
    deviations = np.abs(clipped(np.vstack([sample.numbers - median, steps, residual_steps])))
    usual = means(deviations).reshape(3, d) * gains
    moving = means(np.sign(deviations[d:])).reshape(2, d)
    present = usual[0] == usual[0]
    places[CENTRE, :d] = places[ORIGIN, :d] = np.where(present, median[:, 0], places[CENTRE, :d])
    sizes[DEVIATION, :d] = np.where(present, np.minimum(usual[0], FAR), sizes[DEVIATION, :d])
    for row, size, share in zip((STEP_SIZE, RESIDUAL_SIZE), usual[1:], moving, strict=True):
        sizes[row, :d] = np.where(
            share > 0, np.minimum(size / np.where(share > 0, share, 1), FAR), sizes[row, :d]
        )
    sizes[[MOVING, RESIDUAL_MOVING], :d] = filled(moving)


def with_partners(baseline: Baseline, sample: Sample, eligible: Ints) -> Baseline:
    """A copy whose partners are fitted to the `sample`."""
    if len(eligible) < 2:
        return baseline
    gains, columns = baseline.places[GAIN], baseline.places.shape[1]
    dense = np.zeros((2, columns, len(eligible)), np.float32)
    for of, (others, weights) in enumerate(partners.fit(sample, eligible)):
        j, k = weights.nonzero()
        dense[of, eligible[j], others[j, k]] = (
            weights[j, k] * gains[eligible[j]] / gains[eligible[others[j, k]]]
        )
    sizes = baseline.sizes.copy()
    sizes[PARTNERED:] = dense.any(axis=2)
    by_pack = dense.reshape(2, -1, WIDTH, len(eligible)).transpose(0, 1, 3, 2)
    unused = np.count_nonzero(by_pack, axis=3) == 0
    order = unused.argsort(axis=2, kind="stable")[:, :, : len(eligible) - unused.sum(axis=2).min()]
    chosen = np.arange(2)[:, None, None], np.arange(columns // WIDTH)[:, None], order
    others = np.where(unused[chosen], -1, eligible[order])
    return baseline._replace(
        sizes=sizes,
        partners=np.ascontiguousarray(others, np.int32),
        weights=np.ascontiguousarray(by_pack[chosen]),
    )


def residuals(baseline: Baseline, values: Floats, of: int) -> Floats:
    """What their partners leave unexplained of `values`, which are [number, record] with no gaps."""
    if not baseline.weights.size:
        return values
    gains = baseline.places[GAIN, : len(values), None]
    predicted = (
        baseline.weights[of].transpose(0, 2, 1).astype(float) @ (values * gains)[baseline.partners[of]]
    )
    left: Floats = values - predicted.reshape(-1, values.shape[1])[: len(values)] / gains
    return left


def partners_of(baseline: Baseline, number: int, of: int) -> list[int]:
    """The weightiest first."""
    weights = np.abs(baseline.weights[of, number // WIDTH, :, number % WIDTH])
    order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
    found: list[int] = baseline.partners[of, number // WIDTH, order].tolist()
    return found


def variance_ratios(new: Baseline, old: Baseline, sample: Sample) -> tuple[Floats, Floats]:
    """By number, the variance of its residual under `new` over that under `old`: of levels, and of steps."""
    if not (new.weights.size or old.weights.size):
        return np.ones(sample.width), np.ones(sample.width)
    levels, steps = partners.levels_and_steps(sample, sample.numbers)
    ratios = []
    for of, values in (OF_LEVELS, levels), (OF_STEPS, steps):
        after, before = (residuals(baseline, values, of).var(axis=1) for baseline in (new, old))
        ratios.append(np.where((before > 0) & (after > 0), after / np.where(before > 0, before, 1.0), 1.0))
    return ratios[0], np.minimum(ratios[1], FAR)
