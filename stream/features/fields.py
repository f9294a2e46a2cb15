"""The columns of one table, read as the fields that the column stage knows."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream.arrays import Flags, Floats
from stream.columnar import Column, from_texts, to_numpy
from stream.features.cells import Numbers, as_numbers, as_text, is_numeric
from stream.features.choice import Cells
from stream.features.names import fold
from stream.features.schema import EMPTY, NUMBER, TEXT, Kinds

_HEARTBEATS = from_texts(["heartbeat", "keepalive", "keep-alive", "keep_alive"])


class Fields:
    """A column whose name differs from a known field's only in case and spaces is that field."""

    def __init__(self, table: pa.Table, size: int, known: Collection[str], skipped: Collection[str]) -> None:
        self.size = size
        self.columns: dict[str, Column] = {}
        self._numbers: dict[str, Numbers] = {}
        spellings: dict[str, str] | None = None
        for written, column in zip(table.column_names, table.columns, strict=True):
            name = written.strip()
            if name not in known:
                if fold(name) in skipped:
                    continue
                spellings = spellings or {fold(field): field for field in known}
                name = spellings.get(fold(name), name)
            if name in self.columns:
                column = pc.coalesce(as_text(self.columns[name]), as_text(column))
            self.columns[name] = column

    def numbers(self, name: str) -> Numbers:
        if name not in self._numbers:
            column = self.columns.get(name)
            self._numbers[name] = as_numbers(pa.nulls(self.size) if column is None else column)
        return self._numbers[name]

    def kinds(self, name: str) -> Kinds:
        values, text = self.numbers(name)
        kinds = np.isfinite(values).astype(np.int8)
        if text is not None:
            kinds[text] = TEXT
        return int(kinds[0]) if kinds.min() == kinds.max() else kinds

    def filled(self, kinds: Iterable[Kinds], kind: int | None = None) -> Flags:
        """The records with a cell of this kind, or of any, in one of the fields."""
        found = np.zeros(self.size, np.bool_)
        for cells in kinds:
            found |= cells != EMPTY if kind is None else cells == kind
        return found

    def matrix(self, names: Sequence[str]) -> tuple[Floats, dict[str, Kinds]]:
        """A row of these fields for each record, NaN where there is no number, and the kinds of the cells."""
        columns = np.empty((len(names), self.size))
        for line, name in zip(columns, names, strict=True):
            column = self.columns.get(name)
            if column is not None and is_numeric(column.type) and not column.null_count:
                line[:] = to_numpy(column)
            else:
                line[:] = self.numbers(name).values
        kinds: dict[str, Kinds] = dict.fromkeys(names, NUMBER)
        finite = np.isfinite(columns)
        for index in np.flatnonzero(~finite.all(axis=1)).tolist():
            columns[index, ~finite[index]] = np.nan
            kinds[names[index]] = self.kinds(names[index])
        return columns.T.copy(), kinds

    def records(self) -> list[Cells]:
        """The filled cells of each record. Slow, so for a few dozen at a time."""
        records: list[Cells] = [{} for _ in range(self.size)]
        for name in self.columns:
            values, text = self.numbers(name)
            for record, value in zip(records, values.tolist(), strict=True):
                if value - value == 0:
                    record[name] = value
            for index in () if text is None else np.flatnonzero(text):
                records[index][name] = None
        return records

    def heartbeats(self) -> Flags:
        """The records that call themselves one."""
        found = np.zeros(self.size, np.bool_)
        for name, column in self.columns.items():
            if self.numbers(name).text is not None:
                found |= to_numpy(pc.is_in(pc.ascii_lower(as_text(column)), value_set=_HEARTBEATS))
        return found
