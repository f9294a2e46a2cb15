"""Find the columns that hold a record's own time, when nobody has named them."""

from __future__ import annotations

from collections.abc import Collection, Iterable

import pyarrow as pa

from idestream_core.columns.times import ELAPSED, NO_TIME, TimeReader
from idestream_core.data.cells import as_numbers
from idestream_core.data.names import words

_PARTS = (
    ("year", "yyyy", "yy", "yr", "jahr"),
    ("month", "mo", "mon", "mnth", "monat", "mm"),
    ("day", "dd", "dy", "tag"),
    ("hour", "hh", "hr", "stunde"),
    ("minute", "min", "mn", "mi", "mm"),
    ("second", "sec", "ss"),
)
_DATE_AND_CLOCK = (("date", "datum"), ("time", "zeit"))
_MOMENTS = frozenset(words("timestamp datetime time ts date datum zeit epoch unixtime at created"))
_QUALIFIERS = frozenset(words("event record measured recorded stamp formatted local utc unix s ms us ns"))


def time_parts(names: Iterable[str]) -> tuple[str, ...]:
    """Year, month, day, and as many of hour, minute and second as there are.

    >>> time_parts(["mm", "hh", "#YY", "MM", "DD", "wind"]), time_parts(["mm", "day"])
    (('#YY', 'MM', 'DD', 'hh', 'mm'), ())
    """
    spelled = {name: "".join(words(name)) for name in sorted(names) if len(name) < 10}  # "MM" before "mm"
    found: list[str] = []
    for spellings in _PARTS:
        fitting = (name for word in spellings for name in spelled if spelled[name] == word)
        if (name := next((name for name in fitting if name not in found), None)) is None:
            break
        found.append(name)
    return tuple(found) if len(found) >= 3 else ()


def calendar_columns(names: Collection[str]) -> set[str]:
    """The parts of a time, and minutes and seconds beside an hour. A "min" beside a "max" is none.

    >>> calendar_columns(["doy", "hr", "min", "rain"]), calendar_columns(["hour", "min", "max"])
    ({'min'}, set())
    """
    folded = {name.lower(): name for name in names}
    found = set(time_parts(names))
    if not folded.keys().isdisjoint(_PARTS[3]):
        found.update(folded[name] for name in ("min", "sec") if name in folded)
    return found - {folded.get("min")} if "max" in folded else found


def evident_time(record: pa.Table) -> tuple[str, ...]:
    """What `--time` would be for a table of one record: a date under a name for time, or in the first column.

    >>> evident_time(pa.table({"due": ["2031-01-01"], "Date": ["2024-03-01"], "Time": ["08:30"]}))
    ('Date', 'Time')
    """
    names = record.schema.names
    timely = [name for name in names if _names_the_time(name)]
    dates, clocks = ([name for name in timely if words(name) in ([a], [b])] for a, b in _DATE_AND_CLOCK)
    first = names[:1] if as_numbers(record.column(0)).text is not None else []  # a number needs a name
    candidates = [(*dates[:1], *clocks[:1]), time_parts(names), *((name,) for name in timely + first)]
    return next((columns for columns in candidates if columns and _is_dated(record, columns)), ())


def _names_the_time(name: str) -> bool:
    parts = set(words(name.rpartition(".")[2]))
    return bool(parts & _MOMENTS) and parts <= _MOMENTS | _QUALIFIERS


def _is_dated(record: pa.Table, columns: tuple[str, ...]) -> bool:
    reader = TimeReader(columns)
    times = reader.read(record)
    return bool(reader.ambiguous or (times.micros[0] != NO_TIME and times.styles[0] != ELAPSED))
