import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import MeanShift, estimate_bandwidth
from sklearn.metrics import adjusted_rand_score, davies_bouldin_score, silhouette_score

from idestream import Consensus
from idestream_core.evaluation.labelled import figures
from idestream_core.models.clustering.consensus.cells import Cells
from idestream_core.models.clustering.consensus.mean_shift import bandwidth, mean_shift
from idestream_core.models.clustering.consensus.vote import vote
from tests.needs import need_data
from tests.streams import generate

CRITERIA = ["silhouette", "calinski_harabasz", "elbow"]


def as_cells(points, weights, variance=0.0):
    means = np.array(points, float).reshape(len(weights), -1)
    return Cells(np.array(weights, float), means, np.full(len(means), variance * means.shape[1], float))


def final_clusters(x):
    model = Consensus(scale="none", half_life=0, trim=False)
    model.learn_many(x)
    model.settle()
    return model.predict_many(x)


@pytest.mark.parametrize("seed", range(3))
def test_mean_shift_on_weighted_cells_is_scikit_learns_on_the_repeated_records(seed):
    points = generate("steady", 150, 2, seed).x
    weights = np.random.default_rng(seed).integers(1, 4, len(points))
    cells, records = as_cells(points, weights), points.repeat(weights, axis=0)
    width = bandwidth(cells, 0.15)
    assert width == pytest.approx(estimate_bandwidth(records, quantile=0.15), rel=0.15)
    theirs = MeanShift(bandwidth=width, bin_seeding=True).fit(records).predict(points)
    assert adjusted_rand_score(theirs, mean_shift(cells, 0.15)) == 1


def test_agreed_cells_stay_together_and_a_disputed_one_joins_the_nearest_centre():
    cells = as_cells([0, 9, 20, 21, 18], [100, 100, 100, 100, 20], variance=1)
    by_birch, by_mean_shift = np.array([0, 0, 1, 1, 0]), np.array([0, 0, 1, 1, 1])
    assert vote(cells, by_birch, by_mean_shift, None, "silhouette").tolist() == [0, 0, 1, 1, 1]


def test_a_border_that_only_one_member_sees_can_win():
    cells = as_cells([0, 20, 40], [100] * 3, variance=1)
    assert vote(cells, np.array([0, 0, 0]), np.array([0, 1, 2]), None, "silhouette").tolist() == [0, 1, 2]


@pytest.mark.parametrize("criterion", CRITERIA)
def test_each_criterion_joins_cores_that_are_one_cluster(criterion):
    cells = as_cells([0, 0.3, 20, 20.3, 40, 40.3], [100] * 6, variance=1)
    assert vote(cells, np.arange(6), np.zeros(6, int), None, criterion).tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("parameters", [{"criterion": one} for one in CRITERIA] + [{"members": "birch"}])
def test_a_changing_stream_is_followed(parameters):
    stream = generate("births", 30_000, 10, phase=10_000)
    assert figures(stream.labels, Consensus(**parameters).predict_then_learn(stream.x))["ari_window"] > 0.95


def test_szeged_splits_into_the_rows_without_pressure_and_the_rest():
    weather = pd.read_csv(need_data("weatherHistory.csv.gz")).select_dtypes("number")
    clusters = final_clusters(weather.to_numpy())
    assert adjusted_rand_score(weather["Pressure (millibars)"] == 0, clusters) == 1
    assert davies_bouldin_score(weather, clusters) <= 0.19


def test_european_weather_reaches_the_papers_silhouette():
    x = pd.read_csv(need_data("weather_prediction_dataset.csv.gz")).iloc[:, 2:].to_numpy(float)
    assert silhouette_score(x, final_clusters(x)) >= 0.43
