import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from stream.clustering.lineage import Lineage
from stream.clustering.search import Search
from stream.clustering.search.dip import contrast
from stream.clustering.search.evolution import evolve
from stream.clustering.search.geometry import moments, simplified_silhouette
from stream.kernels import random_state
from tests.streams import generate


def in_units(x):
    return ((x - x.mean(axis=0)) / x.std(axis=0)).astype(np.float32)


def assert_recovers(labels, groups):
    """All points but a few in the tails, which the search sets aside, are grouped as labelled."""
    assert np.mean(groups < 0) < 0.1
    assert adjusted_rand_score(labels[groups >= 0], groups[groups >= 0]) > 0.99


def halves(x):
    points, groups = in_units(x), (x[:, 0] > x[:, 0].mean()).astype(np.int64)
    return contrast(points, groups, moments(points, groups, 2), 0, 1)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("dims", [2, 30])
def test_the_search_finds_k_and_the_partition(dims, seed):
    x, labels, _ = generate("steady", 600, dims, seed)
    groups = Search(in_units(x), random_state(seed)).partition()
    assert groups.max() == 3
    assert_recovers(labels, groups)


def test_an_outlier_does_not_win_the_search():
    x, labels, _ = generate("steady", 400, 2)
    points = in_units(x)
    points[7] = 900
    groups = Search(points, random_state(0)).partition()
    assert groups[7] == -1
    assert_recovers(labels, groups)


def test_evolution_improves_on_its_first_generation():
    points = in_units(np.random.default_rng(0).normal(size=(500, 3)))
    first, last = ([evolve(points, 8, False, n, random_state(s))[1] for s in range(10)] for n in (0, 10))
    assert all(np.greater_equal(last, first))
    assert np.mean(last) > np.mean(first)


def test_the_silhouette_is_that_of_the_paper():
    x, labels, _ = generate("steady", 100, 3)
    points = in_units(x)
    centres = np.array([points[labels == label].mean(axis=0) for label in range(4)])
    a, b = np.sort(np.linalg.norm(points[:, None] - centres, axis=2))[:, :2].T
    assert simplified_silhouette(points, labels, 4) == pytest.approx(np.mean((b - a) / b), abs=1e-5)


def test_evidence_of_a_dip_grows_with_the_sample_and_one_cluster_gives_none():
    rng = np.random.default_rng(0)
    pair = rng.normal(size=(4000, 1)) + 3.5 * rng.integers(2, size=(4000, 1))
    assert halves(pair).evidence > 5 * halves(pair[:400]).evidence > 0
    assert halves(rng.normal(size=(4000, 1))).evidence == 0
    assert halves(rng.normal(size=(4000, 1))).separation == pytest.approx(2.65, abs=0.1)


def test_ids_follow_the_largest_overlap_and_are_never_issued_twice():
    lineage = Lineage("m", next_id=6)
    previous, groups = np.array([4, 4, 4, 5, 5, -1, -1]), np.array([1, 1, 1, 1, 1, 0, 2])
    ids, events = lineage.hand_down(previous, groups, 9, returning={2: 3})
    assert ids == [6, 4, 3]
    assert [(e.type, e.cluster, e.related) for e in events] == [
        ("born", 6, []),
        ("revived", 3, []),
        ("merged", 5, [4]),
    ]
    assert lineage.next_id == 7
