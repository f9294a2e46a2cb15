import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idestream_core.errors import UserError
from idestream_producers.readers import content, lines
from tests.producers.reading import batches, rows

CLEAN = "site,temp,load\nnorth,1.5,1234.25\nsüd,-2.25,7\nnorth,0.5,12\n"
RECORDS = [
    {"site": "north", "temp": 1.5, "load": 1234.25},
    {"site": "süd", "temp": -2.25, "load": 7},
    {"site": "north", "temp": 0.5, "load": 12},
]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)
SAVED_AS = {
    "clean": CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "byte-order marks of joined files": "\ufeff" + CLEAN.replace("süd", "\ufeffsüd"),
    "UTF-16": CLEAN.encode("utf-16"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": " " + CLEAN.replace(",", "   "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.25", '"1,234.25"'),
    "all quoted": '"' + CLEAN.rstrip().replace(",", '","').replace("\n", '"\n"') + '"\n',
    "quoted decimal commas": '"' + EUROPEAN.rstrip().replace(";", '","').replace("\n", '"\n"') + '"\n',
    "spaces after commas": CLEAN.replace(",", ", "),
    "spaces before quotes": CLEAN.replace("1.5", ' "1.5"'),
    "title": "Plant report\n\n" + CLEAN,
    "title with a comma": "Plant report, May\n" + EUROPEAN,
    "title padded by a spreadsheet": "Plant report,,\nSerial,4411,\n,,\n" + CLEAN,
    "comments above": "# logger 7, rack 2, row 1, hall A\n# v2\n" + CLEAN,
    "Zeek's header": "#separator \\x09\n#path\tconn\n#fields\t" + CLEAN.replace(",", "\t"),
    "numpy's header": "# " + CLEAN,
    "group names above": "where,what,\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "empty rows": "\n" + HEADER + "\n\n" + BODY.replace("\n", "\n\n  \n"),
    "bare delimiters below": CLEAN + ",,\n" * 3,
    "totals below": CLEAN + "Total,-0.25,1253.25\n\n",
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "accountants' minus": CLEAN.replace("-2.25", "(2.25)"),
    "trailing minus": CLEAN.replace("-2.25", "2.25-"),
    "full-width digits": CLEAN.replace(",7", ",\uff17"),
    "dollars": CLEAN.replace("1234.25", '"$1,234.25"').replace(",7", ",$7").replace(",12", ",$12"),
    "euros": EUROPEAN.replace("1234,25", "1.234,25 €").replace(";7", ";7 €").replace(";12", ";12 €"),
    "a stray trailing comma": CLEAN.replace(",7\n", ",7,\n"),
}


@pytest.fixture
def saved(tmp_path):
    def save(text):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(saved, way):
    assert rows(saved(SAVED_AS[way])) == RECORDS


@pytest.mark.parametrize("header", [HEADER, HEADER + ","])
def test_a_delimiter_at_the_end_of_each_line_is_an_empty_column(saved, header):
    assert rows(saved(header + "\n" + BODY.replace("\n", ",\n"))) == [r | {"column4": None} for r in RECORDS]


@pytest.mark.parametrize("text", [BODY, EUROPEAN.split("\n", 1)[1], "A title\n" + BODY])
def test_without_a_header_the_first_row_is_a_record(saved, text):
    found = rows(saved(text))
    assert [list(row.values()) for row in found] == [list(row.values()) for row in RECORDS]
    assert list(found[0]) == ["column1", "column2", "column3"]


@pytest.mark.parametrize("first", ["?,?", "oops,1.5", "1,?"])
def test_a_poor_first_record_is_not_taken_for_a_header(saved, first):
    assert len(rows(saved(first + "\n" + "1.5,2.5\n" * 5))) == 6


def test_a_category_called_total_is_a_record(saved):
    assert len(rows(saved("brand,litres\nTotal,1.5\nShell,2.5\nTotal,3.5\n"))) == 3


def test_a_record_of_empty_cells_keeps_its_row(saved):
    assert rows(saved("a,b\n1,2\n,\n3,4\n")) == [{"a": 1, "b": 2}, {"a": None, "b": None}, {"a": 3, "b": 4}]


@pytest.mark.parametrize("width", [3, 300])
def test_a_long_list_of_settings_above_the_table_is_a_title(saved, width):
    settings = "".join(f"Setting {number},{number}.5\n" for number in range(90))
    header = ",".join(f"c{number}" for number in range(width))
    found = rows(saved(settings + header + "\n" + ("1.5," * (width - 1) + "2\n") * 150))
    assert [row["c0"] for row in found] == [1.5] * 150


