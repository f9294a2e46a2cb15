import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from idestream_core.evaluation import geometry, predictions
from idestream_core.evaluation.agreement import adjusted_rand, cross_count
from idestream_core.evaluation.labelled import LabelFigures, figures
from tests.streams import generate

seeds = st.integers(0, 2**32)


def muddled(seed, size):
    """Labels, and clusters that mostly follow them under ids that change halfway."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(4, size=size)
    clusters = np.where(rng.random(size) < 0.8, labels, rng.integers(6, size=size))
    return labels, clusters + 10 * (np.arange(size) > size // 2)


@given(seeds)
def test_the_adjusted_rand_index_is_scikit_learns(seed):
    labels, clusters = muddled(seed, 300)
    assert adjusted_rand(cross_count(labels, clusters)) == pytest.approx(
        metrics.adjusted_rand_score(labels, clusters)
    )


def test_windows_leave_out_the_start_and_the_last_part_but_the_stream_index_keeps_that_part():
    labels, clusters = muddled(1, 5_400)
    found = figures(labels, clusters)
    windows = [slice(start, start + 1000) for start in (2000, 3000, 4000)]
    assert found["ari_window"] == pytest.approx(
        np.mean([metrics.adjusted_rand_score(labels[w], clusters[w]) for w in windows])
    )
    assert found["ari_stream"] == pytest.approx(metrics.adjusted_rand_score(labels[2000:], clusters[2000:]))


@given(seeds, st.lists(st.integers(0, 6_500), max_size=8))
def test_figures_do_not_depend_on_batching(seed, cuts):
    labels, clusters = muddled(seed, 6_500)
    scorer = LabelFigures()
    for part in np.split(np.arange(6_500), sorted(cuts)):
        scorer.add(labels[part], clusters[part])
    assert scorer.finish() == figures(labels, clusters)


def test_a_window_of_one_label_scores_its_largest_cluster_and_is_not_mixed():
    found = figures(np.zeros(3000), np.arange(3000) % 10 == 0)
    assert found["ari_window"] == pytest.approx(0.9)
    assert "ari_mixed" not in found


def test_noise_is_not_scored_and_tiny_clusters_do_not_count_towards_k():
    labels = np.arange(4000) % 2
    clusters = labels.copy()
    labels[::7], clusters[::7] = -1, 0
    clusters[1::700] = 9
    found = figures(labels, clusters, noise=-1)
    assert (found["purity"], found["k"]) == (1.0, 2.0)


def test_precision_and_recall_treat_each_cluster_as_its_commonest_label():
    labels, clusters = muddled(3, 900)
    labels[:60] = 4  # a label that wins no cluster
    clusters %= 4
    named = {cluster: np.bincount(labels[clusters == cluster]).argmax() for cluster in set(clusters)}
    answers = [named[cluster] for cluster in clusters]
    expected = metrics.precision_recall_fscore_support(labels, answers, average="macro", zero_division=0)
    found = figures(labels, clusters)
    assert [found["precision"], found["recall"], found["f"]] == pytest.approx(expected[:3])
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(labels, answers))


def test_a_short_stream_is_scored_whole_but_for_its_unassigned_start():
    labels = np.arange(200) % 2
    assert figures(labels, np.where(np.arange(200) < 64, -1, labels))["ari_window"] == 1.0
    assert figures(labels, np.full(200, -1)) == {}


@given(seeds, st.sampled_from([0, 1e8]))
def test_silhouette_and_davies_bouldin_are_scikit_learns_at_any_offset(seed, offset):
    x, labels, _ = generate("steady", 150, dims=3, seed=seed)
    labels[:10], labels[10] = 0, 77
    assert geometry.silhouette(x + offset, labels) == pytest.approx(
        metrics.silhouette_score(x, labels), abs=1e-5
    )
    assert geometry.davies_bouldin(x + offset, labels) == pytest.approx(
        metrics.davies_bouldin_score(x, labels), abs=1e-5
    )


def test_geometry_ignores_units_and_bears_gaps():
    x, labels, _ = generate("steady", 6_000, dims=3)

    def measure(values):
        scorer = geometry.GeometryFigures()
        scorer.add(values, labels)
        return scorer.finish()

    clean = measure(x)
    assert measure(x * [1e-6, 1, 1e6] + [0, 1e7, 0]) == pytest.approx(clean)
    x[::20, 0] = np.nan
    assert measure(x) == pytest.approx(clean, abs=0.02)


@pytest.mark.parametrize(("marks", "tolerance"), [(predictions.MARKS, 1e-12), (64, 0.02)])
def test_a_classifiers_figures_are_scikit_learns(monkeypatch, marks, tolerance):
    monkeypatch.setattr(predictions, "MARKS", marks)
    rng = np.random.default_rng(0)
    truths = rng.choice(["a", "b", "c"], 1001, p=[0.7, 0.2, 0.1])
    answers = np.where(rng.random(1001) < np.linspace(0, 1, 1001), truths, "a")
    scorer = predictions.PredictionFigures()
    scorer.add(truths, answers)
    found = scorer.finish()
    assert found["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(truths, answers))
    assert list(found["precision"].values()) == pytest.approx(
        metrics.precision_score(truths, answers, average=None)
    )
    assert found["accuracy_second_half"] == pytest.approx(np.mean((truths == answers)[500:]), abs=tolerance)


def test_a_categorys_values_are_all_equally_far_apart_whatever_their_codes():
    def measure(codes):
        scorer = geometry.GeometryFigures(categories=1)
        scorer.add(np.array(codes * 100, float)[:, None], np.array([0, 0, 1, 1] * 100))
        return scorer.finish()

    found = measure([0, 1, 2, 3])
    assert found == pytest.approx(measure([0, 40, 1, 41]))
    assert (found["squared_error"], found["silhouette"]) == pytest.approx((0.25, 1 - 100 / 199))
