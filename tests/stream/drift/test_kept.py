"""The monitor goes on when features come or go."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from idestream_core.data.state import dumps, loads
from idestream_core.drift.monitor import Monitor
from idestream_core.models.base import Setup
from tests.changes import BACKGROUNDS, changed
from tests.stream.drift.watching import feed, noise, outline

AT = 3_005  # the row from which the features are others
CHANGES = [("abc", "abcd"), ("abcd", "ca"), ("abc", "Xda"), ("abXY", "daYZ")]


def watched(x, before, after, at=AT):
    """The columns of `x` are the numbers a to f. X, Y and Z are categories."""
    codes = np.random.default_rng(1).integers(3, size=(len(x), 3))
    columns, found, earlier = dict(zip("abcdefXYZ", np.hstack([x, codes]).T, strict=True)), [], None
    for names, start, stop in (before, 0, at), (after, at, at + 50), (after, at + 50, len(x)):
        names = sorted(names, key=str.isupper)
        monitor = Monitor(Setup(tuple(names), categories=sum(map(str.isupper, names))), "model")
        if earlier:
            earlier.set_state(loads(dumps(earlier.get_state())))
            monitor.continue_from(earlier)
        found += feed(monitor, np.column_stack([columns[name][start:stop] for name in names]), None, start)
        earlier = monitor
    return found


@pytest.mark.parametrize(("before", "after"), CHANGES)
@pytest.mark.parametrize("start", [2_000, AT, AT + 200])
def test_a_drift_in_a_feature_that_stays_is_told_and_ends(before, after, start):
    x = 100 + noise(8_000, 6)
    x[start:5_000, 0] += 8
    assert outline(watched(x, before, after)) == [("drift", start), ("recovered", 5_000)]


@pytest.mark.parametrize(("before", "after"), CHANGES)
@pytest.mark.parametrize("background", BACKGROUNDS)
def test_other_features_are_no_drift(before, after, background):
    assert watched(changed(background, size=30_000).x, before, after) == []


@pytest.mark.parametrize("at", [100, AT, 50_000])
def test_a_new_feature_is_watched_after_a_thousand_records(at):
    x = 1e6 + 1e3 * noise(at + 3_000, 6)
    x[at + 1_000 : at + 2_000, 3] += 5e3
    drift, recovered = watched(x, "abc", "abcd", at)
    assert (drift.features[0].name, drift.start_row) == ("d", approx(at + 1_000, abs=3))
    assert recovered.drift_row == drift.row


def test_a_drift_whose_first_feature_goes_ends_with_the_next():
    x = noise(8_000, 6)
    x[2_000:5_000, :2] += [4, 12]
    assert outline(watched(x, "abc", "ac")) == [("drift", 2_000), ("recovered", 5_000)]
