"""What a worker refuses, and how `reset` leads on from there."""

import signal
import struct

import pytest
from kafka import OffsetAndMetadata

from idestream_core.pipeline.pipeline import Pipeline
from tests.broker.fixtures import both_clients
from tests.broker.messages import create, raw_admin, raw_consumer, read_all, send, wait_until
from tests.consumers.kafka.site import ids

pytestmark = pytest.mark.kafka


def refusal(site, *options):
    finished = site.consume(*options)
    assert finished.code == 1
    return finished.err.splitlines()[-1]


def rewrite(site, key, change):
    topic = f"{site.group}.checkpoints"
    last = {message.key: message.value for message in read_all(site.connection, topic)}
    send(site.connection, topic, [(key, change(last[key]), [])])


def delete_topic(site, topic):
    with raw_admin(site.connection) as admin:
        admin.delete_topics([topic])
        wait_until(lambda: topic not in admin.list_topics())


@pytest.fixture
def begun(site):
    site.feed(2000)
    site.drain()
    return site


def assert_reset_starts_afresh(site, *options):
    assert "starts afresh at offset 2000" in site.reset().out
    site.feed(1000)
    site.drain(*options)
    outputs = site.output("assignments")
    assert [output["row"] for output in outputs] == list(range(3000))
    assert min(ids(outputs[2000:])) > max(ids(outputs[:2000]))


@pytest.mark.parametrize(
    ("key", "change", "words"),
    [
        (b"main/0", lambda value: value[:-1] + bytes([value[-1] ^ 1]), "corrupt"),
        (b"main/0", lambda value: None, "corrupt"),
        (b"progress", lambda value: b"garbage", "not a saved"),
        (b"progress", lambda value: value[:8] + struct.pack("<I", 99) + value[12:], "newer"),
    ],
    ids=["flipped", "missing", "garbage", "newer"],
)
def test_a_bad_checkpoint_is_refused_and_reset_reuses_no_id(begun, key, change, words):
    rewrite(begun, key, change)

    line = refusal(begun)

    assert words in line
    assert "idestream reset" in line
    assert "cannot keep the model" in begun.reset("--keep-model").err
    assert_reset_starts_afresh(begun)


def test_a_deleted_checkpoint_topic_is_noticed(begun):
    delete_topic(begun, f"{begun.group}.checkpoints")

    assert "that state is gone" in refusal(begun)
    assert_reset_starts_afresh(begun)


def test_a_running_worker_writes_no_part_of_its_state_to_a_new_checkpoint_topic(site):
    site.create(2)
    site.feed(250)
    worker = site.spawn()
    wait_until(lambda: site.offsets() == {0: 250})

    delete_topic(site, f"{site.group}.checkpoints")
    site.feed(250, partition=1)

    assert worker.wait(120) == 1
    assert "that state is gone" in worker.log.splitlines()[-1]


def test_a_checkpoint_made_for_other_devices_is_refused_by_name(begun):
    assert "--by was unset, not f0" in refusal(begun, "--by", "f0")
    assert_reset_starts_afresh(begun, "--features", "f0,f1")


@both_clients
def test_unread_records_lost_to_retention_are_refused_until_reset_skips_them(begun):
    assert "nothing was changed" in begun.reset("--keep-model").out
    begun.feed(500)
    begun.delete_input_before(2250)

    assert "lost offsets 2000 to 2249" in refusal(begun)
    assert "keeps its model at offset 2250, skipping 250 offsets" in begun.reset("--keep-model").out

    begun.drain()
    outputs = begun.output("assignments")
    assert [output["offset"] for output in outputs] == [*range(2000), *range(2250, 2500)]
    assert all(output["cluster"] >= 0 for output in outputs[2000:])
    assert ids(outputs[2000:]) & ids(outputs[:2000])


def test_retention_must_cover_the_checkpoint_and_reset_then_reuses_no_row_or_id(
    site, without_last_checkpoint
):
    site.feed(4000)
    site.drain()
    site.delete_input_before(4000)

    assert "reset" in refusal(site)
    assert site.reset("--keep-model").code == 0

    site.feed(2000)
    site.drain()
    assert [output["row"] for output in site.output("assignments")] == list(range(6000))
    born = [event["cluster"] for event in site.output("events") if event["type"] == "born"]
    assert len(set(born)) == len(born) > 3


