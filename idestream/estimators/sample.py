"""Which records an estimator shows to the column rules.

The command line looks at every record. That would cost a dict many times what learning it does, so an
estimator looks at its first records, and at as many again at a few fixed rows.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from typing import Any

from idestream.frames import Record, column_name, leaves, records_table
from idestream_core.columns.choice import Choice
from idestream_core.columns.tables import choose_from
from idestream_core.data.cells import is_numeric
from idestream_core.models.clustering.base import WARM_UP
from idestream_core.settings import Settings

_FIRST_REVIEW, _LONGEST_WAIT = 256, 32_768  # rows; the wait doubles from the one to the other


def next_sample(row: int) -> int:
    """The row at which the next sample begins, of those that end after `row`.

    >>> [next_sample(row) + WARM_UP for row in (64, 255, 256, 70_000)]
    [256, 256, 512, 98304]
    """
    wait = min(max(_FIRST_REVIEW, 1 << row.bit_length()), _LONGEST_WAIT)
    return row - row % wait + wait - WARM_UP


def in_fixed_order(names: Iterable[Hashable]) -> tuple[Any, ...]:
    """Order names so that the order of a dict's keys never matters.

    >>> in_fixed_order(["f10", "f2", "a"])
    ('a', 'f2', 'f10')
    """

    def key(name: Hashable) -> tuple[list[str | int], str]:
        parts = re.split(r"([0-9]+)", str(name))
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], repr(name)

    return tuple(sorted(names, key=key))


class Sample:
    def __init__(self) -> None:
        self.rows: list[int] = []
        self.records: list[dict[str, Any]] = []
        self.keys: dict[str, Hashable] = {}  # by column, the key that the records use for it
        self.categories: list[str] = []  # columns that a data frame declared to be such

    def hold(self, record: Record, row: int) -> None:
        """A record of nothing but gaps says nothing about the columns."""
        cells = leaves(record)
        if any(value is not None and value == value for value in cells.values()):
            self.rows.append(row)
            self.records.append(cells)
            if not cells.keys() <= self.keys.keys():
                own = {column_name(key): key for key, _ in record.items()}
                self.keys |= {name: own.get(name, name) for name in cells if name not in self.keys}

    def count(self, row: int) -> None:
        """For a record with nothing new, which only shows how rare the new fields of others are."""
        self.rows.append(row)
        self.records.append({})

    def choose(self, earlier: Choice | None, settings: Settings) -> Choice:
        """Columns that are merely numbered, as an array's are, have no names to be judged by."""
        names = in_fixed_order(self.keys)
        table = records_table(self.records, names, self.keys.keys() & self.categories)
        is_numbered = all(type(key) is int for key in self.keys.values())
        is_plain = all(is_numeric(kind) or kind == "bool" for kind in table.schema.types)
        if earlier is None and is_numbered and is_plain and not settings.features and not settings.ignore:
            return Choice(numbers=names)
        if earlier and self._is_mostly_without(earlier.columns):
            fresh = choose_from(table, None, settings)
            if len(fresh.measured) > len(earlier.measured):  # the stream began with heartbeats
                return fresh
        return choose_from(table, earlier, settings)

    def _is_mostly_without(self, columns: tuple[str, ...]) -> bool:
        others = sum(cells.keys().isdisjoint(columns) for cells in self.records if cells)
        return 2 * others > len(self.records)
