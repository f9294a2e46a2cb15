import bz2
import datetime
import gzip
import io
import json
import lzma
import os
import sys
import tarfile
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from idestream_core.errors import UserError
from idestream_producers.readers import content, json_lines
from idestream_producers.sources import open_source
from tests.producers.reading import batches, rows

RECORDS = [{"a": 1.5, "b": 2, "kind": "it's, ok"}, {"a": None, "b": 4, "kind": "plain"}] * 2
CSV = b"a,b,kind\n" + b'1.5,2,"it\'s, ok"\n,4,plain\n' * 2
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS).encode()
ARFF = rb"""% a comment
@RELATION 'a test'

@attribute a numeric
@ATTRIBUTE 'b' REAL
@attribute kind {plain, 'it\'s, ok'}
@data

1.5, 2, 'it\'s, ok' % why not
% another
?,4,plain,
{0 1.5, 1 2, 2 "it's, ok"}
{0 ?, 1 4}
"""


def parquet():
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(RECORDS), sink, row_group_size=3)
    return sink.getvalue().to_pybytes()


FORMATS = {
    "t.csv": CSV,
    "t.jsonl": JSON_LINES,
    "array.json": json.dumps(RECORDS).encode(),
    "indented-array.json": json.dumps(RECORDS, indent=2).encode(),
    "indented.json": "\n".join(json.dumps(record, indent=2) for record in RECORDS).encode(),
    "t.arff": ARFF,
    "t.parquet": parquet(),
}
PACKERS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize("packing", PACKERS)
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_records_whatever_its_name(tmp_path, name, packing):
    for path in (tmp_path / (name + packing), tmp_path / "export"):
        path.write_bytes(PACKERS[packing](FORMATS[name]))
        assert rows(path) == RECORDS


@pytest.mark.parametrize("name", FORMATS)
def test_small_blocks_change_nothing(tmp_path, monkeypatch, name):
    monkeypatch.setattr(content, "BLOCK_BYTES", 16)
    (tmp_path / name).write_bytes(FORMATS[name])
    assert rows(tmp_path / name) == RECORDS


@pytest.fixture
def pipe(monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "wb", buffering=0) as writer:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield writer


@pytest.mark.parametrize("packing", ["", ".gz"])
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_is_read_from_a_pipe(pipe, name, packing):
    pipe.write(PACKERS[packing](FORMATS[name]))
    pipe.close()
    assert rows("-") == RECORDS


@pytest.mark.parametrize(("first", "second"), [(b"a,b\n1,2\n", b"3,4\n"), (b'{"a":1,"b":2}\n', b'{"a":3}\n')])
def test_a_slow_pipe_is_answered_line_by_line(pipe, first, second):
    batches = open_source("-").batches()
    pipe.write(first)
    assert next(batches).table["a"].to_pylist() == [1]
    pipe.write(second)
    assert next(batches).table["a"].to_pylist() == [3]


def test_the_hidden_index_of_a_pandas_frame_is_no_column(tmp_path):
    pd.DataFrame({"a": [1, 2, 3]}, index=[7, 2, 9]).to_parquet(tmp_path / "t.parquet")
    assert rows(tmp_path / "t.parquet") == [{"a": 1}, {"a": 2}, {"a": 3}]


def test_large_blocks_of_json_read_as_small_ones_do(tmp_path, monkeypatch):
    (tmp_path / "t.jsonl").write_bytes(JSON_LINES * 100 + b"{broken\n" + JSON_LINES * 100)
    expected = rows(tmp_path / "t.jsonl")
    monkeypatch.setattr(content, "BLOCK_BYTES", 4_000)
    monkeypatch.setattr(json_lines, "LARGE_BLOCK", 0)
    assert rows(tmp_path / "t.jsonl") == expected


def test_bad_json_lines_keep_their_line_numbers(tmp_path):
    (tmp_path / "t.jsonl").write_bytes(b'{"a": {"b": 1}}\n\n{"a": \n{"a": {"b": 2}}\n')
    assert rows(tmp_path / "t.jsonl") == [{"a.b": 1}, (3, "not_json"), {"a.b": 2}]


def test_a_first_json_line_that_is_broken_does_not_hide_the_format(tmp_path):
    (tmp_path / "log").write_bytes(b'": 5, "b": 1}\n' + b'{"a": 1, "b": 2}\n' * 3)
    assert rows(tmp_path / "log") == [(1, "not_json"), *[{"a": 1, "b": 2}] * 3]


@pytest.mark.parametrize("name", ["t.json", "t.txt"])
def test_a_comment_or_a_code_fence_around_indented_json_is_passed_over(tmp_path, name):
    (tmp_path / name).write_text(f"```json\n// from the wiki\n{json.dumps(RECORDS, indent=2)}\n```")
    assert rows(tmp_path / name) == RECORDS


