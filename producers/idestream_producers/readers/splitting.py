"""Delimited lines to records, one at a time: quoted fields may span lines, and quotes may be stray."""

from __future__ import annotations

import csv
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from idestream_producers.readers.numerals import is_number

LONGEST_RECORD = 1 << 20  # bytes that an open quote may span before it is taken for a stray one
MOST_RECORD_LINES = 1_000  # and lines

csv.field_size_limit(1 << 30)  # the length of a line is limited where it is read


class Dialect(NamedTuple):
    delimiter: str  # a space stands for any run of spaces and tabs

    def tidied(self, text: bytes) -> bytes:
        if self.delimiter != " ":
            return text
        return b"\n".join([b" ".join(line.split()) for line in text.split(b"\n")])

    def joined(self, cells: Iterable[str]) -> bytes:
        quoted = ('"' + cell.replace('"', '""') + '"' for cell in cells)
        return self.delimiter.join(quoted).encode()


class Record(NamedTuple):
    start: int  # its lines, as a slice
    stop: int
    cells: list[str]
    open_quote: bool = False


def split_records(lines: Sequence[bytes], dialect: Dialect) -> Iterator[Record]:
    start = 0
    while start < len(lines) and (record := record_at(lines, start, dialect, complete=True)):
        yield record
        start = record.stop


def record_at(lines: Sequence[bytes], start: int, dialect: Dialect, complete: bool) -> Record | None:
    """A quoted field may span lines, but a stray quote spoils only its own.

    Unless the lines are `complete`, a quote that later lines may still close gives None.
    """
    text = _decoded(lines[start])
    cells = next(_reader([text], dialect)) if '"' in text else text.split(dialect.delimiter)
    record = Record(start, start + 1, cells)
    if "\n" in cells[-1]:
        return _spanning(lines, start, dialect) or (record._replace(open_quote=True) if complete else None)
    return record


def _spanning(lines: Sequence[bytes], start: int, dialect: Dialect) -> Record | None:
    """The record whose quote is open at the end of its first line; None if the lines run out first."""
    stray = Record(start, start + 1, [_decoded(lines[start])], open_quote=True)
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
    return stray if _are_alike(lines[start:stop], dialect) else Record(start, stop, cells)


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