def test_a_replay_that_ends_in_another_state_is_logged_and_reissues_no_id(
    site, without_last_checkpoint, monkeypatch, caplog
):
    site.feed(4000)
    site.drain()
    site.feed(2000)
    process = Pipeline.process
    # As another release might, the replay forms fewer clusters than the first run did.
    monkeypatch.setattr(
        Pipeline, "process", lambda self, batch, learn=True: process(self, batch, self.rows >= 4000)
    )

    site.drain()

    assert "the replay ended in another state" in caplog.text
    assert [output["row"] for output in site.output("assignments")] == list(range(6000))
    born = [event for event in site.output("events") if event["type"] == "born"]
    assert born[-1]["row"] > 4000
    assert len({event["cluster"] for event in born}) == len(born)


def test_a_replaced_input_topic_is_refused(begun):
    delete_topic(begun, begun.topic)
    begun.feed(2500)

    assert "the topic was replaced" in refusal(begun)
    assert "keeps its model at offset 0" in begun.reset("--keep-model").out
    begun.drain()
    assert len(begun.output("assignments")) == 4500


@both_clients
def test_a_topic_replaced_under_a_paused_worker_loses_and_repeats_nothing(site):
    site.feed(500)
    worker = site.spawn(environment={})
    wait_until(lambda: site.offsets() == {0: 500})
    worker.send_signal(signal.SIGSTOP)
    delete_topic(site, site.topic)
    site.feed(2000)
    worker.send_signal(signal.SIGCONT)

    assert worker.wait(120) == 1
    assert "was replaced" in worker.log.splitlines()[-1]
    assert site.reset("--keep-model").code == 0
    site.drain()
    assert [output["offset"] for output in site.output("assignments")] == [*range(500), *range(2000)]


@both_clients
def test_a_running_worker_stops_when_its_topic_is_deleted(site):
    site.feed(250)
    worker = site.spawn()
    wait_until(lambda: site.offsets() == {0: 250})

    delete_topic(site, site.topic)

    assert worker.wait(120) == 1
    assert f"there is no topic {site.topic}" in worker.log.splitlines()[-1]


def test_moved_group_offsets_repeat_nothing_and_reset_from_moves_them(begun, caplog):
    with raw_admin(begun.connection) as admin:
        admin.alter_group_offsets(begun.group, {begun.source: OffsetAndMetadata(0)})

    begun.drain()
    assert "the group's offset was moved to 0" in caplog.text
    assert len(begun.output("assignments")) == 2000

    assert begun.reset("--from", "earliest", "--partition", 0).code == 0
    begun.drain()
    assert len(begun.output("assignments")) == 4000


@pytest.mark.parametrize(
    ("suffix", "policy"),
    [
        (None, "compact"),
        (None, "compact,delete"),
        ("assignments", "compact"),
        ("checkpoints", "delete"),
        ("checkpoints", "compact,delete"),
    ],
)
def test_a_topic_that_would_lose_data_is_refused(site, suffix, policy):
    name = f"{site.group}.{suffix}" if suffix else site.topic
    create(site.connection, name, 1, {"cleanup.policy": policy})
    site.create()

    line = refusal(site)

    assert name in line
    assert "cleanup.policy" in line


@both_clients
def test_a_missing_topic_or_group_is_named_and_not_created(site):
    assert f"there is no topic {site.topic}" in refusal(site)
    assert f"there is no topic {site.topic}" in site.reset().err
    with raw_admin(site.connection) as admin:
        assert site.topic not in admin.list_topics()
    site.create()
    assert "neither offsets nor checkpoints" in site.reset().err
    with raw_admin(site.connection) as admin:
        assert not [name for name in admin.list_topics() if name.startswith(site.group)]


@both_clients
def test_a_group_that_another_application_uses_is_refused_and_left_alone(site):
    site.feed(250)
    with raw_consumer(
        site.connection, group_id=site.group, client_id="billing", auto_offset_reset="earliest"
    ) as other:
        other.subscribe([site.topic])
        wait_until(lambda: other.poll(1000, 10))
        assert "it has a member called billing" in refusal(site)
        other.commit()

    assert "offsets that no idestream worker committed" in refusal(site)
    assert "another application" in site.reset().err
    assert site.offsets() == {0: 10}
    with raw_admin(site.connection) as admin:
        assert f"{site.group}.assignments" not in admin.list_topics()


def test_a_group_serves_one_topic_and_a_checkpoint_topic_one_group(begun, unique):
    create(begun.connection, other := unique("other"))

    assert f"it reads the topic {begun.topic}" in refusal(begun, "--topic", other)
    shared = ["--group", unique("second"), "--checkpoints-topic", f"{begun.group}.checkpoints"]
    assert f"holds the checkpoints of the group {begun.group}" in refusal(begun, *shared)
    assert "named twice" in refusal(begun, "--assignments-topic", begun.topic)
