import json
import re
import time

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from idestream_consumers.sinks import webhook
from idestream_consumers.sinks.webhook import Webhook, payload
from idestream_core.errors import SettingError
from idestream_core.models.events import Event, FeatureChange
from tests.broker.messages import wait_until
from tests.streams import generate, write_csv
from tests.webhook import KEY, receiving


def drift(row=900, feature="pressure", **fields):
    return Event("drift", row, "ide", start_row=row - 30, features=[FeatureChange(feature, 2, 5)], **fields)


def rows(posts):
    return [post["event"]["row"] for post in posts]


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(webhook, "FIRST_PAUSE", 0.01)


def test_drifts_and_recoveries_are_posted_in_order_with_sentence_and_device():
    events = [
        Event("born", 5, "ide", 0),
        drift(device="pump-7"),
        Event("recovered", 990, "ide", drift_row=900),
    ]
    with receiving() as receiver, Webhook(receiver.url + "\n", "plant") as hook:
        hook.notify(events, partition=2)
    first, second = receiver.posts
    assert all(
        words in first["text"] for words in ("plant partition 2", "pump-7", "pressure rose from 2 to 5")
    )
    assert (first["device"], first["partition"], first["event"]) == ("pump-7", 2, events[1].to_dict())
    assert second["text"].startswith("Recovery")
    path, headers, _ = receiver.attempts[0]
    assert (path, headers["Content-Type"]) == (f"/{KEY}", "application/json")


def test_the_id_is_the_same_for_a_repeat_and_differs_for_any_other_change():
    def identity(*arguments):
        return json.loads(payload(*arguments))["id"]

    others = [(drift(901), "a", 0), (drift(), "b", 0), (drift(), "a", 1), (drift(device="x"), "a", 0)]
    assert identity(drift(), "a", 0) == identity(drift(), "a", 0)
    assert len({identity(*each) for each in [(drift(), "a", 0), *others]}) == 5


@given(st.text())
@example("<!channel> @here <@U123> <#C1>")
@example("`\n[pay here](https://elsewhere.example) @all")
def test_names_from_the_data_stay_inside_code_spans_and_mention_nobody(text):
    post = json.loads(payload(drift(feature=text, device=text), text))
    assert re.fullmatch(r"Drift in `[^`<>@\n\r]*`: `[^`<>@\n\r]+`", post["text"])
    assert post["device"] == text


def test_old_records_wake_nobody(caplog):
    with receiving() as receiver, Webhook(receiver.url, "plant") as hook:
        hook.notify([drift(100, time="2020-01-01T00:00:00Z"), drift(200)], written=lambda row: time.time())
        hook.notify([drift(300)], written=lambda row: time.time() - 3600)
    assert rows(receiver.posts) == [200]
    assert caplog.text.count("are not posted") == 1


def test_a_passing_failure_is_tried_again_with_the_same_id():
    with (
        receiving((503, {}), (429, {"Retry-After": "0"})) as receiver,
        Webhook(receiver.url, "plant") as hook,
    ):
        hook.notify([drift(100), drift(200)])
        wait_until(lambda: len(receiver.posts) == 2)
    assert rows(receiver.posts) == [100, 200]
    assert len({body["id"] for *_, body in receiver.attempts[:3]}) == 1


def test_the_last_posts_wait_as_long_as_the_server_asks():
    with receiving((429, {"Retry-After": "1"})) as receiver, Webhook(receiver.url, "plant") as hook:
        hook.notify([drift(100), drift(200)])
    assert rows(receiver.posts) == [100, 200]


@pytest.mark.parametrize("status", [302, 404])
def test_a_refusal_is_logged_and_the_next_post_goes_out(status, caplog):
    with receiving((status, {"Location": "/moved"})) as receiver, Webhook(receiver.url, "plant") as hook:
        hook.notify([drift(100), drift(200)])
    assert rows(receiver.posts) == [200]
    assert f"status {status}" in caplog.text
    assert KEY not in caplog.text


def test_a_server_that_hangs_holds_nothing_up_and_the_queue_is_bounded(monkeypatch, caplog):
    monkeypatch.setattr(webhook, "WAITING", 3)
    monkeypatch.setattr(webhook, "CLOSING_SECONDS", 0.05)
    with receiving() as receiver:
        receiver.answering.clear()
        with Webhook(receiver.url, "plant") as hook:
            hook.notify(drift(row) for row in range(100, 110))
        assert receiver.attempts == []
        assert "further ones are dropped" in caplog.text
        assert "3 changes could not be posted" in caplog.text
        receiver.answering.set()
        wait_until(lambda: len(receiver.posts) == 3)


def test_a_login_in_the_address_is_sent_as_a_header():
    with receiving() as receiver, Webhook(receiver.url.replace("//", "//ann:p%40ss@"), "plant") as hook:
        hook.notify([drift()])
    assert receiver.attempts[0][1]["Authorization"] == "Basic YW5uOnBAc3M="


@pytest.mark.parametrize(
    "url", ["127.0.0.1/KEY", "file:///KEY", "http:///KEY", "http://127.0.0.1:x/KEY", "http://127.0.0.1/K EY"]
)
def test_a_wrong_address_is_refused_without_being_shown(url):
    with pytest.raises(SettingError, match=r"^--notify must be one address, such as https://chat\S+$"):
        Webhook(url, "plant")


@pytest.fixture
def drifting(tmp_path):
    return write_csv(tmp_path / "in.csv", generate("jumps", 4000, 3, phase=2000))


def test_run_posts_each_change_that_it_writes(cli, drifting, tmp_path):
    with receiving() as receiver:
        assert cli("run", drifting, "--events", tmp_path / "events", "--notify", receiver.url).code == 0
    events = map(json.loads, (tmp_path / "events").read_text().splitlines())
    changes = [event for event in events if event["type"] in ("drift", "recovered")]
    assert changes
    assert [post["event"] for post in receiver.posts] == changes


def test_run_finishes_when_the_webhook_fails_and_does_not_show_its_address(cli, drifting):
    with receiving() as receiver:  # it speaks no TLS
        code, out, err = cli("run", drifting, "--notify", receiver.url.replace("http", "https"))
    assert (code, len(out.splitlines())) == (0, 4001)
    assert "cannot be reached" in err
    assert "could not be posted" in err
    assert not any(secret in err for secret in (KEY, "127.0.0.1"))
