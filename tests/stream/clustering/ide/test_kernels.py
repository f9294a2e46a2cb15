"""The kernels beside plain versions of what they compute."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import entropy, multivariate_normal

from idestream import IDEStream
from idestream_core.jit.kernels import kernel
from idestream_core.models.base import Setup
from idestream_core.models.clustering.base import Assignments
from idestream_core.models.clustering.ide import mixture
from idestream_core.models.clustering.ide.entropy import choice_entropy
from idestream_core.models.clustering.ide.mixture import CENTRE, LIVE, LOADING, PRECISION, VARIANCE
from idestream_core.models.clustering.ide.model import IDEModel, IDEParameters
from idestream_core.models.clustering.ide.resolution import FINEST, LATTICE, read_steps
from tests.shapes import shaped, sluggish
from tests.streams import generate

distance = kernel(mixture.distance)


def learnt(x, categories=0):
    model = IDEModel(IDEParameters(), Setup(tuple(map(str, range(x.shape[1]))), categories=categories))
    model.assign(x, np.arange(len(x)), True, Assignments.empty(len(x)))
    return model


def answers(model, x):
    out = Assignments.empty(len(x))
    model.assign(np.array(x, float), np.arange(len(x)), False, out)
    return out


def covariance(rows):
    loadings = rows[LOADING : LOADING + 3]
    return np.diag(1 / rows[PRECISION]) + loadings.T @ loadings


def correlated(size, seed=0):
    """Two factors and some noise, in six features."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(size, 2)) @ rng.normal(size=(2, 6)) + 0.4 * rng.normal(size=(size, 6))


@pytest.mark.parametrize("log_odds", [0.0, 0.5, 2.0, 6.0])
def test_entropy_is_shannons(log_odds):
    shares = expit([log_odds, -log_odds])
    assert choice_entropy.py_func(log_odds) == pytest.approx(entropy(shares, base=2))


def test_the_rough_logarithm_is_within_a_thousandth():
    rough_log, values = kernel(mixture.rough_log), 10 ** np.random.default_rng(0).uniform(-300, 300, 1000)
    assert list(map(rough_log, values)) == pytest.approx(np.log(values), abs=0.001)


@pytest.mark.parametrize("size", [1, 3, 8, 13])
def test_answers_in_runs_do_not_depend_on_which_records_share_a_block(size):
    rng = np.random.default_rng(0)
    states = np.repeat(rng.integers(6, size=300), rng.integers(1, 60, 300))
    x = (
        3.0 * rng.normal(size=(6, 3))[states]
        + rng.normal(size=(len(states), 3)) * 0.1 * 2.0 ** states[:, None]
    )
    x[::37, 1] = np.nan
    x[::5] += rng.standard_cauchy(x[::5].shape)
    rows, found = np.arange(len(x)), []
    for step in (len(x), size):
        model, out = IDEModel(IDEParameters(fade=30), Setup(("a", "b", "c"))), Assignments.empty(len(x))
        for start in range(0, len(x), step):
            stop = min(start + step, len(x))
            model.assign_span(x, rows, start, stop, stop, out)
        found.append((out.cluster.tolist(), out.score.tolist(), model.memory.clock.tolist()))
    assert model.memory.clock["bonus"][0] > 0
    assert found[0] == found[1]


def test_a_record_goes_to_its_likeliest_component():
    x = shaped("touching", 30_000)[0][15_000:] @ (np.eye(6) + 0.5)
    model = learnt(x)
    table, vectors = model.memory.mixture[:2]
    live = np.flatnonzero(table["status"] == LIVE)
    densities = [multivariate_normal(vectors[k, CENTRE], covariance(vectors[k])).logpdf(x) for k in live]
    priors = -0.5 * table["base"][live] + table["volume"][live]
    out = answers(model, x)
    assert len(model.live) == 3
    assert table["factors"][live].all()
    assert np.exp(priors) == pytest.approx(table["weight"][live] / table["weight"].sum(), abs=0.05)
    best = table["cluster"][live][(np.transpose(densities) + priors).argmax(axis=1)]
    assert np.array_equal(out.cluster[~out.outlier], best[~out.outlier])


@pytest.mark.parametrize("seed", range(3))
def test_a_component_has_the_covariance_of_its_records(seed):
    x = correlated(5000, seed)
    table, vectors = learnt(x).memory.mixture[:2]
    [rows] = vectors[table["status"] == LIVE]
    ratios = np.linalg.eigvals(np.linalg.solve(covariance(rows), np.cov(x.T))).real
    assert 0.4 < ratios.min() < ratios.max() < 2.5  # without factors, from 0.04 to 4


def test_a_record_with_gaps_is_measured_on_the_features_that_it_has():
    rng, x = np.random.default_rng(0), generate("steady", 3000, 70).x
    found = learnt(x).memory.mixture
    k = int(found.order[0])
    for record in x[:20]:
        has = rng.random(70) < 0.7
        squares = np.square(record - found.vectors[k, CENTRE]) / found.vectors[k, VARIANCE]
        assert distance(found, k, np.where(has, record, np.nan)) ** 2 == pytest.approx(
            70 * squares[has].mean()
        )


def test_a_column_that_never_has_a_value_changes_no_outlier():
    x = generate("steady", 6000, 3).x
    x[::200] += np.random.default_rng(0).normal(size=(30, 3)) * 100
    flags = []
    for values in (x, np.column_stack([x, np.full(len(x), np.nan)])):
        model = IDEStream()
        model.learn_many(values)
        flags.append(model.score_many(values) >= 4)
    assert flags[0].sum() >= 25
    assert np.mean(flags[0] == flags[1]) > 0.999


def test_an_outliers_evidence_is_its_furthest_features_with_their_usual_values():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal([10, 20, 30], 1, (3000, 3)), np.full(3000, 2)])
    out = answers(learnt(x, categories=1), [[10, 29, 50, 2], [10, 20, 30, 7]])
    assert out.outlier.all()
    assert out.evidence[:, :, 0].tolist() == [[2, 1, -1], [3, -1, -1]]
    assert [*out.evidence[0, :2, 1], out.evidence[1, 0, 1]] == pytest.approx([30, 20, 2], abs=0.2)


@pytest.mark.parametrize(("memory", "least", "most"), [(0.0, 1, 1.5), (0.98, 10, 150)])
def test_the_stride_is_about_the_time_for_which_a_stream_remembers(memory, least, most):
    model = learnt(np.ascontiguousarray(sluggish(np.random.default_rng(0), (100_000, 4), memory)))
    assert least <= 1 / model.memory.clock["rate"][0] <= most


def test_a_step_is_read_through_jitter_and_a_few_levels_are_no_lattice():
    rng = np.random.default_rng(0)
    jitter = 0.002 * rng.integers(-4, 5, 64)
    columns = [0.2 * rng.binomial(12, 0.5, 64) + jitter, 10.0 * rng.integers(3, size=64) + jitter]
    steps = np.array([[np.inf] * 2, [0.0] * 2])
    read_steps(np.sort(columns), steps)
    assert steps[FINEST] == pytest.approx([0.002, 0.002])
    assert steps[LATTICE] == pytest.approx([0.2, 0], abs=0.01)
