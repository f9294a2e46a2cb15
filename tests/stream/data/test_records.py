import json
import math

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from idestream_core.data.cells import as_numbers, as_text
from idestream_core.data.records import MAX_DEPTH, MAX_FIELDS, MAX_RECORD_BYTES, flatten, json_batches

GOOD = b'{"a": 1, "b": 2}'


def nested(depth, opening='{"a":', closing="}"):
    return ('{"a":' + opening * (depth - 1) + "1" + closing * (depth - 1) + "}").encode()


def wide(count):
    return json.dumps({f"f{index}": 1 for index in range(count)}).encode()


POISON = {
    "empty": (b"", "empty"),
    "cut off": (b'{"a": 1,', "not_json"),
    "two objects": (GOOD + GOOD, "not_json"),
    "binary": (b"\xff\xfe\x80", "not_utf8"),
    "binary in a string": (b'{"a": "\xff", "b": 2}', "not_utf8"),
    "list": (b"[1, 2]", "not_an_object"),
    "null": (b"null", "not_an_object"),
    "deep objects": (nested(MAX_DEPTH + 1), "too_deep"),
    "deep lists": (nested(MAX_DEPTH + 1, "[", "]"), "too_deep"),
    "bottomless": (nested(200_000, "[", "]"), "too_deep"),
    "wide": (wide(MAX_FIELDS + 1), "too_many_fields"),
}


@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize("name", POISON)
def test_an_unreadable_line_is_one_fault_and_keeps_its_row(name, place):
    line, reason = POISON[name]
    [batch] = json_batches([line, GOOD] if place == 0 else [GOOD, line])
    assert {index: (fault.reason, fault.payload) for index, fault in batch.faults.items()} == {
        place: (reason, line)
    }
    assert batch.table.to_pylist()[1 - place] == {"a": 1, "b": 2}


def test_a_huge_record_is_refused_unread():
    [batch] = json_batches([b" " * MAX_RECORD_BYTES + GOOD])
    assert batch.faults[0].reason == "too_large"


@pytest.mark.parametrize(
    "line", [nested(MAX_DEPTH), wide(MAX_FIELDS), b"\xef\xbb\xbf" + GOOD, b"{}"], ids=len
)
def test_records_within_the_limits_are_read(line):
    [batch] = json_batches([line])
    assert (batch.size, batch.faults) == (1, {})


def test_nan_and_infinity_are_missing_values():
    [batch] = json_batches([b'{"a": NaN, "b": -Infinity, "c": 1e999, "d": 4}'])
    assert [math.isfinite(as_numbers(column).values[0]) for column in batch.table.columns] == [0, 0, 0, 1]


def test_an_id_too_long_for_a_float_keeps_its_digits():
    [batch] = json_batches([b'{"id": 1, "a": 1}', b'{"id": 1234567890123456789, "a": 1}'])
    assert as_text(batch.table["id"]).to_pylist() == ["1", "1234567890123456789"]


def test_ever_new_fields_do_not_make_one_vast_table():
    batches = list(json_batches([b'{"k%d": 1}' % index for index in range(2500)]))
    assert sum(batch.size for batch in batches) == 2500
    assert max(batch.table.num_columns for batch in batches) < 2100


def test_struct_columns_get_the_names_of_nested_objects():
    record = {"a": {"b": 1.0, "c": {"d": 2.0}}, "e": 3.0}
    [batch] = json_batches([json.dumps(record).encode()])
    expected = [{"a.b": 1, "a.c.d": 2, "e": 3}]
    assert batch.table.to_pylist() == flatten(pa.Table.from_pylist([record])).to_pylist() == expected


scalars = (
    st.none() | st.integers() | st.floats() | st.booleans() | st.sampled_from(["1.5", "x", "", "NA", "é"])
)
keys = st.sampled_from(["a", "b", 'q"', "a.b"])
objects = st.dictionaries(keys, scalars | st.lists(scalars, max_size=2) | st.dictionaries(keys, scalars))


def meanings(lines):
    records = []
    for batch in json_batches(lines):
        part = [{} for _ in range(batch.size)]
        for name, column in zip(batch.table.column_names, batch.table.columns, strict=True):
            values, is_text = as_numbers(column)
            for index, text in enumerate(as_text(column).to_pylist()):
                if math.isfinite(values[index]) or (is_text is not None and is_text[index]):
                    said = json.loads(text) if text.startswith("[") else text
                    part[index][name] = (said, values[index] if math.isfinite(values[index]) else None)
        records += part
    return records


@given(st.lists(objects, min_size=1, max_size=5))
def test_a_record_means_the_same_alone_and_among_others(records):
    lines = [json.dumps(record).encode() for record in records]
    assert meanings(lines) == [meanings([line])[0] for line in lines]


def test_a_truth_value_among_numbers_keeps_its_spelling():
    assert meanings([GOOD, b'{"a": true, "b": 2}'])[1]["a"] == ("true", 1)
