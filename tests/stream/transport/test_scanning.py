"""A scanner gives what the general readers give, or declines."""

import io
import json
import random

import fastavro
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from idestream_core.data.records import object_batches, parse_json
from idestream_core.transport.avro import AvroSchema
from idestream_core.transport.scanning.json import scan_json
from idestream_core.transport.scanning.template import FEWEST

SCALARS = [
    st.none(),
    st.booleans(),
    st.integers(-1000, 1000),
    st.integers(),
    st.floats(allow_nan=False, allow_infinity=False),
    st.floats(-100, 100).map(lambda number: round(number, 3)),
    st.text(max_size=5),
]
COLUMNS = st.sets(st.sampled_from(SCALARS), min_size=1, max_size=2).flatmap(
    lambda kinds: st.lists(st.one_of(sorted(kinds, key=SCALARS.index)), min_size=4, max_size=4)
)


def shown(batch):
    return repr((batch.table.to_pydict(), dict(batch.faults)))  # so that -0.0 differs from 0.0


def scanned(values):
    """Whether the scanner took them, after checking that it then gives what the general reader gives."""
    if batch := scan_json(values, np.arange(len(values))):
        [general] = object_batches(map(parse_json, values))
        assert shown(batch) == shown(general)
    return batch is not None


@given(COLUMNS, COLUMNS, COLUMNS, st.booleans(), st.sampled_from([(",", ":"), (", ", ": ")]))
def test_records_of_one_shape_are_scanned_whatever_their_values(a, b, c, ascii_only, separators):
    records = [
        {"a": x, 'é"': {"b": y, "wave": [0.1, None, 2]}, "c": z} for x, y, z in zip(a, b, c, strict=True)
    ]
    values = [json.dumps(one, ensure_ascii=ascii_only, separators=separators).encode() for one in records]
    assert scanned(values * FEWEST)


def test_numbers_are_rounded_as_python_rounds_them():
    chance = random.Random(0)
    texts = [
        "-0.0",
        "0e0",
        "1E+22",
        "1e23",
        "4.9e-324",
        "1e-400",
        "9007199254740991.0",
        "9007199254740993.0",
    ]
    for _ in range(5000):
        digits = str(chance.randrange(10 ** chance.randint(1, 25)))
        texts.append(f"{digits[0]}.{digits[1:]}0e{chance.randint(-30, 30)}")
    assert scanned([b'{"a":%s}' % text.encode() for text in texts])


def test_no_damage_makes_it_differ():
    chance, good = random.Random(0), b'{"a":-1.5e3,"b":"x\\ny","c":[1,20],"d":{"e":true,"f":null},"g":"h"}'
    taken = 0
    for _ in range(1500):
        at = chance.randrange(len(good))
        damaged = good[:at] + bytes(chance.choices(b'0123.e-+"\\{}[],: \n\0\xff', k=chance.randint(0, 2)))
        damaged += chance.choice([good[at:], good[at + 1 :], b""])
        taken += scanned(
            chance.choice([[good] * FEWEST + [damaged], [damaged] + [good] * FEWEST, [damaged] * FEWEST])
        )
    assert 100 < taken < 1400


@pytest.mark.parametrize(
    "value",
    [
        b'{"readings":[{"name":"heat","value":1}]}',
        b'{"schema":{"type":"struct"},"payload":{"a":1}}',
        b'{"a":"\xff","a":1}',
        b'{"a":1e999}',
        b'{"a":["x"]}',
        b"[1]",
    ],
)
def test_what_needs_the_general_reader_is_declined(value):
    assert not scanned([value] * FEWEST)


FIELDS = {
    "double": ("double", st.floats()),
    "float": (["float", "null"], st.none() | st.floats(width=32)),
    "long": (["null", "long"], st.none() | st.integers(-(2**63), 2**63 - 1)),
    "int": ("int", st.integers(-1000, 1000)),
    "truth": (["null", "boolean"], st.none() | st.booleans()),
    "text": (["null", "string"], st.none() | st.text(max_size=5)),
    "raw": ("bytes", st.binary(max_size=5)),
    "mode": ({"type": "enum", "name": "Mode", "symbols": ["A", "B"]}, st.sampled_from("AB")),
    "again": (["null", "Mode"], st.none() | st.sampled_from("AB")),
    "at": ({"type": "long", "logicalType": "timestamp-micros"}, st.integers(-(2**63), 2**63 - 1)),
    "wave": ({"type": "array", "items": "float"}, st.lists(st.floats(width=32), min_size=2, max_size=2)),
    "inner": (
        ["null", {"type": "record", "name": "Inner", "fields": [{"name": "x", "type": "int"}]}],
        st.fixed_dictionaries({"x": st.integers(0, 9)}),
    ),
}
SCHEMA = {"type": "record", "name": "R", "fields": [{"name": k, "type": v} for k, (v, _) in FIELDS.items()]}
AVRO_RECORDS = st.lists(st.fixed_dictionaries({k: v for k, (_, v) in FIELDS.items()}), min_size=1, max_size=4)


def avro_value(record):
    fastavro.schemaless_writer(sink := io.BytesIO(), SCHEMA, record)
    return b"\0\0\0\0\1" + sink.getvalue()


def both_ways(values, monkeypatch=None):
    schema = AvroSchema([json.dumps(SCHEMA)])
    [general] = object_batches((schema.read(value[5:]) for value in values), None, values)
    if monkeypatch:
        monkeypatch.setattr(schema, "read", None)
    [batch] = schema.batches(b"", 5, values, np.arange(len(values)))
    return shown(batch), shown(general)


@given(AVRO_RECORDS)
def test_avro_records_of_one_shape_are_scanned(records):
    with pytest.MonkeyPatch.context() as monkeypatch:
        ours, general = both_ways(list(map(avro_value, records)) * FEWEST, monkeypatch)
    assert ours == general


@given(AVRO_RECORDS, st.randoms(use_true_random=False))
def test_no_damage_makes_avro_differ(records, chance):
    values = list(map(avro_value, records)) * FEWEST
    for place in (0, -1, -1):
        damaged, at = list(values), chance.randrange(5, len(values[place]))
        damaged[place] = values[place][:at] + bytes([chance.randrange(256)]) + values[place][at + 1 :]
        ours, general = both_ways(damaged)
        assert ours == general
