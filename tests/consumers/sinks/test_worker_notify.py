"""`consume --notify` on a real broker."""

import signal
import time

import pytest

from idestream_consumers.sinks import webhook
from tests.broker.messages import raw_producer
from tests.consumers.kafka.faults import program
from tests.webhook import KEY, receiving

pytestmark = pytest.mark.kafka


def changes(site):
    return [
        (event["type"], event["row"]) for event in site.output("events") if event["type"] in webhook.HEADINGS
    ]


def posted(receiver):
    return [(post["event"]["type"], post["event"]["row"]) for post in receiver.posts]


def test_only_committed_changes_are_posted_and_a_restart_repeats_none(site):
    site.feed(1500)
    site.drain()
    site.feed(250)  # these begin with a drift, and go into one transaction
    with receiving() as receiver:
        killed = site.spawn("--notify", receiver.url, program=program("before", "commit", 1, "SIGKILL"))
        assert killed.wait(120) == -signal.SIGKILL, killed.log
        assert receiver.posts == []
        for _ in range(2):
            finished = site.drain("--notify", receiver.url)
    assert posted(receiver) == changes(site) != []
    assert {(post["source"], post["partition"]) for post in receiver.posts} == {(site.group, 0)}
    assert KEY not in killed.log + finished.err


def test_catching_up_on_old_messages_posts_only_the_changes_in_new_ones(site):
    site.create()
    with raw_producer(site.connection) as producer:
        for key, value, _ in site.messages(2500):
            producer.send(site.topic, value, key, timestamp_ms=int((time.time() - 3600) * 1000))
    site.feed(1500)
    with receiving() as receiver:
        site.drain("--notify", receiver.url)
    old = [change for change in changes(site) if change[1] < 2500]
    assert old
    assert posted(receiver) == changes(site)[len(old) :] != []


def test_a_webhook_that_hangs_does_not_hold_the_worker_up(site, monkeypatch):
    monkeypatch.setattr(webhook, "CLOSING_SECONDS", 0.1)
    site.feed(4000)
    with receiving() as receiver:
        receiver.answering.clear()
        finished = site.drain("--notify", receiver.url)
        assert receiver.posts == []
    assert len(site.output("assignments")) == 4000
    assert "could not be posted" in finished.err
