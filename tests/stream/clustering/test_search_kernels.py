"""The search's kernels, which work on packs, beside numpy's plain versions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from idestream_core.jit.kernels import kernel
from idestream_core.models.clustering.sampling import lots
from idestream_core.models.clustering.search import columns, gaussians, points
from idestream_core.models.clustering.tuning import Tuning

seeds = st.integers(0, 2**32)
robust_range = kernel(columns.robust_range)


@kernel
def summarised(x, labels, tuning):
    dims = x.shape[1]
    own = points.from_columns(columns.standardised(x, np.zeros(dims), np.ones(dims)), len(x))
    found = gaussians.summarise(own, labels, np.zeros(len(x), np.int64))
    return found, gaussians.classify(own, found, tuning)[0]


@kernel
def pulled(x, axes):
    table = columns.standardised(x, np.zeros(x.shape[1]), np.ones(x.shape[1]))
    columns.pull(table, axes, 0, np.empty((len(axes), table.shape[1]), np.float32), axes)
    return axes


@given(seeds, st.integers(1, 16), st.integers(90, 200))
def test_each_point_goes_to_the_gaussian_that_is_likeliest_by_scipy(seed, dims, size):
    rng = np.random.default_rng(seed)
    labels = (np.arange(size) % 3).astype(np.int32)
    x = rng.normal(size=(size, dims)) @ rng.normal(size=(dims, dims)) + rng.normal(size=(3, dims))[labels]
    found, results = summarised(x, labels, Tuning())
    parts = [x[labels == label] for label in range(3)]
    scatters = [(part - part.mean(axis=0)).T @ (part - part.mean(axis=0)) for part in parts]
    assert found.scatters[:, :dims, :dims] == pytest.approx(np.array(scatters), rel=1e-3, abs=1e-2)

    pooled, costs = sum(scatters) / size, []
    for part, scatter in zip(parts, scatters, strict=True):
        covariance = (scatter + (dims + 1) * pooled) / (len(part) + dims + 1)
        covariance += Tuning().ridge * np.diag(pooled.diagonal())
        density = multivariate_normal(part.mean(axis=0), covariance).logpdf(x)
        costs.append(-2 * (density + np.log(len(part))) - dims * np.log(2 * np.pi))
    least, second, _ = np.sort(costs, axis=0)
    assert results[gaussians.COST, :size] == pytest.approx(least, abs=0.05)
    assert results[gaussians.LEAD, :size] == pytest.approx(second - least, rel=0.01, abs=0.05)
    is_clear = second - least > 0.1
    assert np.array_equal(results[gaussians.WINNER, :size][is_clear], np.argmin(costs, axis=0)[is_clear])


@given(seeds, st.integers(1, 20), st.integers(12, 256))
def test_the_robust_range_leaves_out_two_values_at_each_end_and_all_gaps(seed, width, size):
    x = np.random.default_rng(seed).standard_cauchy((size, width))
    x[1::5, ::2] = np.nan
    expected = np.sort(x, axis=0)[2], -np.sort(-x, axis=0)[2]
    assert np.array_equal(robust_range(x, np.arange(size))[:, :width], expected)


@given(seeds, st.integers(1, 40), st.integers(1, 100))
def test_pulling_multiplies_by_the_scatter_matrix(seed, width, size):
    rng = np.random.default_rng(seed)
    x, axes = rng.normal(size=(size, width)), rng.normal(size=(8, width)).astype(np.float32)
    assert pulled(x, axes.copy()) == pytest.approx(axes @ x.T @ x, abs=0.01)


@pytest.mark.parametrize("period", [1, 2, 7, 24, 60])
def test_a_sample_by_lot_is_even_at_every_phase_of_a_period(period):
    is_sampled = lots(600 * period) < 0.1
    assert is_sampled.reshape(-1, period).mean(axis=0) == pytest.approx(0.1, abs=0.02)
