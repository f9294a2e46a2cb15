import threading
import time

import numpy as np
import pyarrow as pa
import pytest

from idestream_consumers.monitoring.metrics import MAX_GRID_SIDE, MAX_GROUPS
from idestream_consumers.reporting.monitor import Monitor
from idestream_consumers.reporting.summary import summarise
from idestream_core.data.batch import Batch
from idestream_core.models.events import Event
from idestream_core.models.snapshot import Snapshot
from tests.consumers.scripted import drift, feed, groups, recovered, registered, scrape, scripted_pipeline


def values(samples, label):
    return {sample.labels[label]: sample.value for sample in samples}


@pytest.fixture
def monitor():
    return Monitor("plant", views=True)


def test_only_live_clusters_are_exported_when_k_falls(monitor):
    pipeline = scripted_pipeline()
    feed(monitor, pipeline, groups(*list(range(8)) * 100, each=1))
    assert values(scrape(monitor)["cluster_share"], "cluster") == dict.fromkeys("01234567", 0.125)
    feed(monitor, pipeline, groups(*[1, 1, 4, 6] * 100, each=1))
    found = scrape(monitor)
    assert values(found["cluster_share"], "cluster") == {"1": 0.5, "4": 0.25, "6": 0.25}
    assert found["clusters"][0].value == len(found["cluster_radius"]) == 3


def test_a_partition_that_moves_away_takes_all_its_series_along(monitor):
    for partition in (0, 1):
        feed(monitor, scripted_pipeline(), groups(1), partition=partition, events=[drift(900, 2)])
        monitor.set_lag(partition, 5)
    monitor.forget(0)
    partitions = {
        sample.labels.get("partition") for samples in scrape(monitor).values() for sample in samples
    }
    assert partitions == {None, "1"}
    assert "Partition 0: 1,000 records" in summarise(monitor)


@registered
def test_a_restored_model_is_exported_before_any_new_record(monitor):
    pipeline = scripted_pipeline()
    feed(Monitor("earlier"), pipeline, groups(*[1, 2] * 500, each=1))
    monitor.watch(pipeline, partition=4)
    monitor.tick()
    found = scrape(monitor)
    assert (found["clusters"][0].value, found["records_total"][0].value) == (2, 0)


def test_two_pipelines_in_one_process_keep_their_own_metrics():
    monitors = Monitor("same", views=True), Monitor("same", views=True)
    feed(monitors[0], scripted_pipeline(), groups(1))
    feed(monitors[1], scripted_pipeline(), groups(1, 2))
    assert [scrape(each)["records_total"][0].value for each in monitors] == [1000, 2000]


def test_series_are_bounded_however_many_clusters_cells_and_fields_there_are(monitor):
    changes = [Event("schema", row, "scripted", field=f"f{row}", change="appeared") for row in range(500)]
    feed(monitor, scripted_pipeline(), groups(*range(1000), each=1), events=changes)
    monitor.show("map", Snapshot(grids={"hits": np.full((100, 40), 3.0)}), partition=1)
    found = scrape(monitor)
    assert len(found["cluster_share"]) == MAX_GROUPS
    assert [cell.value for cell in found["grid_cell"]] == [3.0] * MAX_GRID_SIDE**2
    assert set(values(found["schema_change_timestamp_seconds"], "field")) == {
        f"f{n}" for n in range(490, 500)
    }


def test_no_metric_names_a_device(monitor):
    columns = groups(1, each=30_000) | {"machine": [f"pump-{row % 200}" for row in range(30_000)]}
    feed(monitor, scripted_pipeline(by="machine"), columns, events=[drift(900, 2, device="pump-7")])
    found = scrape(monitor)
    assert found["model_devices"][0].value == 200
    assert "pump" not in str(found)
    assert "pump-7" in summarise(monitor)


