"""A batch's records, grouped by device."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from idestream_core.arrays import Flags, Ints
from idestream_core.data.columnar import to_numpy


class Arrivals(NamedTuple):
    """Of one device."""

    name: str
    first_row: int
    last_row: int
    longest_gap: int  # between two of these records
    usable: list[int]  # their indices in the batch


def by_device(names: pa.Array, rows: Ints, usable: Flags) -> Iterator[Arrivals]:
    """In the order of the devices' last records. Those that name no device are left out.

    >>> names, usable = pa.array(["a", "b", None, "a"]), np.array([True, True, False, False])
    >>> print(*by_device(names, np.arange(10, 14), usable), sep="\\n")
    Arrivals(name='b', first_row=11, last_row=11, longest_gap=0, usable=[1])
    Arrivals(name='a', first_row=10, last_row=13, longest_gap=3, usable=[0])
    """
    coded = names.dictionary_encode()
    count = len(coded.dictionary)
    codes = to_numpy(coded.indices, count).astype(np.min_scalar_type(count))  # small ones sort faster
    order = codes.argsort(kind="stable")[: len(names) - names.null_count]
    sizes = np.bincount(codes, minlength=count)[:count]
    stops = sizes.cumsum()
    starts, own_rows = stops - sizes, rows[order]
    gaps = np.diff(own_rows, prepend=0)
    gaps[starts] = 0
    indices, bounds = order[usable[order]].tolist(), [0, *usable[order].cumsum()[stops - 1].tolist()]
    firsts, lasts = own_rows[starts].tolist(), own_rows[stops - 1].tolist()
    longest, distinct = np.maximum.reduceat(gaps, starts).tolist(), coded.dictionary.to_pylist()
    for code in sorted(range(count), key=lasts.__getitem__):
        own = indices[bounds[code] : bounds[code + 1]]
        yield Arrivals(distinct[code], firsts[code], lasts[code], longest[code], own)
