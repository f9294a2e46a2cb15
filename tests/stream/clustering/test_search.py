import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from idestream_core.jit.kernels import kernel, random_state
from idestream_core.models.clustering.lineage import Lineage, flows_between
from idestream_core.models.clustering.search import dip, evolution, find_groups, geometry, summary
from idestream_core.models.clustering.search.borders import SURELY
from tests.streams import generate

contrast, least_separation, evolve = map(kernel, (dip.contrast, dip.least_separation, evolution.evolve))
moments, simplified_silhouette = map(kernel, (geometry.moments, geometry.simplified_silhouette))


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
    groups = find_groups(in_units(x), random_state(seed))
    assert groups.max() == 3
    assert_recovers(labels, groups)


def test_an_outlier_does_not_win_the_search():
    x, labels, _ = generate("steady", 400, 2)
    points = in_units(x)
    points[7] = 900
    groups = find_groups(points, random_state(0))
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


@pytest.mark.parametrize("seed", range(20))
def test_moments_never_promise_more_separation_than_the_points_show(seed):
    rng = np.random.default_rng(seed)
    dims, groups = int(rng.integers(1, 60)), np.arange(60) % 2
    noise = rng.normal(size=(60, 1)) + rng.normal(size=(60, dims)) * rng.random()
    points = in_units(noise + groups[:, None] * rng.uniform(4, 8, dims))
    found = moments(points, groups, 2)
    assert least_separation(found, 0, 1) < SURELY * contrast(points, groups, found, 0, 1).separation


def test_a_blend_of_cells_lies_as_far_from_them_as_the_point_that_it_stands_for():
    rng = np.random.default_rng(0)
    points, squares = in_units(rng.normal(size=(300, 40))), np.empty(16, np.float32)
    cells, rows, *_ = kernel(summary.summarise)(points, np.ones(300, np.float32), 8, random_state(0))
    shares = rng.normal(size=16).astype(np.float32)
    shares += (1 - shares.sum()) / 16
    summary.measure_blend.py_func(shares @ rows, squares)
    assert squares == pytest.approx(((shares @ cells - cells) ** 2).sum(axis=1), rel=1e-4)


def test_ids_follow_the_largest_overlap_and_are_never_issued_twice():
    lineage = Lineage("m", next_id=6)
    previous, groups = np.array([4, 4, 4, 5, 5, -1, -1]), np.array([1, 1, 1, 1, 1, 0, 2])
    ids, events = lineage.hand_down(flows_between(previous, groups, 3), 9, returning={2: 3})
    assert ids == {0: 6, 1: 4, 2: 3}
    assert [(e.type, e.cluster, e.related) for e in events] == [
        ("born", 6, []),
        ("revived", 3, []),
        ("merged", 5, [4]),
    ]
    assert lineage.next_id == 7