def test_a_kept_column_with_decimal_commas_can_still_be_a_feature(saved):
    assert rows(saved(EUROPEAN), verbatim=("temp",)) == RECORDS


def test_headers_of_numbers(saved):
    assert rows(saved("0,1\n1.5,2.5\n")) == [{"0": 1.5, "1": 2.5}]
    assert rows(saved("id,2019\n1,2.5\n2,3\n"))[0] == {"id": 1, "2019": 2.5}
    assert rows(saved("400,450\n1.5,2.5\n"), header=True) == [{"400": 1.5, "450": 2.5}]


def test_unnamed_and_repeated_columns_are_told_apart(saved):
    assert rows(saved(",a,a\n0,1.5,2.5\n")) == [{"column1": 0, "a": 1.5, "a_2": 2.5}]


def test_a_table_of_text_has_its_header_on_top(saved):
    assert rows(saved("text,mood\nfine,good\n\ndull,bad\n")) == [
        {"text": "fine", "mood": "good"},
        {"text": "dull", "mood": "bad"},
    ]


def test_semicolons_inside_a_field_do_not_make_the_delimiter(saved):
    assert rows(saved("a,tags\n" + "1.5,x;y;z;w\n" * 9))[0] == {"a": 1.5, "tags": "x;y;z;w"}


@pytest.mark.parametrize("text", ["level\n1.5\n2\n", "level\n1,5\n2\n", "level\n1,5\n2,0\n"])
def test_one_column(saved, text):
    assert rows(saved(text)) == [{"level": 1.5}, {"level": 2}]


def test_broken_lines_are_faults_in_their_places(saved):
    text = b'a,b,note\n1,2,x\n\n3,4\n5,6,"two\nlines"\n7,8,x,9\n9,"10,x\n11,12,\xff\n13,14,"y"\n15,16,x\n'
    assert rows(saved(text)) == [
        {"a": 1, "b": 2, "note": "x"},
        (4, "ragged"),
        {"a": 5, "b": 6, "note": "two\nlines"},
        (7, "ragged"),
        (8, "open_quote"),
        (9, "not_utf8"),
        {"a": 13, "b": 14, "note": "y"},
        {"a": 15, "b": 16, "note": "x"},
    ]


def test_two_stray_quotes_do_not_swallow_the_records_between_them(saved):
    found = rows(saved('a,b,note\n1,2,x\n3,4,"odd\n5,6,x\n7,8,x\n9,10,12"\n11,12,x\n'))
    assert found[1] == (3, "open_quote")
    assert [row["a"] for row in found[2:]] == [5, 7, 9, 11]


@pytest.mark.parametrize(
    ("delimiter", "late"),
    [(",", "2.5"), (",", "2.500"), (";", "2.5"), (";", "2,5"), (";", "2,500"), ("\t", "2,5")],
)
def test_whole_numbers_may_turn_fractional_late(saved, monkeypatch, delimiter, late):
    monkeypatch.setattr(content, "BLOCK_BYTES", 1000)
    found = rows(saved(f"a{delimiter}b\n" + f"1{delimiter}2\n" * 2000 + f"1{delimiter}{late}\n"))
    assert [row["b"] for row in found] == [2] * 2000 + [2.5]


def test_codes_and_named_columns_stay_as_written(saved):
    [batch] = batches(saved("zip,Part,x\n00123,1.10,1\n00124,1.20,2\n"), verbatim=("part",))
    assert batch.table.to_pydict() == {"zip": ["00123", "00124"], "Part": ["1.10", "1.20"], "x": [1, 2]}


@pytest.mark.parametrize(
    ("text", "message", "option", "value"),
    [
        ("a\tb\n1\t1,234\n2\t5\n", "line 2 has 1,234 in column 'b'.*--decimal", {"decimal": "."}, 1234),
        ("a;b\n1;1.234\n2;950\n", "line 2 has 1.234 in column 'b'.*--decimal", {"decimal": ","}, 1234),
        ("a;b\n" + "1;950\n" * 300 + "2;1.020\n", "line 302 has 1.020", {"decimal": ","}, 950),
        ('a,b\n1,"1,234"\n2,5\n', "--decimal", {"decimal": ","}, 1.234),
        ("é,b\n1,5\n2,6\n".encode("cp1252"), "line 1 is not UTF-8.*--encoding", {"encoding": "cp1252"}, 5),
        (
            "a:b\n1:5\n2:6\n".replace("a:b", "x,y\n1,2,3\n" * 4 + "a:b"),
            "",
            {"skip_lines": 8, "delimiter": ":"},
            5,
        ),
    ],
)
def test_what_is_ambiguous_is_settled_by_an_option(saved, text, message, option, value):
    if message:
        with pytest.raises(UserError, match=message):
            rows(saved(text))
    assert rows(saved(text), **option)[0]["b"] == value