@pytest.mark.parametrize(
    ("names", "first"),
    [
        (["ab", "ba"], {"a": 0, "b": 1}),
        (["ab", "cd"], {"n": "a", "v": 0}),
        (["aab", "abb"], {"n": "a", "v": 0}),
    ],
    ids=["messages", "pages of things", "pages of readings"],
)
def test_a_list_on_each_line_is_a_message_only_if_the_lines_name_the_same_readings(tmp_path, names, first):
    lists = [[{"n": name, "v": value} for value, name in enumerate(line)] for line in names]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, lists)) + "\n")
    assert rows(tmp_path / "t.jsonl")[0] == first


def test_a_broken_json_array_names_the_line(tmp_path):
    (tmp_path / "t.json").write_text('[\n{"a": 1},\n{"a": 2},\n{"a": }\n]')
    with pytest.raises(UserError, match="line 4 is not valid JSON"):
        rows(tmp_path / "t.json")


def test_a_broken_arff_line_is_a_fault(tmp_path):
    (tmp_path / "t.arff").write_bytes(ARFF + b"1,2\n{7 1}\n")
    assert rows(tmp_path / "t.arff")[4:] == [(14, "ragged"), (15, "ragged")]


@pytest.mark.parametrize("data", [gzip.compress(CSV * 50), lzma.compress(CSV), parquet(), b"PK\x03\x04" * 30])
def test_a_file_that_is_cut_off_is_an_error(tmp_path, data):
    (tmp_path / "t.csv").write_bytes(data[:-20])
    with pytest.raises(UserError, match="damaged or cut off"):
        rows(tmp_path / "t.csv")


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "days"
    (folder / "late").mkdir(parents=True)
    files = {"day10.csv": "a\n2\n", "day2.csv": "a\n1\n", "late/x.jsonl": '{"a": 3}\n'}
    for name, text in (files | {"README.txt": "Hello", "notes.txt": "Hi", "._day2.csv": "\0"}).items():
        (folder / name).write_text(text)
    return folder


def test_a_folder_is_one_stream_in_natural_order(folder):
    assert rows(folder) == [{"a": 1}, {"a": 2}, {"a": 3}]


def test_a_folders_other_files_are_named(folder, caplog):
    caplog.set_level("INFO")
    rows(folder)
    assert caplog.messages == [f"{folder}: passed over 'README.txt', 'notes.txt'"]


def test_a_table_is_read_though_its_name_begins_like_a_licences(folder):
    (folder / "license_plates.csv").write_text("a\n4\n")
    assert rows(folder)[-1] == {"a": 4}


def test_a_folder_is_read_through_links_and_each_file_once(tmp_path):
    days, elsewhere = tmp_path / "days", tmp_path / "disk2"
    for number, place in enumerate((days / "2024", elsewhere), 1):
        place.mkdir(parents=True)
        (place / "day.csv").write_text(f"a\n{number}\n")
    (days / "2024" / "older").symlink_to(elsewhere)
    (days / "latest.csv").symlink_to("2024/day.csv")
    (elsewhere / "up").symlink_to(tmp_path)
    assert rows(days) == [{"a": 1}, {"a": 2}]


def test_a_zip_archive_reads_like_its_folder(folder, tmp_path):
    with zipfile.ZipFile(tmp_path / "days.zip", "w") as archive:
        for file in folder.rglob("*"):
            archive.write(file, file.relative_to(tmp_path))
    assert rows(tmp_path / "days.zip") == rows(folder)


def test_a_tar_archive_reads_like_its_folder(folder, tmp_path):
    with tarfile.open(tmp_path / "days.tar.gz", "w:gz") as archive:
        archive.add(folder, "days")
    assert rows(tmp_path / "days.tar.gz") == rows(folder)


@pytest.mark.parametrize("options", [{}, {"shuffle": 1}])
def test_a_repeated_name_in_parquet_loses_no_column(tmp_path, options):
    pq.write_table(pa.table([[1.5], [2.5]], names=["a", "a"]), tmp_path / "t.parquet")
    assert rows(tmp_path / "t.parquet", **options) == [{"a": 1.5, "a_2": 2.5}]


def tar_of(path, *files):
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as archive:
        for name, data in files:
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return path


def test_a_file_that_was_updated_in_an_archive_is_read_once_as_unpacking_leaves_it(tmp_path):
    assert rows(tar_of(tmp_path / "days.tar", ("day.csv", b"a,b\n1,2\n"), ("day.csv", CSV))) == RECORDS


def test_a_damaged_header_is_not_taken_for_the_end_of_a_tar_archive(tmp_path):
    path = tar_of(tmp_path / "days.tar", ("day1.csv", CSV), ("day2.csv", CSV))
    path.write_bytes(path.read_bytes().replace(b"day2", b"dax2"))
    with pytest.raises(UserError, match="damaged"):
        rows(path)


@pytest.mark.parametrize("name", ["days.zip", "days.csv"])
@pytest.mark.parametrize(("field", "value", "cause"), [(8, 1, "password"), (10, 9, "method")])
def test_a_zip_archive_that_cannot_be_unpacked_says_why(tmp_path, name, field, value, cause):
    path = tmp_path / name
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("day.csv", CSV)
    data = bytearray(path.read_bytes())
    data[data.index(b"PK\x01\x02") + field] = value
    path.write_bytes(data)
    with pytest.raises(UserError, match=cause):
        rows(path)


