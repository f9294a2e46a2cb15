"""The monitor alone: what it finds, what it lets pass, and when it says that a drift has ended."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from idestream_core.data.state import dumps
from idestream_core.drift.detector import COMPACT, LEAST_HISTORY
from idestream_core.drift.series import BLOCK
from tests.changes import BACKGROUNDS, CHANGES, changed
from tests.stream.drift.watching import events, feed, new_monitor, noise, outline

ASPECTS = {"shift": "level", "ramp": "level", "noisier": "spread", "quieter": "spread"}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("background", BACKGROUNDS)
def test_each_kind_of_change_is_one_drift_that_names_its_feature_alone(background, change):
    x, start, features = changed(background, change)
    drift, *later = events(x)
    assert start <= drift.row < start + (2_000 if change == "ramp" else 600)
    assert {int(feature.name) for feature in drift.features} <= features
    if change != "ramp":
        assert drift.start_row == approx(start, abs=100)
        assert later == []
    if background == "independent":
        assert drift.features[0].what == ASPECTS.get(change, change)


@pytest.mark.parametrize("background", BACKGROUNDS)
def test_a_stream_that_does_not_change_has_no_event(background):
    assert events(changed(background, size=100_000).x) == []


def test_a_ramp_is_not_reported_again_as_it_goes_on():
    x = noise(30_000, 3)
    x[10_000:, 1] += np.arange(20_000) / 1_000
    assert [event.type for event in events(x)] == ["drift"]


def test_more_false_alarms_may_be_allowed_and_then_come():
    x = noise(200_000, 4)
    strict, lax = (
        sum(event.type == "drift" for event in events(x, false_alarms=rate)) for rate in (1, 1_000)
    )
    assert strict == 0 < lax <= 200


def test_it_is_ready_after_about_two_hundred_records_and_then_finds_a_clear_step():
    x, monitor = noise(400, 3), new_monitor(3)
    x[200:, 2] += 10
    feed(monitor, x[: LEAST_HISTORY - 1])
    assert not monitor.is_ready
    assert outline(feed(monitor, x[LEAST_HISTORY - 1 :], first_row=LEAST_HISTORY - 1)) == [("drift", 200)]
    assert monitor.is_ready


@pytest.mark.parametrize("length", [24, 100, 2_000])
def test_a_rare_fault_opens_and_closes_each_time(length):
    x, starts = noise(40_000, 3), [6_000, 15_100, 23_000, 34_500]
    for start in starts:
        x[start : start + length, 0] += 12
    found = events(x)
    assert outline(found) == [pair for at in starts for pair in (("drift", at), ("recovered", at + length))]
    assert [event.drift_row for event in found[1::2]] == [event.row for event in found[::2]]


@pytest.mark.parametrize("change", ["noisier", "quieter", "stuck", "gaps", "link"])
def test_every_kind_of_change_can_end(change):
    x, start, _ = changed("independent", change)
    found = events(np.vstack([x[: start + 1_500], x[:2_000]]))
    assert outline(found) == [("drift", approx(start, abs=40)), ("recovered", approx(start + 1_500, abs=40))]


def test_a_slow_return_is_a_recovery():
    x = noise(20_000, 2)
    x[:, 0] += np.interp(np.arange(20_000), [4_999, 5_000, 6_000, 9_000], [0, 6, 6, 0])
    first, *_, last = events(x)
    assert (last.type, last.drift_row) == ("recovered", first.row)


def test_the_end_of_one_drift_leaves_a_later_one_in_another_feature_open():
    x = noise(12_000, 2)
    x[3_000:9_000, 0] += 8
    x[6_000:, 1] = 0.5
    assert [event.type for event in events(x)] == ["drift"] * 3


def test_a_restless_stream_is_thinned_alike_however_it_is_cut():
    x, whole, cut = restless(160_000, 0), new_monitor(3), new_monitor(3)
    feed(whole, x)
    for start in range(0, len(x), 997):
        cut.set_state(cut.get_state())
        feed(cut, x[start : start + 997], first_row=start)
    assert np.diff(whole._detector.sample().ages[::BLOCK]).min() > BLOCK
    assert (cut.events, dumps(cut.get_state())) == (whole.events, dumps(whole.get_state()))


def test_other_clusters_with_the_same_means_are_no_recovery():
    x, side = noise(9_000, 2), np.random.default_rng(1).choice([-15, 15], 9_000)
    x[:, 0] += side + 60 * (np.arange(9_000) // 3_000 == 1)
    x[:, 1] += side * np.where(np.arange(9_000) < 6_000, 1, -1)
    assert outline(events(x)) == [("drift", 3_000), ("drift", 6_000)]


def test_what_happens_often_becomes_routine_but_a_lasting_change_is_still_told():
    rng, x = np.random.default_rng(0), noise(600_000, 3)
    for start in range(3_000, 600_000, 1_440):
        x[start + rng.integers(500) :][:40, 0] += 20
    x[500_000:, 1] += 4
    drifts = [event for event in events(x) if event.type == "drift"]
    assert len(drifts) < 20
    assert (drifts[-1].features[0].name, drifts[-1].start_row) == ("1", approx(500_000, abs=300))


def test_a_faults_return_is_no_recovery_though_the_stream_differed_meanwhile():
    x = noise(12_000, 2)
    x[3_000:5_000, 0] += 20
    x[4_000:, 1] += 6
    x[8_000:, 0] += 20
    assert outline(events(x)) == [("drift", start) for start in (3_000, 4_000, 5_000, 8_000)]


def test_the_first_of_many_open_drifts_can_still_end():
    x = noise(200_000, 7)
    for feature in range(7):
        x[100_000 + 5_000 * feature : 150_000, feature] += 8
    first, *_, last = events(x)
    assert (last.type, last.start_row, last.drift_row) == ("recovered", 150_000, first.row)


def restless(size, seed):
    """So many short faults in feature 0 that a change must last to be reported."""
    x = noise(size, 3, seed)
    for k, start in enumerate(range(2_000, 150_000, 3_000)):
        x[start : start + 700, 0] += 1.15**k * 8 * (-1) ** k
    return x


@pytest.mark.parametrize("pause", [1_200, 2_000, 5_000])
@pytest.mark.parametrize("seed", range(4))
def test_a_restless_stream_tells_each_of_two_floods_however_soon_the_second_comes(seed, pause):
    x, start = restless(260_000, seed), 180_000 + 130 * seed
    edges = np.cumsum([start, 20_000, pause, 20_000]).tolist()
    x[edges[0] : edges[1], 1] += 30
    x[edges[2] : edges[3], 1] += 30
    found = [event for event in events(x) if event.row > start]
    assert outline(found) == [
        (kind, approx(edge, abs=500)) for kind, edge in zip(["drift", "recovered"] * 2, edges, strict=True)
    ]


def test_a_stream_that_hops_among_states_may_reach_a_new_one():
    rng = np.random.default_rng(0)
    states = np.repeat([*[0, 1] * 10, 2, 0, 1, 3, 1, 2], 70)
    assert events(rng.uniform(-8, 8, (4, 8))[states] + noise(len(states), 8)) == []


def test_a_feature_that_was_mostly_missing_makes_no_hops():
    x = noise(4_000, 2)
    x[np.arange(4_000) % 150 > 20, 1] = np.nan
    x[3_050:, 0] += 8
    assert outline(events(x)) == [("drift", 3_050)]


def test_states_that_last_are_each_a_drift():
    x = np.random.default_rng(0).uniform(-8, 8, (4, 8))[np.arange(2_000) // 500] + noise(2_000, 8)
    assert outline(events(x)) == [("drift", 500), ("drift", 1_000), ("drift", 1_500)]


@pytest.mark.parametrize("glitch", [-9999.0, 1e30, 1e300, np.inf])
def test_glitches_are_no_drift_and_hide_none(glitch):
    x, start, [feature] = changed("clusters", "shift")
    x[::397, feature] = x[::611] = glitch
    [drift] = events(x)
    assert (drift.features[0].name, drift.start_row) == (str(feature), approx(start, abs=30))


@pytest.mark.parametrize("seed", range(4))
def test_a_scattered_placeholder_is_left_out_of_the_figures(seed):
    x = 20 + noise(6_000, 2, seed)
    x[4_000:, 0] += 10
    x[np.random.default_rng(seed).random(6_000) < 0.1, 0] = -999
    [[change]] = [event.features for event in events(x)]
    assert (change.before, change.after) == approx((20, 30), abs=1)


@pytest.mark.parametrize("factor", [1e-20, 1e20])
def test_units_and_offsets_change_nothing(factor):
    x = changed("daily cycle", "shift").x
    assert outline(events((x + 1e7) * factor)) == outline(events(x))


def test_a_constant_that_steps_is_told_exactly():
    x = np.where(np.arange(2_000) < 1_500, 0.1, 0.7)[:, None]
    [drift] = events(x)
    assert (drift.start_row, drift.features[0].before, drift.features[0].after) == (1_500, 0.1, 0.7)


def test_a_devices_smaller_monitor_finds_a_step_and_its_end():
    x = noise(20_000, 10)
    x[15_000:16_000, 7] += 5
    assert outline(events(x, capacity=COMPACT)) == [("drift", 15_000), ("recovered", 16_000)]


def three_clusters(size):
    ids = np.random.default_rng(0).choice(3, size, p=[0.5, 0.3, 0.2])
    return 12 * np.eye(6)[ids] + noise(size, 6), ids


def test_a_small_new_cluster_is_a_drift_with_examples():
    x, ids = three_clusters(12_000)
    new = (np.arange(12_000) >= 8_000) & (np.random.default_rng(1).random(12_000) < 0.03)
    x[new], ids[new] = noise(new.sum(), 6) + np.array([4, 4, 4, 0, 0, 0]), 7
    [drift] = events(x, ids)
    assert (drift.cause, drift.clusters, drift.start_row) == ("clusters", [7], approx(8_000, abs=150))
    assert new[drift.examples].all()


def test_new_ids_for_the_same_records_are_no_drift():
    x, ids = three_clusters(30_000)
    assert events(x, ids + 3 * (np.arange(30_000) // 1_700)) == []


def test_ids_that_follow_a_step_late_do_not_tell_it_again():
    x, rows = noise(6_000, 1), np.arange(6_000)
    x[4_000:] += 20
    for lag in range(0, 80, 5):
        assert outline(events(x, np.select([rows < 4_000, rows < 4_000 + lag], [0, -1], 1))) == [
            ("drift", 4_000)
        ]


def test_a_cluster_that_is_found_late_along_a_cycle_is_no_drift():
    x = changed("daily cycle").x
    phase = np.arange(len(x)) % 288
    assert events(x, np.where((np.arange(len(x)) > 6_000) & (phase < 100), 5, 0)) == []
