"""A drift says what a reader gets from the records on its two sides."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

from idestream_core.models.base import Vector
from tests.changes import changed
from tests.stream.drift.watching import events, noise

FIGURES = {
    "level": np.nanmean,
    "spread": lambda values: np.sqrt(np.nanmean(np.diff(values) ** 2) / 2),
    "stuck": lambda values: np.mean(np.diff(values) == 0),
    "gaps": lambda values: np.isnan(values).mean(),
}


@given(st.integers(0, 999), st.sampled_from(["shift", "noisier", "stuck", "gaps"]))
def test_the_figures_are_those_of_the_records_on_the_two_sides(seed, kind):
    x, start, _ = changed("independent", kind, seed, size=4_000)
    drift = next(event for event in events(x) if event.row >= start)
    change = drift.features[0]
    column, figure = x[:, int(change.name)], FIGURES[change.what]
    before, after = column[drift.start_row - 512 : drift.start_row], column[drift.start_row : drift.row + 1]
    # Not every record is held, so the figures are those of a sample.
    unit = np.std(before) if change.what in ("level", "spread") else 0.1
    assert change.before == approx(figure(before), abs=0.25 * unit)
    assert change.after == approx(figure(after), abs=0.6 * unit)
    assert drift.start_row == approx(start, abs=60)


def test_a_link_is_told_by_a_correlation_and_a_partner():
    x, _, pair = changed("independent", "link")
    [[change]] = [event.features for event in events(x)]
    assert (change.what, {int(change.name), int(change.partner)}) == ("link", pair)
    assert (change.before, change.after) == (approx(0.95, abs=0.03), approx(0, abs=0.45))


@pytest.mark.parametrize("start", [6_000, 6_025, 6_130])
@pytest.mark.parametrize("feature", range(4))
def test_a_fault_in_a_work_cycle_names_no_feature_that_it_predicts(feature, start):
    modes = np.array([[1, 10, 20, 4], [400, 64, 55, 25], [650, 92, 85, 36]])
    x = modes[np.resize(np.repeat([0, 1, 2, 1], [50, 80, 40, 30]), 8_000)] + noise(8_000, 4)
    shift = 60 if feature == 0 else 10  # the others hardly tell the first more closely than that
    x[start:, feature] += shift
    [[change]] = [event.features for event in events(x)]
    assert change.name == str(feature)
    assert change.after - change.before == approx(shift, rel=0.5)


def test_sizes_are_in_standard_deviations_and_grow_ever_more_slowly():
    sizes = []
    for shift in (1, 3, 30, 3_000):
        x = noise(6_000, 2)
        x[4_000:, 0] += shift
        sizes.append(events(x)[0].size)
    assert sizes == approx([1, 2.6, 8.6, 12], rel=0.25)


def categories(size, seed=0):
    rng = np.random.default_rng(seed)
    return (
        np.column_stack([rng.choice(4, size, p=[0.6, 0.3, 0.098, 0.002]), rng.integers(30, size=size)]) * 1.0
    )


@pytest.mark.parametrize(("code", "share"), [(3, 0.1), (9, 0.6), (63, 0.3)])
def test_a_table_of_categories_names_the_value_that_became_common(code, share):
    x = categories(9_000)
    x[6_000:, 0][np.random.default_rng(1).random(3_000) < share] = code
    [drift] = events(x, categories=2)
    [change] = drift.features
    assert (change.name, change.what, change.code) == ("0", "share", code)
    assert (change.before, change.after) == (approx(0, abs=0.01), approx(share, rel=0.5))
    assert drift.start_row == approx(6_000, abs=80)


def test_a_category_that_goes_missing_has_gaps():
    x = categories(5_000)
    x[3_000:, 1] = np.nan
    [[change]] = [event.features for event in events(x, categories=2)]
    assert (change.name, change.what, change.before, change.after) == ("1", "gaps", 0, 1)


def test_a_vector_is_told_by_its_name_its_distance_and_rows_that_show_the_change():
    rng, x = np.random.default_rng(0), noise(4_000, 101)
    new = (np.arange(4_000) >= 3_000) & (rng.random(4_000) < 0.4)
    x[new, 1:] += 1.5 * rng.normal(size=100)
    [drift] = events(x, vectors=(Vector("embedding", 1, 101),))
    [change] = drift.features
    distances = np.linalg.norm(x[drift.start_row : drift.row + 1, 1:], axis=1)
    assert (change.name, change.what) == ("embedding", "distance")
    assert (change.before, change.after) == approx((10, distances.mean()), rel=0.03)
    assert new[drift.examples].all()