def test_the_last_drift_is_exported_with_its_features(monitor):
    feed(monitor, scripted_pipeline(), groups(1), events=[drift(500, 9, "old"), drift(900, 2, 'a "b"\n\\')])
    found = scrape(monitor)
    assert values(found["drift_feature_before"], "feature") == {'a "b"\n\\': 240.8}
    assert values(found["drift_feature_after"], "feature") == {'a "b"\n\\': 235.6}
    assert values(found["events_total"], "type")["drift"] == 2


def test_a_change_is_open_until_it_recovers(monitor):
    pipeline = scripted_pipeline()
    feed(monitor, pipeline, groups(1), events=[drift(500, 2)])
    assert scrape(monitor)["open_changes"][0].value == 1
    feed(monitor, pipeline, groups(1), events=[recovered(1500, 500)])
    assert scrape(monitor)["open_changes"][0].value == 0


@registered
@pytest.mark.parametrize(("own_age", "message_age"), [(None, 0), (0, 0), (30, 0), (None, 30), (0, 30)])
def test_a_drift_is_as_old_as_its_record_or_its_message(monitor, own_age, message_age):
    pipeline, now, day = scripted_pipeline(), time.time(), 86_400
    result = pipeline.process(Batch.of(pa.table(groups(1))))
    own = None if own_age is None else f"{np.datetime64(int(now - own_age * day), 's')}Z"
    result.events.append(drift(900, 2, time=own))
    monitor.observe(pipeline, result, written=lambda _: now - message_age * day)
    assert round(scrape(monitor)["drift_age_seconds"][0].value / day) == max(own_age or 0, message_age)


def test_rolling_figures_forget_all_but_the_latest_records(monitor):
    labels = ["a", "b"] * 1000 + ["a"] * 500 + ["b"] * 400 + ["a"] * 100
    feed(monitor, scripted_pipeline(), groups(0, 0, 0, 0, 1, 2, each=500) | {"label": labels}, size=70)
    found = scrape(monitor)
    assert found["rolling_purity"][0].value == 0.9
    assert found["rolling_adjusted_rand_index"][0].value == pytest.approx(0.6396, abs=1e-4)


def test_durations_fall_in_their_buckets(monitor):
    for seconds in (0.01, 0.02, 1000):
        monitor.time("commit", seconds)
    buckets = values(scrape(monitor)["commit_seconds_bucket"], "le")
    assert (buckets["0.005"], buckets["0.01"], buckets["300.0"], buckets["+Inf"]) == (0, 1, 2, 3)


def test_a_scrape_neither_waits_for_a_busy_model_nor_looks_at_it(monitor, monkeypatch):
    pipeline = scripted_pipeline()
    feed(monitor, pipeline, groups(1))
    entered, release, lookers = threading.Event(), threading.Event(), []

    def stuck():
        lookers.append(threading.current_thread())
        entered.set()
        release.wait(60)
        return {}

    monkeypatch.setattr(pipeline, "snapshots", stuck)
    driver = threading.Thread(target=monitor.catch_up)
    driver.start()
    entered.wait(60)
    assert scrape(monitor)["clusters"][0].value == 1
    assert driver.is_alive()
    release.set()
    driver.join()
    assert lookers == [driver]


@registered
def test_a_partition_that_returns_has_the_changes_open_that_its_checkpoint_has(monitor):
    pipeline, first = scripted_pipeline(), drift(500, 2)
    feed(monitor, pipeline, groups(1), events=[first, drift(800, 2)])
    monitor.forget(0)
    feed(Monitor("elsewhere"), pipeline, groups(1), events=[recovered(1500, 800)])
    monitor.watch(pipeline, open_drifts=[first])
    assert scrape(monitor)["open_changes"][0].value == 1
    assert "1,550 rows so far, still open" in summarise(monitor)
    feed(monitor, pipeline, groups(1), events=[recovered(2500, 500)])
    assert [change.state for change in monitor.partitions[0].changes.kept] == ["recovered", "unknown"]
