"""From a dict to a model's row of numbers, as fast as Python can."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Hashable, Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any

import numpy as np

from idestream.estimators.gaps import count_gaps
from idestream.estimators.layout import Layout, number
from idestream.frames import Record, leaves, plain
from idestream_core.arrays import Floats
from idestream_core.columns.vocabulary import OTHER, Vocabulary
from idestream_core.data.vectors import as_vectors, parsed_column

_SPELLINGS = frozenset({str, int, float, bool})
_CACHED_SPELLINGS = 1000  # of one category's values


class DictReader:
    """Each record is read into the same `x`, so calls must take turns."""

    def __init__(self, layout: Layout) -> None:
        choice = layout.choice
        self.x = np.empty((1, layout.width))
        self._layout, self._values, self._count = layout, self.x[0], len(choice.numbers)
        self._keys, self._known = [layout.keys[name] for name in layout.names], set(layout.keys.values())
        self._pick, self._pack = _getter(self._keys), struct.Struct(f"{self._count}d").pack
        self._number_bytes = self._values[: self._count].data.cast("B") if self._count else bytearray()
        self._vectors = [self._values[layout.spans[name]] for name in choice.vectors]
        self._categories: list[tuple[int, Vocabulary, dict[object, float]]] = [
            (layout.spans[name].start, vocabulary, {}) for name, vocabulary in choice.categories.items()
        ]
        self._is_plain = layout.names == choice.numbers and not layout.placeholders
        self._last: tuple[Any, ...] | None = None  # the cells in `x`, if they need not be read again

    def read(self, record: Record, learn: bool) -> int:
        """Put the record's features in `x`, and return how many are gaps."""
        if type(record) is not dict:  # such as a pandas row, or a defaultdict that would invent absent fields
            record = dict(record)
        try:
            cells = self._pick(record)
        except KeyError:
            cells = self._look_up(record)
        numbers = cells if self._is_plain else cells[: self._count]
        try:
            if cells == self._last:  # a record is usually predicted and then learnt
                return 0
            self._number_bytes[:] = self._pack(*numbers)
        except (OverflowError, ValueError, TypeError, struct.error):
            self._values[: self._count] = list(map(number, numbers))
        is_lasting = self._is_plain or self._read_others(cells, learn)
        gaps = count_gaps(self._values)
        self._last = cells if is_lasting and not gaps else None
        return gaps

    def is_blank(self) -> bool:
        """Whether the last record has too few features to be answered."""
        return self._layout.unanswerable(self.x) is not None

    def _look_up(self, record: Record) -> tuple[Any, ...]:
        """For a record that lacks a field, or has it inside another."""
        if self._known.issuperset(record):
            return tuple(map(record.get, self._keys, repeat(math.nan)))
        found, layout = leaves(record), self._layout
        if found and found.keys().isdisjoint(layout.keys) and layout.features == tuple(range(layout.width)):
            raise ValueError("the model learnt from an array, so its features are called 0, 1, ...")
        return tuple(map(found.get, layout.names, repeat(math.nan)))

    def _read_others(self, cells: tuple[Any, ...], learn: bool) -> bool:
        """Say whether the same cells will always read the same. A list may change, and so may a new code."""
        layout, values, at, is_lasting = self._layout, self._values, self._count, not self._vectors
        for vector in self._vectors:
            _read_vector(cells[at], vector)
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
