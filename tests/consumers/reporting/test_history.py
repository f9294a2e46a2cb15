import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from idestream_consumers.reporting.history.clock import Clock, Step
from idestream_consumers.reporting.history.regimes import regimes
from idestream_consumers.reporting.history.tally import MAX_GROUPS
from idestream_consumers.reporting.history.timeline import STRETCHES, Timeline
from idestream_consumers.reporting.monitor import Monitor
from idestream_core.columns.times import NO_TIME
from tests.consumers.scripted import SCRIPTED_FROM, feed, groups, scripted_pipeline

MINUTE = 60_000_000


def seen(columns, size=10_000):
    monitor = Monitor("test", views=True)
    feed(monitor, scripted_pipeline(), columns, size)
    partition = monitor.partitions[0]
    model = partition.models["scripted"]
    return model, {regime.id: regime for regime in regimes(partition, model)}


@given(seed=st.integers(0, 99), size=st.integers(50, 3000))
def test_regimes_have_their_exact_counts_rows_and_means_in_any_batching(seed, size):
    random = np.random.default_rng(seed)
    ids = random.choice([0, 3, 1027, 2**40], 3000)
    level = random.normal(ids % 7, 1)
    model, found = seen({"group": ids.astype(float), "level": level}, size)
    for id_ in set(ids):
        rows = np.flatnonzero((ids == id_) & (np.arange(3000) >= SCRIPTED_FROM))
        regime = found[id_]
        assert (regime.records, regime.first.row, regime.last.row) == (len(rows), rows[0], rows[-1])
        if id_ < 1e9:  # the others are all outliers
            assert regime.trait(1).mean == pytest.approx(level[rows].mean())
    assert model.timeline.stretches().counts.sum() == 3000 - SCRIPTED_FROM


def test_typical_values_and_labels_of_a_long_regime_weigh_its_whole_life_evenly():
    size = 400_000
    labels = np.where(np.arange(size) < size // 4, "early", "late")
    _, found = seen({"group": np.zeros(size), "level": np.linspace(0, 100, size), "label": labels})
    assert found[0].trait(1).mean == pytest.approx(50, abs=0.05)
    assert (found[0].label, found[0].label_share) == ("late", pytest.approx(0.75, abs=0.001))


def test_a_glitch_or_a_gap_does_not_move_a_typical_value():
    columns = groups(1, 2)
    columns["level"][[500, 1500]] = 1e300, np.nan
    _, found = seen(columns)
    assert (found[1].trait(1).mean, found[2].trait(1).mean) == (10, 20)


def test_the_feature_that_sets_a_regime_apart_comes_first_whatever_its_units():
    random = np.random.default_rng(0)
    monitor = Monitor("test")
    columns = groups(0, 1, 2) | {"loud": random.normal(0, 1e6, 3000), "flat": np.full(3000, 0.1)}
    columns["level"] = np.where(columns["group"] == 1, 1e-6, 0)
    feed(monitor, scripted_pipeline(("group", "loud", "flat", "level")), columns)
    partition = monitor.partitions[0]
    middle = next(regime for regime in regimes(partition, partition.models["scripted"]) if regime.id == 1)
    assert middle.traits(1)[0].feature == "level"


def test_a_cluster_keeps_a_colour_of_its_own_while_others_come_and_go():
    monitor, pipeline = Monitor("test", views=True), scripted_pipeline()
    feed(monitor, pipeline, groups(0, 16, 32))
    model = monitor.partitions[0].models["scripted"]
    before = model.colours([0, 16, 32])
    feed(monitor, pipeline, groups(*range(100, 140), each=10))
    assert model.colours([0, 16, 32]) == before
    assert len(set(before)) == 3
    assert not set(model.colours(list(range(100, 140)))) & set(before)


def test_memory_stays_bounded_when_ids_never_end_and_a_large_regime_is_kept():
    monitor, pipeline = Monitor("test", views=True), scripted_pipeline()
    feed(monitor, pipeline, groups(0, each=50_000))
    for start, stop in pairwise([1, 1201, *range(1300, 4002, 300), 4001]):  # too many at once, and then fewer
        feed(monitor, pipeline, groups(*range(start, stop), each=5))
    tally = monitor.partitions[0].models["scripted"].tally
    assert len(pickle.dumps(monitor.partitions[0])) < 10e6
    assert len(tally.slots.of) <= MAX_GROUPS
    assert len(tally.slots.of) + tally.slots.dropped == 4001
    assert 0 in tally.slots.of


def test_the_timeline_keeps_a_spike_of_entropy_as_it_coarsens():
    timeline = Timeline()

    def cover(start, stop):
        rows = np.arange(start, stop)
        timeline.add(rows, np.full(len(rows), NO_TIME), rows * 0, rows < 0, np.inf)

    cover(0, 1000)
    timeline.trace(np.array([[500, 0.1, 0.4, 0.5], [501, 0.9, 0.6, 0.7], [502, 0.2, 0.4, 0.5]]))
    cover(1000, 1_000_000)
    line = timeline.stretches()
    assert STRETCHES // 2 <= len(line.records) <= 2 * STRETCHES
    assert timeline.peaks(line)[0].tolist() == [501, 0.9, 0.6, 0.7]


@given(cut=st.integers(0, 3000))
def test_gaps_and_steps_backwards_are_found_wherever_a_batch_ends(cut):
    times = np.arange(3000) * MINUTE
    times[700:] += MINUTE  # one missed reading
    times[1500:] += 500 * MINUTE
    times[2000:] -= 61 * MINUTE
    times[2500] = NO_TIME
    clock, rows = Clock(), np.arange(3000)
    clock.add(rows[:cut], times[:cut])
    clock.add(rows[cut:], times[cut:])
    assert [(gap.row, gap.skipped) for gap in clock.gaps()] == [(1500, 0), (700, 0), (2501, 1)]
    assert clock.backward_steps() == [Step(2000, times[1999], times[2000])]


def test_random_arrivals_have_no_gaps_but_a_real_outage():
    steps = np.random.default_rng(0).exponential(MINUTE, 200_000).astype(np.int64)
    steps[77_000] = 600 * MINUTE
    clock = Clock()
    clock.add(np.arange(len(steps)), steps.cumsum())
    assert [gap.row for gap in clock.gaps()] == [77_000]


@given(seed=st.integers(0, 99), size=st.integers(200, 20_000))
def test_the_timeline_counts_each_record_once_in_its_own_stretch_in_any_batching(seed, size):
    random = np.random.default_rng(seed)
    rows = np.flatnonzero(random.random(40_000) < 0.9)  # some are rejected
    times = np.cumsum(np.where(random.random(len(rows)) < 0.001, 100, 1))
    slots, outliers, timeline = random.integers(-1, 3, len(rows)), random.random(len(rows)) < 0.1, Timeline()
    for start in range(0, len(rows), size):
        timeline.add(*(column[start : start + size] for column in (rows, times, slots, outliers)), 1.5)
    line = timeline.stretches()
    starts = np.searchsorted(rows, line.first_rows)
    assert (line.last_rows == rows[np.append(starts[1:], 0) - 1]).all()
    assert (line.counts == np.add.reduceat(slots[:, None] == np.arange(3), starts)).all()
    assert (line.outliers == np.add.reduceat(outliers, starts)).all()
    assert set(np.flatnonzero(np.diff(times) > 1) + 1) == set(starts[line.gaps > 0])
