"""Avro records of one schema, with the first one's lengths of arrays and choices of inner records."""

from __future__ import annotations

import io
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import fastavro
import numpy as np

from idestream_core.arrays import Ints
from idestream_core.data.batch import Batch
from idestream_core.data.cells import EXACT_INTEGERS
from idestream_core.jit.kernels import hot_kernel, inlined
from idestream_core.transport.scanning import template
from idestream_core.transport.scanning.template import (
    BYTES,
    INTEGER,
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

# A code is a long with a meaning, such as an enum's index or a time.
_NOTHING, _BOOLEAN, _LONG, _CODE, _FLOAT, _DOUBLE, _STRING, _BYTES = range(8)
_TYPES = {
    "null": _NOTHING,
    "boolean": _BOOLEAN,
    "int": _LONG,
    "long": _LONG,
    "enum": _LONG,
    "float": _FLOAT,
    "double": _DOUBLE,
    "string": _STRING,
    "bytes": _BYTES,
}
_NO_UNION = -1
_LONGEST_VARINT = 10


class _Irregular(Exception):
    """The schema has a map, say, whose columns differ from record to record."""


class _Template:
    """Walks the schema and the first message together."""

    def __init__(self, sample: bytes, start: int, named: Mapping[str, Any]) -> None:
        self.pieces = [sample[:start]]
        self.steps: list[tuple[int, int]] = []  # of each slot: its type, and its union's null branch
        self.converters: dict[int, Callable[[Any], object]] = {}
        self._sample, self._named = io.BytesIO(sample[start:]), named

    def walk(self, schema: Any) -> Any:
        """The value, with the number of its slot in the place of each leaf."""
        schema = self._resolved(schema)
        if isinstance(schema, list):
            options = list(map(self._resolved, schema))
            kinds = [option["type"] for option in options]
            if len(kinds) == 2 and "null" in kinds and set(kinds) <= _TYPES.keys():
                null = kinds.index("null")
                return self._slot(options[1 - null], null, is_absent=self._read("long") == null)
            return self.walk(options[self._fixed_long()])
        if schema["type"] == "record":
            return {field["name"]: self.walk(field["type"]) for field in schema["fields"]}
        if schema["type"] == "array":
            items = []
            while count := self._fixed_long():
                if not 0 < count <= len(self._sample.getbuffer()):
                    raise _Irregular
                items += [self.walk(schema["items"]) for _ in range(count)]
            return items
        return self._slot(schema, _NO_UNION, is_absent=False)

    def _resolved(self, schema: Any) -> Any:
        return self._named.get(schema, {"type": schema}) if isinstance(schema, str) else schema

    def _read(self, kind: Any) -> Any:
        return fastavro.schemaless_reader(self._sample, kind, None)

    def _fixed_long(self) -> int:
        start, value = self._sample.tell(), self._read("long")
        self.pieces[-1] += self._sample.getbuffer()[start : self._sample.tell()]
        return int(value)

    def _slot(self, schema: Any, null: int, is_absent: bool) -> int:
        if (kind := schema["type"]) not in _TYPES or len(self.steps) > template.LONGEST:
            raise _Irregular
        if not is_absent:
            self._read("long" if kind == "enum" else kind)
        slot = len(self.steps)
        if kind == "enum":
            self.converters[slot] = partial(_symbol, schema["symbols"])
        elif logical := fastavro.read.LOGICAL_READERS.get(f"{kind}-{schema.get('logicalType')}"):
            self.converters[slot] = lambda value: logical(value, schema, None)
        self.steps.append(
            (_CODE if _TYPES[kind] == _LONG and slot in self.converters else _TYPES[kind], null)
        )
        self.pieces.append(b"")
        return slot


def _symbol(symbols: list[str], index: int) -> str:
    if not 0 <= index < len(symbols):
        raise ValueError(index)
    return symbols[index]


def scan_avro(
    schema: Any, named: Mapping[str, Any], start: int, values: Sequence[bytes], positions: Ints
) -> Batch | None:
    """Each record begins `start` bytes into its value. The schema must not be recursive."""
    if (source := template.lay_out(values)) is None:
        return None
    found = _Template(values[0], start, named)
    try:
        slots = template.slots_by_name(found.walk(schema))
    except (_Irregular, EOFError, ValueError, LookupError, ArithmeticError, MemoryError):
        return None
    if not slots or not found.steps or len(values) * len(found.steps) > 8 * len(source.data):
        return None
    cells = template.empty_cells(len(values), len(found.steps))
    if not _scan(source, template.literals_of(found.pieces), np.array(found.steps), cells):
        return None
    return template.batch_of(source, cells, slots, positions, found.converters)


@inlined
def _long(data: Bytes, at: int) -> tuple[int, int]:
    """Where a zigzag varint ends, or -1, and its value."""
    bits = np.uint64(0)
    for step in range(_LONGEST_VARINT):
        byte = data[np.uint64(at + step)]
        bits |= np.uint64(byte & 0x7F) << np.uint64(7 * step)
        if byte < 0x80:
            return at + step + 1, np.int64(bits >> np.uint64(1)) ^ -np.int64(bits & np.uint64(1))  # type: ignore[return-value]
    return -1, 0


@hot_kernel
def _scan(source: Input, literals: Literals, steps: Ints, cells: Cells) -> bool:
    messages, slots = cells.kinds.shape
    at = 0
    for message in range(messages):
        end = source.ends[message]
        for slot in range(slots):
            at = past_literal(source, at, end, literals, slot)
            if at < 0:
                return False
            kind, null = steps[slot, 0], steps[slot, 1]
            if null != _NO_UNION:
                branch = source.data[at]
                if branch != 0 and branch != 2:  # 0 or 1, in zigzag
                    return False
                at, kind = at + 1, _NOTHING if branch == 2 * null else kind
            at = _value(source, at, end, kind, cells, message, slot)
            if at < 0:
                return False
        at = past_literal(source, at, end, literals, slots)
        if at != end:
            return False
    return True


@inlined
def _value(source: Input, at: int, end: int, kind: int, cells: Cells, message: int, slot: int) -> int:
    held = NUMBER
    if kind in (_DOUBLE, _FLOAT):
        word = source.words[np.uint64(at)]
        number = np.uint64(word).view(np.float64) if kind == _DOUBLE else np.uint32(word).view(np.float32)
        cells.numbers[message, slot], held = number, NUMBER if number == number else NULL
        at += 8 if kind == _DOUBLE else 4
    elif kind == _NOTHING:
        held = NULL
    elif kind == _BOOLEAN:
        cells.integers[message, slot], held = source.data[at] != 0, TRUTH
        at += 1
    else:
        at, value = _long(source.data, at)
        if kind in (_STRING, _BYTES):
            if at < 0 or not 0 <= value <= end - at:
                return -1
            cells.integers[message, slot], held = span(at, at + value), TEXT if kind == _STRING else BYTES
            at += value
        elif kind == _LONG and -EXACT_INTEGERS < value < EXACT_INTEGERS:
            cells.numbers[message, slot] = value
        else:
            cells.integers[message, slot], held = value, INTEGER
    cells.kinds[message, slot] = held
    return at
