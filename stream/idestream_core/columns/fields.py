"""The columns of one table, read as the fields that the column stage knows."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idestream_core.arrays import Flags, Floats
from idestream_core.columns.choice import Cells
from idestream_core.columns.schema import EMPTY, NUMBER, TEXT, Kinds
from idestream_core.data.cells import Numbers, as_numbers, as_text
from idestream_core.data.columnar import Column, from_texts, to_numpy
from idestream_core.data.names import fold

_HEARTBEATS = from_texts(["heartbeat", "keepalive", "keep-alive", "keep_alive"])


class Fields:
    """A column whose name differs from a known field's only in case and spaces is that field."""

    def __init__(self, table: pa.Table, size: int, known: Collection[str], skipped: Collection[str]) -> None:
        self.size = size
        self.places: dict[str, list[int]] = {}  # by field, its columns in the table
        self._table = table
        self._numbers: dict[str, Numbers] = {}
        spellings: dict[str, str] = {}
        for place, name in enumerate(map(str.strip, table.schema.names)):
            if name not in known:
                if fold(name) in skipped:
                    continue
                spellings = spellings or {fold(field): field for field in sorted(known)}
                name = spellings.get(fold(name), name)
            self.places.setdefault(name, []).append(place)

    def _column(self, name: str) -> Column:
        columns = [self._table.column(place) for place in self.places.get(name, ())]
        if len(columns) > 1:
            return pc.coalesce(*map(as_text, columns))
        return columns[0] if columns else pa.nulls(self.size)

    def numbers(self, name: str) -> Numbers:
        if name not in self._numbers:
            self._numbers[name] = as_numbers(self._column(name))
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
        columns = self._stacked(names)
        kinds: dict[str, Kinds] = dict.fromkeys(names, NUMBER)
        finite = np.isfinite(columns)
        for place in np.flatnonzero(~finite.all(axis=1)).tolist():
            columns[place][~finite[place]] = np.nan
            kinds[names[place]] = self.kinds(names[place])
        return np.ascontiguousarray(columns.T), kinds

    def _stacked(self, names: Sequence[str]) -> Floats:
        """A row for each field. numpy turns it round several times as fast as Arrow does."""
        places = [self.places.get(name, []) for name in names]
        if all(len(columns) == 1 for columns in places):
            with suppress(pa.ArrowTypeError, pa.ArrowNotImplementedError):  # unless all are typed as numbers
                table = self._table.select([place for [place] in places])
                return np.asarray(table.to_tensor(null_to_nan=True, row_major=False), np.float64).T
        return np.stack([self.numbers(name).values for name in names])

    def records(self) -> list[Cells]:
        """The filled cells of each record. Slow, so for a few dozen at a time."""
        records: list[Cells] = [{} for _ in range(self.size)]
        for name in self.places:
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
        for name in self.places:
            if self.numbers(name).text is not None:
                found |= to_numpy(
                    pc.is_in(pc.ascii_lower(as_text(self._column(name))), value_set=_HEARTBEATS)
                )
        return found
