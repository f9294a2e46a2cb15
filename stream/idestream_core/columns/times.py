"""A record's own time: reading it, and writing it as ISO 8601."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idestream_core.arrays import Flags, Floats, Ints
from idestream_core.data.cells import as_names, as_numbers, as_text, is_numeric
from idestream_core.data.columnar import from_numpy, to_numpy, whole
from idestream_core.data.names import find_column, words
from idestream_core.errors import SettingError

NO_TIME = np.iinfo(np.int64).min  # numpy's NaT
LOCAL, UNIVERSAL, ELAPSED = 0, 1, 2  # a time without a zone, one in UTC, or a plain count of seconds

_LEAST_EPOCH = 1e8  # March 1973; smaller numbers count seconds from the start of something else
_EPOCH_UNITS = np.array([1e11, 1e14, 1e17])  # from each of these up: milli-, micro- and nanoseconds
_LATEST = 253_402_300_800 * 10**6  # the year 10000
_EPOCH = datetime(1970, 1, 1)
_CENTURY_PIVOT = 69  # two-digit years from here on are of the 1900s, as in POSIX
_MICROSECOND = timedelta(microseconds=1)
_DATE = re.compile(r"(\d{1,4})([-/.])(\d{1,2})\2(\d{1,4})(?![\d/])[T, ]*(.*)")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WORDED_DATE = re.compile(
    r"(?:[a-z]{3,9},? )??(?:(\d\d?)[-/ ]([a-z]{3,9})|([a-z]{3,9}) (\d\d?),?)[-/ ](\d{4}|\d\d(?!:))"
    r"(?:[:, ]+|$)(.*)",
    re.IGNORECASE,
)
_CLOCK = re.compile(
    r"(\d{1,2})(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([AP]M)? ?(Z|UTC|GMT|[+-][\d:]+)?", re.IGNORECASE
)
_DATE_AND_CLOCK = r"^\s*(?P<date>\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4})[ T,]+(?P<clock>\d.*)"
EXCEL = "excel"  # as a format: days since the end of 1899
_EXCEL_1970, _EXCEL_2100 = 25_569, 73_051
_DATE_WORDS = frozenset({"date", "datetime", "datum", "timestamp"})  # a mere "time" may count seconds
UNREAD_TIMES = 20  # so many in a row are a wrong format, and not odd records
_ISO_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f")


class Times(NamedTuple):
    micros: Ints  # since 1970, or NO_TIME
    styles: Ints  # LOCAL, UNIVERSAL or ELAPSED

    @classmethod
    def of(cls, micros: Ints, style: int) -> Times:
        return cls(micros, np.full(len(micros), style))

    def take(self, index: Ints | Flags) -> Times:
        return Times(self.micros[index], self.styles[index])

    def text(self) -> pa.Array:
        """
        >>> Times(np.array([0, 1_500_000, 2_500_000, NO_TIME]), np.array([0, 1, 2, 0])).text().to_pylist()
        ['1970-01-01T00:00:00', '1970-01-01T00:00:01.500000Z', '2.5', None]
        """
        missing = self.micros == NO_TIME
        text = from_numpy(self.micros // 10**6, missing).view(pa.timestamp("s")).cast(pa.string())
        if (fractional := (self.micros % 10**6 != 0) & ~missing).any():
            exact = from_numpy(self.micros, missing).view(pa.timestamp("us")).cast(pa.string())
            text = pc.if_else(from_numpy(fractional), exact, text)
        text = pc.binary_replace_slice(text, 10, 11, "T")
        if (universal := self.styles == UNIVERSAL).any():
            text = pc.if_else(from_numpy(universal), pc.binary_replace_slice(text, 99, 99, "Z"), text)
        if (elapsed := self.styles == ELAPSED).any():
            text = pc.if_else(from_numpy(elapsed), as_text(from_numpy(self.micros / 1e6, missing)), text)
        return text


class TimeReader:
    """Reads one column, a date and a clock, or year, month, day and so on. What it cannot read is NO_TIME."""

    def __init__(self, columns: Sequence[str], time_format: str | None = None, strict: bool = True) -> None:
        """If `strict`, a run of dates whose day and month could be either way round is an error."""
        self.columns = columns
        self.format = None if time_format == EXCEL else time_format
        self.strict = strict
        self.day_first: bool | None = None  # learnt from the first date that can be read only one way
        self.ambiguous: str | None = None  # advice, once a date could be read in two ways
        self._is_excel = time_format == EXCEL
        self._unread = 0  # the latest records in a row

    def read(self, table: pa.Table, size: int | None = None) -> Times:
        """`size` is the number of records, for a table that may have no columns."""
        names = [find_column(table.schema.names, wanted) for wanted in self.columns]
        if None in names:
            return Times.of(np.full(size or table.num_rows, NO_TIME), LOCAL)
        times = self._read(*(whole(table[name]) for name in names))
        if self.ambiguous and self.strict:
            read = np.flatnonzero(times.micros != NO_TIME)
            runs = np.diff(read, prepend=-1 - self._unread, append=table.num_rows) - 1
            if runs.max() >= UNREAD_TIMES:
                raise SettingError(self.ambiguous)
            self._unread = int(runs[-1])
        return times

    def _read(self, column: pa.Array, *rest: pa.Array) -> Times:
        if len(rest) > 1:
            return _from_parts([as_numbers(part).values for part in (column, *rest)])
        if rest:
            return self._date_and_clock(column, as_text(rest[0]))
        if times := self._at_once(column, self.format):
            return times
        column = as_text(column)
        parts = pc.extract_regex(column, _DATE_AND_CLOCK)
        times, split = self._date_and_clock(*parts.flatten()), to_numpy(parts.is_valid())
        if not split.all():
            times.micros[~split], times.styles[~split] = self._column(
                column.filter(parts.is_null()), self.format
            )
        return times

    def _date_and_clock(self, date: pa.Array, clock: pa.Array) -> Times:
        """Dates have few distinct values and clocks are mostly ISO 8601, so they are quicker read apart."""
        date_format, *clock_format = re.split(r"[ T,]*(?=%[HI])", self.format or "", maxsplit=1)
        days = self._column(date, date_format or None).micros
        own = clock_format and clock_format[0] not in _ISO_CLOCKS
        clock = pc.utf8_trim_whitespace(clock)
        for sign in "+-":  # a zone
            clock = pc.replace_substring(clock, f" {sign}", sign)
        stamps = pc.binary_replace_slice(clock, 0, 0, "1970-01-01 ")
        clocks = self._column(stamps, f"%Y-%m-%d {clock_format[0].replace(' %z', '%z')}" if own else None)
        known = (days != NO_TIME) & (clocks.micros != NO_TIME)
        return Times(np.where(known, days + clocks.micros, NO_TIME), clocks.styles)

    def _column(self, column: pa.Array, time_format: str | None) -> Times:
        if times := self._at_once(column, time_format):
            return times
        coded = as_names(column).dictionary_encode()
        distinct = pa.concat_arrays([coded.dictionary, pa.nulls(1, pa.string())])
        numbers = np.full(len(distinct), np.nan) if time_format else as_numbers(distinct).values
        times, indices = self._from_numbers(numbers), to_numpy(coded.indices, -1)
        was_in_doubt = self.day_first is None
        for index, text in enumerate(coded.dictionary.to_pylist()):
            if np.isnan(numbers[index]) and (moment := self._parse(text, time_format)):
                offset = moment.utcoffset()
                times.micros[index] = (
                    moment.replace(tzinfo=None) - _EPOCH - (offset or timedelta())
                ) // _MICROSECOND
                times.styles[index] = LOCAL if offset is None else UNIVERSAL
            if was_in_doubt and self.ambiguous and self.day_first is not None:
                start = int(np.argmax(indices == index))  # from here on, the dates met before can be read too
                rest = self._column(column.slice(start), time_format)
                return Times(*map(np.concatenate, zip(times.take(indices[:start]), rest, strict=True)))
        return times.take(indices)

    def _at_once(self, column: pa.Array, time_format: str | None) -> Times | None:
        if time_format is None and is_numeric(column.type):
            return self._from_numbers(as_numbers(column).values)
        return _read_at_once(column, time_format)

    def _from_numbers(self, values: Floats) -> Times:
        times = _from_numbers(values)
        if self._is_excel or not _DATE_WORDS.isdisjoint(words(self.columns[0])):
            serial = (values >= (1 if self._is_excel else _EXCEL_1970)) & (values < _EXCEL_2100)
            seconds = np.rint((values[serial] - _EXCEL_1970) * 86_400)  # a day's fraction is seldom finer
            times.micros[serial], times.styles[serial] = seconds.astype(np.int64) * 10**6, LOCAL
        return times

    def _parse(self, text: str, time_format: str | None) -> datetime | None:
        if time_format:
            with suppress(ValueError):
                return datetime.strptime(text, time_format)
        with suppress(ValueError):  # also under a format, since a typed time comes as ISO text over JSON
            return datetime.fromisoformat(text)
        date = None if time_format else _DATE.fullmatch(_with_numbered_month(text))
        clock = _CLOCK.fullmatch((date and date[5]) or "0:00")
        if not date or not clock:
            return None
        hour = int(clock[1]) % 12 + 12 * (clock[3].upper() == "PM") if clock[3] else int(clock[1])
        zone = clock[4] or ""
        if (parts := self._year_month_day(date)) is None:
            return None
        year, month, day = parts
        with suppress(ValueError):
            moment = datetime.fromisoformat(
                f"{year:04}-{month:02}-{day:02}T{hour:02}{clock[2]}{'' if zone.isalpha() else zone}"
            )
            return moment.replace(tzinfo=UTC) if zone.isalpha() else moment
        return None

    def _year_month_day(self, date: re.Match[str]) -> tuple[int, int, int] | None:
        first, second, last = int(date[1]), int(date[3]), int(date[4])
        if len(date[1]) == 4:
            return first, second, last
        if self.day_first is None and len(date[4]) == 4 and (date[2] == "." or max(first, second) > 12):
            self.day_first = second <= 12
        if self.day_first is None and (first != second or len(date[4]) != 4):
            mark, code = date[2], "%Y" if len(date[4]) == 4 else "%y"
            self.ambiguous = (
                f"--time: in {self.columns[0]!r} the order of day and month is ambiguous; give --time-format "
                f"'%d{mark}%m{mark}{code}' or '%m{mark}%d{mark}{code}'"
            )
            return None
        year = int(_full_year(last))
        return (year, second, first) if self.day_first else (year, first, second)


def _read_at_once(column: pa.Array, time_format: str | None) -> Times | None:
    """Typed times, or text that is all ISO 8601."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return _stamps(column.cast(pa.timestamp("us", getattr(column.type, "tz", None)), safe=False))
    if time_format is None:
        texts = as_text(column)
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                texts[:1].cast(pa.timestamp("us", zone))  # failing on every cell is slow
                return _stamps(texts.cast(pa.timestamp("us", zone)))
    return None


