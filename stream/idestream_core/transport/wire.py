"""The terms that the clients, decoding and encoding share."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Format = Literal["json", "arrow", "avro", "protobuf", "json-schema"]
Headers = list[tuple[str, bytes]]
Message = tuple[bytes | None, bytes | None, Headers]  # key, value, headers


class Outgoing(NamedTuple):
    key: bytes | None
    value: bytes
    headers: Headers


@dataclass(slots=True)
class Messages:
    """Consecutive messages of one partition, as columns: an object for each would cost more than its model.

    `end` is the offset to read next. It moves past transaction markers too, which hold no message.
    """

    end: int
    offsets: list[int] = field(default_factory=list)
    keys: list[bytes | None] = field(default_factory=list)
    values: list[bytes | None] = field(default_factory=list)
    headers: list[Headers | None] = field(default_factory=list)
    timestamps: list[int] = field(default_factory=list)  # milliseconds since 1970; -1 for none

    @classmethod
    def of(cls, records: Sequence[Any], end: int) -> Messages:
        """From objects that each have an `offset`, `key`, `value`, `headers` and `timestamp`."""
        return cls(
            end,
            [record.offset for record in records],
            [record.key for record in records],
            [record.value for record in records],
            [record.headers for record in records],
            [record.timestamp for record in records],
        )

    def __len__(self) -> int:
        return len(self.offsets)

    @property
    def size(self) -> int:
        """Bytes of the keys and values."""
        return _bytes(self.keys) + _bytes(self.values)

    def slice(self, start: int, stop: int) -> Messages:
        if (start, stop) == (0, len(self)):
            return self
        end = self.offsets[stop] if stop < len(self) else self.end
        return Messages(end, *(column[start:stop] for column in self._columns))

    def before(self, offset: int) -> Messages:
        """
        >>> Messages(9, [4, 5, 7]).before(6).offsets, Messages(9, [4, 5, 7]).before(6).end
        ([4, 5], 6)
        """
        if offset >= self.end:
            return self
        stop = bisect_left(self.offsets, offset)
        return Messages(offset, *(column[:stop] for column in self._columns))

    def extend(self, later: Messages) -> None:
        self.end = later.end
        for column, more in zip(self._columns, later._columns, strict=True):
            column += more

    @property
    def _columns(self) -> tuple[list[Any], ...]:
        return self.offsets, self.keys, self.values, self.headers, self.timestamps


def _bytes(cells: Iterable[bytes | None]) -> int:
    return sum(map(len, filter(None, cells)))
