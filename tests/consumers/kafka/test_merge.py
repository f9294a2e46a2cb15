import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.request import urlopen

import numpy as np
import pyarrow as pa
import pytest

from idestream_consumers.kafka import merge
from idestream_consumers.monitoring.server import serve
from idestream_consumers.reporting.monitor import Monitor
from idestream_core.evaluation.labelled import figures
from idestream_core.transport.topics import ensure_topic, find_topic
from tests.broker.messages import read_all, wait_until
from tests.streams import generate, write_csv

pytestmark = pytest.mark.kafka


@pytest.fixture
def cluster(cli, broker, unique, tmp_path):
    """Runs a command against one topic and group."""

    class Commands:
        topic, group = unique("spread"), unique("merged")

        def __call__(self, *arguments):
            finished = cli(*arguments, "--bootstrap-servers", broker.address)
            assert finished.code == 0, finished.err
            return finished.out

        def work(self, stream, rows):
            source = write_csv(
                tmp_path / "in.csv", stream._replace(x=stream.x[rows], labels=stream.labels[rows])
            )
            self("produce", source, "--topic", self.topic, "--partitions", 4, "--format", "arrow")
            self("consume", "--topic", self.topic, "--group", self.group, "--until-idle", 0.3)

        def merge(self):
            return self("merge", "--group", self.group, "--until-idle", 0.1)

    return Commands()


def scrape(url):
    with urlopen(f"{url.rstrip('/')}/metrics") as answer:
        return answer.read().decode()


def read_map(connection, group):
    entries = [json.loads(message.value) for message in read_all(connection, f"{group}.clusters")]
    return {(entry["partition"], entry["cluster"]): entry["global_cluster"] for entry in entries}


def test_mapped_assignments_agree_with_the_labels_and_a_restart_keeps_the_map(cluster, connection):
    stream = generate("births", 60_000, dims=4, phase=12_000)
    cluster.work(stream, slice(36_000))
    assert " global, 5 of them live" in cluster.merge()  # a partition may have had a short-lived one
    early = read_all(connection, f"{cluster.group}.clusters")
    cluster.merge()
    assert len(read_all(connection, f"{cluster.group}.clusters")) == len(early)

    before = read_map(connection, cluster.group)
    cluster.work(stream, slice(36_000, None))
    cluster.merge()
    mapping = read_map(connection, cluster.group)
    assert before.items() <= mapping.items()

    messages = read_all(connection, f"{cluster.group}.assignments")
    outputs = [
        row for message in messages for row in pa.ipc.open_stream(message.value).read_all().to_pylist()
    ]
    outputs = [row for row in sorted(outputs, key=lambda row: row["row"]) if row["cluster"] >= 0]
    labels = np.array([row["label"] for row in outputs])
    found = figures(labels, [mapping[row["partition"], row["cluster"]] for row in outputs])
    assert found["ari_window"] >= 0.95
    assert found["ari_stream"] >= 0.95


@contextmanager
def merging(connection, group):
    """A merge in the background. Gives its monitor."""
    stop, monitor = threading.Event(), Monitor("merge", views=True, ready=False)
    job = merge.Merge(connection, f"{group}.checkpoints", f"{group}.clusters", monitor, stop.is_set)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(job.run)
        try:
            yield monitor
        finally:
            stop.set()
            running.result()


def live_ids(monitor):
    return (
        [view.id for view in monitor.partitions[0].models["merge"].snapshot.clusters] if monitor.ready else []
    )


def test_two_merges_that_follow_live_workers_agree_and_export_their_clusters(cluster, connection):
    stream = generate("births", 16_000, dims=4, phase=8_000)
    cluster.work(stream, slice(8_000))
    with merging(connection, cluster.group) as one, merging(connection, cluster.group) as other:
        cluster.work(stream, slice(8_000, None))
        wait_until(lambda: live_ids(one) == live_ids(other) == [0, 1, 2, 3])
        with serve(one, "127.0.0.1", 0) as url:
            # The new cluster is known as soon as one partition has told of it; the others follow.
            every_local = re.compile(r'^idestream_model_local_clusters\{.*model="merge".*\} 16', re.MULTILINE)
            wait_until(lambda: every_local.search(scrape(url)))
            metrics = scrape(url)
    assert set(read_map(connection, cluster.group).values()) == {0, 1, 2, 3}
    assert "idestream_model_remapped_total{" in metrics
    assert every_local.search(metrics)


@pytest.mark.soak
def test_a_merge_outlasts_its_broker(cluster, connection, own_broker):
    stream = generate("births", 16_000, dims=4, phase=8_000)
    cluster.work(stream, slice(8_000))
    with merging(connection, cluster.group) as monitor:
        wait_until(lambda: live_ids(monitor) == [0, 1, 2])
        own_broker.stop()
        try:
            wait_until(lambda: not monitor.ready)
        finally:
            own_broker.start()
        cluster.work(stream, slice(8_000, None))
        wait_until(lambda: live_ids(monitor) == [0, 1, 2, 3])


def test_a_wrong_group_is_named_and_leaves_no_topic(cli, broker, connection, unique, monkeypatch):
    monkeypatch.setattr(merge, "WORKERS_SECONDS", 0)
    code, _, err = cli("merge", "--bootstrap-servers", broker.address, "--group", unique("none"))
    assert code == 1
    assert f"there is no topic {unique('none')}.checkpoints" in err
    with connection.admin() as admin:
        assert find_topic(admin, f"{unique('none')}.clusters") is None


def test_a_topic_that_would_forget_the_map_is_refused(cli, broker, connection, unique):
    with connection.admin() as admin:
        for role in ("checkpoints", "clusters"):
            ensure_topic(admin, f"{unique('g')}.{role}", 1, {})
    code, _, err = cli("merge", "--bootstrap-servers", broker.address, "--group", unique("g"))
    assert code == 1
    assert "set it to compact" in err
