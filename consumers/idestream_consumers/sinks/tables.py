"""Tables as CSV, JSON Lines or Parquet, chosen by a file's suffix."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import WriteOptions, write_csv

from idestream_consumers.sinks.files import OutputFile
from idestream_core.data.cells import NUMBER
from idestream_core.data.columnar import from_texts, may_hold, whole
from idestream_core.errors import SettingError

log = logging.getLogger(__name__)

ROW_GROUP_BYTES = 16 << 20  # Parquet packs large groups well, and this much may wait in memory
CHUNK_OVERHEAD = 1024  # bytes for each column of a waiting table, so small ones weigh more than they hold
_FORMULA = r"^[\s\x00]*[=+\-@]|^[\t\r]"  # what a spreadsheet would run
_NEEDS_QUOTES = r'[",;\t\r\n]'  # spreadsheets part cells at semicolons and tabs too
CACHED_ROWS = 8192  # written at a time, since their text stays in the processor's cache
_UNQUOTED = WriteOptions(include_header=False, quoting_style="none", batch_size=CACHED_ROWS)


class Sink(ABC):
    """The first table that has rows fixes the columns."""

    def __init__(self, output: OutputFile) -> None:
        self.output = output
        self.schema: pa.Schema | None = None
        self._without_rows = pa.table({})
        self._late: set[str] = set()

    def write(self, table: pa.Table) -> None:
        if not table.num_rows:
            self._without_rows = table
            return
        if self.schema is None:
            self.schema = table.schema
            self._begin(self.schema)
        self._append(table if table.schema == self.schema else self._conformed(table, self.schema))

    def close(self) -> None:
        if self.schema is None:
            self._begin(self._without_rows.schema)

    def abandon(self) -> None:
        """Leave what was written readable."""
        if self.schema is not None:
            self.close()

    def _conformed(self, table: pa.Table, schema: pa.Schema) -> pa.Table:
        for name in set(table.schema.names) - set(schema.names) - self._late:
            self._late.add(name)
            log.warning(
                f"{self.output.target} lacks the column {name!r}, which the first records did not have. "
                "A .jsonl output takes columns that come late."
            )
        columns = [
            table[field.name] if field.name in table.schema.names else pa.nulls(table.num_rows, field.type)
            for field in schema
        ]
        return pa.Table.from_arrays(columns, schema=schema)

    @abstractmethod
    def _begin(self, schema: pa.Schema) -> None: ...

    @abstractmethod
    def _append(self, table: pa.Table) -> None: ...


class CsvSink(Sink):
    """Arrow's own writer quotes either all text or none, and lets formulas through: it gets plain tables."""

    def _begin(self, schema: pa.Schema) -> None:
        self.output.write((",".join(_csv_cells(from_texts(schema.names)).to_pylist()) + "\n").encode())

    def _append(self, table: pa.Table) -> None:
        if not any(_may_need_escaping(whole(column)) for column in table.columns):
            lines = pa.BufferOutputStream()
            write_csv(table, lines, _UNQUOTED)
            self.output.write(lines.getvalue())
            return
        comma, newline, nothing = from_texts([",", "\n", ""])
        *cells, last = (_csv_cells(whole(column)) for column in table.columns)
        last = pc.binary_join_element_wise(last, nothing, newline, null_handling="replace")
        lines = pc.binary_join_element_wise(*cells, last, comma, null_handling="replace")
        _, offsets, text = lines.buffers()
        self.output.write(text[: np.frombuffer(offsets, np.int32)[len(lines)]])


def _csv_cells(column: pa.Array) -> pa.Array:
    """
    >>> _csv_cells(pa.array(["a", "=1+1", "-2.5", 'say "hi"'])).to_pylist()
    ['a', "'=1+1", '-2.5', '"say ""hi""\"']
    """
    if not _may_need_escaping(column):
        return column.cast(pa.string())
    is_formula = pc.and_not(*(pc.match_substring_regex(column, pattern) for pattern in (_FORMULA, NUMBER)))
    column = pc.if_else(is_formula, pc.binary_replace_slice(column, 0, 0, "'"), column)
    quoted = pc.replace_substring_regex(pc.replace_substring(column, '"', '""'), r"(?s)^(.+)$", r'"\1"')
    return pc.if_else(pc.match_substring_regex(column, _NEEDS_QUOTES), quoted, column)


def _may_need_escaping(column: pa.Array) -> bool:
    if pa.types.is_primitive(column.type):
        return False
    if may_hold(column, '",;\t\r\n=\0'):
        return True
    if not may_hold(column, "+-@"):
        return False
    return may_hold(pc.binary_slice(pc.ascii_ltrim_whitespace(column).view(pa.binary()), 0, 1), "+-@")


class JsonLinesSink(Sink):
    def _begin(self, schema: pa.Schema) -> None:
        """JSON Lines has no header."""

    def _conformed(self, table: pa.Table, schema: pa.Schema) -> pa.Table:
        return table

    def _append(self, table: pa.Table) -> None:
        fields = {f"field{index}": name for index, name in enumerate(table.schema.names)}
        line = msgspec.defstruct("Line", list(fields), rename=fields, gc=False)
        for part in table.to_batches(CACHED_ROWS):
            lines = map(line, *(column.to_pylist() for column in part.columns))
            self.output.write(msgspec.json.Encoder().encode_lines(lines))


class ParquetSink(Sink):
    _writer: Any

    def _begin(self, schema: pa.Schema) -> None:
        from pyarrow.parquet import ParquetWriter

        self._waiting: list[pa.Table] = []
        self._waiting_bytes = 0
        self._writer = ParquetWriter(self.output.file, schema, use_dictionary=["model", "cluster", "label"])

    def _append(self, table: pa.Table) -> None:
        self._waiting.append(table)
        self._waiting_bytes += table.nbytes + CHUNK_OVERHEAD * table.num_columns
        if self._waiting_bytes > ROW_GROUP_BYTES:
            self._write_group()

    def _write_group(self) -> None:
        waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
        with self.output.errors_named():
            self._writer.write_table(pa.concat_tables(waiting))

    def close(self) -> None:
        super().close()
        try:
            if self._waiting:
                self._write_group()
        finally:
            with self.output.errors_named():
                self._writer.close()


SINKS: dict[str, type[Sink]] = {".csv": CsvSink, ".jsonl": JsonLinesSink, ".parquet": ParquetSink}


def sink_for(path: Path) -> type[Sink]:
    """A name with no suffix, such as a device's, gets CSV."""
    if (suffix := path.suffix.lower() or ".csv") not in SINKS:
        raise SettingError(f"--out {path}: its name must end in {', '.join(SINKS)}")
    return SINKS[suffix]
