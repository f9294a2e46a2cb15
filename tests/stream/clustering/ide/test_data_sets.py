import numpy as np

from benchmarks.ide_quality import POWER_CHANGES, household, labelled
from idestream import Consensus, IDEStream
from idestream_core.evaluation.labelled import figures
from tests.needs import need_data


def test_kdd99_is_clustered_by_kind_of_traffic_under_lasting_ids():
    need_data("kddcup.data_10_percent.gz")
    x, labels = labelled("kdd99")
    runs = [figures(labels, IDEStream(seed=seed).predict_then_learn(x)) for seed in range(5)]
    found = {name: np.median([run[name] for run in runs]) for name in runs[0]}
    assert found["ari_mixed"] >= 0.5
    assert found["ari_stream"] >= 0.9
    assert found["purity"] >= 0.99
    assert found["k"] <= 4


def test_a_component_that_a_search_of_everything_leaves_alone_does_not_ask_again_at_once():
    need_data("kddcup.data_10_percent.gz")
    for model in (IDEStream(n_clusters=5), Consensus()):
        model.learn_many(labelled("kdd99")[0][:100_000])
        assert model.snapshot().counters["searches"] < 150


def test_power_has_the_households_states_and_its_few_lasting_changes():
    need_data("household_power_consumption.zip")
    found = dict.fromkeys(POWER_CHANGES, 0)
    for seed in range(5):
        _, states, ids, drifts = household(seed)
        main = {name: np.bincount(ids[state & (ids >= 0)]).argmax() for name, state in states.items()}
        assert len({main["Idle"], main["Water heater"], main["Kitchen"]}) == 3  # laundry shades into idle
        assert np.sort(np.bincount(ids + 1))[-12:].sum() >= 0.98 * len(ids)
        assert len(drifts) <= 60
        for name, (began, days) in POWER_CHANGES.items():
            delays = [(when - np.datetime64(began)) / np.timedelta64(1, "D") for when, _ in drifts]
            found[name] += any(0 <= delay <= days for delay in delays)
    # The first drop can begin while the windows refill after another event, and is then taken for the norm.
    assert found.pop("Voltage drop") >= 2
    assert min(found.values()) >= 4
