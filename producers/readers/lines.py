"""Blocks of delimited lines to batches, with each broken line a fault in its place."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from producers.readers.cells import Columns
from producers.readers.header import MISSING
from producers.readers.numerals import is_number
from stream.batch import Batch, Fault

LONGEST_RECORD = 1 << 20  # bytes that an open quote may span before it is taken for a stray one
MOST_RECORD_LINES = 1_000  # and lines

csv.field_size_limit(1 << 30)  # the length of a line is limited where it is read


class Dialect(NamedTuple):
    delimiter: str  # a space stands for any run of spaces and tabs

    def tidied(self, text: bytes) -> bytes:
        if self.delimiter != " ":
            return text
        return re.sub(rb"(?m)^ | $", b"", re.sub(rb"[ \t]+", b" ", text))

    def joined(self, cells: Iterable[str]) -> bytes:
        quoted = ('"' + cell.replace('"', '""') + '"' for cell in cells)
        return self.delimiter.join(quoted).encode()


class Record(NamedTuple):
    start: int  # its lines, as a slice
    stop: int
    cells: list[str]
    is_utf8: bool
    open_quote: bool = False


def split_records(lines: Sequence[bytes], dialect: Dialect, complete: bool = True) -> Iterator[Record]:
    """A quoted field may span lines, but a stray quote spoils only its own.

    Unless the lines are `complete`, this stops at a quote that later lines may still close.
    """
    start = 0
    while start < len(lines):
        text = _decoded(lines[start])
        record = Record(start, start + 1, text.split(dialect.delimiter), True)
        if '"' in text:
            record = record._replace(cells=next(_reader([text, ""], dialect)))
            if "\n" in record.cells[-1]:
                spanning = _spanning(lines, start, dialect)
                if spanning is None and not complete:
                    return
                record = spanning or record._replace(open_quote=True)
        if not text.isascii() or record.stop > start + 1:
            record = record._replace(is_utf8=_is_utf8(b"".join(lines[start : record.stop])))
        yield record
        start = record.stop


def _spanning(lines: Sequence[bytes], start: int, dialect: Dialect) -> Record | None:
    """The record whose quote is open at the end of its first line; None if the lines run out first."""
    stray = Record(start, start + 1, [_decoded(lines[start])], True, open_quote=True)
    size, ran_out = 0, False

    def following() -> Iterator[str]:
        nonlocal size, ran_out
        for index in range(start, start + MOST_RECORD_LINES):
            ran_out = index == len(lines)
            if ran_out or size > LONGEST_RECORD:
                return
            size += len(lines[index])
            yield _decoded(lines[index])

    reader = _reader(following(), dialect, strict=True)
    try:
        cells = next(reader)
    except csv.Error:
        return None if ran_out else stray
    stop = start + reader.line_num
    return stray if _are_alike(lines[start:stop], dialect) else Record(start, stop, cells, True)


def _are_alike(lines: Sequence[bytes], dialect: Dialect) -> bool:
    """Lines with numbers in the same fields are records between two stray quotes, not one long text."""
    fields = (_decoded(line).replace('"', "").split(dialect.delimiter) for line in lines)
    shapes = [[is_number(cell) for cell in cells] for cells in fields]
    return len(set(map(len, shapes))) == 1 and any(map(all, zip(*shapes, strict=True)))


def _reader(lines: Iterable[str], dialect: Dialect, strict: bool = False) -> Any:
    ended = (line + "\n" for line in lines)
    return csv.reader(ended, delimiter=dialect.delimiter, skipinitialspace=True, strict=strict)


def _decoded(line: bytes) -> str:
    return line.decode(errors="surrogateescape")


def _is_utf8(text: bytes) -> bool:
    try:
        text.decode()
    except UnicodeDecodeError:
        return False
    return True


class LineParser:
    def __init__(self, dialect: Dialect, columns: Columns, required_fields: int) -> None:
        self.dialect = dialect
        self.columns = columns
        self.required_fields = required_fields
        self.width = len(columns.names)

    def batches(self, blocks: Iterable[bytes], line: int) -> Iterator[Batch]:
        """`line` is the number of the first line."""
        held = b""  # the lines from an open quote on
        for block in chain(filter(None, blocks), [b""]):
            text = held + self.dialect.tidied(block)
            count = text.count(b"\n")
            if not count:
                continue
            if (table := self._whole(text, count)) is not None:
                positions = np.arange(line, line + count)
                batch, held = Batch(count, self.columns.finish(table, positions), positions=positions), b""
            else:
                batch, held = self._line_by_line(text, line, complete=not block)
            yield batch
            line += count - held.count(b"\n")

    def _whole(self, text: bytes, lines: int) -> pa.Table | None:
        """The block in one call, if each of its lines is one sound record."""
        last_line = text[text.rfind(b"\n", 0, -1) + 1 : -1]
        if b'"' in text and (b' "' in text or next(split_records([last_line], self.dialect)).open_quote):
            return None
        try:
            table = self._parse(text)
        except pa.ArrowInvalid:
            return None
        if table.num_rows != lines:
            return None
        first = table.column(0)
        if (first.null_count or first.type == pa.string()) and self._has_empty_row(text):
            return None
        return table

    def _has_empty_row(self, text: bytes) -> bool:
        blank = rb'[ \t"' + re.escape(self.dialect.delimiter.encode()) + rb"]*\n"
        return bool(re.match(blank, text) or re.search(b"\n" + blank, text))

    def _line_by_line(self, text: bytes, line: int, complete: bool) -> tuple[Batch, bytes]:
        """Find the records here and leave their values to Arrow, so that both ways give the same."""
        lines = text.split(b"\n")[:-1]
        sound: list[bytes] = []
        positions: list[int] = []
        faults: dict[int, Fault] = {}
        nothing = self.dialect.joined([""] * self.width)
        done = 0
        for record in split_records(lines, self.dialect, complete):
            done = record.stop
            if not any(map(str.strip, record.cells)):
                continue
            written = b"\n".join(lines[record.start : done])
            if fault := self._fault(record, line + record.start):
                faults[len(sound)] = fault._replace(payload=written)
                written = nothing
            elif len(record.cells) != self.width or b'"' in written:
                written = self.dialect.joined((record.cells + [""] * self.width)[: self.width])
            sound.append(written)
            positions.append(line + record.start)
        held = b"".join(rest + b"\n" for rest in lines[done:])
        if not sound:
            return Batch(0, pa.table({})), held
        numbers = np.array(positions)
        table = self.columns.finish(self._parse(b"\n".join(sound) + b"\n"), numbers)
        return Batch(len(sound), table, faults, positions=numbers), held

    def _fault(self, record: Record, line: int) -> Fault | None:
        if not record.is_utf8:
            return Fault("not_utf8", f"line {line} is not UTF-8; --encoding names another encoding")
        if record.open_quote:
            return Fault("open_quote", f"line {line} opens a quote that nothing closes")
        if len(record.cells) < self.required_fields or any(map(str.strip, record.cells[self.width :])):
            return Fault("ragged", f"line {line} has {len(record.cells)} fields, not {self.required_fields}")
        return None

    def _parse(self, text: bytes) -> pa.Table:
        try:
            return self._parse_as(text, self.columns.types)
        except pa.ArrowInvalid:
            return self._parse_as(text, dict.fromkeys(self.columns.names, pa.string()))

    def _parse_as(self, text: bytes, types: dict[str, pa.DataType]) -> pa.Table:
        return arrow_csv.read_csv(
            pa.BufferReader(text),
            arrow_csv.ReadOptions(
                column_names=self.columns.names, use_threads=False, block_size=len(text) + 1
            ),
            arrow_csv.ParseOptions(delimiter=self.dialect.delimiter, newlines_in_values=True),
            arrow_csv.ConvertOptions(
                column_types=types, null_values=MISSING, decimal_point=self.columns.decimal_mark
            ),
        )
