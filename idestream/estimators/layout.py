"""Where each of the user's fields stands in a model's row of numbers."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterable, Mapping
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from idestream.estimators.gaps import has_empty_row
from idestream.frames import Record
from idestream_core.arrays import Flags, Floats
from idestream_core.columns.choice import Choice, answerable
from idestream_core.columns.vocabulary import value_name
from idestream_core.data.cells import as_numbers
from idestream_core.data.vectors import parsed_column

NUMERIC = "biuf"  # numpy's letters for booleans, integers and floats


def number(value: Any) -> float:
    """The value as a float, or NaN if it is none."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return _spelled_number(value) if isinstance(value, str) else math.nan


@lru_cache(maxsize=1024)
def _spelled_number(text: str) -> float:
    return float(as_numbers(parsed_column([text])).values[0])


class Layout:
    """`keys` has each column that is known, in the order first seen, with the key that dicts use for it."""

    def __init__(self, choice: Choice, keys: Mapping[str, Hashable]) -> None:
        self.choice, self.names = choice, choice.columns
        self.keys = {**keys, **{name: name for name in self.names if name not in keys}}
        self.spans: dict[str, slice] = {}  # of each column in a row
        self.width = 0
        for name in self.names:
            start, self.width = self.width, self.width + choice.vectors.get(name, 1)
            self.spans[name] = slice(start, self.width)
        seen = [name for name in self.keys if name in self.spans]
        self.features = tuple(self.keys[name] for name in seen)
        # The model's columns in the order of an array's, and the way back if that is another order.
        places = list(range(self.width))
        self.to_array = np.array([place for name in seen for place in places[self.spans[name]]])
        self.from_array = None if tuple(seen) == self.names else np.argsort(self.to_array)
        self.placeholders = [value for value in map(number, choice.missing) if math.isfinite(value)]
        self.branches = _branches(self.names)
        self._known = {*self.keys.values(), *_branches(self.keys)}
        self._decided = {
            key for name, key in self.keys.items() if name in self.spans or name in choice.left_out
        }
        self._has_reviews = not all(review.is_settled for review in choice.reviews.values())

    def takes(self, array: NDArray[Any]) -> bool:
        """Whether the array is rows of these features as they stand, with no category to look up."""
        return array.shape[1:] == (self.width,) and array.dtype.kind in NUMERIC and not self.choice.categories

    def unanswerable(self, x: Floats) -> Flags | None:
        """The rows with too few features to be answered, if there are any."""
        categories = len(self.choice.categories)
        if not has_empty_row(x, self.width - categories or self.width):
            return None
        rows = ~answerable(np.where(np.isfinite(x), x, np.nan), categories)
        return rows if rows.any() else None

    def needs_review(self, keys: Iterable[Hashable]) -> bool:
        """Whether records with these keys could change the choice."""
        return self._has_reviews or not self._decided.issuperset(keys)

    def without_placeholders(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.where(np.isin(values, self.placeholders), np.nan, values) if self.placeholders else values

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


def _branches(names: Collection[str]) -> set[str]:
    """The names, and those of the fields in which they may be nested.

    >>> sorted(_branches(["motor.left.heat"]))
    ['motor', 'motor.left', 'motor.left.heat']
    """
    nested = (name for name in names if "." in name)
    return {*names, *(branch for name in nested for branch in accumulate(name.split("."), "{}.{}".format))}
