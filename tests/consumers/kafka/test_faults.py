"""Whatever befalls workers or broker, a read_committed reader sees the output of an undisturbed run."""

import os
import random
import re
import signal
import time

import pytest

from idestream_core.transport.topics import COMPACTED
from tests.broker.fixtures import LIBRARIES, both_clients
from tests.broker.messages import create, raw_admin, read_all, send, wait_until
from tests.consumers.kafka.faults import program
from tests.consumers.kafka.site import QUICK

pytestmark = pytest.mark.kafka


def short_and_long(name, short, long):
    return pytest.mark.parametrize(name, [short, pytest.param(long, marks=pytest.mark.soak)])


def metric(worker, name):
    return sum(
        map(float, re.findall(rf"^idestream_{name}\S* (\S+)$", worker.get("metrics")[1], re.MULTILINE))
    )


def test_the_audit_notices_lost_repeated_and_differing_records(site):
    site.feed(500)
    site.drain(group=site.group + "-honest")
    outputs = site.output("assignments", site.group + "-honest")
    outputs[300]["score"] += 1
    site.drain("--from", "latest")
    send(site.connection, f"{site.group}.assignments", outputs[3:] + outputs[-2:])

    counts = site.audit()

    assert (counts["lost"], counts["repeated"]) == (3, 2)
    assert counts["differing"] == 1 + counts["events"]


@both_clients
def test_a_kill_at_each_step_of_a_commit_and_a_restore_changes_nothing(site, library):
    site.create(2)
    steps = [
        ("before", "commit", 5),
        ("after", "restore", 1),
        ("before", "commit_transaction", 4) if library == "kafka-python" else ("before", "flush", 1),
        ("after", "process", 2),  # the first precompiles; this is amid the replay
        ("after", "commit", 3),
    ]
    with site.load():
        for step in steps:
            worker = site.spawn(program=program(*step, "SIGKILL"))
            assert worker.wait(120) == -signal.SIGKILL, worker.log
    site.assert_undisturbed()


@short_and_long("kills", 4, 30)
def test_kills_of_either_client_at_random_moments_change_nothing(site, kills):
    chance = random.Random(kills)
    site.create(3)
    with site.load():
        live = [site.spawn("--client", library) for library in LIBRARIES]
        for kill in range(kills):
            site.wait_for_commits()
            time.sleep(chance.uniform(0, 0.5))
            live[kill % 2].kill()
            live[kill % 2] = site.spawn("--client", LIBRARIES[kill % 2])
        site.wait_for_commits()
    for worker in live:
        worker.kill()
    site.assert_undisturbed()


@both_clients
@short_and_long("step", "commit", "flush")
def test_a_worker_frozen_past_its_session_is_fenced_and_then_works_again(site, step):
    site.create(2)
    with site.load():
        frozen = site.spawn(program=program("before", step, 7, "SIGSTOP"))
        os.waitpid(frozen.pid, os.WUNTRACED)
        other = site.spawn()
        other.wait_ready()
        site.wait_for_commits()
        frozen.send_signal(signal.SIGCONT)
        wait_until(lambda: metric(frozen, "aborts_total") > 0)
        other.stop()
        site.wait_for_commits()
    frozen.stop()
    site.assert_undisturbed()


@both_clients
def test_work_that_outlasts_the_poll_interval_is_neither_learnt_nor_written_twice(site):
    site.feed(3000)
    impatient = QUICK | {"IDESTREAM_KAFKA_MAX_POLL_INTERVAL_MS": "2000"}
    worker = site.spawn(program=program("after", "process", 3, 4), environment=impatient)
    wait_until(lambda: site.offsets() == {0: 3000})
    wait_until(lambda: metric(worker, "records_total") >= 3000 and metric(worker, "rebalances_total") >= 2)

    assert metric(worker, "records_total") == 3000
    worker.stop()
    site.assert_undisturbed()


def test_until_idle_waits_for_the_partitions_of_a_worker_that_has_died(site):
    site.create(2)
    with site.load():
        doomed, patient = site.spawn(), site.spawn("--until-idle", "1")
        wait_until(lambda: all(re.search(r"partitions: \d\n", worker.log) for worker in (doomed, patient)))
        doomed.kill()
        site.send([{"f0": 1}], partition=0)
        site.send([{"f0": 1}], partition=1)

    assert patient.wait(120) == 0
    assert site.offsets() == site.ends()


@short_and_long("rounds", 2, 15)
def test_workers_of_both_clients_join_and_leave_under_load_and_pick_up_added_partitions(site, rounds):
    site.create(3)
    with site.load():
        live = [site.spawn()]
        for turn in range(rounds):
            live.append(site.spawn("--client", LIBRARIES[1 - turn % 2]))
            wait_until(lambda: "going on at" in live[-1].log)
            site.wait_for_commits()
            if len(live) == 3:
                live.pop(0).stop()
        site.wait_for_commits()
    site.create(4)
    site.feed(1000, partition=3)
    wait_until(lambda: site.offsets().get(3) == 1000)
    for worker in live:
        worker.stop()
    site.assert_undisturbed()


@both_clients
@pytest.mark.parametrize(
    ("kill", "seconds"),
    [
        (True, 0),
        pytest.param(False, 0, marks=pytest.mark.soak),
        pytest.param(True, 60, marks=pytest.mark.soak),
    ],
)
def test_workers_outlast_the_broker_and_are_not_ready_meanwhile(own_site, own_broker, kill, seconds):
    own_site.create(2)
    with own_site.load(rate=1000):
        worker = own_site.spawn(environment={})
        own_site.wait_for_commits()
        own_broker.stop(kill)
        try:
            wait_until(lambda: worker.get("readyz")[0] == 503)
            memory = metric(worker, "process_resident_memory_bytes")
            time.sleep(seconds)
            assert worker.get("healthz")[0] == 200
            assert 0 < metric(worker, "process_resident_memory_bytes") < 1.1 * memory
        finally:
            own_broker.start()  # else the load could never be flushed
        worker.wait_ready()
        own_site.wait_for_commits()
    worker.stop()
    own_site.assert_undisturbed()


@pytest.mark.soak
@both_clients
def test_sigterm_stops_a_worker_whose_broker_is_away(own_site, own_broker):
    own_site.create(2)
    with own_site.load(rate=1000):
        worker = own_site.spawn(environment={})
        own_site.wait_for_commits()
        own_broker.process.send_signal(signal.SIGSTOP)  # it takes connections, and never answers
        try:
            wait_until(lambda: worker.get("readyz")[0] == 503)
            worker.stop()
        finally:
            own_broker.process.send_signal(signal.SIGCONT)
    assert "Traceback" not in worker.log
    own_site.assert_undisturbed()


@both_clients
def test_a_restore_from_a_really_compacted_topic_changes_nothing(site):
    checkpoints = f"{site.group}.checkpoints"
    eager = {"segment.ms": "100", "delete.retention.ms": "1", "min.cleanable.dirty.ratio": "0"}
    site.create()
    create(site.connection, checkpoints, 1, COMPACTED | eager)
    for _ in range(3):
        site.feed(1000)
        site.drain()
    with site.load():
        worker = site.spawn()
        wait_until(lambda: read_all(site.connection, checkpoints)[0].offset > 20)
        worker.kill()
    with raw_admin(site.connection) as admin:
        wait_until(lambda: admin.delete_groups([site.group])[site.group] == "OK")  # as when offsets expire

    site.assert_undisturbed()
