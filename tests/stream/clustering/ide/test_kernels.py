"""The kernels beside plain versions of what they compute."""

import numpy as np
import pytest
from scipy.stats import entropy

from idestream import IDEStream
from idestream_core.jit.kernels import kernel
from idestream_core.models.base import Setup
from idestream_core.models.clustering.base import Assignments
from idestream_core.models.clustering.ide import IDEModel, IDEParameters, recent
from idestream_core.models.clustering.ide.entropy import DOUBTFUL, MISFIT, membership_entropy
from idestream_core.models.clustering.ide.memory import CENTRE, LIVE, PRECISION
from idestream_core.models.clustering.ide.summaries import partial_distance
from tests.shapes import shaped, sluggish
from tests.streams import generate

independence, straighten = kernel(recent.independence), kernel(recent.straighten)


@pytest.mark.parametrize("lead", [0.0, 1.0, 6.0])
@pytest.mark.parametrize("score", [0.0, 3.0, 3.9, 10.0])
def test_entropy_is_shannons_over_the_three_memberships(lead, score):
    none = np.clip((score - DOUBTFUL) / (MISFIT - DOUBTFUL), 0, 1)
    likelihoods = np.array([1, np.exp(-lead / 2), 0])
    memberships = (1 - none) * likelihoods / likelihoods.sum() + none / 3
    assert membership_entropy.py_func(lead, score) == pytest.approx(entropy(memberships, base=3))


def test_a_record_goes_to_its_likeliest_cluster():
    x = shaped("touching", 8000)[0]
    model, out = IDEModel(IDEParameters(), Setup(tuple("abcdef"))), Assignments.empty(len(x))
    model.assign(x, np.arange(len(x)), True, out)
    model.assign(x, np.arange(len(x)), False, out)
    live = model.memory.clusters["status"] == LIVE
    clusters, vectors = model.memory.clusters[live], model.memory.vectors[live]
    squares = ((x[:, None] - vectors[:, CENTRE]) ** 2 * vectors[:, PRECISION]).sum(axis=2)
    best = (squares - np.log(vectors[:, PRECISION]).sum(axis=1) + clusters["rarity"]).argmin(axis=1)
    score = (np.sqrt(squares[np.arange(len(x)), best]) - clusters["reach"][best]) * clusters["strictness"][
        best
    ]
    assert len(clusters) == 3
    assert np.array_equal(out.outlier, score >= MISFIT)
    assert np.allclose(out.score, score)  # the clusters are equally common
    assert np.array_equal(out.cluster[~out.outlier], clusters["id"][best][~out.outlier])


def test_a_record_with_gaps_is_measured_on_the_features_that_it_has():
    rng = np.random.default_rng(0)
    x = generate("steady", 3000, 70).x
    model = IDEModel(IDEParameters(), Setup(tuple(map(str, range(70)))))
    model.assign(x, np.arange(len(x)), True, Assignments.empty(len(x)))
    vectors, units = model.memory.vectors[0], model.snapshot().units
    for record in x[:20]:
        has = rng.random(70) < rng.random()
        found = kernel(partial_distance)(model.memory, 0, np.where(has, record, np.nan))
        square = ((record - vectors[CENTRE]) ** 2 * vectors[PRECISION])[has].sum()
        assert found == pytest.approx((square, -np.log(vectors[PRECISION] * units**2)[has].sum()), abs=1e-6)


def test_a_column_that_never_has_a_value_changes_no_score():
    x = generate("steady", 6000, 3).x
    scores = []
    for values in (x, np.column_stack([x, np.full(len(x), np.nan)])):
        model = IDEStream()
        model.learn_many(values)
        scores.append(model.score_many(values[:500]))
    assert np.allclose(*scores, atol=0.05)


def test_straightening_takes_out_a_least_squares_trend():
    rng, t = np.random.default_rng(0), np.arange(400)
    points = (rng.normal(size=(400, 2)) + t[:, None] * [0.05, -0.02]).astype(np.float32)
    slope = np.polyfit(t, points, 1)[0]
    expected = points + slope * (399 - t)[:, None]
    assert np.allclose(straighten(points, np.zeros(400, np.int64), 1), slope)
    assert np.allclose(points, expected, atol=1e-4)


def test_a_travelling_group_is_independent_and_a_wandering_one_is_not():
    rng, t = np.random.default_rng(0), np.arange(500)
    points = np.vstack([rng.normal(size=(500, 2)) + t[:, None] / 10, sluggish(rng, (500, 2))])
    size, independent = independence(points.astype(np.float32), np.repeat([0, 1], 500), 2)
    assert (size.tolist(), independent.tolist()) == ([500, 500], [1, 0])
