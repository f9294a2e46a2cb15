import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from idestream_consumers.reporting.page.projection import Projection


def blobs(seed, dims=8):
    centres = np.random.default_rng(0).normal(0, 5, (3, dims))
    return np.repeat(centres, 200, axis=0) + np.random.default_rng(seed).normal(size=(600, dims)), centres


@given(seed=st.integers(1, 999))
def test_a_new_fit_leaves_the_centres_where_they_were(seed):
    records, centres = blobs(0)
    first = Projection(records, centres)
    second = Projection(blobs(seed)[0][::-1], centres, first)
    assert abs(second.place(centres) - first.place(centres)).max() < 0.05 * (first.high - first.low).min()


@pytest.mark.parametrize("dims", [1, 2, 3, 40])
@pytest.mark.parametrize("count", [1, 600])
def test_any_records_get_a_place_in_the_frame(dims, count):
    records, centres = blobs(0, dims)
    records[0, 0], records[:, -1] = np.nan, 1e8
    projection = Projection(records[:count], centres[:0])
    placed = projection.place(np.vstack([records, np.full(dims, 1e300), np.full(dims, np.nan)]))
    assert ((placed >= projection.low) & (placed <= projection.high)).all()
    assert (projection.low < projection.high).all()
