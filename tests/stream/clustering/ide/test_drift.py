import numpy as np
import pytest

from idestream import IDEStream
from tests.shapes import blobs, corners, shaped, sluggish
from tests.streams import generate


def events_of(x, kind="drift"):
    model = IDEStream()
    model.learn_many(x)
    return [event for event in model.pop_events() if event.type == kind]


@pytest.mark.parametrize("seed", range(3))
def test_a_new_cluster_raises_a_warning_and_then_one_dated_drift(seed):
    x = generate("births", 9000, 10, seed, phase=5000).x
    (drift,) = events_of(x)
    assert any(5000 <= warning.row < drift.row for warning in events_of(x, "warning"))
    assert drift.row < 5150
    assert abs(drift.start_row - 5000) < 30
    assert (drift.cause, drift.k_before, drift.k_after) == ("clusters", 3, 4)
    assert drift.clusters == [events_of(x, "born")[-1].cluster]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("step", [3, 12])
@pytest.mark.parametrize("whole_stream", [True, False])
def test_the_planted_features_come_first_in_the_users_units(whole_stream, step, seed):
    x, labels = blobs(np.random.default_rng(seed), np.arange(9000), corners(10, 30))
    moved = (np.arange(9000) >= 6000) & (whole_stream | (labels == 0))
    x[moved, 7] += step
    x[moved, 4] -= 0.6 * step
    x[:, 7] = 500 + x[:, 7] / 1000
    x[:, 4] *= 1e6
    drift = events_of(x)[0]
    first, second = drift.features[:2]
    assert 6000 < drift.row < 7000
    assert {first.name, second.name} == {"7", "4"}
    planted = first if first.name == "7" else second
    assert planted.before == pytest.approx(500, abs=0.0005)
    # A drift tells of one cluster, or of the mean of all three.
    share = 1 if whole_stream or len(drift.clusters) == 1 else 1 / 3
    assert planted.after - planted.before == pytest.approx(share * step / 1000, rel=0.25)


def test_a_lasting_change_of_shares_is_drift():
    rng = np.random.default_rng(0)
    labels = np.concatenate([rng.choice(3, 10_000, p=p) for p in ([0.6, 0.2, 0.2], [0.2, 0.2, 0.6])])
    (drift,) = events_of(corners(4)[labels] + rng.normal(size=(20_000, 4)))
    assert (drift.cause, drift.features[0].name, len(drift.clusters)) == ("levels", "1", 2)
    assert abs(drift.start_row - 10_000) < 300


def test_a_drop_smaller_than_the_daily_swing_is_found_with_no_period_given():
    rng, t = np.random.default_rng(0), np.arange(200_000)
    x = sluggish(rng, (len(t), 3), 0.95)
    x[:, 1] += 240 + 3 * np.sin(t * 2 * np.pi / 1440) - 4 * (t >= 150_000)
    (drift,) = [event for event in events_of(x) if event.row > 5000]
    assert 150_000 < drift.row < 156_000
    assert drift.features[0].name == "1"
    assert drift.features[0].after - drift.features[0].before == pytest.approx(-4, abs=1)


def test_a_short_burst_is_no_drift():
    x = np.random.default_rng(0).normal(size=(10_000, 5))
    x[5000:5040] += 20
    assert len(events_of(x, "born")) == 2
    assert not events_of(x)


@pytest.mark.parametrize("name", ["daily_cycle", "flags", "heavy_tails", "carousel", "sensor_states"])
def test_a_stream_that_only_does_what_it_always_did_has_no_drift(name):
    assert not [event for event in events_of(shaped(name, 40_000)[0]) if event.row > 3000]


INDEPENDENT_COUNTS = {
    "codes and quantities": lambda rng, n: [
        rng.choice([10, 20, 80, 90], n),
        rng.choice([1, 2, 5, 10, 50], n),
    ],
    "prices": lambda rng, n: [rng.choice([5, 10, 20, 50, 199], n), rng.geometric(0.5, n)],
    "ratings": lambda rng, n: [rng.choice(5, n, p=[0.1, 0.05, 0.1, 0.25, 0.5]), rng.geometric(0.6, n)],
    "mostly zero": lambda rng, n: rng.lognormal(size=(4, n)) * (rng.random((4, n)) < 0.1),
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", INDEPENDENT_COUNTS)
def test_clusters_that_were_always_there_are_no_drift_when_found_late(name, seed):
    x = np.column_stack(INDEPENDENT_COUNTS[name](np.random.default_rng(seed), 20_000))
    assert not events_of(x)


@pytest.mark.parametrize("name", INDEPENDENT_COUNTS)
def test_a_change_among_counts_is_still_drift(name):
    x = np.column_stack(INDEPENDENT_COUNTS[name](np.random.default_rng(0), 12_000)).astype(float)
    x[10_000:, 1] += 3 * x[:, 1].std()
    drift = events_of(x)[0]
    assert 10_000 < drift.row < 11_000
    assert drift.features[0].name == "1"


def test_going_to_and_fro_stops_being_drift():
    t = np.arange(100_000)
    x = np.random.default_rng(0).normal(size=(len(t), 4)) + 1.5 * (t // 5000 % 2)[:, None]
    rows = [event.row for event in events_of(x)]
    assert 5000 < rows[0] < 6000
    assert rows[-1] < 30_000


def test_noise_and_glitches_are_no_drift():
    x = generate("steady", 40_000, 6, noise=0.03).x
    x[::1999, 2] = 1e9
    assert not events_of(x)


def test_each_death_takes_one_from_k():
    drifts = events_of(generate("births", 35_000, 3, phase=5000).x)
    assert [(drift.k_before, drift.k_after) for drift in drifts[3:]] == [(6, 5), (5, 4), (4, 3)]
