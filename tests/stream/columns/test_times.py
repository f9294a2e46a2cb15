from datetime import UTC, date, datetime, time

import numpy as np
import pyarrow as pa
import pytest

from idestream_core.columns.timeline import Timeline
from idestream_core.columns.times import TimeReader, Times
from idestream_core.errors import SettingError
from tests.feeding import blobs, run


def read(*columns, time_format=None):
    table = pa.table({f"c{index}": column for index, column in enumerate(columns)})
    return TimeReader(table.column_names, time_format).read(table).text().to_pylist()


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("2024-03-15 17:24:00", "2024-03-15T17:24:00"),
        ("2024-03-15T17:24:00.25", "2024-03-15T17:24:00.250000"),
        ("2024-03-15 00:00:00.000 +0200", "2024-03-14T22:00:00Z"),
        ("2024-03-15T17:24:00Z", "2024-03-15T17:24:00Z"),
        ("2024/03/15 7:24", "2024-03-15T07:24:00"),
        ("15/03/2024 17:24", "2024-03-15T17:24:00"),
        ("3/15/2024 5:24:00 PM", "2024-03-15T17:24:00"),
        ("05.03.2024", "2024-03-05T00:00:00"),
        (datetime(2024, 3, 15, 17, 24), "2024-03-15T17:24:00"),
        (datetime(2024, 3, 15, 17, 24, tzinfo=UTC), "2024-03-15T17:24:00Z"),
        (date(2024, 3, 15), "2024-03-15T00:00:00"),
        (20240315, "2024-03-15T00:00:00"),
        (1710523440, "2024-03-15T17:24:00Z"),
        (1710523440_500, "2024-03-15T17:24:00.500000Z"),
        (1710523440_000_000_000, "2024-03-15T17:24:00Z"),
        (12.5, "12.5"),
        ("soon", None),
        (1e300, None),
    ],
)
def test_a_time_reads_the_same_typed_as_text_and_beside_an_unreadable_one(value, expected):
    assert read([value, None]) == read([str(value), "?"]) == [expected, None]
    assert read([str(value)]) == [expected]


def test_a_date_and_a_time_column_make_one_time():
    expected = ["2006-12-16T17:24:00", "2007-01-02T00:00:00", None]
    dates, clocks = ["16/12/2006", "2/1/2007", "3/1/2007"], ["17:24:00", "00:00:00", None]
    assert read(dates, clocks) == read(dates, clocks, time_format="%d/%m/%Y %H:%M:%S") == expected
    assert read([date(2006, 12, 16)], [time(17, 24)]) == expected[:1]


def test_ambiguous_dates_ask_for_the_format_that_settles_them():
    with pytest.raises(SettingError, match="--time-format '%d/%m/%Y' or '%m/%d/%Y'"):
        read(["01/02/2024 10:00"] * 20)
    assert read(["01/02/2024 10:00"], time_format="%m/%d/%Y") == ["2024-01-02T10:00:00"]


@pytest.mark.parametrize(("age", "slack"), [(0, 0), (1000, 0), (5000, 16), (200_000, 256)])
def test_an_earlier_row_is_dated_exactly_if_recent_and_closely_if_not(age, slack):
    timeline, now = Timeline(), 300_007
    seconds = Times.of(np.arange(now + 1) * 10**6, 2)
    timeline.note(seconds.take(np.arange(now - 5)), 0)
    recalled = timeline.recall(now - age, now, seconds.take(np.arange(now - 5, now + 1)), now - 5)
    assert 0 <= int(recalled) - (now - age) <= slack


def test_a_two_digit_year_follows_the_order_already_known():
    assert read(["15/03/2024", "01/04/24"])[1] == "2024-04-01T00:00:00"


@pytest.mark.parametrize(
    ("text", "time_format", "expected"),
    [
        ("02/01/24 05.24 PM -0100", "%d/%m/%y %I.%M %p %z", "2024-01-02T18:24:00Z"),
        ("2/1/2024 7:24", "%d/%m/%Y %H:%M", "2024-01-02T07:24:00"),
        ("17:24 2 Jan 2024", "%H:%M %d %b %Y", "2024-01-02T17:24:00"),
        ("2024-02-01 17:24", "%Y-%d-%m %H:%M", "2024-01-02T17:24:00"),
        ("30/02/2024 17:24", "%d/%m/%Y %H:%M", None),
    ],
)
def test_a_given_format_is_followed(text, time_format, expected):
    assert read([text, "?"], time_format=time_format) == [expected, None]


@pytest.mark.parametrize("row", [0, 300])
@pytest.mark.parametrize("odd", ["01/02/2024 10:00", "soon", "99/99/9999"])
def test_one_odd_time_is_left_empty(odd, row):
    records = [each | {"at": odd if at == row else "2024-01-01 08:00"} for at, each in enumerate(blobs(600))]
    result = run(records, range(0, 600, 7), time=("at",))
    result.pipeline.settle()
    assert [output["row"] for output in result.outputs if output["time"] is None] == [row]


def test_a_time_in_parts_is_one_time():
    parts = [2024, 24, 2023, 2024], [2, 12, 2, None], [29, 31, 29, 1], [7, 23, 0, 0], [5, 59, 0, 0]
    assert read(*parts) == ["2024-02-29T07:05:00", "2024-12-31T23:59:00", None, None]


def test_excels_serial_dates_are_read_under_that_format():
    assert read([45366.725, None], time_format="excel") == ["2024-03-15T17:24:00", None]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"timestamp": 1710523440}, "2024-03-15T17:24:00Z"),
        ({"@timestamp": "2024-03-15T17:24:00Z"}, "2024-03-15T17:24:00Z"),
        ({"Date": "15/03/2024", "Time": "17:24"}, "2024-03-15T17:24:00"),
        ({"Date": 45366.725}, "2024-03-15T17:24:00"),
        ({"created_at": "15/Mar/2024:17:24:00 +0000"}, "2024-03-15T17:24:00Z"),
        ({"#YY": 2024, "MM": 3, "DD": 15, "hh": 17, "mm": 24}, "2024-03-15T17:24:00"),
        ({"date": "01/02/2024"}, None),
        ({"birth_date": "1990-01-01"}, "no column"),
        ({"time": "soon"}, "no column"),
    ],
)
def test_an_evident_time_is_used_without_being_named(cells, expected):
    result = run([each | cells for each in blobs(100)])
    assert (result.features[:2], result.outputs[-1].get("time", "no column")) == (("a", "b"), expected)
    assert result.features[2:] == (("time",) if cells == {"time": "soon"} else ())


def test_an_ignored_column_is_not_taken_for_the_time():
    assert "time" not in run([{"ts": 1710523440, "a": 1.5}], ignore=("ts",)).outputs[0]


@pytest.mark.parametrize("clock", ["", " 00:00"])
def test_an_ambiguous_date_that_comes_again_is_read_once_the_order_is_known(clock):
    dates = [f"{day}/04/2024{clock}" for day in ("03", "15", "03")]
    assert read(dates) == [None, "2024-04-15T00:00:00", "2024-04-03T00:00:00"]
