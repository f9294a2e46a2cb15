"""A first choice of columns can be put right."""

import logging

import numpy as np
import pytest

from idestream_core.columns.tables import choose_from
from idestream_core.data.batch import Batch
from idestream_core.data.state import loads
from idestream_core.errors import SettingError
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.settings import Settings
from tests.feeding import as_json, beside, blobs, run

SIZE = 5000
ROWS = np.arange(SIZE)
NOISE = np.random.default_rng(3).normal(size=SIZE)
RECORDS = blobs(SIZE)


def late(values, start=1500):
    return [None] * start + list(values)[start:]


GAINED = {
    "ramp": np.where(ROWS < 1200, 2 * ROWS, (1500 + 5 * NOISE).round()).tolist(),
    "ramp to a setting": np.where(ROWS < 1200, 2 * ROWS, 1500).tolist(),
    "late number": late(NOISE.tolist()),
    "late category": late(np.where(NOISE > 0, "on", "off").tolist()),
    "late vector": late([[value, 1 - value] for value in NOISE.tolist()]),
    "category in runs": [("fill", "heat", "stir", "drain")[row // 20 % 4] for row in range(SIZE)],
    "words for a gap": ["offline"] * 100 + NOISE[100:].tolist(),
}
LEFT_OUT = {
    "counter that restarts": ((ROWS % 700).tolist(), "counter"),
    "counter that rests": (np.minimum(ROWS, 400).tolist(), "counter"),
    "counter a little out of order": ((ROWS - 2 * (ROWS % 16 == 15) * (ROWS > 99)).tolist(), "counter"),
    "counter that starts late": (np.maximum(ROWS - 300, 0).tolist(), "counter"),
    "late counter": (late(ROWS.tolist()), "counter"),
    "id with long runs": ([f"part {row // 100}" for row in range(SIZE)], "ever new values"),
    "id with short runs": ([f"lot {row // 30}" for row in range(SIZE)], "text"),
    "late and rare": (late([1.5 if row % 20 == 0 else None for row in range(SIZE)]), "rare"),
}


def reviewed_in_tables(records):
    choice = None
    for start in (0, 192, 448, 960, 1984, 4032):
        [batch] = as_json(records[start : start + 64])
        choice = choose_from(batch.table, choice, Settings())
    return choice


@pytest.mark.parametrize("case", GAINED)
def test_a_column_that_turns_out_to_be_a_feature_is_taken_up(case):
    records = beside("c", GAINED[case])
    result = run(records, range(0, SIZE, 333))
    assert (result.pipeline.left_out(), result.rejects) == ({}, [])
    assert ("c", "appeared" if case.startswith("late") else "is now a feature") in result.schema
    assert reviewed_in_tables(records).features == result.features


@pytest.mark.parametrize("case", LEFT_OUT)
def test_a_column_that_turns_out_to_be_none_is_left_out(case):
    values, why = LEFT_OUT[case]
    records = beside("c", values)
    result = run(records, range(0, SIZE, 333))
    assert (result.features, result.pipeline.left_out()) == (("a", "b"), {"c": why})
    assert reviewed_in_tables(records).features == ("a", "b")


def test_a_named_feature_is_used_from_its_first_value(caplog):
    with caplog.at_level(logging.WARNING):
        records = [*RECORDS[:500], *(each | {"c": 1.5} for each in RECORDS[:9])]
        result = run(records, [500], features=("a", "b", "c"))
    result.pipeline.settle()
    assert (result.features, [event.row for event in result.events if event.type == "schema"]) == (
        ("a", "b", "c"),
        [500],
    )
    assert caplog.messages == ["--features: there is no column 'c' so far; the columns are a, b"]


@pytest.mark.parametrize(
    "settings",
    [{"ignore": ("c",)}, {"features": ("a", "c")}, {"keep": ("c",)}, {"label": "c"}, {"time": ("c",)}],
)
def test_a_column_that_a_partition_lacks_stops_no_worker(settings):
    pipeline = Pipeline(Settings(**settings))
    [batch] = as_json(RECORDS)
    for _ in range(2):
        result = pipeline.process(Batch(SIZE, batch.table, keys=batch.table["a"].chunk(0)))
    assert (len(result.accepted), pipeline.failing) == (SIZE, None)
    with pytest.raises(SettingError, match="there is no column 'c'"):
        pipeline.settle()


@pytest.mark.slow
def test_ever_new_fields_fill_no_memory():
    sizes = []
    for count in (2000, 4000):
        records = [
            each | {f"extra{row}": 1} if row > 99 else each for row, each in enumerate(RECORDS[:count])
        ]
        sizes.append(len(loads(run(records, range(0, count, 50)).pipeline.checkpoint()["main"])["columns"]))
    assert sizes[1] < 1.1 * sizes[0]
