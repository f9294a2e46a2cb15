import numpy as np

from benchmarks.ide_quality import POWER_CHANGES, household, labelled
from idestream import IDEStream
from idestream_core.evaluation.labelled import figures
from tests.needs import need_data


def test_kdd99_is_clustered_by_kind_of_traffic_under_lasting_ids():
    need_data("kddcup.data_10_percent.gz")
    x, labels = labelled("kdd99")
    found = figures(labels, IDEStream().predict_then_learn(x))
    assert found["ari_mixed"] >= 0.51
    assert found["ari_stream"] >= 0.9
    assert found["purity"] >= 0.99
    assert found["k"] <= 4


def test_power_has_the_households_states_and_its_few_lasting_changes():
    need_data("household_power_consumption.zip")
    _, states, ids, drifts = household()
    assert len({np.bincount(ids[state & (ids >= 0)]).argmax() for state in states.values()}) == 4
    assert np.sort(np.bincount(ids + 1))[-12:].sum() >= 0.99 * len(ids)
    assert len(drifts) <= 60
    for began, days in POWER_CHANGES.values():
        assert any(0 <= (when - np.datetime64(began)) / np.timedelta64(1, "D") <= days for when, _ in drifts)
