"""A model for each device."""

import numpy as np
import pyarrow as pa
import pytest

from idestream_core.data.batch import Batch
from idestream_core.errors import StateError
from idestream_core.models.clustering.base import WARM_UP
from idestream_core.pipeline.blueprint import PER_DEVICE
from idestream_core.pipeline.devices import IDLE_ROUNDS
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
            (each["cluster"], each["score"]) for each in run(records, parameters=PER_DEVICE).outputs
        ]
    assert {event.device for event in result.events} == set(streams)


def test_a_record_without_a_device_is_a_reject():
    assert run([*of("pump", 5), *of(None, 1), *of("pump", 99), *of("", 1)], by="unit").rejects == [
        (5, "no_device"),
        (105, "no_device"),
    ]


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
