"""A saved model on a worker, new settings at a restart, and answers that come a second time."""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.broker.messages import read_table
from tests.consumers.kafka.site import ids

pytestmark = pytest.mark.kafka

ANSWER = ["row", "model", "cluster", "score", "outlier"]


def answers(outputs):
    return [[output[name] for name in ANSWER] for output in outputs]


def events(site, kind):
    return [event for event in site.output("events") if event["type"] == kind]


@pytest.fixture
def run(cli, tmp_path):
    def run(messages, *options):
        source, out = tmp_path / "in.jsonl", tmp_path / "out.parquet"
        source.write_bytes(b"\n".join(message.value for message in messages))
        finished = cli("run", source, "--out", out, *options)
        assert finished.code == 0, finished.err
        return pa.parquet.read_table(out).to_pylist()

    return run


@pytest.mark.parametrize("options", [[], ["--no-learn"]], ids=["learning", "holding"])
def test_a_loaded_model_answers_as_in_run_across_a_crash(
    site, run, tmp_path, without_last_checkpoint, options
):
    messages, saved = site.messages(3000), tmp_path / "saved"
    run(messages[:1250], "--save", saved, "--seed", 3)
    for part in (messages[1250:2250], messages[2250:]):
        site.send(part)
        assert "another state" not in site.drain("--load", saved, *options).err

    assert answers(site.output("assignments")) == answers(run(messages[1250:], "--load", saved, *options))
    assert events(site, "settings") == []


def test_learn_first_holds_as_in_run_across_a_restart(site, run):
    messages = site.messages(2500)
    for part in (messages[:500], messages[500:]):
        site.send(part)
        site.drain("--learn-first", 1000)

    outputs = site.output("assignments")
    assert answers(outputs) == answers(run(messages, "--learn-first", 1000))
    assert sum(output["outlier"] for output in outputs[1500:]) > 900


def test_no_learn_needs_models_and_load_a_sound_file(site, tmp_path):
    site.feed(250)
    (broken := tmp_path / "broken").write_text("no state")

    assert "name a file with --load" in site.consume("--no-learn").err
    assert f"--load {broken}: this is not a saved" in site.consume("--load", broken).err
    assert site.offsets() == {}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--set", "ide.window=512"], "ide.window"),
        (["--model", "ide,birch"], "--model"),
        (["--features", "f0,f1,f2"], "--features"),
        (["--no-learn"], "--no-learn"),
    ],
    ids=["parameter", "model", "features", "no-learn"],
)
def test_new_settings_take_effect_at_a_recorded_offset_after_a_crash_and_ids_last(
    site, without_last_checkpoint, options, words
):
    site.send(site.messages(2000, phase=10_000))
    site.drain()
    for _ in range(2):
        site.feed(500)
        assert "another state" not in site.drain(*options).err

    [change] = events(site, "settings")
    assert (change["offset"], change["row"]) == (2000, 2000)
    assert words in change["change"]
    outputs = [output for output in site.output("assignments") if output["model"] == "ide"]
    assert [output["row"] for output in outputs] == list(range(3000))
    known = ids(outputs[1500:2000])
    assert sum(output["cluster"] in known for output in outputs[2000:]) > 950


def test_a_reset_that_answers_again_says_so_and_marks_the_second_answers(site):
    site.send([*site.messages(500), b"junk", *site.messages(250, format="arrow")])
    site.drain()
    for repeat in (1, 2):
        assert f"repeat={repeat}" in site.reset("--from", "earliest", "--keep-model").out
        site.send([{"f0": repeat}])
        site.drain()

    told = [(event["offset"], event["repeat"], event["repeat_until"]) for event in events(site, "reset")]
    assert told == [(0, 1, 502), (0, 2, 503)]
    marks = read_table(site.connection, f"{site.group}.assignments")["repeat"].to_pylist()
    assert marks == [None] * 750 + [1] * 750 + [None] + [2] * 751 + [None]
    assert [reject.get("repeat") for reject in site.output("rejects")] == [None, 1, 2]


def test_a_device_that_moves_to_another_partition_meets_none_of_its_ids_again(site):
    site.create(2)
    for partition in (0, 1):
        site.send([(b"pump", one.value, []) for one in site.messages(500, partition)], partition)
        site.drain("--by", "@key")

    before, after = (
        ids(read_table(site.connection, f"{site.group}.assignments", p).to_pylist()) for p in (0, 1)
    )
    assert before
    assert after
    assert not before & after


def test_a_worker_logs_each_drift(site):
    site.feed(4000)

    log = site.drain().err

    assert log.count("Drift since") == len(events(site, "drift")) > 0


@pytest.mark.parametrize("option", ["--ignore", "--features", "--keep", "--label"])
def test_a_field_that_one_partition_lacks_stops_no_worker(site, option):
    site.create(2)
    site.send([json.loads(one.value) | {"extra": row % 3} for row, one in enumerate(site.messages(1500))])
    site.feed(1500, partition=1)

    site.drain(option, "f0,extra" if option == "--features" else "extra")

    assert len(site.output("assignments")) == 3000


def test_one_odd_time_stops_no_worker(site):
    records = [
        json.loads(one.value) | {"at": 1_700_000_000 + row} for row, one in enumerate(site.messages(750))
    ]
    for row, odd in zip(range(100, 700, 100), ["soon", -1e30, [], "2024-13-45", 10**30, None], strict=True):
        records[row]["at"] = odd
    site.send(records)

    site.drain("--time", "at")

    assert len(site.output("assignments")) + len(site.output("rejects")) == 750
    assert len(site.output("rejects")) <= 6


@pytest.mark.parametrize("options", [[], ["--by", "@key"]], ids=["one stream", "by device"])
def test_a_change_stays_open_across_restarts_until_it_recovers(site, options):
    readings = np.random.default_rng(0).normal(size=(6000, 2))
    readings[3000:4500, 1] += 8
    messages = [(b"pump", {"flow": flow, "heat": heat}, []) for flow, heat in readings.tolist()]

    def summary_after(start, stop):
        site.send(messages[start:stop])
        return site.drain(*options).out

    assert "still open" in summary_after(0, 4000)
    assert re.search(r"row 3,000 +1,001 rows so far, still open.*heat rose", summary_after(4000, 4001))
    assert re.search(r"row 3,000 +1,500 rows until it recovered", summary_after(4001, 5999))
    assert "heat rose" not in summary_after(5999, 6000)
