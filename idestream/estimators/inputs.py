"""The forms in which an estimator takes many records: an array, a list of dicts, or a data frame."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from idestream.estimators.dicts import DictReader
from idestream.estimators.layout import NUMERIC, Layout
from idestream.frames import Record, column_name, frame_batches, is_frame
from idestream_core.arrays import Floats
from idestream_core.columns.tables import encode
from idestream_core.data.cells import as_text


class RecordsInput:
    """A list of dicts."""

    least_stretch = 1
    categories: Sequence[str] = ()

    def __init__(self, records: Sequence[Record]) -> None:
        self._records = records

    def __len__(self) -> int:
        return len(self._records)

    def records(self, start: int, stop: int) -> Sequence[Record]:
        return self._records[start:stop]

    def values(self, layout: Layout, start: int, stop: int, learn: bool) -> Floats:
        reader = DictReader(layout, stop - start)
        for at, record in enumerate(self.records(start, stop)):
            reader.read(record, at, learn)
        return reader.x

    def count_unknown(self, layout: Layout, start: int, stop: int) -> int:
        return sum(map(layout.count_unknown, self.records(start, stop)))

    def needs_review(self, layout: Layout) -> bool:
        return True

    def column(self, values: Any, name: str) -> Any:
        return values


class ArrayInput:
    """Numbers. The columns stand for the features in the order first seen, or else are called 0, 1, ..."""

    least_stretch = 1
    categories: Sequence[str] = ()

    def __init__(self, array: Any, layout: Layout | None) -> None:
        self.array = array
        self._layout = layout

    def __len__(self) -> int:
        return len(self.array)

    def records(self, start: int, stop: int) -> Sequence[Record]:
        if not self._layout:
            return [dict(enumerate(row)) for row in self.array[start:stop].tolist()]
        return list(map(self._layout.by_feature, self.values(self._layout, start, stop, learn=False)))

    def values(self, layout: Layout, start: int, stop: int, learn: bool) -> Floats:
        part = self.array[start:stop]
        return layout.without_placeholders(part if layout.from_array is None else part[:, layout.from_array])

    def count_unknown(self, layout: Layout, start: int, stop: int) -> int:
        return 0

    def needs_review(self, layout: Layout) -> bool:
        return layout.needs_review(())

    def column(self, values: Any, name: str) -> Any:
        return values


class FrameInput:
    """A pandas, polars or Arrow table."""

    least_stretch = 2**14  # rows to take at once, since each cut of a frame is slow

    def __init__(self, data: Any) -> None:
        import narwhals.stable.v2 as nw

        # narwhals takes an Arrow table, but not a record batch
        self._frame = nw.from_native(
            pa.table(data) if isinstance(data, pa.RecordBatch) else data, eager_only=True
        )
        self._keys = {column_name(key): key for key in self._frame.columns}
        self.categories: list[str] = []  # columns of a categorical type, found as records are taken

    def __len__(self) -> int:
        return len(self._frame)

    def _part(self, start: int, stop: int, places: list[int] | None = None) -> Any:
        part = self._frame if stop - start == len(self) else self._frame[start:stop]
        return (
            part if places is None or places == list(range(self._frame.shape[1])) else part[:, places]
        ).to_native()

    def records(self, start: int, stop: int) -> Sequence[Record]:
        batches = frame_batches(self._part(start, stop), stop - start)
        return [record for batch in batches for record in self._records_of(batch.table)]

    def _records_of(self, table: pa.Table) -> list[Record]:
        self.categories = [
            column_name(field.name) for field in table.schema if pa.types.is_dictionary(field.type)
        ]
        keys = [self._keys.get(column_name(name), name) for name in table.schema.names]
        columns = [as_text(each) if pa.types.is_temporal(each.type) else each for each in table.columns]
        return [
            dict(zip(keys, row, strict=True)) for row in zip(*(c.to_pylist() for c in columns), strict=True)
        ]

    def values(self, layout: Layout, start: int, stop: int, learn: bool) -> Floats:
        places = {column_name(key): place for place, key in enumerate(self._frame.columns)}
        if layout.names == layout.choice.numbers and places.keys() >= set(layout.names):
            array = np.asarray(self._part(start, stop, [places[name] for name in layout.names]))
            if layout.takes(array):  # far quicker than column by column
                return layout.without_placeholders(array)
        if not (wanted := [place for name, place in places.items() if name in layout.branches]):
            raise ValueError(f"X has none of the model's features, such as {layout.features[0]!r}")
        batches = frame_batches(self._part(start, stop, wanted), stop - start)
        return np.concatenate([encode(layout.choice, batch.table, learn) for batch in batches])

    def count_unknown(self, layout: Layout, start: int, stop: int) -> int:
        return (stop - start) * layout.count_unknown(dict.fromkeys(self._keys.values()))

    def needs_review(self, layout: Layout) -> bool:
        return layout.needs_review(self._keys.values())

    def column(self, values: Any, name: str) -> Any:
        """A series of the frame's own library, with its index, as river returns."""
        from river.utils.dataframe import to_native_series

        return to_native_series(values, name=name, like=self._frame)


Input = RecordsInput | ArrayInput | FrameInput


def as_input(data: Any, layout: Layout | None, seen: Iterable[Hashable]) -> Input:
    """`seen` holds the fields so far, while there is no layout."""
    if type(data) is np.ndarray and layout and layout.takes(data):
        return ArrayInput(data, layout)
    if isinstance(data, list | tuple) and (not data or isinstance(data[0], Mapping)):
        return RecordsInput(data)
    if is_frame(data):
        return FrameInput(data)
    array = np.asarray(data)
    if array.ndim != 2:
        raise ValueError(f"X must be a 2-D array or a data frame, but its shape is {array.shape}")
    if np.ma.is_masked(data):
        array = np.where(data.mask, np.nan, array)
    numbered = tuple(range(array.shape[1]))
    keys = (layout.features if layout else tuple(seen)) or numbered
    if layout.takes(array) if layout else array.dtype.kind in NUMERIC and keys == numbered:
        return ArrayInput(array, layout)
    if array.shape[1] != len(keys):
        raise ValueError(f"X has {array.shape[1]} columns, but the model has {len(keys)} features")
    return RecordsInput([dict(zip(keys, row, strict=True)) for row in array.tolist()])
