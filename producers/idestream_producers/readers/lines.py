"""Blocks of delimited lines to batches, with each broken line a fault in its place."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain, compress

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from idestream_core.data.batch import Batch, Fault
from idestream_core.data.cells import MISSING
from idestream_producers.readers.cells import Columns
from idestream_producers.readers.content import LARGE_BLOCK
from idestream_producers.readers.splitting import Dialect, Record, record_at, split_records

PIECE_BYTES = 3 << 20  # Arrow goes through a piece once for each column, so it must stay in the cache
# Words with a sign would slow down every negative number by a fifth. A block with one is read as text.
_NULLS = [word for word in MISSING if not word.startswith(("-", "+"))]


def is_utf8(text: bytes) -> bool:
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
        mark = re.escape(dialect.delimiter.encode())
        cell = rb'(?:"(?:[^"]++|"")*+"|[^"%b]*+)' % mark
        self._plain_line = re.compile(rb"(?=.)%b(?:%b%b){%d}" % (cell, mark, cell, self.width - 1))
        self._spaced_quote = re.compile(rb'"(?<=%b ")' % mark)  # which Arrow would take for text

    def batches(self, blocks: Iterable[bytes], line: int) -> Iterator[Batch]:
        """`line` is the number of the first line."""
        held = b""  # the lines from an open quote on
        for block in chain(filter(None, blocks), [b""]):
            text = held + self.dialect.tidied(block)
            # Four times as fast as bytes.count.
            count = int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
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
        if b'"' in text and (
            self._spaced_quote.search(text) or next(split_records([last_line], self.dialect)).open_quote
        ):
            return None
        try:
            table = self._parse_plain(text, lines) or self._parse(text)
        except pa.ArrowInvalid:
            return None
        return table if table.num_rows == lines else None

    def _line_by_line(self, text: bytes, line: int, complete: bool) -> tuple[Batch, bytes]:
        """Mend or blank the odd lines and leave all values to Arrow, so that both ways give the same."""
        lines = text.split(b"\n")[:-1]
        odd = [not plain for plain in map(self._plain_line.fullmatch, lines)]
        if not is_utf8(text):
            odd = [is_odd or not is_utf8(written) for is_odd, written in zip(odd, lines, strict=True)]
        begins_record = np.ones(len(lines), bool)
        faults: dict[int, Fault] = {}
        held = b""
        for start in compress(range(len(lines)), odd):
            if not begins_record[start]:
                continue
            record = record_at(lines, start, self.dialect, complete) if lines[start] else None
            if record is None and lines[start]:
                begins_record[start:] = False
                held = b"\n".join([*lines[start:], b""])
            elif record is None or (
                len(record.cells) != self.width and not any(map(str.strip, record.cells))
            ):
                begins_record[start] = False
            else:
                begins_record[start + 1 : record.stop] = False
                written = b"\n".join(lines[start : record.stop])
                if fault := self._fault(record, written):
                    faults[start] = fault._replace(payload=written)
                cells = [] if fault else record.cells
                lines[start] = self.dialect.joined((cells + [""] * self.width)[: self.width])

        starts = np.flatnonzero(begins_record)
        if not len(starts):
            return Batch(0, pa.table({})), held
        table = self._parse(b"\n".join([*compress(lines, begins_record.tolist()), b""]))
        placed = dict(zip(np.searchsorted(starts, list(faults)).tolist(), faults.values(), strict=True))
        positions = line + starts
        return Batch(len(starts), self.columns.finish(table, positions), placed, positions=positions), held

    def _fault(self, record: Record, written: bytes) -> Fault | None:
        if not is_utf8(written):
            return Fault("not_utf8", "the line is not UTF-8; --encoding names another encoding")
        if record.open_quote:
            return Fault("open_quote", "the line opens a quote that nothing closes")
        if len(record.cells) < self.required_fields or any(map(str.strip, record.cells[self.width :])):
            return Fault("ragged", f"the line has {len(record.cells)} fields, not {self.required_fields}")
        return None

    def _parse_plain(self, text: bytes, lines: int) -> pa.Table | None:
        """Three times as fast as Arrow."""
        if len(text) < LARGE_BLOCK:
            return None
        from idestream_producers.readers.plain_lines import parse_plain

        return parse_plain(
            text, lines, self.columns.types, self.dialect.delimiter + self.columns.decimal_mark
        )

    def _parse(self, text: bytes) -> pa.Table:
        try:
            return self._parse_as(text, self.columns.types, PIECE_BYTES)
        except pa.ArrowInvalid:  # a cell of another type, or a line longer than a piece
            return self._parse_as(text, dict.fromkeys(self.columns.names, pa.string()), len(text) + 1)

    def _parse_as(self, text: bytes, types: dict[str, pa.DataType], piece: int) -> pa.Table:
        return arrow_csv.read_csv(
            pa.BufferReader(text),
            arrow_csv.ReadOptions(column_names=self.columns.names, use_threads=False, block_size=piece),
            arrow_csv.ParseOptions(delimiter=self.dialect.delimiter, newlines_in_values=b'"' in text),
            arrow_csv.ConvertOptions(
                column_types=types, null_values=_NULLS, decimal_point=self.columns.decimal_mark
            ),
        )
