"""The types of a text table's columns. They save time and never change what a cell means."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from idestream_core.arrays import Ints
from idestream_core.data.cells import MISSING
from idestream_core.data.columnar import from_texts, whole
from idestream_core.data.names import fold
from idestream_core.errors import UserError
from idestream_producers.base import SourceOptions
from idestream_producers.readers.header import Row, holds_numbers
from idestream_producers.readers.numerals import (
    decimal_mark,
    unclear_cells,
    with_decimal_points,
    without_ornaments,
)

TRIAL_CELLS = 20  # a cast that fails on every cell is slow, so a few go first
_MISSING = from_texts(sorted(MISSING))
_UNKNOWN = from_texts(["", "?"])  # a declared category may well have the value "None"
_CODE = re.compile(r"0[0-9]+|[0-9]{19,}")  # as a number it would lose its zeros or its last digits
_WHOLE = re.compile(r"-?[0-9]+")


class Columns:
    """`types` is what the sample rows suggest; a block that holds something else is read as text."""

    def __init__(
        self,
        place: str,
        names: list[str],
        sample: Sequence[Row],
        options: SourceOptions,
        delimiter: str = ",",
        categories: Collection[str] = (),
    ) -> None:
        self.place = place
        self.names = names
        self._categories = set(categories)  # columns that the file declares to be such
        self.types = dict.fromkeys(names, pa.string())
        self._marks: dict[str, str | None] = {}  # of the columns that may hold numbers; None if not known
        verbatim = {fold(name) for name in options.verbatim}
        cells = {
            name: [row[index] for row in sample if index < len(row) and row[index] not in MISSING]
            for index, name in enumerate(names)
            if name not in self._categories
        }
        numeric = {name: values for name, values in cells.items() if not values or holds_numbers(values)}
        shown = {name: options.decimal or decimal_mark(values) for name, values in numeric.items()}
        marks = [mark for mark in shown.values() if mark]
        common = options.decimal or max(".,", key=marks.count) if marks or options.decimal else None
        self.decimal_mark = common or "."
        # Where semicolons part the fields, it is because commas are decimal marks.
        self._commas_are_decimal = delimiter == ";"
        for name, values in numeric.items():
            self._marks[name] = shown[name] or common
            is_code = fold(name) in verbatim or any(map(_CODE.fullmatch, values))
            if values and self._marks[name] == common and not is_code:
                # Beside 950, 1.234 may be a whole number too.
                enough = any if common is None and self._commas_are_decimal else all
                self.types[name] = pa.int64() if enough(map(_WHOLE.fullmatch, values)) else pa.float64()

    def finish(self, table: pa.Table, lines: Ints) -> pa.Table:
        """Trim the text columns, and write their numbers plainly."""
        if pa.string() not in table.schema.types:
            return table
        columns = [
            self._from_text(name, whole(column), lines) if column.type == pa.string() else column
            for name, column in zip(self.names, table.columns, strict=True)
        ]
        return pa.Table.from_arrays(columns, self.names)

    def _from_text(self, name: str, column: pa.Array, lines: Ints) -> pa.Array:
        column = pc.utf8_trim_whitespace(column)
        if name in self._categories:
            return _nulled(column, _UNKNOWN).dictionary_encode()
        if name not in self._marks:
            return column
        mark = self._marks[name]
        if mark is None and self._commas_are_decimal and self.types[name] == pa.int64():
            unclear = unclear_cells(column, ".")
            if 0 < len(unclear) == pc.sum(pc.match_substring(column, ".")).as_py():
                raise self._ambiguous(name, column, unclear[0].as_py(), lines)
        if mark != "," and (numbers := self._typed(name, column)) is not None:
            return numbers
        column = without_ornaments(column)
        if mark is None and len(unclear := unclear_cells(column, ",")):
            if not self._commas_are_decimal:
                raise self._ambiguous(name, column, unclear[0].as_py(), lines)
            column = pc.replace_substring_regex(column, r"^([-+]?[0-9]+),([0-9]{3})$", r"\1.\2")
        column = with_decimal_points(column, mark or ".")
        numbers = self._typed(name, column)
        return column if numbers is None else numbers

    def _ambiguous(self, name: str, column: pa.Array, index: int, lines: Ints) -> UserError:
        cell = column[index].as_py()
        mark, other = (",", ".") if "," in cell else (".", ",")
        return UserError(
            f"{self.place}: line {lines[index]} has {cell} in column {name!r}. Give "
            f"--decimal {mark} if that is a fraction, or --decimal {other} if it is thousands"
        )

    def _typed(self, name: str, column: pa.Array) -> pa.Array | None:
        if self.types[name] == pa.string():
            return None
        present = _nulled(column, _MISSING)
        for kind in dict.fromkeys([self.types[name], pa.float64()]):
            with suppress(pa.ArrowInvalid):
                present[:TRIAL_CELLS].cast(kind)
                numbers = present.cast(kind)
                self.types[name] = kind  # whole numbers that turned fractional will be so again
                return numbers
        return None


def _nulled(column: pa.Array, missing: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(column, missing), pa.nulls(len(column), pa.string()), column)
