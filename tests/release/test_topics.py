"""A worker takes over a group from the topics and offsets that release 0.1.0 left on a broker."""

import json
import struct
from hashlib import sha256

import pytest
from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition

from idestream_core.transport.topics import find_topic
from tests.broker.messages import create, read_all, read_json, send
from tests.release.stored import Stored, assert_same_ids, cases

pytestmark = pytest.mark.kafka


def renamed(progress, **names):
    """A `progress` message names its group and its input's id, which differ on the test's broker."""
    text = json.dumps(json.loads(progress[52:]) | names).encode()
    return progress[:12] + struct.pack("<Q", len(text)) + sha256(text).digest() + text


def messages(table):
    return [(message["key"], message["value"], []) for message in table.to_pylist()]


def lay_out(stored, connection, topic, group):
    """The broker as the release left it."""
    facts, checkpoints = stored.facts, stored.table("checkpoints")
    send(connection, topic, messages(stored.table("input")[: facts["offset"]]))
    with connection.admin() as admin:
        names = {"group": group, "topic_id": find_topic(admin, topic).id}
    create(connection, f"{group}.checkpoints", settings={"cleanup.policy": "compact"})
    entries = [
        (key, renamed(value, **names) if key == b"progress" else value, [])
        for key, value, _ in messages(checkpoints)
    ]
    send(connection, f"{group}.checkpoints", entries)

    # Transaction markers took up offsets, which this copy lacks.
    note = json.loads(facts["metadata"])
    note["idestream"]["read_from"] = int(
        (checkpoints["offset"].to_numpy() < note["idestream"]["read_from"]).sum()
    )
    consumer = KafkaConsumer(bootstrap_servers=connection.bootstrap_servers, group_id=group)
    consumer.commit({TopicPartition(topic, 0): OffsetAndMetadata(facts["offset"], json.dumps(note), -1)})
    consumer.close()


@pytest.mark.parametrize("name", cases("topics"))
def test_a_group_goes_on_at_its_offset_with_its_rows_and_ids(name, connection, unique, cli):
    stored, topic, group = Stored("topics", name), unique("in"), unique("g")
    lay_out(stored, connection, topic, group)
    further = messages(stored.table("input")[stored.facts["offset"] :])
    worker = [
        "consume",
        "--bootstrap-servers",
        connection.bootstrap_servers,
        "--topic",
        topic,
        "--group",
        group,
    ]

    # The first worker hears of one device only. The second must find the others in what the first wrote.
    # If the release was killed, the first replays, and finds that today's answers are not those of 0.1.0.
    was_killed = stored.facts["checkpoint_offset"] < stored.facts["offset"]
    for part, replays in ((further[:1], was_killed), (further[1:], False)):
        send(connection, topic, part)
        finished = cli(*worker, *stored.facts["options"], "--until-idle", 0.01)
        assert finished.code == 0, finished.err
        assert ("another state" in finished.err) == replays

    ours, released = read_json(connection, f"{group}.assignments"), stored.table("learning").to_pylist()
    places = [name for name in ("row", "offset", "device") if name in released[0]]
    assert [[each[name] for name in places] for each in ours] == [
        [each[name] for name in places] for each in released
    ]
    clear = [
        (new["cluster"], old["cluster"])
        for new, old in zip(ours, released, strict=True)
        if not old["outlier"]
    ]
    assert_same_ids("ide", *zip(*clear, strict=True), stored.facts["next_ids"]["ide"])
    assert read_all(connection, f"{group}.rejects") == []
