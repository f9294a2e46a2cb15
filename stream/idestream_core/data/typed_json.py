"""JSON records of a known shape, decoded into columns without a dict for each. Three times as fast."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from idestream_core.data.cells import EXACT_INTEGERS
from idestream_core.data.columnar import from_numpy
from idestream_core.data.vectors import parsed_column

Layout = tuple[tuple[str, Any], ...]  # each key, with its type or the layout of its object
_Number = int | float | None
_Scalar = _Number | str | bool
_List = list[_Scalar] | _Scalar


def widened(layout: Layout, record: dict[str, Any]) -> Layout:
    """A layout that also has room for this record, if any has."""
    fields = dict(layout)
    for key, value in record.items():
        known = fields.get(key, _Number)
        if isinstance(value, dict):
            fields[key] = widened(known if isinstance(known, tuple) else (), value)
        elif not isinstance(known, tuple) and known is not _List:
            fields[key] = (
                _List if isinstance(value, list) else _Scalar if isinstance(value, str | bool) else known
            )
    return tuple(fields.items())


class Shape:
    def __init__(self, layout: Layout) -> None:
        self.names: list[str] = []  # dotted
        self._paths: list[str] = []  # of the same fields, as attributes of a decoded record
        self._numeric: list[bool] = []
        self.type = self._struct_type(layout, "", "")
        self.decode = msgspec.json.Decoder(self.type).decode
        self._nested = any(isinstance(inner, tuple) for _, inner in layout)

    def _struct_type(self, layout: Layout, prefix: str, path: str) -> Any:
        fields: list[Any] = []
        for index, (key, inner) in enumerate(layout):
            if isinstance(inner, tuple):
                kind = self._struct_type(inner, f"{prefix}{key}.", f"{path}f{index}.")
                fields.append((f"f{index}", kind, msgspec.field(default_factory=kind, name=key)))
            else:
                fields.append((f"f{index}", inner, msgspec.field(default=None, name=key)))
                self.names.append(prefix + key)
                self._paths.append(f"{path}f{index}")
                self._numeric.append(inner is _Number)
        return msgspec.defstruct("Record", fields, forbid_unknown_fields=True, gc=False)

    def columns(self, records: list[Any]) -> dict[str, pa.Array]:
        numbers = {}
        if sum(self._numeric) > 1:
            cells = attrgetter(*self._paths) if self._nested else msgspec.structs.astuple
            numbers = _number_columns(map(cells, records), self._numeric)
        return {
            name: numbers[place] if place in numbers else parsed_column(list(map(attrgetter(path), records)))
            for place, (name, path) in enumerate(zip(self.names, self._paths, strict=True))
        }


shape_of = lru_cache(maxsize=64)(Shape)


def _number_columns(rows: Iterable[tuple[Any, ...]], numeric: list[bool]) -> dict[int, pa.Array]:
    """By place, those of the numeric columns that floats hold exactly."""
    pack = struct.Struct("".join("d" if is_number else "?7x" for is_number in numeric)).pack
    packed = bytearray()
    for row in rows:
        try:
            packed += pack(*row)
        except struct.error:  # a null, or an integer beyond any float
            packed += pack(*[math.nan if cell is None else _bounded(cell) for cell in row])
    matrix = np.frombuffer(packed).reshape(-1, len(numeric)).T.copy()
    exact = ~np.any(np.abs(matrix) >= EXACT_INTEGERS, axis=1) & np.array(numeric)
    gaps, size = np.isnan(matrix).ravel(), matrix.shape[1]
    flat = from_numpy(matrix.ravel(), gaps if gaps.any() else None)
    return {place: flat.slice(place * size, size) for place in np.flatnonzero(exact).tolist()}


def _bounded(cell: object) -> object:
    return math.inf if type(cell) is int and abs(cell) >= EXACT_INTEGERS else cell
