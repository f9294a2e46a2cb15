import numpy as np
import pytest

from idestream import IDEStream
from idestream_core.evaluation.labelled import figures
from tests.shapes import SHAPES, blobs, corners, shaped, sluggish
from tests.streams import generate

BEST_POSSIBLE = {"touching": 0.94, "convoy": 0.93}  # their clusters overlap


def clustered(x, **parameters):
    model = IDEStream(**parameters)
    return model.predict_then_learn(x), model


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", SHAPES)
def test_awkward_shapes_are_clustered_with_no_setting(name, seed):
    x, labels = shaped(name, 20_000, seed)
    found = figures(labels, clustered(x)[0])
    assert found["ari_window"] > BEST_POSSIBLE.get(name, 1.0) - 0.08


@pytest.mark.parametrize("dims", [1, 2, 10, 64])
@pytest.mark.parametrize("kind", ["steady", "births", "jumps", "returns"])
def test_changing_clusters_are_followed_under_lasting_ids(kind, dims):
    x, labels, _ = generate(kind, 30_000, dims, seed=3, phase=6000)
    found = figures(labels, clustered(x)[0])
    assert found["ari_window"] > 0.96
    assert found["ari_stream"] > (0.85 if dims == 1 else 0.96)  # on a line, new clusters land on old ones


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.normal(size=(n, 2)),
        lambda rng, n: rng.normal(size=(n, 200)),
        lambda rng, n: rng.random((n, 2)),
        lambda rng, n: rng.lognormal(size=(n, 5)),
        lambda rng, n: rng.poisson(3, (n, 2)),
        lambda rng, n: 5 * rng.normal(size=(n, 1)) + rng.normal(size=(n, 20)),
        lambda rng, n: sluggish(rng, (n, 3), 0.99),
    ],
    ids=["gaussian", "wide", "uniform", "skewed", "counts", "correlated", "wandering"],
)
def test_one_cluster_of_any_shape_stays_one(draw):
    ids, model = clustered(draw(np.random.default_rng(5), 20_000))
    assert np.bincount(ids[3000:]).max() > 0.97 * len(ids[3000:])
    assert not [event for event in model.pop_events() if event.type == "drift"]


def test_groups_of_clusters_are_searched_inside():
    centres = np.array([[0, 0], [8, 0], [80, 80], [80, 88]], float)
    x, labels = blobs(np.random.default_rng(0), np.arange(6000), centres)
    assert figures(labels, clustered(x)[0])["ari_window"] > 0.99


def test_records_with_gaps_form_no_clusters_of_their_own():
    rng = np.random.default_rng(0)
    x, _ = blobs(rng, np.arange(10_000), corners(6))
    x[rng.random(x.shape) < 0.15] = np.nan
    assert len(set(clustered(x)[0][3000:])) == 3


def test_a_cluster_that_returns_is_revived_under_its_id():
    x, labels, _ = generate("returns", 20_000, 5, phase=5000)
    ids, model = clustered(x)
    events, first = model.pop_events(), set(ids[4000:5000])
    assert {event.cluster for event in events if event.type == "retired" and event.row < 10_000} == first
    assert {e.cluster for e in events if e.type == "revived" and 10_000 <= e.row < 10_100} == first
    assert figures(labels, ids)["ari_stream"] > 0.98


def test_a_cluster_that_parts_and_comes_back_is_split_and_merged():
    t, merged = np.arange(30_000), 0
    for rng in map(np.random.default_rng, range(20)):
        x = rng.normal(size=(len(t), 3))
        x[:, 0] += (rng.random(len(t)) < 0.4) * np.interp(t, [4000, 12_000, 16_000, 24_000], [0, 8, 8, 0])
        _, model = clustered(x)
        life = [event for event in model.pop_events() if event.type in ("born", "split", "merged")]
        if [event.type for event in life] == ["born", "split", "merged"]:
            assert life[1].related == [life[0].cluster]
            assert {life[2].cluster, *life[2].related} == {life[0].cluster, life[1].cluster}
            assert len(model.centers) == 1
            merged += 1
    assert merged >= 14  # in one or two streams of ten, the merge waits for a later review


def test_scores_rank_noise_above_the_records_of_wide_and_narrow_clusters():
    rng = np.random.default_rng(0)
    x, labels = blobs(rng, np.arange(6000), corners(6, 40))
    x[labels == 1] = corners(6, 40)[1] + 4 * rng.normal(size=((labels == 1).sum(), 6))
    model = clustered(x)[1]
    scores = model.score_many(x)
    assert np.mean(scores[labels == 1] >= 4) < 0.002
    assert np.mean(scores[labels == 0] >= 4) < 0.002
    assert model.score_one(dict(enumerate([0, 0, 15, 0, 0, 0]))) > scores.max()


def test_a_rare_clusters_records_score_higher_but_are_no_outliers():
    rng = np.random.default_rng(0)
    rare = rng.random(8000) < 0.04
    x = rng.normal(size=(8000, 4)) + 12 * rare[:, None]
    scores = clustered(x)[1].score_many(x)
    assert np.percentile(scores[~rare], 95) < np.median(scores[rare]) < 4


@pytest.mark.parametrize("seed", range(4))
def test_a_machine_that_sends_few_of_its_readings_each_time_still_has_its_two_states(seed):
    rng = np.random.default_rng(seed)
    states = np.cumsum(rng.random(6000) < 0.005) % 2
    x = rng.normal(size=(6000, 4)) + np.outer(states, [40, 25, 0, 0])
    x[(rng.random(x.shape) < 0.6) & (np.arange(6000) % 4 != np.arange(4)[:, None]).T] = np.nan
    assert figures(states, clustered(x)[0])["ari_stream"] > 0.9
