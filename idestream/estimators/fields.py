"""From dicts, arrays and data frames to rows of numbers, matched by name."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from idestream_core.models.clustering.base import WARM_UP

Record = Mapping[Any, Any]
_NUMERIC = "biuf"  # numpy's letters for booleans, integers and floats
_GAPS = frozenset({"", "?", "na", "n/a", "<na>", "nan", "nat", "none", "null"})


def number(value: Any) -> float:
    """The value as a float, or NaN if it is none."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


class Opening:
    """The first records, held until they have shown which fields are features."""

    def __init__(self) -> None:
        self.records: list[dict[Hashable, float]] = []
        self.rows: list[int] = []
        self._votes: Counter[Hashable] = Counter()  # numbers less other values; gaps abstain

    def hold(self, record: Record, row: int) -> None:
        numbers = {name: number(value) for name, value in record.items()}
        if not any(map(math.isfinite, numbers.values())):
            return
        self.records.append(numbers)
        self.rows.append(row)
        for name, value in record.items():
            if not math.isnan(numbers[name]):
                self._votes[name] += 1
            else:
                self._votes[name] -= str(value).strip().lower() not in _GAPS

    def fields(self) -> tuple[Hashable, ...]:
        return tuple(self._votes)

    def features(self) -> tuple[Hashable, ...]:
        """The fields that are not mostly text, as first seen. One with only gaps so far may yet fill."""
        return tuple(name for name, votes in self._votes.items() if votes >= 0)


def in_fixed_order(names: Sequence[Hashable]) -> tuple[Hashable, ...]:
    """Order names so that the order of a dict's keys never matters.

    >>> in_fixed_order(["f10", "f2", "a"])
    ('a', 'f2', 'f10')
    """

    def key(name: Hashable) -> tuple[list[str | int], str]:
        parts = re.split(r"([0-9]+)", str(name))
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], repr(name)

    return tuple(sorted(names, key=key))


class ArrayInput:
    """A 2-D array. Its columns are called 0, 1, ..., or stand for the features in the order first seen."""

    def __init__(self, data: Any, features: Sequence[Hashable]) -> None:
        array = np.asarray(data)
        if array.ndim != 2:
            raise ValueError(f"X must be a 2-D array or a data frame, but its shape is {array.shape}")
        if features and array.shape[1] != len(features):
            raise ValueError(f"X has {array.shape[1]} columns, but the model has {len(features)} features")
        if array.dtype.kind not in _NUMERIC:
            array = np.vectorize(number, otypes=[float])(array)
        if np.ma.is_masked(data):
            array = np.where(data.mask, np.nan, array)
        self._array = array
        self.names: Sequence[Hashable] = features or tuple(range(array.shape[1]))

    def __len__(self) -> int:
        return len(self._array)

    def records(self) -> Iterator[Record]:
        return (dict(zip(self.names, row.tolist(), strict=True)) for row in self._array)

    def values(self, features: Sequence[Hashable]) -> NDArray[Any]:
        if features == self.names:
            return self._array
        places = {name: index for index, name in enumerate(self.names)}
        return self._array.take([places[name] for name in features], axis=1)

    def count_others(self, fields: Set[Hashable], start: int) -> int:
        return 0

    def column(self, values: Any, name: str) -> Any:
        return values


class RecordsInput:
    """A list of dicts."""

    def __init__(self, data: Sequence[Record]) -> None:
        self._records = data

    def __len__(self) -> int:
        return len(self._records)

    def records(self) -> Iterator[Record]:
        return iter(self._records)

    def values(self, features: Sequence[Hashable]) -> NDArray[Any]:
        return np.array([[number(record.get(name)) for name in features] for record in self._records])

    def count_others(self, fields: Set[Hashable], start: int) -> int:
        return sum(len(record.keys() - fields) for record in self._records[start:])

    def column(self, values: Any, name: str) -> Any:
        return values


class FrameInput:
    """A pandas, polars or Arrow table."""

    def __init__(self, data: Any) -> None:
        import narwhals.stable.v2 as nw

        if hasattr(data, "to_struct_array"):  # narwhals takes an Arrow table, but not a record batch
            import pyarrow as pa

            data = pa.table(data)
        self._frame = nw.from_native(data, eager_only=True)
        self.names: Sequence[Hashable] = self._frame.columns

    def __len__(self) -> int:
        return len(self._frame)

    def records(self) -> Iterator[Record]:
        yield from self._frame.iter_rows(named=True, buffer_size=64)

    def values(self, features: Sequence[Any]) -> NDArray[Any]:
        places = {name: index for index, name in enumerate(self.names)}
        wanted = [places[name] for name in features if name in places]
        if not wanted:
            raise ValueError(f"X has none of the model's features, such as {features[0]!r}")
        if len(wanted) == len(features):  # far quicker than column by column, if all hold plain numbers
            frame = self._frame if wanted == list(places.values()) else self._frame[:, wanted]
            if (array := np.asarray(frame.to_native())).dtype.kind in _NUMERIC:
                return array
        columns = np.full((len(features), len(self)), np.nan)
        for index, name in enumerate(features):
            if name in places:
                column = self._frame.get_column(name)
                array = column.to_numpy()
                columns[index] = (
                    array if array.dtype.kind in _NUMERIC else list(map(number, column.to_list()))
                )
        return columns.T

    def count_others(self, fields: Set[Hashable], start: int) -> int:
        """How many values from row `start` on are in none of `fields`."""
        return (len(self) - start) * len(set(self.names) - fields)

    def column(self, values: Any, name: str) -> Any:
        """A series of the frame's own library, with its index, as river returns."""
        from river.utils.dataframe import to_native_series

        return to_native_series(values, name=name, like=self._frame)


def table_input(data: Any, features: Sequence[Hashable]) -> ArrayInput | RecordsInput | FrameInput:
    if isinstance(data, list | tuple) and (not data or isinstance(data[0], Mapping)):
        return RecordsInput(data)
    return FrameInput(data) if hasattr(data, "columns") else ArrayInput(data, features)


def plain_fields(table: ArrayInput | RecordsInput | FrameInput) -> tuple[Hashable, ...]:
    """The fields of an array that fills the warm-up with no gap, since that needs no look at each value."""
    if not isinstance(table, ArrayInput) or len(table) < WARM_UP:
        return ()
    return tuple(table.names) if np.isfinite(table.values(table.names)[:WARM_UP]).all() else ()
