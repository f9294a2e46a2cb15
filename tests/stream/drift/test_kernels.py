"""The compiled parts against plain formulas, and the monitor's invariants on hostile streams."""

import json
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

from idestream_core.data.state import dumps, loads
from idestream_core.drift import measuring, robust, windows
from idestream_core.drift.baselines import residuals
from idestream_core.drift.detector import COMPACT, FULL
from idestream_core.drift.monitor import Monitor
from idestream_core.drift.partners import Evidence
from idestream_core.drift.sample import Sample
from idestream_core.drift.series import BLOCK, GAP, LEVEL, RESIDUAL, RESIDUAL_STEP, STEP, STUCK
from idestream_core.models.base import Setup
from tests.stream.drift.watching import feed, new_monitor, noise

seeds = st.integers(0, 9_999)


@given(seeds, st.integers(1, 14))
def test_a_block_is_measured_as_the_plain_formulas_say(seed, dims):
    rng, monitor, size = np.random.default_rng(seed), new_monitor(dims + 1, categories=1), 11 * BLOCK
    x = np.round(noise(size, dims, seed) + 2 * noise(size, 1, seed + 1), 1)
    x[-BLOCK:][rng.random((BLOCK, dims)) < 0.1] = np.nan
    x, ids = np.column_stack([x, rng.integers(5, size=size)]), rng.integers(-1, 20, size)
    feed(monitor, x[:-BLOCK], ids[:-BLOCK])
    detector = monitor._detector
    places, sizes = (table[:, :dims].astype(float) for table in detector.baseline[:2])
    feed(monitor, x[-BLOCK:], ids[-BLOCK:])
    got, series = detector.memory.tables[0, windows.LAST], detector.layout.numbers

    gain, present, values = (
        places[measuring.GAIN],
        ~np.isnan(x[-BLOCK:, :dims]),
        x[-BLOCK - 1 :, :dims].copy(),
    )
    for i in range(BLOCK):
        values[i + 1] = np.where(present[i], values[i + 1], values[i])
    steps, deviations = np.diff(values, axis=0), (values[1:] - places[measuring.CENTRE]) * gain
    offset, limit = (
        (places[measuring.CENTRE] - places[measuring.ORIGIN]) * gain,
        4 * sizes[measuring.DEVIATION],
    )

    def root_mean(steps, usual):
        return np.sqrt(
            (np.minimum(abs(steps) * gain, 4 * usual).sum(axis=0) + usual) / ((steps != 0).sum(axis=0) + 1)
        )

    assert got[series[LEVEL]] == approx(offset + deviations.clip(-limit, limit).mean(axis=0), abs=1e-5)
    assert got[series[STEP]] == approx(root_mean(steps, sizes[measuring.STEP_SIZE]), abs=1e-5)
    assert got[series[STUCK]].tolist() == (present & (steps == 0)).mean(axis=0).tolist()
    assert got[series[GAP]].tolist() == (~present).mean(axis=0).tolist()
    assert got[detector.layout.values[0, :5]].tolist() == (x[-BLOCK:, -1:] == range(5)).mean(axis=0).tolist()
    assert got[detector.layout.clusters[0]] == (ids[-BLOCK:] < 0).mean()
    if dims > 1:
        levels = ((offset + deviations.mean(axis=0)) / gain)[:, None]
        rests = residuals(detector.baseline, steps.T, measuring.OF_STEPS).T
        assert got[series[RESIDUAL]] == approx(gain * residuals(detector.baseline, levels, 0)[:, 0], abs=1e-4)
        assert got[series[RESIDUAL_STEP]] == approx(
            root_mean(rests, sizes[measuring.RESIDUAL_SIZE]), abs=1e-4
        )