def test_a_header_that_is_too_short_is_refused(saved):
    with pytest.raises(UserError, match="2 names, but the rows have 3"):
        rows(saved("a,b\n" + "1,2,3\n" * 5))


def test_what_is_not_text_is_refused(saved):
    with pytest.raises(UserError, match="is not text"):
        rows(saved(b"\x7fELF\x02\x01\x01\0\0\0" * 9))


def test_too_many_columns_are_refused(saved):
    with pytest.raises(UserError, match="5,001 columns, and the limit is 4,096"):
        rows(saved("1," * 5000 + "1\n"))


def test_a_file_with_no_line_ends_is_refused(saved, monkeypatch):
    monkeypatch.setattr(content, "LONGEST_LINE", 100)
    with pytest.raises(UserError, match="a line of over"):
        rows(saved("1," * 100))


NOTES = st.text('ab ,;"\né', max_size=8).map(lambda text: f"x{text}x")


@given(
    st.lists(st.tuples(st.integers(-999, 999), st.floats(-1e9, 1e9), NOTES), min_size=1, max_size=30),
    st.sampled_from(",;\t"),
    st.integers(8, 200),
)
def test_any_table_survives_any_block_size(tmp_path, monkeypatch, records, delimiter, block_bytes):
    monkeypatch.setattr(content, "BLOCK_BYTES", block_bytes)
    records = [(1, 0.5, "first")] * 250 + records
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("n", "x", "note"), *records])
    (tmp_path / "t.csv").write_bytes(text.getvalue().encode())
    assert [tuple(row.values()) for row in rows(tmp_path / "t.csv")] == records


JUNK = [*(bytes([byte]) for byte in b',,;\t""\n\n\r 1x?-\xff\0'), b"2.5", b"3,5", b"Total", b"nan"]


@given(st.lists(st.sampled_from(JUNK), max_size=40), st.sampled_from([b"1,2.5,x\n", b"1;2,5;x\n"]))
def test_junk_reads_the_same_in_any_block_size(saved, monkeypatch, junk, line):
    path = saved(line * 210 + b"".join(junk))
    readings = set()
    for block_bytes in (1 << 20, 7):
        monkeypatch.setattr(content, "BLOCK_BYTES", block_bytes)
        readings.add(repr(rows(path)).replace("nan", "None"))
    assert len(readings) == 1


def test_a_line_longer_than_a_piece_of_a_block_is_read(saved, monkeypatch):
    monkeypatch.setattr(lines, "PIECE_BYTES", 100)
    found = rows(saved("a,note\n" + "1.5,x\n" * 40 + f"2.5,{'y' * 500}\n" + "3.5,z\n" * 40))
    assert [row["a"] for row in found] == [1.5] * 40 + [2.5] + [3.5] * 40


@pytest.mark.parametrize(
    "head",
    [
        "TOA5,site,4411\nTIMESTAMP,a,b\nTS,V,%\n,Avg,Avg\n",
        "logger,roof,north\nTIMESTAMP,a,b\n",
        "TIMESTAMP,a,b\n[UTC],m3/s,°C\n",
        "# TIMESTAMP a b\n",
        "TIMESTAMP a b\n#utc m/s hPa\n",
    ],
)
def test_a_loggers_lines_around_the_names_are_no_records(saved, head):
    mark = "," if "," in head else " "
    body = "".join(mark.join([f"2024-01-{day:02}", "1.5", f"{day}\n"]) for day in range(1, 9))
    assert rows(saved(head + body)) == [
        {"TIMESTAMP": f"2024-01-{day:02}", "a": 1.5, "b": day} for day in range(1, 9)
    ]


@pytest.mark.parametrize("first", ["2024-01-01,ERR", "pump,ERR"])
def test_a_first_record_with_words_for_numbers_is_no_row_of_units(saved, first):
    assert len(rows(saved(f"what,a\n{first}\n" + "pump,1.5\n" * 8))) == 9
