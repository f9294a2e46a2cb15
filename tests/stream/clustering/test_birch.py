import numpy as np
import pytest

from idestream import Birch, Consensus
from idestream_core.data.state import dumps
from idestream_core.errors import SettingError
from idestream_core.evaluation.labelled import figures
from tests.streams import NOISE, generate

both = pytest.mark.parametrize("estimator", [Birch, Consensus])


def blobs(places, size, seed=0):
    rng = np.random.default_rng(seed)
    return np.array(places, float)[rng.integers(len(places), size=size)] + rng.normal(size=(size, 2))


@pytest.mark.parametrize("dims", [2, 10, 34])
@pytest.mark.parametrize(("kind", "noise"), [("steady", 0.03), ("births", 0), ("jumps", 0), ("returns", 0)])
def test_clusters_are_found_and_followed_with_no_settings(kind, noise, dims):
    stream = generate(kind, 40_000, dims, seed=3, phase=10_000, noise=noise)
    found = figures(stream.labels, Birch().predict_then_learn(stream.x), NOISE)
    assert found["ari_window"] >= 0.95
    assert found["ari_stream"] >= 0.9


@both
@pytest.mark.parametrize("dims", [1, 2, 30])
def test_one_gaussian_is_one_cluster(estimator, dims):
    model = estimator()
    model.learn_many(np.random.default_rng(dims).normal(size=(8_000, dims)))
    assert [event.type for event in model.pop_events() if event.cluster is not None] == ["born"]


@both
def test_a_cluster_retires_and_returns_with_its_id_while_a_new_one_gets_a_fresh_id(estimator):
    home, away, new = (0, 0), (20, 0), (0, 20)
    model = estimator()

    def play(*places):
        model.learn_many(blobs(places, 10_000))
        return [(event.type, event.cluster) for event in model.pop_events() if event.cluster is not None]

    play(home, away)
    first, issued = model.predict_one(dict(enumerate(away))), set(model.centers)
    assert play(home) == [("retired", first)]
    [(kind, fresh)] = play(home, new)
    assert kind == "born"
    assert fresh not in issued
    assert play(home, new, away) == [("revived", first)]


def test_a_cluster_that_parts_slowly_is_split():
    x = blobs([(0, 0)], 30_000)
    x[::2, 0] += np.clip(np.arange(15_000) / 500 - 5, 0, 12)
    model = Birch()
    model.learn_many(x)
    assert sorted(round(centre[0] / 4) for centre in model.centers.values()) == [0, 3]


@both
def test_searching_unchanged_clusters_again_changes_no_id(estimator):
    x, model = generate("steady", 5_000, 4).x, estimator()
    model.learn_many(x)
    before, _ = model.predict_many(x), model.pop_events()
    for _ in range(5):
        model.settle()
    assert (model.predict_many(x) == before).mean() > 0.999
    assert model.pop_events() == []


@both
@pytest.mark.parametrize("k", [1, 2, 4, 12])
def test_n_clusters_fixes_k_through_changes(estimator, k):
    model = estimator(n_clusters=k)
    for batch in np.split(generate("jumps", 24_000, 5, phase=8_000).x, 12):
        model.learn_many(batch)
        assert len(model.centers) == k


def test_the_right_fixed_k_gives_the_true_clusters_despite_glitches():
    stream = generate("steady", 10_000, 5)
    stream.x[500::1_000, 0], stream.labels[500::1_000] = 1e9, NOISE
    assert (
        figures(stream.labels, Birch(n_clusters=4).predict_then_learn(stream.x), NOISE)["ari_window"] > 0.99
    )


def test_more_clusters_than_distinct_records_are_not_made_up():
    model = Birch(n_clusters=5)
    model.learn_many(np.tile([[0.0, 0.0], [1.0, 5.0]], (500, 1)))
    assert len(model.centers) == 2


@pytest.mark.parametrize(("trim", "centre"), [(True, 0.0), (False, 1.0)])
def test_only_without_trimming_does_a_far_record_move_its_cluster(trim, centre):
    x = blobs([(0, 0)], 3_000)
    x[2_000, 0] = 3_000
    model = Birch(trim=trim, half_life=0, n_clusters=1)
    model.learn_many(x)
    model.settle()
    assert [one[0] for one in model.centers.values()] == pytest.approx([centre], abs=0.1)


def test_a_stream_that_never_calms_down_is_searched_ever_more_rarely():
    rng = np.random.default_rng(0)
    model = Birch()
    model.learn_many(rng.normal(size=(1_000, 3)).repeat(100, axis=0) * 50 + rng.normal(size=(100_000, 3)))
    assert model.snapshot().counters["searches"] < 200


def test_a_model_that_has_seen_little_is_small():
    model = Birch()
    model.learn_many(generate("steady", 200, 10).x)
    assert len(dumps(model._model.get_state())) < 80_000


@pytest.mark.parametrize(
    "wrong", [{"max_leaves": 2}, {"half_life": 3}, {"n_clusters": 0}, {"n_clusters": 9, "max_leaves": 10}]
)
def test_a_parameter_out_of_range_is_named(wrong):
    with pytest.raises(SettingError, match=next(iter(wrong))):
        Birch(**wrong)


def test_clusters_that_keep_travelling_do_not_keep_the_tree_rebuilding():
    stream, model = generate("steady", 30_000, 34), Birch()
    ids = model.predict_then_learn(stream.x + np.arange(30_000)[:, None] / 1000)
    assert model.snapshot().counters["rebuilds"] < 30
    assert figures(stream.labels, ids)["ari_window"] > 0.9
