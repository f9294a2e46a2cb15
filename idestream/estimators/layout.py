"""Where each field of a dict goes in a model's row of numbers."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from idestream.estimators.gaps import count_gaps, has_empty_row
from idestream.frames import Record, leaves, plain
from idestream_core.arrays import Flags, Floats
from idestream_core.columns.choice import Choice, answerable
from idestream_core.columns.vocabulary import OTHER, Vocabulary, value_name
from idestream_core.data.cells import as_numbers
from idestream_core.data.vectors import as_vectors, parsed_column

NUMERIC = "biuf"  # numpy's letters for booleans, integers and floats
_SPELLINGS = frozenset({str, int, float, bool})
_CACHED_SPELLINGS = 1000  # of one category's values


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return _spelled_number(value) if isinstance(value, str) else math.nan


@lru_cache(maxsize=1024)
def _spelled_number(text: str) -> float:
    return float(as_numbers(parsed_column([text])).values[0])


def _getter(keys: Sequence[Hashable]) -> Callable[[Record], tuple[Any, ...]]:
    """With one key, itemgetter would give a bare value instead of a tuple."""
    return itemgetter(*keys) if len(keys) > 1 else lambda record: tuple([record[key] for key in keys])


class Layout:
    """The chosen columns, read from dicts as fast as Python can. It reuses `x`, so calls must take turns.

    `keys` has each column that is known, in the order first seen, with the key that dicts use for it.
    """

    def __init__(self, choice: Choice, keys: Mapping[str, Hashable]) -> None:
        self.choice, self.width = choice, len(choice.features)
        self.names = choice.columns
        self.keys = {**keys, **{name: name for name in self.names if name not in keys}}
        self.spans: dict[str, slice] = {}  # of each column in a row
        stop = 0
        for name in self.names:
            start, stop = stop, stop + choice.vectors.get(name, 1)
            self.spans[name] = slice(start, stop)
        seen = [name for name in self.keys if name in self.spans]
        self.features = tuple(self.keys[name] for name in seen)
        # The model's columns in the order of an array's, and the way back if that is another order.
        self.to_array = np.concatenate([np.arange(self.width)[self.spans[name]] for name in seen])
        self.from_array = None if tuple(seen) == self.names else np.argsort(self.to_array)

        self.x = np.empty((1, self.width))
        self._values = self.x[0]
        self._count = len(choice.numbers)
        self._number_bytes = self._values[: self._count].data.cast("B") if self._count else bytearray()
        self._pack = struct.Struct(f"{self._count}d").pack
        self._pick = _getter([self.keys[name] for name in self.names])
        self._placeholders = [value for value in map(_number, choice.missing) if math.isfinite(value)]
        self._is_plain = self._count == len(self.names) and not self._placeholders
        self._last: tuple[Any, ...] | None = None  # the cells in `x`, if they need not be read again
        self._vectors = [self._values[self.spans[name]] for name in choice.vectors]
        self._categories: list[tuple[int, Vocabulary, dict[object, float]]] = [
            (self.spans[name].start, vocabulary, {}) for name, vocabulary in choice.categories.items()
        ]
        self.branches = _branches(self.names)
        self._known = {*self.keys.values(), *_branches(self.keys)}
        self._numbers = self.width - len(choice.categories) or self.width
        self._decided = {*self.names, *choice.left_out}
        self._has_doubts = not all(doubt.is_settled for doubt in choice.doubts.values())
        self._is_positional = self.features == tuple(range(self.width))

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
            self._values[: self._count] = list(map(_number, numbers))
        is_lasting = self._is_plain or self._read_others(cells, learn)
        gaps = count_gaps(self._values)
        self._last = cells if is_lasting and not gaps else None
        return gaps

    def _look_up(self, record: Record) -> tuple[Any, ...]:
        """For a record that lacks a field, or has it inside another."""
        found = leaves(record)
        if self._is_positional and found and found.keys().isdisjoint(self.keys):
            raise ValueError("the model learnt from an array, so its features are called 0, 1, ...")
        return tuple(map(found.get, self.names))

    def _read_others(self, cells: tuple[Any, ...], learn: bool) -> bool:
        """Say whether the same cells will always read the same. A list may change, and so may a new code."""
        values, at, is_lasting = self._values, self._count, not self._vectors
        for vector in self._vectors:
            _read_vector(cells[at], vector)
            at += 1
        if self._placeholders:
            values[:] = self.without_placeholders(values)
        for place, vocabulary, codes in self._categories:
            cell = cells[at]
            at += 1
            code = codes.get(cell) if type(cell) in _SPELLINGS else None
            if code is None:
                code = math.nan if str(cell) in self.choice.missing else vocabulary.code(plain(cell), learn)
                if code < OTHER and type(cell) in _SPELLINGS and len(codes) < _CACHED_SPELLINGS:
                    codes[cell] = code
                is_lasting = False
            values[place] = code
        return is_lasting

    def takes(self, array: NDArray[Any]) -> bool:
        """Whether the array is rows of these features as they stand, with no category to look up."""
        return array.shape[1:] == (self.width,) and array.dtype.kind in NUMERIC and not self.choice.categories

    def unanswerable(self, x: Floats) -> Flags | None:
        """The rows with too few features to be answered, if there are any."""
        if not has_empty_row(x, self._numbers):
            return None
        rows = ~answerable(np.where(np.isfinite(x), x, np.nan), len(self.choice.categories))
        return rows if rows.any() else None

    def is_blank(self) -> bool:
        """Whether the record in `x` cannot be answered."""
        return self.unanswerable(self.x) is not None

    def needs_review(self, columns: Iterable[str]) -> bool:
        """Whether records with these columns could change the choice."""
        return self._has_doubts or not self._decided.issuperset(columns)

    def without_placeholders(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.where(np.isin(values, self._placeholders), np.nan, values) if self._placeholders else values

    def count_unknown(self, record: Record) -> int:
        return 0 if self._known.issuperset(record.keys()) else len(set(record.keys()) - self._known)

    def by_feature(self, row: NDArray[Any]) -> dict[Hashable, Any]:
        """A row of the model's in the user's terms: a list for a vector, and the value for a category."""
        cells: dict[Hashable, Any] = {}
        for name, key in self.keys.items():
            if name in self.choice.categories:
                cells[key] = value_name(self.choice.categories[name].values, row[self.spans[name].start])
            elif name in self.spans:
                part = row[self.spans[name]].tolist()
                cells[key] = part if name in self.choice.vectors else part[0]
        return cells


def _branches(names: Iterable[str]) -> set[str]:
    """The names, and those of the fields in which they may be nested.

    >>> sorted(_branches(["motor.left.heat"]))
    ['motor', 'motor.left', 'motor.left.heat']
    """
    return {branch for name in names for branch in accumulate(name.split("."), "{}.{}".format)}


def _read_vector(cell: Any, vector: NDArray[Any]) -> None:
    try:
        if len(cell) == len(vector) and not isinstance(cell, str):
            vector[:] = cell
            return
    except (TypeError, ValueError, OverflowError):
        pass
    vector[:] = math.nan if cell is None else as_vectors(parsed_column([plain(cell)]), len(vector))[0]
