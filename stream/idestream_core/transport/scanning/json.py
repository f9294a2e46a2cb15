"""JSON objects with the same keys, order and spacing, as one producer writes them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from idestream_core.arrays import Ints
from idestream_core.data.batch import Batch
from idestream_core.data.cells import EXACT_INTEGERS
from idestream_core.data.columnar import to_numpy
from idestream_core.data.records import json_batches
from idestream_core.jit.kernels import hot_kernel, inlined
from idestream_core.transport.scanning import template
from idestream_core.transport.scanning.template import (
    DIGITS,
    JSON,
    NULL,
    NUMBER,
    TEXT,
    TRUTH,
    Bytes,
    Cells,
    Input,
    Literals,
    past_literal,
    span,
)

_KEY_OR_VALUE = re.compile(rb'"(?:[^"\\]|\\.)*+"(\s*:)?|-?[0-9][0-9.eE+-]*|true|false|null')
_QUOTE, _BACKSLASH, _MINUS, _PLUS, _POINT, _ZERO, _NINE, _SPACE, _E, _CAPITAL_E = b'"\\-+.09 eE'
_NULL, _TRUE, _FALSE = (int.from_bytes(word, "little") for word in (b"null", b"true", b"false"))
_POWERS = np.array([float(10**power) for power in range(23)])  # those that a float holds exactly
_LONGEST_EXACT = 18  # digits that an int64 holds


class _Template(NamedTuple):
    literals: Literals
    slots: dict[str, int | list[int]]


def read_json(values: Sequence[bytes], positions: Ints) -> Iterator[Batch]:
    batch = scan_json(values, positions)
    return iter([batch]) if batch else json_batches(values, positions)


def scan_json(values: Sequence[bytes], positions: Ints) -> Batch | None:
    """
    >>> scan_json([b'{"a": {"b": 1.5}, "c": "x"}'] * 40, np.arange(40)).table.to_pylist()[0]
    {'a.b': 1.5, 'c': 'x'}
    """
    if (source := template.lay_out(values)) is None or (found := _template(_pieces(values[0]))) is None:
        return None
    cells = template.empty_cells(len(values), len(found.literals.lengths) - 1)
    if cells.kinds.size > len(source.data) or not _scan(source, found.literals, cells):
        return None
    if (is_long := cells.kinds == DIGITS).any():  # Arrow rounds those rightly, whatever their length
        numbers = to_numpy(template.texts_of(source, cells.integers[is_long]).cast(pa.float64()))
        if not np.isfinite(numbers).all():
            return None
        cells.numbers[is_long], cells.kinds[is_long] = numbers, NUMBER
    return template.batch_of(source, cells, found.slots, positions, {})


def _pieces(sample: bytes) -> tuple[bytes, ...]:
    """What stands between its values."""
    edges = [
        0,
        *chain.from_iterable(one.span() for one in _KEY_OR_VALUE.finditer(sample) if not one[1]),
        len(sample),
    ]
    return tuple(sample[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True))


@lru_cache(maxsize=16)
def _template(pieces: tuple[bytes, ...]) -> _Template | None:
    numbered = b"".join(b"%s %d " % (piece, slot) for slot, piece in enumerate(pieces[:-1])) + pieces[-1]
    try:
        slots = template.slots_by_name(msgspec.json.decode(numbered))
    except (ValueError, RecursionError):
        return None
    used = sum(len(slot) if isinstance(slot, list) else 1 for slot in (slots or {}).values())
    # A value under a repeated key is in no column, so it would go unchecked.
    return _Template(template.literals_of(pieces), slots) if slots and used == len(pieces) - 1 else None


@hot_kernel
def _scan(source: Input, literals: Literals, cells: Cells) -> bool:
    messages, slots = cells.kinds.shape
    at = 0
    for message in range(messages):
        end = source.ends[message]
        for slot in range(slots):
            at = past_literal(source, at, end, literals, slot)
            if at < 0:
                return False
            first = source.data[np.uint64(at)]
            if first == _QUOTE:
                at = _string(source.data, at, end, cells, message, slot)
            elif first <= _NINE:
                at = _number(source.data, at, cells, message, slot)
            else:
                at = _word(source, at, cells, message, slot)
            if at < 0:
                return False
        at = past_literal(source, at, end, literals, slots)
        if at != end:
            return False
    return True


@inlined
def _string(data: Bytes, start: int, end: int, cells: Cells, message: int, slot: int) -> int:
    at, is_escaped = start + 1, False
    while at < end and data[np.uint64(at)] != _QUOTE:
        byte = data[np.uint64(at)]
        if byte < _SPACE:
            return -1
        is_escaped |= byte == _BACKSLASH
        at += 2 if byte == _BACKSLASH else 1
    cells.kinds[message, slot] = JSON if is_escaped else TEXT
    cells.integers[message, slot] = span(start, at + 1) if is_escaped else span(start + 1, at)
    return at + 1


@inlined
def _word(source: Input, at: int, cells: Cells, message: int, slot: int) -> int:
    word = np.int64(source.words[at])
    is_false, four = word & 0xFFFFFFFFFF == _FALSE, word & 0xFFFFFFFF
    cells.kinds[message, slot] = NULL if four == _NULL else TRUTH
    cells.integers[message, slot] = four == _TRUE
    return at + 5 if is_false else at + 4 if four in (_NULL, _TRUE) else -1


@inlined
def _digits(data: Bytes, at: int, value: int) -> tuple[int, int]:
    """Where they end, and `value` with them appended. It may overflow."""
    while _ZERO <= data[np.uint64(at)] <= _NINE:
        value = 10 * value + (data[np.uint64(at)] - _ZERO)
        at += 1
    return at, value


@inlined
def _number(data: Bytes, start: int, cells: Cells, message: int, slot: int) -> int:
    """With exact digits and an exact power of ten, one operation rounds rightly (Clinger, 1990)."""
    is_negative = data[np.uint64(start)] == _MINUS
    first = start + is_negative
    at, value = _digits(data, first, 0)
    count, power, whole_end = at - first, 0, at
    if count == 0 or (count > 1 and data[np.uint64(first)] == _ZERO):
        return -1
    if data[np.uint64(at)] == _POINT:
        at, value = _digits(data, at + 1, value)
        power = whole_end + 1 - at
        if power == 0:
            return -1
        count -= power
    if data[np.uint64(at)] == _E or data[np.uint64(at)] == _CAPITAL_E:
        sign = data[at + 1]
        exponent_start = at + 2 if sign in (_MINUS, _PLUS) else at + 1
        at, exponent = _digits(data, exponent_start, 0)
        if not 0 < at - exponent_start < 5:
            return -1
        power += -exponent if sign == _MINUS else exponent
    if count > _LONGEST_EXACT or value >= EXACT_INTEGERS or abs(power) >= len(_POWERS):
        cells.kinds[message, slot] = JSON if at == whole_end else DIGITS  # a long integer may be an id
        cells.integers[message, slot] = span(start, at)
        return at
    number = float(value) if power == 0 else value / _POWERS[-power] if power < 0 else value * _POWERS[power]
    cells.kinds[message, slot] = NUMBER
    cells.numbers[message, slot] = -number if is_negative and (value or at != whole_end) else number
    return at