@given(seeds, st.integers(1, robust.POLLED))
def test_the_robust_statistics_are_numpys_without_the_gaps(seed, size):
    values = 1e9 + noise(3, 2 * (size // 2) + 1, seed)[:, : robust.POLLED - 1]
    gappy = np.repeat(values, 2, axis=1)
    gappy[:, 1::2] = np.nan
    mean, deviation, gaps, _ = robust.moments(gappy)
    assert (
        robust.centred(gappy, 1e9)[:, ::2].tolist() == (values - np.median(values, axis=1)[:, None]).tolist()
    )
    assert mean - 1e9 == approx((values - 1e9).mean(axis=1), abs=1e-6)
    assert deviation == approx((values - 1e9).std(axis=1), abs=1e-6)
    assert gaps.tolist() == [0.5] * 3


@given(seeds, st.integers(1, 500), st.integers(1, 50))
def test_a_usual_deviation_is_a_quantile_of_evenly_spaced_values_that_are_not_zero(seed, size, levels):
    values = np.random.default_rng(seed).integers(-levels, levels + 1, size).astype(float)
    moved = np.abs(values[values != 0]) if values.any() else np.zeros(1)
    count = min(len(moved), robust.POLLED)
    polled = np.sort(moved[(np.arange(count) * (len(moved) / count)).astype(int)])
    assert robust.usual_deviations(values[None])[0] == polled[int(robust.USUAL * (count - 1) + 0.5)]


def test_partners_are_the_features_that_predict_and_have_the_weights_of_least_squares():
    x = noise(768, 12).T.copy()
    x[0] += 3 * x[4] - 2 * x[9]
    weights = Evidence(Sample(x, np.arange(768), 12), np.arange(12)).weights()[measuring.OF_STEPS]
    assert weights[0] == approx(3 * np.eye(12)[4] - 2 * np.eye(12)[9], abs=0.15)
    assert np.flatnonzero(weights.any(axis=1)).tolist() == [0, 4, 9]


def test_the_latest_blocks_are_all_held_and_older_ones_ever_more_thinly():
    monitor = new_monitor(1)
    feed(monitor, noise(50_000 * BLOCK, 1))
    ages = 50_000 - monitor._detector.sample().ages[::BLOCK][::-1] // BLOCK
    assert ages[:8].tolist() == list(range(1, 9))
    assert (np.diff(ages) <= ages[1:] / 3 + 1).all()
    assert ages[-1] > 1_024


def hostile(seed):
    """Records, their clusters, and how many of the features are categories."""
    rng = np.random.default_rng(seed)
    size, numbers, categories = 3_000, rng.choice([0, 1, 3, 8, 11]), rng.integers(2)
    categories += numbers == 0
    x = np.column_stack(
        [noise(size, numbers, seed) + 3 * noise(size, 1), rng.integers(3, size=(size, categories))]
    )
    ids = rng.integers(3, size=size)
    for _ in range(rng.integers(1, 20)):
        rows, columns = (
            slice(at := rng.integers(size), at + int(10 ** rng.uniform(0, 3))),
            rng.random(x.shape[1]) < 0.5,
        )
        part = x[rows, columns]
        constant = rng.choice([np.nan, 0, 63, -9999, 1e36, 1e300, np.inf, 1e-300])
        x[rows, columns] = [constant, part + 10 ** rng.uniform(0, 9), part * 1e-20, part.round()][
            rng.integers(4)
        ]
        ids[rows] = rng.choice([-1, 1, 10**9])
    return x, ids, int(categories)


@pytest.mark.filterwarnings("error")
@given(seeds, st.sampled_from([FULL, COMPACT]), st.lists(st.integers(0, 3_000), max_size=6))
def test_batches_and_restarts_change_nothing_and_every_figure_is_finite(seed, capacity, cuts):
    x, ids, categories = hostile(seed)
    whole, found = (new_monitor(x.shape[1], capacity, categories=categories) for _ in range(2))
    feed(whole, x, ids)
    events = []
    for start, stop in pairwise([0, *sorted(cuts), len(x)]):
        state, found = dumps(found.get_state()), new_monitor(x.shape[1], capacity, categories=categories)
        found.set_state(loads(state))
        events += feed(found, x[start:stop], ids[start:stop], start)
    assert events == whole.events
    assert dumps(found.get_state()) == dumps(whole.get_state())
    json.dumps([event.to_dict() for event in events], allow_nan=False)


@pytest.mark.filterwarnings("error")
@given(seeds, st.sampled_from([FULL, COMPACT]), st.lists(st.integers(0, 3_000), max_size=6))
def test_features_may_come_and_go_at_any_record(seed, capacity, cuts):
    x, ids, categories = hostile(seed)
    rng, earlier, events = np.random.default_rng(seed), None, []
    for start, stop in pairwise([0, *sorted(cuts), len(x)]):
        columns = np.union1d(np.flatnonzero(rng.random(x.shape[1]) < 0.7), rng.integers(x.shape[1]))
        setup = Setup(tuple(map(str, columns)), categories=int((columns >= x.shape[1] - categories).sum()))
        monitor = Monitor(setup, "model", capacity)
        if earlier:
            monitor.continue_from(earlier)
        found, earlier = feed(monitor, x[start:stop, columns], ids[start:stop], start), monitor
        assert {change.name for event in found for change in event.features or ()} <= set(setup.features)
        events += found
    drifts = {event.row for event in events if event.type == "drift"}
    assert {event.drift_row for event in events if event.type == "recovered"} <= drifts
    json.dumps([event.to_dict() for event in events], allow_nan=False)


@pytest.mark.parametrize(("capacity", "kilobytes"), [(COMPACT, 30), (FULL, 110)])
def test_its_memory_is_bounded(capacity, kilobytes):
    monitor = new_monitor(10, capacity)
    feed(monitor, noise(300_000, 10))
    assert len(dumps(monitor.get_state())) < 1_000 * kilobytes
