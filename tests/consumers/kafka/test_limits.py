"""Many partitions, many devices, and batches that unpack to far more than they take."""

import json
import re
import resource
import time
from pathlib import Path

import numpy as np
import pytest

from idestream_consumers.kafka import schedule
from tests.broker.fixtures import both_clients
from tests.broker.messages import read_all, send, with_default_client

pytestmark = pytest.mark.kafka


@both_clients
@pytest.mark.parametrize(
    ("partitions", "files"), [(40, 100), pytest.param(500, 1024, marks=pytest.mark.soak)]
)
def test_a_worker_needs_no_open_file_for_a_partition(site, partitions, files):
    site.create(partitions)
    for total in (250, 500):  # the second worker has each partition to restore
        with with_default_client(site.connection).producer() as producer:
            for partition in range(partitions):
                producer.send(site.topic, partition, site.messages(250, partition))
            producer.flush(120)
        worker = site.spawn("--until-idle", "0.1", environment={})
        resource.prlimit(worker.pid, resource.RLIMIT_NOFILE, (files, files))

        assert worker.wait(600) == 0, worker.log
        assert "waiting to try again" not in worker.log
        assert site.offsets() == dict.fromkeys(range(partitions), total)


@both_clients
@pytest.mark.soak
def test_a_small_batch_that_unpacks_to_800_mb_is_refused_in_little_memory(site):
    site.feed(250)
    site.send([{"f0": 1}])
    send(site.connection, site.topic, [bytes(800 << 20)], codec="zstd")
    worker = site.spawn()
    peak = 0
    while worker.poll() is None:
        status = Path(f"/proc/{worker.pid}/status").read_text()
        peak = max([peak, *map(int, re.findall(r"VmHWM:\s+(\d+)", status))])
        time.sleep(0.05)

    assert "receive.message.max.bytes" in worker.log.splitlines()[-1]
    assert site.offsets() == {0: 251}
    assert 0 < peak < 700_000  # kB


def test_checkpoints_of_many_devices_stay_in_proportion_to_the_input(site, monkeypatch):
    monkeypatch.setattr(schedule, "SOONEST_SECONDS", 0)
    monkeypatch.setattr(schedule, "SAVING_SHARE", float("inf"))
    monkeypatch.setattr(schedule, "REPLAY_SECONDS", float("inf"))
    monkeypatch.setattr("idestream_consumers.kafka.loop.MOST_MESSAGES", 500)
    readings = np.random.default_rng(0).normal(size=(20_000, 2)).round(2).tolist()
    values = [json.dumps({"a": a, "b": b}).encode() for a, b in readings]
    site.send([(b"%d" % (row % 100), value, []) for row, value in enumerate(values)])

    site.drain("--by", "@key")

    parts = [one for one in read_all(site.connection, f"{site.group}.checkpoints") if one.key != b"progress"]
    state = sum({one.key: len(one.value or b"") for one in parts}.values())
    written = sum(len(one.value or b"") for one in parts)
    # Each waits for as much input as the one before took. That leaves the last, and the one at the stop.
    assert written <= sum(map(len, values)) + 3 * len(values) + 2 * state
