import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import cluster
from sklearn.metrics import pairwise_distances_argmin_min

from idestream import Birch
from idestream_core.jit.kernels import kernel
from idestream_core.models.clustering.birch.tree import LANES, STRIDE, nearest_lane
from tests.streams import generate

seeds = st.integers(0, 2**16)


@kernel
def nearest(block, point, present):
    return nearest_lane(block, point, present)


def learnt(x, **parameters):
    model = Birch(**parameters)
    model.learn_many(x)
    return model


@given(seeds, st.integers(1, 10))
def test_the_vector_search_agrees_with_a_plain_one(seed, turns):
    rng = np.random.default_rng(seed)
    block = rng.normal(size=(turns * STRIDE, LANES)).astype(np.float32)
    present = (rng.random(len(block)) < 0.8).astype(np.float32)
    point = rng.normal(size=len(block)).astype(np.float32) * present
    squares = (np.square(block - point[:, None]) * present[:, None]).sum(axis=0)
    lane, square = nearest(block, point, present)
    assert [square, squares[lane]] == pytest.approx([squares.min()] * 2, rel=1e-5)


@given(seeds, st.sampled_from([8, 50, 400]), st.integers(1, 9))
def test_without_fading_the_leaves_hold_the_count_mean_and_variance_of_all_records(seed, budget, dims):
    x = np.random.default_rng(seed).standard_t(3, (3_000, dims))
    weights, means, variances = learnt(x, max_leaves=budget, half_life=0).leaves
    mean = np.average(means, axis=0, weights=weights)
    assert len(weights) <= budget
    assert weights.sum() == len(x)
    assert mean == pytest.approx(x.mean(axis=0), abs=1e-4)
    total = np.average(variances + np.square(means - mean), axis=0, weights=weights)
    assert total == pytest.approx(x.var(axis=0), rel=1e-3)


@pytest.mark.parametrize("x", [generate("jumps", 12_000, 3).x, 1.01 ** np.arange(3_000.0)[:, None]])
def test_every_leaf_hangs_once_at_the_same_depth_of_a_shallow_tree(x):
    tree = learnt(x)._model.get_state()["tree"]
    nodes, level = tree["nodes"], [tree["head"]["root"][0]]
    assert nodes["height"][level[0]] < 10
    for height in range(nodes["height"][level[0]], -1, -1):
        assert all(nodes["height"][level] == height)
        assert all((nodes["size"][level] > 0) & (nodes["size"][level] < LANES))
        level = [child for node in nodes[level] for child in node["children"][: node["size"]]]
    assert sorted(level) == list(range(len(tree["leaves"])))


def test_the_budget_holds_at_every_moment_of_pure_noise():
    model, counts = Birch(max_leaves=60), []
    for batch in np.random.default_rng(0).random((500, 7, 5)):
        model.learn_many(batch)
        counts.append(model.snapshot().gauges.get("leaves", 0))
    assert 50 <= max(counts) <= 60
    assert model.snapshot().counters["rebuilds"] > 0


@pytest.mark.parametrize("scale", ["auto", "none"])
def test_an_offset_of_a_hundred_million_leaves_the_leaves_as_they_were(scale):
    x = np.round(generate("steady", 3_000, 2).x * 1024) / 1024  # so that adding the offset rounds nothing
    near, far = (learnt(x + offset, scale=scale, max_leaves=100).leaves for offset in (0, 1e8))
    assert far.weights == pytest.approx(near.weights)
    assert far.means - 1e8 == pytest.approx(near.means, abs=1e-4)
    assert far.variances == pytest.approx(near.variances, abs=1e-4)


def test_the_leaves_fit_no_worse_than_as_many_of_scikit_learns():
    x = generate("births", 8_000, 6, phase=2_000).x
    theirs = cluster.Birch(threshold=2.0, n_clusters=None).fit(x).subcluster_centers_
    ours = learnt(x, scale="none", half_life=0, max_leaves=len(theirs)).leaves.means
    error, bar = (
        np.square(pairwise_distances_argmin_min(x, centres)[1]).mean() for centres in (ours, theirs)
    )
    assert error <= 1.05 * bar


def test_old_data_fades_by_its_half_life_and_is_then_dropped():
    rng = np.random.default_rng(0)
    model = learnt(np.vstack([rng.normal(size=(4_000, 2)), rng.normal(size=(2_000, 2)) + 30]))
    weights, means, _ = model.leaves
    assert weights[means[:, 0] > 15].sum() / weights.sum() == pytest.approx(4 / 7, abs=0.06)
    model.learn_many(rng.normal(size=(30_000, 2)) + 30)
    assert model.leaves.means.min() > 15


def test_predicting_a_million_rows_leaves_the_tree_alone():
    model = learnt(generate("steady", 3_000, 2).x)
    before = model.leaves
    assert set(model.predict_many(generate("steady", 1_000_000, 2).x)) == set(model.centers)
    assert all(map(np.array_equal, before, model.leaves))
