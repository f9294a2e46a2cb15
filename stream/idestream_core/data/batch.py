"""Records as a reader parsed them, before any column is chosen."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import NDArray

    from idestream_core.arrays import Ints


class Fault(NamedTuple):
    """Why a record cannot be used."""

    reason: str  # one of a few fixed words, such as "not_json": it labels a metric
    detail: str  # a sentence for a person; it never quotes the record's values
    payload: bytes | None = None  # the record itself, written out only on request


def by_reason(counts: Mapping[str, int]) -> str:
    """
    >>> by_reason({"empty": 2, "ragged": 1500})
    '1,500 ragged, 2 empty'
    """
    commonest_first = sorted(counts, key=counts.__getitem__, reverse=True)
    return ", ".join(f"{counts[reason]:,} {reason}" for reason in commonest_first)


@dataclass(frozen=True)
class Batch:
    """Consecutive records, unreadable ones included, so that positions and rows stay aligned.

    `table` has a row for each record (all null for an unreadable one), or no columns at all. Columns
    and their types may differ from batch to batch. A column of mixed values is text, and a value must
    mean the same in either form: no result may depend on where a batch ends.
    """

    size: int
    table: pa.Table
    faults: Mapping[int, Fault] = field(default_factory=dict)  # by index in this batch
    keys: pa.Array | None = None  # each record's Kafka key, as binary
    positions: Ints | None = None  # each record's line in its file, or its message's offset
    files: NDArray[np.object_] | None = None  # the name of each record's file, in a folder or archive

    @classmethod
    def of(cls, table: pa.Table) -> Batch:
        return cls(table.num_rows, table)

    def slice(self, start: int, stop: int) -> Batch:
        stop = min(stop, self.size)
        if stop - start == self.size:
            return self
        return Batch(
            stop - start,
            self.table.slice(start, stop - start),
            {index - start: fault for index, fault in self.faults.items() if start <= index < stop},
            None if self.keys is None else self.keys[start:stop],
            None if self.positions is None else self.positions[start:stop],
            None if self.files is None else self.files[start:stop],
        )

    def position(self, index: int) -> int | None:
        return None if self.positions is None else int(self.positions[index])

    def placed(self, index: int, fault: Fault) -> Fault:
        """The fault of this record, saying which of several files it is in."""
        place = "" if self.files is None else f"{self.files[index]}: "
        return fault if fault.detail.startswith(place) else fault._replace(detail=place + fault.detail)
