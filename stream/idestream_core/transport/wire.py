"""The terms that the clients, decoding and encoding share."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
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
    originals: list[Any] = field(default_factory=list)  # the client's own objects, for what is seldom asked
    timestamp_of: Callable[[Any], int] = attrgetter("timestamp")

    @classmethod
    def of(cls, records: Sequence[Any], end: int) -> Messages:
        """From objects that each have an `offset`, `key`, `value`, `headers` and `timestamp`."""
        return cls(
            end,
            [record.offset for record in records],
            [record.key for record in records],
            [record.value for record in records],
            [record.headers for record in records],
            list(records),
        )

    def __len__(self) -> int:
        return len(self.offsets)

    @property
    def size(self) -> int:
        """Bytes of the keys and values."""
        return _bytes(self.keys) + _bytes(self.values)

    def timestamp(self, index: int) -> int:
        """In milliseconds since 1970, or -1 for none."""
        return self.timestamp_of(self.originals[index])

    def slice(self, start: int, stop: int) -> Messages:
        if (start, stop) == (0, len(self)):
            return self
        end = self.offsets[stop] if stop < len(self) else self.end
        return self._part(start, stop, end)

    def before(self, offset: int) -> Messages:
        """
        >>> Messages(9, [4, 5, 7]).before(6).offsets, Messages(9, [4, 5, 7]).before(6).end
        ([4, 5], 6)
        """
        if offset >= self.end:
            return self
        return self._part(0, bisect_left(self.offsets, offset), offset)

    def extend(self, later: Messages) -> None:
        self.end = later.end
        for column, more in zip(self._columns, later._columns, strict=True):
            column += more

    def _part(self, start: int, stop: int, end: int) -> Messages:
        offsets, keys, values, headers, originals = (column[start:stop] for column in self._columns)
        return Messages(end, offsets, keys, values, headers, originals, self.timestamp_of)

    @property
    def _columns(self) -> tuple[list[Any], ...]:
        return self.offsets, self.keys, self.values, self.headers, self.originals


def _bytes(cells: Iterable[bytes | None]) -> int:
    return sum(map(len, filter(None, cells)))
