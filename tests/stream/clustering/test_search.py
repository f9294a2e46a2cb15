import numpy as np
import pytest
from scipy.stats import power_divergence
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

from idestream_core.jit.kernels import random_state
from idestream_core.models.clustering.lineage import Lineage
from idestream_core.models.clustering.search import Search, find, partition
from idestream_core.models.clustering.search.space import NOISE, Metric, embed
from idestream_core.models.clustering.search.valley import deviance
from idestream_core.models.clustering.tuning import Tuning
from tests.shapes import sluggish
from tests.streams import generate

TUNING = Tuning()


def search_of(x, seed=0, clusters=None):
    rng, zeros = random_state(seed), np.zeros(x.shape[1])
    points = embed(
        np.array(x, float, order="C"),
        Metric(np.median(x, axis=0), zeros, zeros, zeros, True),
        NOISE,
        TUNING,
        rng,
    )
    return Search(points, np.zeros(len(x), np.int64) if clusters is None else clusters, 3, TUNING, rng)


def groups_of(x, seed=0, clusters=None):
    return find(search_of(x, seed, clusters)).point_groups()


def count(groups):
    return len(set(groups) - {-1})


def assert_recovers(labels, groups, least=0.98):
    """All points but a few in the tails, which the search sets aside, are grouped as labelled."""
    assert np.mean(groups < 0) < 0.03
    assert adjusted_rand_score(labels[groups >= 0], groups[groups >= 0]) > least


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("dims", [2, 30, 300])
def test_the_search_finds_k_and_the_partition(dims, seed):
    x, labels, _ = generate("steady", 600, dims, seed)
    assert_recovers(labels, groups_of(x, seed), 0.9)


def test_long_diagonal_clusters_side_by_side_are_told_apart():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=2000)
    x = rng.normal(size=(2000, 2)) * [10, 0.5] + np.outer(labels, [0, 4])
    assert_recovers(labels, groups_of(x @ [[1, 1], [-1, 1]]))


@pytest.mark.parametrize(
    "shape",
    [
        make_moons(2000, noise=0.06, random_state=0),
        make_circles(2000, noise=0.04, factor=0.5, random_state=0),
    ],
    ids=["moons", "rings"],
)
def test_clusters_need_not_be_convex(shape):
    assert_recovers(shape[1], groups_of(shape[0]))


def test_a_grid_of_a_hundred_clusters_is_found():
    rng = np.random.default_rng(0)
    labels = rng.integers(100, size=10_000)
    assert_recovers(
        labels, groups_of(7.0 * np.column_stack(divmod(labels, 10)) + rng.normal(size=(10_000, 2)))
    )


def test_outliers_and_background_noise_belong_to_no_group():
    x, labels, _ = generate("steady", 2000, 3)
    x[7], x[:2000:40] = 9e9, np.random.default_rng(0).uniform(x.min() - 20, x.max() + 20, (50, 3))
    groups = groups_of(x)
    assert groups[7] == -1
    assert np.mean(groups[:2000:40] == -1) > 0.9
    assert_recovers(labels, groups)


def test_a_shallow_valley_counts_once_there_are_records_enough_to_show_it():
    rng = np.random.default_rng(0)
    pair = rng.normal(size=(6000, 1)) + 3.0 * rng.integers(2, size=(6000, 1))
    assert [count(groups_of(pair[:size])) for size in (60, 6000)] == [1, 2]


def test_the_lumps_of_a_wandering_series_are_no_clusters():
    found = [count(groups_of(sluggish(np.random.default_rng(seed), (1000, 2), 0.98))) for seed in range(20)]
    assert found.count(1) >= 18


def test_a_border_that_exists_needs_less_evidence():
    kept = {False: 0, True: 0}
    for seed in range(60):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(150, 1)) + 3.2 * rng.integers(2, size=(150, 1))
        for exists in kept:
            kept[exists] += count(groups_of(x, seed, (x[:, 0] > 1.6) * np.int64(exists))) == 2
    assert kept[True] > kept[False] + 5


def test_the_deviance_is_the_g_test():
    expected = power_divergence([7, 30], [37 * 2 / 5, 37 * 3 / 5], lambda_="log-likelihood").statistic
    assert deviance.py_func(7, 2.0, 30, 3.0) == pytest.approx(expected)


def test_evolution_improves_on_its_first_generation():
    rng = np.random.default_rng(0)
    labels = rng.choice(16, 3000, p=np.arange(4, 20) / 184)
    search = search_of(6.0 * np.column_stack(divmod(labels, 4)) + rng.normal(size=(3000, 2)))
    one = np.zeros(3000, np.int32)
    first, last = (
        np.mean(
            [
                adjusted_rand_score(
                    labels, partition(search._replace(generations=n, rng=random_state(s)), one, 16).labels
                )
                for s in range(20)
            ]
        )
        for n in (0, 10)
    )
    assert last > first


def test_the_silhouette_is_about_that_of_the_paper():
    x, labels, _ = generate("steady", 1000, 8)
    search = search_of(x)
    centres = np.array([search.points.rows[labels == label].mean(axis=0) for label in range(4)])
    a, b = np.sort(np.linalg.norm(search.points.rows[:, None] - centres, axis=2))[:, :2].T
    assert find(search).silhouette == pytest.approx(np.mean((b - a) / b), abs=0.02)


def test_ids_follow_the_largest_overlap_and_are_never_issued_twice():
    lineage = Lineage("m", next_id=6)
    ids, events = lineage.hand_down({(4, 1): 3, (5, 1): 2, (-1, 0): 1, (-1, 2): 1}, 9, returning={2: 3})
    assert ids == {0: 6, 1: 4, 2: 3}
    assert [(e.type, e.cluster, e.related) for e in events] == [
        ("born", 6, []),
        ("revived", 3, []),
        ("merged", 5, [4]),
    ]
    assert lineage.next_id == 7


def test_of_two_clusters_that_join_the_one_with_the_longer_life_keeps_its_id():
    assert Lineage.continuations({(4, 0): 300, (5, 0): 20}, {4: 300, 5: 90_000}) == {0: 5}