def _with_numbered_month(text: str) -> str:
    """
    >>> _with_numbered_month("13 Mar 2025 08:30"), _with_numbered_month("Thu, March 6, 2025")
    ('2025-3-13 08:30', '2025-3-6')
    """
    date = _WORDED_DATE.fullmatch(text)
    month = date and (date[2] or date[3])[:3].lower()
    if not date or month not in _MONTHS:
        return text
    return f"{_full_year(int(date[5]))}-{_MONTHS.index(month) + 1}-{date[1] or date[4]} {date[6]}".strip()


def _full_year(year: int | Ints) -> Ints:
    return year + np.where(year < _CENTURY_PIVOT, 2000, np.where(year < 100, 1900, 0))


def _from_parts(parts: Sequence[Floats]) -> Times:
    """Year, month and day, and then perhaps hour, minute and second."""
    limits = zip(parts, (0, 1, 1, 0, 0, 0), (9999, 12, 31, 24, 59, 61), strict=False)
    known = np.all([(part >= least) & (part <= most) for part, least, most in limits], axis=0)
    year, month, day = (np.where(known, part, 1).astype(np.int64) for part in parts[:3])
    months = ((_full_year(year) - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1)
    micros = days.astype("M8[us]").astype(np.int64)
    for part, seconds in zip(parts[3:], (3600, 60, 1), strict=False):
        micros += np.rint(np.where(known, part, 0) * seconds * 1e6).astype(np.int64)
    return Times.of(np.where(known & (days.astype("M8[M]") == months), micros, NO_TIME), LOCAL)


def _stamps(column: pa.Array) -> Times:
    micros = to_numpy(column.view(pa.int64()), NO_TIME)
    return Times.of(
        np.where(np.abs(micros) < _LATEST, micros, NO_TIME), UNIVERSAL if column.type.tz else LOCAL
    )


def _from_numbers(values: Floats) -> Times:
    """Seconds, or finer units, since 1970; dates such as 20240131; else elapsed seconds."""
    known = np.abs(values) < 1e20
    values = np.where(known, values, 0)
    micros = np.rint(values * np.array([1e6, 1e3, 1, 1e-3])[np.searchsorted(_EPOCH_UNITS, np.abs(values))])
    times = Times(micros.astype(np.int64), np.where(values >= _LEAST_EPOCH, UNIVERSAL, ELAPSED))
    dates = np.flatnonzero((values >= 19_000_101) & (values <= 21_001_231))
    if len(dates):
        parsed = pc.strptime(as_text(from_numpy(values[dates])), "%Y%m%d", "us", error_is_null=True)
        valid = dates[to_numpy(parsed.is_valid())]
        times.micros[valid], times.styles[valid] = _stamps(parsed.drop_null())
    times.micros[~known] = NO_TIME
    return times
