import json
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from idestream_core.data.records import MAX_DEPTH, MAX_FIELDS
from idestream_core.pipeline.pipeline import Pipeline
from idestream_core.settings import Settings
from idestream_core.transport.decoding import Decoder, UnsupportedFormat
from idestream_core.transport.encoding import ARROW_TYPE, encode_outputs, encode_records
from idestream_core.transport.wire import Messages, Outgoing
from tests.feeding import blobs, messages, run

ARROW = [("content-type", ARROW_TYPE)]
TABLE = pa.Table.from_pylist(blobs(10))


def frame(table, compression=None, chunk=None):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(
        sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)
    ) as writer:
        writer.write_table(table, chunk)
    return sink.getvalue().to_pybytes()


def read(message):
    return (
        pa.ipc.open_stream(message.value).read_all().to_pylist()
        if message.headers
        else [json.loads(message.value)]
    )


def through(sent, **settings):
    pipeline, written, rejects = Pipeline(Settings(**settings)), [], []
    for decoded in Decoder().decode(sent):
        result = pipeline.process(decoded.batch)
        written += map(Outgoing._make, encode_outputs(decoded, result, {"partition": 3}))
        rejects += [(reject.row, reject.position, reject.fault.reason) for reject in result.rejects]
    return written, rejects


def delivered(outgoing):
    sent = [SimpleNamespace(offset=2 * at, timestamp=0, **one._asdict()) for at, one in enumerate(outgoing)]
    return Messages.of(sent, 2 * len(sent))


@pytest.mark.parametrize(("format", "per_message"), [("json", 1), ("arrow", 1000)])
def test_outputs_are_those_of_a_file_run_in_the_format_read_with_key_partition_and_offset(
    format, per_message
):
    records = [
        each | {"label": 'é"', "b": None} if row % 7 == 3 else each | {"label": None}
        for row, each in enumerate(blobs(2500))
    ]
    sent = delivered(encode_records(pa.Table.from_pylist(records), format, pa.array(["k"] * 2500)))
    written, _ = through(sent)
    assert [(message.key, message.headers) for message in written] == [
        (b"k", headers) for headers in sent.headers
    ]
    expected = [
        each | {"partition": 3, "offset": 2 * (each["row"] // per_message)} for each in run(records).outputs
    ]
    assert [output for message in written for output in read(message)] == expected


def test_frames_hold_one_key_each_keep_its_order_and_fit_a_message():
    table = pa.table({"n": range(3000), "text": ["x" * 2000] * 3000})
    sent = encode_records(table, "arrow", pa.array([1, 2, None] * 1000))
    assert max(len(message.value) for message in sent) < 1_000_000
    for start, key in enumerate([b"1", b"2", None]):
        numbers = [record["n"] for message in sent if message.key == key for record in read(message)]
        assert numbers == list(range(start, 3000, 3))


def test_any_column_name_and_type_can_be_written_as_json():
    table = pa.table(
        {'a"\\': [1], "at": pa.array([0], pa.timestamp("s", "UTC")), "raw": [b"\xff"], "x": [np.nan]}
    )
    assert read(encode_records(table, "json")[0]) == [
        {'a"\\': 1, "at": "1970-01-01 00:00:00Z", "raw": "/w==", "x": None}
    ]


def test_a_tombstone_and_a_huge_key_are_rejects_between_good_messages():
    sent = messages([b'{"a": 1}', None, b'{"a": 1}', b'{"a": 2}'])
    sent.keys[2] = b"k" * 999_000
    written, rejects = through(sent)
    assert (len(written), rejects) == (2, [(1, 1, "empty"), (2, 2, "too_large")])


def test_a_format_named_in_a_header_is_refused_by_name():
    sent = messages([b"\x08\x01"], [("Content-Type", b"application/x-protobuf")])
    with pytest.raises(UnsupportedFormat, match="offset 0: Protobuf is not read"):
        Decoder().decode(sent)
    assert next(Decoder(refuse=False).decode(sent)).batch.faults[0].reason == "unsupported_format"


@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_frames_of_other_writers_are_read_whatever_their_types(compression):
    table = pa.table(
        {
            "a": pa.array(["1.5", "2"], pa.string_view()),
            "in": [{"b": 1}, {"b": 2}],
            "label": pa.array(["x", "y"]).dictionary_encode(),
            "tags": [[1], []],
        }
    )
    [decoded] = Decoder().decode(messages([frame(table, compression)]))
    assert decoded.batch.table.to_pylist()[0] == {"a": "1.5", "in.b": 1, "label": "x", "tags": [1]}


def deep_column():
    column = pa.array([1])
    for _ in range(MAX_DEPTH):
        column = pa.StructArray.from_arrays([column], ["a"])
    return column


def one_text_many_times():
    return pa.DictionaryArray.from_arrays(np.zeros(10_000, np.int8), ["x" * 10_000])


BAD_FRAMES = {
    "cut off": (lambda: frame(TABLE)[:-30], "bad_frame"),
    "cut between batches": (lambda: frame(TABLE.slice(0, 5))[:-8], "bad_frame"),
    "two streams": (lambda: frame(TABLE) * 2, "bad_frame"),
    "not a frame": (lambda: b'{"a": 1}', "bad_frame"),
    "text that is not UTF-8": (
        lambda: frame(pa.table({"a": ["zzzz"]})).replace(b"zzzz", b"\xff" * 4),
        "bad_frame",
    ),
    "one name twice": (lambda: frame(pa.table([[1], [2]], ["a", "a"])), "bad_frame"),
    "packed bytes": (
        lambda: frame(pa.table({"a": np.zeros(900_000), "b": ["x" * 70] * 900_000}), "zstd"),
        "too_large",
    ),
    "nulls without end": (lambda: frame(pa.table({"a": pa.nulls(10**9)})), "too_large"),
    "one text many times": (lambda: frame(pa.table({"a": one_text_many_times()})), "too_large"),
    "wide": (
        lambda: frame(pa.table({str(n): pa.nulls(1) for n in range(MAX_FIELDS + 1)})),
        "too_many_fields",
    ),
    "deep": (lambda: frame(pa.table({"a": deep_column()})), "too_deep"),
}


@pytest.mark.parametrize("name", BAD_FRAMES)
def test_a_bad_frame_is_one_reject_and_one_row(name):
    make, reason = BAD_FRAMES[name]
    written, rejects = through(messages([frame(TABLE), make(), frame(TABLE)], ARROW))
    assert rejects == [(10, 1, reason)]
    assert [read(message)[0]["row"] for message in written] == [0, 11]


@pytest.mark.parametrize("compression", [None, "lz4"])
def test_no_damage_to_a_frame_stops_the_stream(compression):
    table = TABLE.append_column("label", pa.array(["x"] * 10).dictionary_encode())
    good = frame(table.append_column("at", pa.array(range(10), pa.timestamp("s", "UTC"))), compression)
    random, damaged = np.random.default_rng(0), []
    for _ in range(400):
        data = bytearray(good)
        data[random.integers(len(data))] = random.integers(256)
        damaged.append(bytes(data))
    written, rejects = through(messages([good] * 7 + damaged, ARROW), time=("at",))
    answered = {output["offset"] for message in written for output in read(message)}
    assert answered | {offset for _, offset, _ in rejects} == set(range(407))