def test_a_folder_with_no_table_is_refused(tmp_path):
    with pytest.raises(UserError, match="holds no CSV"):
        rows(tmp_path)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, lines in sheets.items():
        sheet = book.create_sheet(title)
        for line in lines:
            sheet.append(line)
    book.save(path)
    return path


def test_a_sheet_is_read_below_its_title_and_beside_a_cover(tmp_path):
    table = [["Report"], [], list(RECORDS[0]), *(list(record.values()) for record in RECORDS * 3)]
    assert rows(workbook(tmp_path / "t.xlsx", cover=[["By us"]], data=table)) == RECORDS * 3


def test_a_sheet_may_mix_numbers_dates_and_numbers_saved_as_text(tmp_path):
    table = [["when", "x"], [datetime.datetime(2024, 1, 2, 3, 4), 1.234], [datetime.date(2024, 1, 3), "2,5"]]
    found = rows(workbook(tmp_path / "t.xlsx", data=table))
    assert found == [{"when": "2024-01-02 03:04:00", "x": 1.234}, {"when": "2024-01-03", "x": 2.5}]


def test_several_sheets_need_a_choice(tmp_path):
    path = workbook(tmp_path / "t.xlsx", May=[["a"], [1]], June=[["a"], [2]])
    with pytest.raises(UserError, match=r"May, June.*--sheet"):
        rows(path)
    assert rows(path, sheet="june") == [{"a": 2}]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("orient", ["columns", "split", "table"])
def test_a_table_inside_one_json_object_is_read(tmp_path, orient, indent):
    records = [{"a": number / 2, "b": "x"} for number in range(30)]
    index = {} if orient == "columns" else {"index": False}
    pd.DataFrame(records).to_json(tmp_path / "t.json", orient=orient, indent=indent, **index)
    assert rows(tmp_path / "t.json") == records


@pytest.mark.parametrize(("source", "copies"), [("orders.json", 2), (".", 1)])
def test_an_order_with_many_items_is_one_record_among_others(tmp_path, source, copies):
    order = json.dumps({"total": 5, "items": [{"price": 1}] * 30})
    (tmp_path / "orders.json").write_text(f"{order}\n" * copies)
    assert [row["total"] for row in rows(tmp_path / source)] == [5] * copies


def test_folders_named_key_equals_value_are_categories(tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3], "site": ["a/b c", "d", None], "line": [7, 8, 8]})
    frame.to_parquet(tmp_path / "t", partition_cols=["site", "line"])
    assert sorted(rows(tmp_path / "t"), key=lambda row: row["x"]) == [
        {"x": 1, "site": "a/b c", "line": 7},
        {"x": 2, "site": "d", "line": 8},
        {"x": 3, "site": None, "line": 8},
    ]
    assert all(
        pa.types.is_dictionary(batch.table["line"].type) for batch in batches(tmp_path / "t", shuffle=0)
    )


def test_nominal_attributes_are_categories_even_if_they_look_like_numbers(tmp_path):
    header = "@relation r\n@attribute x numeric\n@attribute grade {01,2,None}\n@data\n"
    (tmp_path / "t.arff").write_text(header + "1,01\n2,?\n3,None\n{0 4}\n")
    [batch] = batches(tmp_path / "t.arff")
    assert pa.types.is_dictionary(batch.table["grade"].type)
    assert batch.table["grade"].to_pylist() == ["01", None, "None", "01"]


def test_parquet_keeps_vectors_and_names_its_readings(tmp_path):
    pq.write_table(pa.table({"e": [[1.0, 2.0]], "r": [[{"tag": "a", "value": 3.0}]]}), tmp_path / "t.parquet")
    assert rows(tmp_path / "t.parquet") == [{"e": [1, 2], "r.a": 3}]


def test_a_file_of_line_protocol_is_told_by_its_content(tmp_path):
    (tmp_path / "metrics.out").write_text("# DML\ncpu,host=a idle=1.5 10\ncpu,host=b idle=2 20\n")
    assert rows(tmp_path / "metrics.out")[-1] == {
        "fields.idle": 2,
        "name": "cpu",
        "tags.host": "b",
        "timestamp": 20,
    }


@pytest.fixture
def short_lines(monkeypatch):
    monkeypatch.setattr(content, "LONGEST_LINE", 150)
    monkeypatch.setattr(content, "BLOCK_BYTES", 32)


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.arff"])
@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_a_line_too_long_to_hold_is_one_reject(tmp_path, short_lines, name, end):
    *above, last = FORMATS[name].splitlines()
    (tmp_path / name).write_bytes(end.join([*above, b"x" * 999, last, b"y" * 999]))
    rejects = [(len(above) + 1, "too_large"), (len(above) + 3, "too_large")]
    assert rows(tmp_path / name) == [*RECORDS[:-1], rejects[0], RECORDS[-1], rejects[1]]


def test_a_json_array_on_one_line_may_have_any_length(tmp_path, short_lines):
    records = [{"a": number, "b": "é" * 9} for number in range(99)]
    (tmp_path / "t.json").write_text(json.dumps(records, ensure_ascii=False))
    assert rows(tmp_path / "t.json") == records
