"""From a dict to a model's row of numbers, as fast as Python can."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Hashable, Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any

import numpy as np

from idestream.estimators.layout import Layout, number
from idestream.estimators.numeric_dicts import field_table, read_numbers
from idestream.frames import Record, leaves, plain
from idestream_core.arrays import Floats
from idestream_core.columns.vocabulary import OTHER, Vocabulary
from idestream_core.data.vectors import as_vectors, parsed_column

_SPELLINGS = frozenset({str, int, float, bool})
_CACHED_SPELLINGS = 1000  # of one category's values


class DictReader:
    """Reads records into the rows of `x`, which has `size` of them."""

    def __init__(self, layout: Layout, size: int) -> None:
        choice = layout.choice
        self.x = np.empty((size, layout.width))
        self.unknown = 0  # values of the records to learn, in fields that the layout has not seen
        self._layout, self._count = layout, len(choice.numbers)
        self._keys, self._known = [layout.keys[name] for name in layout.names], set(layout.keys.values())
        self._pick, self._pack = _getter(self._keys), struct.Struct(f"{self._count}d").pack
        self._bytes, self._values = self.x.data.cast("B"), self.x.ravel().data  # quicker to index
        self._width, self._number_bytes = layout.width, 8 * self._count
        self._vectors = [layout.spans[name] for name in choice.vectors]
        self._categories: list[tuple[int, Vocabulary, dict[object, float]]] = [
            (layout.spans[name].start, vocabulary, {}) for name, vocabulary in choice.categories.items()
        ]
        is_plain = layout.names == choice.numbers and not layout.placeholders
        self._fields = field_table(layout.features, layout.to_array) if is_plain else None
        self._last: tuple[Any, ...] = ()
        self._last_at = -1  # the row of `x` that has those cells, if they need not be read again

    def read(self, record: Record, at: int, learn: bool) -> bool:
        """Put the record's features in `x[at]`, and say whether they are enough for an answer."""
        if type(record) is not dict:  # such as a pandas row, or a defaultdict that would invent absent fields
            record = dict(record)
        if self._fields is not None and read_numbers(id(record), self._fields, self.x, at):
            if learn and len(record) != self._width:
                self.unknown += self._layout.count_unknown(record)
            return True
        return self._read_cells(record, at, learn)

    def _read_cells(self, record: Record, at: int, learn: bool) -> bool:
        """For a record with categories, vectors, nested fields or gaps."""
        try:
            cells = self._pick(record)
            may_have_others = learn and len(record) != len(cells)
        except KeyError:
            cells, may_have_others = self._look_up(record), learn
        if may_have_others:
            self.unknown += self._layout.count_unknown(record)
        try:
            if at == self._last_at and cells == self._last:  # a record is usually predicted and then learnt
                return True
            first = 8 * at * self._width
            self._bytes[first : first + self._number_bytes] = self._pack(*cells[: self._count])
        except (OverflowError, ValueError, TypeError, struct.error):
            self.x[at, : self._count] = list(map(number, cells[: self._count]))
        is_lasting = self._fields is None and self._read_others(cells, self.x[at], learn)
        is_enough = (
            math.isfinite(self._values[at * self._width])
            or self._layout.unanswerable(self.x[at : at + 1]) is None
        )
        self._last, self._last_at = cells, at if is_lasting and is_enough else -1
        return is_enough

    def _look_up(self, record: Record) -> tuple[Any, ...]:
        """For a record that lacks a field, or has it inside another."""
        if self._known.issuperset(record):
            return tuple(map(record.get, self._keys, repeat(math.nan)))
        found, layout = leaves(record), self._layout
        if found and found.keys().isdisjoint(layout.keys) and layout.features == tuple(range(layout.width)):
            raise ValueError("the model learnt from an array, so its features are called 0, 1, ...")
        return tuple(map(found.get, layout.names, repeat(math.nan)))

    def _read_others(self, cells: tuple[Any, ...], values: Floats, learn: bool) -> bool:
        """Say whether the same cells will always read the same. A list may change, and so may a new code."""
        layout, at, is_lasting = self._layout, self._count, not self._vectors
        for span in self._vectors:
            _read_vector(cells[at], values[span])
            at += 1
        if layout.placeholders:
            values[:] = layout.without_placeholders(values)
        for place, vocabulary, codes in self._categories:
            cell = cells[at]
            at += 1
            code = codes.get(cell) if type(cell) in _SPELLINGS else None
            if code is None:
                code = math.nan if str(cell) in layout.choice.missing else vocabulary.code(plain(cell), learn)
                if code < OTHER and type(cell) in _SPELLINGS and len(codes) < _CACHED_SPELLINGS:
                    codes[cell] = code
                is_lasting = False
            values[place] = code
        return is_lasting


def _getter(keys: Sequence[Hashable]) -> Callable[[Record], tuple[Any, ...]]:
    """With one key, itemgetter would give a bare value instead of a tuple."""
    return itemgetter(*keys) if len(keys) > 1 else lambda record: (record[keys[0]],)


def _read_vector(cell: Any, vector: Floats) -> None:
    try:
        if len(cell) == len(vector) and not isinstance(cell, str):
            vector[:] = cell
            return
    except (TypeError, ValueError, OverflowError):
        pass
    vector[:] = as_vectors(parsed_column([cell]), len(vector))[0] if isinstance(cell, str) else math.nan
