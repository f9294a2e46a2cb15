"""A model for each device."""

import numpy as np
import pyarrow as pa
import pytest

from idestream_core.data.batch import Batch
from idestream_core.errors import StateError
from idestream_core.models.clustering.base import WARM_UP
from idestream_core.pipeline.blueprint import PER_DEVICE
from idestream_core.pipeline.devices import IDLE_ROUNDS, NEWCOMERS
from idestream_core.pipeline.pipeline import MAIN, Pipeline
from idestream_core.settings import Settings
from tests.feeding import blobs, feed, run


def of(device, size, seed=0):
    return [record | {"unit": device} for record in blobs(size, seed)]


def test_each_device_gets_the_answers_that_it_would_get_alone():
    streams = {"pump": of("pump", 300, 1), "fan": of("fan", 300, 2)}
    result = run([record for pair in zip(*streams.values(), strict=True) for record in pair], by="unit")
    for device, records in streams.items():
        own = [(each["cluster"], each["score"]) for each in result.outputs if each["device"] == device]
        assert own == [
            (each["cluster"], each["score"])
            for each in run(records, parameters=PER_DEVICE, ignore=("unit",)).outputs
        ]
    assert {event.device for event in result.events} == set(streams)


@pytest.mark.parametrize("seed", range(4))
def test_large_batches_that_are_planned_in_bulk_give_what_small_ones_give(seed):
    """Devices pause for lengths around their patience, and some records are rejects."""
    random = np.random.default_rng(seed)
    units = random.choice(["a", "b", "c", "d", None], 12_000, p=[0.5, 0.3, 0.15, 0.04, 0.01])
    for start in random.integers(2_000, 12_000, 8):
        pause = units[start : start + random.choice([90, 101, 200, 900])]
        pause[pause == random.choice(["b", "c", "d"])] = "a"
    records = [
        ({"a": "?"} if row % 701 == 700 else record) | {"unit": unit}
        for row, (record, unit) in enumerate(zip(blobs(len(units), seed), units, strict=True))
    ]
    small, large = (run(records, range(0, len(units), size), by="unit") for size in (100, 400))
    assert {"silent", "resumed"} <= {event.change for event in small.events}
    assert (large.outputs, large.events, large.rejects) == (small.outputs, small.events, small.rejects)
    assert large.pipeline.checkpoint() == small.pipeline.checkpoint()


def test_a_record_without_a_device_is_a_reject():
    assert run([*of("pump", 5), *of(None, 1), *of("pump", 99), *of("", 1)], by="unit").rejects == [
        (5, "no_device"),
        (105, "no_device"),
    ]
    assert len(run([*of("pump", 100), *of(None, 400)], [100], by="unit").rejects) == 400


@pytest.mark.parametrize("cuts", [(), range(0, 500, 10)])
def test_past_the_cap_a_new_device_waits_for_an_idle_one_whose_ids_are_not_reused(cuts):
    records = [*of("b", WARM_UP - 1), *of("a", 100), *of("b", 200), *of("a", 200)]
    result = run(records, cuts, by="unit", max_devices=1)
    turned_away = range(WARM_UP + 99, WARM_UP + 99 + IDLE_ROUNDS)
    assert result.rejects == [(row, "too_many_devices") for row in turned_away]
    snapshot = result.pipeline.snapshots()["ide"]
    assert (snapshot.gauges, snapshot.counters) == (
        {"devices": 1},
        {"evicted_devices": 2, "overflow_records": IDLE_ROUNDS},
    )
    assert max(result.clusters[:163]) < min(result.clusters[-100:])


def test_a_checkpoint_holds_only_the_devices_that_changed_and_restores_them_all():
    settings = Settings(by="unit", max_devices=3)
    pipeline = feed(Pipeline(settings), [*of("a", 70), *of("b", 70), *of("c", 70)]).pipeline
    parts = pipeline.checkpoint(changed_only=True)
    feed(pipeline, [*of("c", 5), *of("d", 70)])
    changed = pipeline.checkpoint(changed_only=True)
    assert {name: data is not None for name, data in changed.items()} == {
        MAIN: True,
        "device/a": False,
        "device/c": True,
        "device/d": True,
    }
    restored = Pipeline(settings)
    restored.restore(parts | changed)
    more = [*of("e", 80), *of("c", 80), *of("b", 80)]
    assert feed(restored, more).outputs == feed(pipeline, more).outputs
    with pytest.raises(StateError, match="2 of its 3 devices"):
        Pipeline(settings).restore(changed)


