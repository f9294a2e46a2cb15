"""Vectors, lists of readings, and the messages that other tools write."""

import base64
import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from idestream_core.data.batch import Batch
from idestream_core.data.envelopes import bookkeeping
from idestream_core.data.records import flatten, json_batches, object_batches, with_readings
from idestream_core.data.vectors import as_vectors, vector_lengths


def read(*records):
    lines = [record if isinstance(record, bytes) else json.dumps(record).encode() for record in records]
    [batch] = json_batches(lines)
    assert not batch.faults
    return batch.table


def filled(table):
    return [{name: cell for name, cell in row.items() if cell is not None} for row in table.to_pylist()]


def test_a_list_of_numbers_is_one_list_column_whether_raw_or_parsed():
    records = [{"e": [1, 2.5]}, {}, {"e": [3, None, 4]}]
    [parsed] = object_batches(records)
    assert read(*records) == parsed.table == pa.Table.from_pylist(records)


@pytest.mark.parametrize(
    "column",
    [
        pa.array([[9, 9], [1, 2], None, [3], [4, None]])[1:],
        pa.array([[1, 2], None, [3], [4, None]], pa.large_list(pa.float32())),
        pa.array([[9, 9], [1, 2], None, None, [4, None]], pa.list_(pa.float16(), 2))[1:],
        pa.chunked_array([["[1, 2]", "[1, x]"], ["[3]", "[4,null]"]]),
        pa.array(["[ 1.\n 2e0 ]", "[]", "1, 2", "[4 NaN]"], pa.large_string()).dictionary_encode(),
    ],
    ids=["list", "large list", "fixed size", "JSON text", "numpy's text"],
)
def test_vectors_read_the_same_in_every_form(column):
    assert (vector_lengths(column) == 2).tolist() == [True, False, False, True]
    np.testing.assert_array_equal(as_vectors(column, 2), [[1, 2], [np.nan] * 2, [np.nan] * 2, [4, np.nan]])


cells = (
    st.none() | st.text(max_size=1) | st.lists(st.integers() | st.floats(-9, 9) | st.booleans(), max_size=2)
)


@given(st.lists(cells, min_size=1, max_size=4))
def test_a_vector_is_the_same_alone_and_among_other_values(values):
    alone = [as_vectors(read({"e": value})["e"], 2)[0] for value in values]
    np.testing.assert_array_equal(as_vectors(read(*({"e": value} for value in values))["e"], 2), alone)


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        (
            [{"id": "a", "v": 1, "q": True}, {"id": "b", "q": False}],
            {"r.a": 1, "r.a.q": True, "r.b.q": False},
        ),
        ([{"u": "V", "n": "a", "v": 1}], {"r.a": 1, "r.a.u": "V"}),
        ([{"id": 7, "tagName": "a", "doubleValue": 1}], {"r.a": 1, "r.a.id": 7}),
        ([{"what": "a", "reading": 1}, {"what": "a", "reading": 2}], {"r.a": 1, "r.a_2": 2}),
        ([{"channel": 3, "low": 1, "high": 2}], {"r.3.low": 1, "r.3.high": 2}),
        ([{"name": "cpu", "fields": {"idle": 1}}], {"r.cpu.idle": 1}),
        ([["a", 1], ["b", 2]], {"r.a": 1, "r.b": 2}),
    ],
)
def test_named_readings_become_columns(items, expected):
    assert filled(read({"r": items})) == [expected]


@pytest.mark.parametrize(
    "items",
    [
        [{"id": "A7", "name": "bolt", "price": 2}],
        [{"at": "2024-01-01", "value": 1}],
        [{"ts": 1_700_000_000, "value": 1}],
        [{"id": "a", "v": 1}, {"v": 2}],
        [{"id": "a", "v": 1}, 5],
        [[1, 2], [3, 4]],
    ],
)
def test_other_lists_stay_one_text(items):
    assert json.loads(read({"r": items})["r"][0].as_py()) == items


def test_readings_in_arrow_columns_get_the_names_that_they_have_in_json():
    records = [
        {"site": "x", "r": [{"id": "a", "v": 1.0}, {"id": "b", "v": 2.0}], "m": {"k": 3.0}},
        {"site": "y", "r": [{"id": "b", "v": 4.0}], "m": {}},
    ]
    readings = pa.list_(pa.struct({"id": pa.string(), "v": pa.float64()}))
    schema = pa.schema({"site": pa.string(), "r": readings, "m": pa.map_(pa.string(), pa.float64())})
    [batch] = with_readings(Batch.of(flatten(pa.Table.from_pylist(records, schema))))
    assert filled(batch.table) == filled(read(*records))


def encoded(number):
    return base64.b64encode(number.to_bytes(4, signed=True)).decode()


DECIMAL = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}


@pytest.mark.parametrize(
    ("schema", "sent", "expected"),
    [
        (DECIMAL, encoded(-1234), -12.34),
        (DECIMAL, 12.5, 12.5),
        (DECIMAL, None, None),
        (DECIMAL, "not base64", "not base64"),
        ({"type": "array", "items": DECIMAL}, [encoded(1), encoded(250)], [0.01, 2.5]),
        ({"name": "io.debezium.data.VariableScaleDecimal"}, {"scale": 1, "value": encoded(15)}, 1.5),
        ({"name": "io.debezium.data.Json"}, "[1, 2]", [1, 2]),
        ({"name": "io.debezium.data.Json"}, "{broken", "{broken"),
        ({"name": "org.apache.kafka.connect.data.Date"}, 1, "1970-01-02"),
        ({"name": "org.apache.kafka.connect.data.Time"}, 3_600_500, "01:00:00.500000"),
        ({"name": "io.debezium.time.MicroTimestamp"}, 1_700_000_000_000_001, "2023-11-14T22:13:20.000001Z"),
        ({"name": "org.apache.kafka.connect.data.Timestamp"}, 2**50, 2**50),
    ],
)
def test_connects_logical_types_become_plain_values(schema, sent, expected):
    row = {"type": "struct", "field": "after", "fields": [schema | {"field": "x"}]}
    message = {"schema": {"type": "struct", "name": "s", "fields": [row]}, "payload": {"after": {"x": sent}}}
    assert read(message).to_pylist() == [{"schema.name": "s", "payload.after.x": expected}]


@pytest.mark.parametrize(
    ("names", "kept"),
    [
        (
            "before after.op after.source source.pos source.ts_ms op ts_ms transaction",
            "after.op after.source",
        ),
        ("schema.name payload.op payload.source.lsn payload.before.a payload.after.a", "payload.after.a"),
        ("a __op __source_lsn __deleted", "a"),
        ("specversion id source type data.a region", "data.a region"),
        ("before.a after.a source", "before.a after.a source"),
        ("schema payload", "schema payload"),
    ],
)
def test_only_an_envelopes_own_notes_are_bookkeeping(names, kept):
    assert set(names.split()) - bookkeeping(names.split()) == set(kept.split())


def test_line_protocol_reads_as_telegrafs_json():
    line = rb'disk\ io,host=a\,b,dc=x used=1.5e1,n=-3i,ok=t,note="a \"b\", c=1" 1700000000' + b"\n"
    fields = {"used": 15, "n": -3, "ok": True, "note": 'a "b", c=1'}
    same = {
        "fields": fields,
        "name": "disk io",
        "tags": {"host": "a,b", "dc": "x"},
        "timestamp": 1_700_000_000,
    }
    assert read(line) == read(same)
