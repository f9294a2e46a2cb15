"""The columns of one table, read as the fields that the column stage knows."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from idestream_core.arrays import Flags, Floats, Ints
from idestream_core.columns.choice import Choice
from idestream_core.columns.rules import Cell, Cells, Rules
from idestream_core.columns.schema import EMPTY, NUMBER, TEXT, Kinds
from idestream_core.data import cells
from idestream_core.data.cells import Numbers, as_numbers, as_text, category_of
from idestream_core.data.columnar import Column, from_numpy, from_texts, to_numpy, whole
from idestream_core.data.names import fold
from idestream_core.data.vectors import as_vectors, vector_lengths


class Fields:
    """A column whose name differs from a known field's only in case and spaces is that field."""

    def __init__(self, table: pa.Table, size: int, choice: Choice | None, rules: Rules) -> None:
        self.size = size
        known = {*choice.columns, *choice.left_out, *choice.reviews} if choice else set()
        self._coded: dict[str, tuple[list[str | None], Ints] | None] = dict.fromkeys(
            choice.categories if choice else ()
        )
        self.places: dict[str, list[int]] = {}  # by field, its columns in the table
        self._table = table
        self._missing_numbers, self._missing_texts = _placeholders(rules.missing)
        self._numbers: dict[str, Numbers] = {}
        spellings: dict[str, str] = {}
        for place, name in enumerate(map(str.strip, table.schema.names)):
            if name not in known:
                if rules.withheld(name):
                    continue
                spellings = spellings or {fold(field): field for field in sorted(known)}
                name = spellings.get(fold(name), name)
            self.places.setdefault(name, []).append(place)

    def declared_categories(self) -> list[str]:
        types = self._table.schema.types
        return [name for name, places in self.places.items() if pa.types.is_dictionary(types[places[0]])]

    def _column(self, name: str) -> Column:
        columns = [self._table.column(place) for place in self.places.get(name, ())]
        if len(columns) > 1:
            columns = [pc.coalesce(*map(as_text, columns))]
        column = columns[0] if columns else pa.nulls(self.size)
        if self._missing_texts and not (
            pa.types.is_primitive(column.type) or pa.types.is_nested(column.type)
        ):
            texts = as_text(column)
            is_missing = pc.is_in(
                pc.utf8_lower(pc.utf8_trim_whitespace(texts)), from_texts(self._missing_texts)
            )
            return pc.if_else(is_missing, cells.NULL_TEXT, texts)
        return column

    def _without_placeholders(self, values: Floats) -> Floats:
        return (
            np.where(np.isin(values, self._missing_numbers), np.nan, values)
            if self._missing_numbers
            else values
        )

    def _as_numbers(self, column: Column) -> Numbers:
        values, text = as_numbers(column)
        return Numbers(self._without_placeholders(values), text)

    def numbers(self, name: str) -> Numbers:
        if name not in self._numbers:
            self._numbers[name] = self._as_numbers(self._column(name))
        return self._numbers[name]

    def kinds(self, name: str) -> Kinds:
        if name in self._coded:
            names, index = self._categories(name)
            by_value = np.array(list(map(_kind_of, names)), np.int8)
            is_alike = index.min() >= 0 and by_value[:-1].min() == by_value[:-1].max()
            return int(by_value[0]) if is_alike else _alike(by_value.take(index))
        values, text = self.numbers(name)
        kinds = np.isfinite(values).astype(np.int8)
        if text is not None:
            kinds[text] = TEXT
        return _alike(kinds)

    def filled(self, kinds: Iterable[Kinds], kind: int | None = None) -> Flags:
        """The records with a cell of this kind, or of any, in one of the fields."""
        found = np.zeros(self.size, np.bool_)
        for each in kinds:
            found |= each != EMPTY if kind is None else each == kind
            if found.all():
                break
        return found

    def matrix(self, choice: Choice, learn: bool) -> tuple[Floats, dict[str, Kinds]]:
        """A row of features for each record, NaN where it has none, and the kinds of each column's cells.

        With `learn`, a category's new values get codes.
        """
        kinds: dict[str, Kinds] = dict.fromkeys(choice.numbers, NUMBER)
        columns = self._without_placeholders(self._stacked(choice.numbers))
        finite = np.isfinite(columns)
        for place in np.flatnonzero(~finite.all(axis=1)).tolist():
            columns[place][~finite[place]] = np.nan
            kinds[choice.numbers[place]] = self.kinds(choice.numbers[place])
        parts = [columns.T]
        for name, length in choice.vectors.items():
            vectors, kinds[name] = self._vectors(name, length)
            parts.append(vectors)
        for name, vocabulary in choice.categories.items():
            values, index = self._categories(name)
            parts.append(vocabulary.codes(values, index, learn)[:, None])
            kinds[name] = self.kinds(name)
        rows = np.empty((self.size, sum(part.shape[1] for part in parts)))
        return np.concatenate(parts, axis=1, out=rows), kinds

    def _stacked(self, names: Sequence[str]) -> Floats:
        """A row for each field. numpy turns it round several times as fast as Arrow does."""
        if not names:
            return np.empty((0, self.size))
        places = [self.places.get(name, []) for name in names]
        if all(len(columns) == 1 for columns in places):
            with suppress(pa.ArrowTypeError, pa.ArrowNotImplementedError):  # unless all are typed as numbers
                table = self._table.select([place for [place] in places])
                return np.asarray(table.to_tensor(null_to_nan=True, row_major=False), np.float64).T
        return np.stack([self.numbers(name).values for name in names])

    def _vectors(self, name: str, length: int) -> tuple[Floats, Kinds]:
        """Anything but a list of this length counts as text."""
        column = self._column(name)
        vectors = self._without_placeholders(as_vectors(column, length))
        finite = np.isfinite(vectors)
        if finite.all():
            return vectors, NUMBER
        kinds = np.asarray(finite.any(axis=1), np.int8)
        kinds[self.filled([self.kinds(name)]) & (vector_lengths(column) != length)] = TEXT
        return np.where(finite, vectors, np.nan), _alike(kinds)

    def _categories(self, name: str) -> tuple[list[str | None], Ints]:
        """The distinct values, and which each record has. Hashing cells is far quicker than parsing them."""
        if found := self._coded.get(name):
            return found
        column = whole(self._column(name))
        is_hashable = cells.is_numeric(column.type) and column.type != pa.float16()
        coded = (column if is_hashable else as_text(column)).dictionary_encode()
        values = [*map(category_of, as_text(coded.dictionary).to_pylist()), None]
        if self._missing_numbers:
            absent = set(map(cells.text_of, self._missing_numbers))
            values = [None if value in absent else value for value in values]
        found = self._coded[name] = values, to_numpy(coded.indices, -1).astype(np.int64)
        return found

    def cells(self, name: str, index: Ints | None = None) -> list[Cell | None]:
        """The cells of some records, or of all. Slow, so for a few dozen at a time."""
        column = self._column(name)
        if index is not None:
            first = int(index[0])
            column = column.slice(first, int(index[-1]) + 1 - first).take(from_numpy(index - first))
        values, text = self._as_numbers(column)
        found: list[Cell | None] = [value if math.isfinite(value) else None for value in values.tolist()]
        if text is not None:
            lengths = vector_lengths(column)
            for length in set(lengths.tolist()) - {0}:
                vectors = self._without_placeholders(as_vectors(column, length))
                for at in np.flatnonzero(lengths == length).tolist():
                    found[at] = [value if math.isfinite(value) else None for value in vectors[at].tolist()]
            if len(worded := np.flatnonzero(text & (lengths == 0))):
                texts = as_text(column.take(from_numpy(worded))).to_pylist()
                for at, written in zip(worded.tolist(), texts, strict=True):
                    found[at] = category_of(written) or ""
        return found

    def records(self) -> list[Cells]:
        """The filled cells of each record."""
        records: list[Cells] = [{} for _ in range(self.size)]
        for name in self.places:
            for record, cell in zip(records, self.cells(name), strict=True):
                if cell is not None:
                    record[name] = cell
        return records


def _alike(kinds: np.typing.NDArray[np.int8]) -> Kinds:
    return int(kinds[0]) if kinds.min() == kinds.max() else kinds


@lru_cache(maxsize=4096)
def _kind_of(value: str | None) -> int:
    if value is None or value.lower() == cells.NONE:
        return EMPTY
    return NUMBER if re.match(cells.NUMBER, value) else TEXT


@lru_cache(maxsize=16)
def _placeholders(given: tuple[str, ...]) -> tuple[list[float], list[str]]:
    texts = [text.strip().lower() for text in given]
    numbers = [text for text in texts if re.match(cells.NUMBER, text)]
    return list(map(float, numbers)), [text for text in texts if text not in numbers]