@pytest.mark.slow
def test_among_500_devices_the_one_that_shifts_is_named_and_few_others():
    devices, rounds, shift_at, faulty = 500, 800, 500, 137
    random = np.random.default_rng(5)
    x = random.normal(size=(rounds, devices, 4)) + random.uniform(-50, 50, (devices, 4))
    x[shift_at:, faulty, 2] += 6
    table = pa.table([*x.reshape(-1, 4).T, np.tile(np.arange(devices), rounds)], [*"abcd", "unit"])
    drifts = [
        event
        for event in Pipeline(Settings(by="unit")).process(Batch.of(table)).events
        if event.type == "drift"
    ]
    first = next(event for event in drifts if event.device == str(faulty))
    assert shift_at <= first.row // devices < shift_at + 200
    assert first.features[0].name == "c"
    assert len({event.device for event in drifts}) <= 1 + 5


def in_turns(*streams):
    return [record for turn in zip(*streams, strict=True) for record in turn if record]


def answers(result, device=None):
    return [(each["cluster"], each["score"]) for each in result.outputs if each.get("device") == device]


def told(result, kind):
    return [(event.device, event.field or event.change) for event in result.events if event.type == kind]


KINDS = {
    "meter": blobs(400, 1, ("volt", "amp", "battery")),
    "thermometer": blobs(400, 2, ("heat", "battery")),
    "door": [{"state": "open" if each["a"] > 6 else "shut"} for each in blobs(400, 3)],
    "camera": [{"view": list(each.values())} for each in blobs(400, 4)],
}


@pytest.mark.parametrize("late", [0, 300])
@pytest.mark.parametrize("cuts", [(), range(0, 2000, 23)])
def test_each_kind_of_device_has_its_own_columns(late, cuts):
    streams = ([record | {"unit": name} for record in records] for name, records in KINDS.items())
    result = run([*of("first", late), *in_turns(*streams)], cuts, by="unit")
    assert result.rejects == []
    for name, records in KINDS.items():
        assert set(result.pipeline.snapshots(name)["ide"].features) == set(run(records[:99]).features)
        assert name == "door" or len({cluster for cluster, _ in answers(result, name)[200:]}) >= 2


def test_each_meters_own_total_is_a_counter():
    meters = [
        [each | {"reading": start + 3 * row} for row, each in enumerate(of(f"m{start}", 300))]
        for start in (5000, 0, 900)
    ]
    assert run(in_turns(*meters), by="unit").pipeline.snapshots("m0")["ide"].features == ("a", "b")


def test_a_device_takes_up_a_field_that_it_begins_to_send():
    upgraded = [each | {"c": each["a"] % 1} if row > 300 else each for row, each in enumerate(of("new", 900))]
    result = run(in_turns(upgraded, of("old", 900)), by="unit")
    assert told(result, "schema").count(("new", "c")) == 1
    features = [result.pipeline.snapshots(name)["ide"].features for name in ("new", "old")]
    assert features == [("a", "b", "c"), ("a", "b")]


def test_a_device_that_opens_with_heartbeats_ends_on_its_measurements():
    result = run([*of("other", 80), *[{"unit": "pump", "battery": 3.3}] * 99, *of("pump", 400)], by="unit")
    assert result.pipeline.snapshots("pump")["ide"].features == ("a", "b")
    assert len(result.rejects) <= WARM_UP


def test_keys_with_a_few_records_are_all_answered_and_crowd_out_no_live_device():
    visits = [each | {"unit": f"v{row // 2}"} for row, each in enumerate(blobs(6000))]
    live = [None] * 3000 + of("live", 3000)
    result = run(in_turns(visits, live), range(0, 9000, 500), by="unit", max_devices=20)
    assert result.rejects == []
    assert min(answers(result, "live")[150:])[0] >= 0
    assert len(result.pipeline.checkpoint()) <= 1 + 1 + NEWCOMERS * 20


def test_a_device_that_falls_silent_is_named_and_so_is_its_return():
    records = of("pump", 1000)
    records[300:600] = [None] * 300
    result = run(in_turns(records, of("fan", 1000)), by="unit")
    silent, resumed = (event for event in result.events if event.type == "device")
    assert (silent.device, silent.change, silent.start_row) == ("pump", "silent", 599)
    assert (resumed.device, resumed.change, resumed.row) == ("pump", "resumed", 900)


@pytest.mark.parametrize("order", ["sorted", "random"])
def test_no_device_is_silent_in_a_sorted_file_or_if_all_report_at_random(order):
    units = np.random.default_rng(0).choice(20, 20_000, p=np.arange(1, 21) / 210)
    units = np.sort(units) if order == "sorted" else units
    records = [each | {"unit": unit} for each, unit in zip(blobs(len(units)), units.tolist(), strict=True)]
    assert told(run(records, by="unit"), "device") == []


def test_a_device_whose_records_are_all_rejected_is_named_once():
    records = [each | {"a": "E4"} if 200 <= row < 500 else each for row, each in enumerate(of("pump", 600))]
    result = run(in_turns(records, of("fan", 600), of("lamp", 600)), range(0, 1800, 70), by="unit")
    assert told(result, "device") == [("pump", "rejected"), ("pump", "resumed")]
    event = next(event for event in result.events if event.type == "device")
    assert (event.start_row, event.description) == (600, "the feature 'a' holds text")
